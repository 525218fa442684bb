// Deadlines first, then light users and small GPU jobs. ../README.md explains the settings.

import type * as world from "local:plugin/plugin";
import * as cluster from "slotwise:policy/cluster@1.1.0";
import * as notes from "slotwise:policy/notes@1.1.0";

const defaults = {
  gpu_hour_cost: 0.5,
  share_cost: 24,
  deadline_label: "deadline",
  margin: 7200,
  urgency: 100,
};
let settings = defaults;

export const plugin: typeof world.plugin = {
  describe() {
    return JSON.stringify({
      name: "deadlines",
      version: "0.1.0",
      summary: "Deadlines first, then light users and small GPU jobs",
      settings: defaults,
    });
  },
  configure(chosen) {
    settings = JSON.parse(chosen);
  },
};

export const order: typeof world.order = {
  score(jobs) {
    const now = Number(cluster.now());
    const total = cluster.totalUnits();
    const held = new Map<cluster.Symbol, number>();
    for (const { user, units } of cluster.running()) {
      held.set(user, (held.get(user) ?? 0) + units);
    }

    // One call fetches a value for every job.
    const ids = BigUint64Array.from(jobs, (job) => job.id);
    const label = `label.${settings.deadline_label}`;
    const gpus = cluster.jobNumbers(ids, "count.gpu");
    const deadlines = cluster.jobNumbers(ids, label);

    return Float64Array.from(jobs, ({ id, submitted, walltime, user }, i) => {
      let score = (now - Number(submitted)) / 3600;
      score -= (settings.gpu_hour_cost * (gpus[i] ?? 0) * walltime) / 3600;
      score -= (settings.share_cost * (held.get(user) ?? 0)) / total;
      const spare = (deadlines[i] ?? -Infinity) - now - walltime;
      if (spare >= 0 && spare <= settings.margin) {
        score += settings.urgency;
        notes.explain(id, "moved up, because its deadline is near");
      }
      return score;
    });
  },
};
