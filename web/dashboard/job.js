// One job: its explanation, and the end of its output.

import { spellSeconds } from "../common/charts.js";
import { byId, element } from "../common/page.js";
import { get, Poll, request } from "./api.js";
import { reference, spellStart } from "./queue.js";
import { jobLinks, show, showTable, spellTime } from "./table.js";

const LOG_BYTES = 64 * 1024;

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
    ["Waits for", jobLinks(job.waits_for)],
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
    ["Types", pairs(job.types)],
    ["Labels", pairs(job.labels)],
    ["Command", job.command?.map((word) => (/^[\w./=:-]+$/.test(word) ? word : JSON.stringify(word))).join(" ")],
    ["Submitted", spellTime(job.submitted)],
    ["Start", spellStart(job)],
    ...(job.slurm ? slurmFacts(job.slurm) : []),
    ["Units", job.units ?? job.predicted_units],
    ["Ended", spellTime(job.ended)],
    ["Exit code", job.exit_code?.toString()],
    ["Peak memory", hasRun && spellPeak(job)],
    ["CPU time", hasRun && spellCpu(job)],
  ].filter(([, value]) => value?.length);
}

async function showLog(path, signal) {
  const log = byId("log");
  try {
    const bytes = await (await request(`${path}/log`, { last: LOG_BYTES }, signal)).arrayBuffer();
    const [text, isAtEnd] = [new TextDecoder().decode(bytes), log.scrollTop + log.clientHeight >= log.scrollHeight - 4];
    byId("log-note").textContent = bytes.byteLength === LOG_BYTES ? "its last 64 KiB" : text ? "" : "none so far";
    if (log.textContent !== text) log.textContent = text;
    if (isAtEnd) log.scrollTop = log.scrollHeight;
  } catch (error) {
    if (!signal.aborted) byId("log-note").textContent = error.message;
  }
}

let path = "";
const poll = new Poll(
  async (signal) => {
    const job = await get(path, {}, signal);
    byId("job-title").textContent = `Job ${reference(job)} ${job.name}`;
    showTable(
      "facts",
      [
        ["Fact", ([name]) => name],
        ["Value", ([, value]) => value, "prose"],
      ],
      facts(job),
    );
    await showLog(`v1/jobs/${encodeURIComponent(reference(job))}`, signal);
  },
  (error) => error && show("facts", element("p", { className: "loss" }, error.message)),
);

export function open(job) {
  path = `v1/jobs/${encodeURIComponent(job)}`;
  byId("job-title").textContent = `Job ${job}`;
  for (const id of ["facts", "log", "log-note"]) byId(id).replaceChildren();
  if (!byId("job").open) byId("job").showModal();
  poll.restart();
}

export function close() {
  poll.stop();
  byId("job").close();
}
