// One job: its explanation, and the end of its output.

import { spellSeconds } from "../common/charts.js";
import { byId } from "../common/page.js";
import { get, Poll } from "./api.js";
import * as output from "./output.js";
import { reference, spellStart } from "./queue.js";
import { jobLinks, showTable, spellTime } from "./table.js";

// The daemon names no more of the jobs that one waits for.
const WAITS_FOR_MAX = 10;

const pairs = (table) =>
  Object.entries(table ?? {})
    .map((pair) => pair.filter((part) => part !== "").join(" "))
    .join(", ");

const spellMib = (mib) => (mib < 1024 ? `${mib} MiB` : `${Number((mib / 1024).toFixed(1))} GiB`);

function spellPeak({ peak_mib: peak, held_mib: held }) {
  if (peak === null) return "unknown";
  return held ? `${spellMib(peak)} of ${spellMib(held)}` : `${spellMib(peak)}; it asked for none`;
}

function spellCpu({ cpu_seconds: seconds, held_cores: cores }) {
  if (seconds === null) return "unknown";
  const time = seconds < 60 ? `${seconds.toFixed(1)}s` : spellSeconds(seconds);
  return cores ? `${time} on ${cores} ${cores === 1 ? "core" : "cores"}` : time;
}

function spellAmendment({ policy, changes, message }) {
  const spell = ([key, { from, to }]) => `${key} from ${JSON.stringify(from)} to ${JSON.stringify(to)}`;
  const changed = Object.entries(changes).map(spell).join(", ");
  return `${policy} ${changed ? `changed ${changed}` : "says"}${message ? `: ${message}` : ""}`;
}

function slurmFacts({ rank, ranked, priority, reason, expected_start }) {
  return [
    ["Slurm's rank", rank && `${rank} of ${ranked}, with a priority of ${priority}`],
    ["Slurm's reason", reason],
    ["Slurm's start", expected_start ? `~${spellTime(expected_start)}` : rank && "none yet"],
  ];
}

function facts(job) {
  const hasRun = job.started && job.ended && !job.placeholder;
  return [
    ["State", `${job.state} in queue ${job.queue}`],
    ["Because it", job.reason],
    [
      "Waits for",
      jobLinks(job.waits_for_names).concat(job.waits_for.length < WAITS_FOR_MAX ? [] : "and perhaps others"),
    ],
    [
      "Rank",
      job.rank &&
        `${job.rank} of ${job.ranked}, with a score of ${job.score}${job.overdue ? ", and past the wait limit" : ""}`,
    ],
    ["Decided by", job.generation && `${pairs(job.decided_by)}, in generation ${job.generation}`],
    ["Admission", (job.amendments ?? []).map(spellAmendment).join("\n")],
    ["Remarks", job.remarks.join("\n")],
    ["Share", job.share && `${job.share.assigned} of ${job.share.grant} processes granted`],
    ["Owner", [job.user, job.project].filter(Boolean).join(", in project ")],
    ["Adopted from", job.adopted],
    ["Request", job.elastic ? job.request : `${job.request} for ${spellSeconds(job.walltime)}`],
    ["Alternatives", job.or.map(({ request, walltime }) => `${request} for ${spellSeconds(walltime)}`).join("\n")],
    ["Types", pairs(job.types)],
    ["Labels", pairs(job.labels)],
    ["Command", job.command?.map((word) => (/^[\w./=:-]+$/.test(word) ? word : JSON.stringify(word))).join(" ")],
    ["Submitted", spellTime(job.submitted)],
    ["Start", spellStart(job)],
    ...(job.slurm ? slurmFacts(job.slurm) : []),
    ["Attempts", job.attempts > 0 && String(job.attempts)],
    [job.units ? "Nodes" : "Planned nodes", job.nodes.join(", ")],
    ["Units", job.units ?? job.predicted_units],
    ["Ended", spellTime(job.ended)],
    ["Exit code", job.exit_code?.toString()],
    ["Peak memory", hasRun && spellPeak(job)],
    ["CPU time", hasRun && spellCpu(job)],
  ].filter(([, value]) => value?.length);
}

const COLUMNS = [
  ["Fact", ([name]) => name],
  ["Value", ([, value]) => value, "prose"],
];

let wanted = "";
const poll = new Poll(
  async (signal) => {
    const job = await get(`v1/jobs/${encodeURIComponent(wanted)}`, {}, signal);
    // A whole array stands for its first live task, which must not become another while it is shown.
    wanted = reference(job);
    byId("job-title").textContent = `Job ${wanted} ${job.name}`;
    showTable("facts", COLUMNS, facts(job));
    await output.update(wanted, signal);
  },
  (error) => Object.assign(byId("job-trouble"), { hidden: !error, textContent: error?.message ?? "" }),
);

export function open(job) {
  wanted = job;
  byId("job-title").textContent = `Job ${job}`;
  byId("job-trouble").hidden = true;
  byId("facts").replaceChildren();
  output.clear();
  if (!byId("job").open) byId("job").showModal();
  poll.restart();
}

export function close() {
  poll.stop();
  byId("job").close();
}
