// @ts-check
// Calls what interface 1.1 added, for the scenarios in ../additions. ../c/additions.c does the same.
// A build takes a minute, so `.ci/languages` adds this to the project that has every hook.

import * as cluster from "slotwise:policy/cluster@1.1.0";
import * as notes from "slotwise:policy/notes@1.1.0";
import * as vacancy from "slotwise:policy/vacancy@1.1.0";

/** @import * as world from "local:plugin/plugin" */

const WAKE_AT = 173_800n;
const JULY_1970 = 16_000_000n;

/** @param {number | undefined} symbol */
const text = (symbol) => (symbol === undefined ? "" : cluster.text(symbol));

/** @param {cluster.Job} job */
function usage(job) {
  const query = { measure: "used", by: [], since: 0n };
  const sums = cluster.usageSums({
    ...query,
    by: ["user", "project"],
    halfLife: 86_400,
    queues: Uint32Array.of(job.queue),
  });
  if (cluster.usageSums({ ...query, measure: "mood" }) !== undefined) {
    throw new Error("an unknown measure has sums");
  }
  const cores = cluster.usageSums({ ...query, level: "core" });
  const parts = sums?.map(
    ({ user, project, queue, unitSeconds }) =>
      `${text(user)}/${text(project)}${text(queue)}:${unitSeconds}`,
  );
  return `sums ${parts?.join(" ")}; cores ${cores?.[0].unitSeconds}`;
}

function accounts() {
  return cluster
    .accounts()
    .flatMap(({ name, parent, shares, members }) => [
      `${text(name)}${parent === undefined ? "" : `<${text(parent)}`}:${shares}`,
      ...members.map((member) => `${text(member.user)}:${member.shares}`),
    ]);
}

/** @param {cluster.Job} job */
function report(job) {
  const facts = [
    cluster.siteText("fact.probe"),
    cluster.siteNumber("fact.carbon"),
    cluster.siteNumber("fact.unset"),
    ...cluster.nodeNumbers("fact.heat").slice(0, 2),
  ];
  const waiting = cluster.waiting(2).map((job) => `${job.id}:${job.priority}`);
  const nodes = cluster.jobNodes(job.id);
  if (nodes.BYTES_PER_ELEMENT !== 4) throw new Error("it is not as declared");
  return [
    `facts ${facts.map((fact) => (fact === undefined ? -1 : fact)).join(" ")}`,
    `offsets ${cluster.utcOffset(-86_400n)} ${cluster.utcOffset(JULY_1970)}`,
    `waiting ${waiting.join(" ")} of ${cluster.waiting(2 ** 31).length}`,
    `nodes ${nodes.join(" ")}`,
    usage(job),
    `accounts ${accounts().join(" ")};`,
  ].join("; ");
}

/** @type {typeof world.defer.judge} */
function judge(jobs) {
  const ids = BigUint64Array.from(jobs, (job) => job.id);
  return cluster.jobNumbers(ids, "label.until").map((until, i) => {
    if (until !== undefined) {
      const val = { until: BigInt(until), reason: "labelled" };
      return { tag: "not-before", val };
    }
    if (cluster.now() >= WAKE_AT) return { tag: "go" };
    notes.wake(WAKE_AT);
    return { tag: "wait", val: report(jobs[i]) };
  });
}

/** @type {typeof world.select.rank} */
function rank(job, candidates) {
  const free = vacancy.freeCounts("slice", "gpu").join(" ");
  const call = vacancy.isFirst() ? "first" : "later";
  const signed = `${job.priority} ${job.submitted} ${cluster.now()} ${cluster.origin()}`;
  notes.explain(job.id, `${call}, free ${free}; signed ${signed}`);
  vacancy.prefer(cluster.blocks("gpu").slice(-1));
  return Float64Array.from(candidates, (candidate) => candidate.node);
}

/** @type {typeof world.admit.review} */
function review(submission) {
  const { walltime, counts, groups } = JSON.parse(submission);
  const amendment = {
    walltime: walltime >> counts.core,
    message: `shortened for ${groups[1]}`,
  };
  return { tag: "amend", val: JSON.stringify(amendment) };
}

/**
 * Has these functions answer in place of the hooks' own, wherever the fact `probe` is "é".
 * `plugin check` gives it other values.
 * @param {Record<string, any>} hooks
 */
export function probe({ defer, select, admit }) {
  for (const [hook, probing] of [
    [defer, judge],
    [select, rank],
    [admit, review],
  ]) {
    const own = hook[probing.name];
    hook[probing.name] = (/** @type {unknown[]} */ ...values) =>
      (cluster.siteText("fact.probe") === "é" ? probing : own)(...values);
  }
}
