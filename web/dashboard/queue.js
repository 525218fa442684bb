// The jobs, a page at a time. The daemon searches, so the length of the queue makes no difference.

import { spellSeconds } from "../common/charts.js";
import { byId } from "../common/page.js";
import { get } from "./api.js";
import { bind, keep, recall } from "./kept.js";
import { count, jobLink, showTable, spellTime } from "./table.js";

const PAGE = 50;
const TYPING_MS = 150;
// A search also finds the jobs that have ended in so many seconds.
const JUST_ENDED = 3600;

/** How commands name this job alone. */
export function reference({ id, array, group, task }) {
  return [array ?? id, group, task].filter((part) => part !== null).join(".");
}

export function spellStart({ started, predicted_start, at }) {
  return started === null && predicted_start !== null ? `~${spellTime(predicted_start)}` : spellTime(started ?? at);
}

/** For rows of which any has a standing in Slurm. */
export const SLURM_COLUMNS = [
  ["Slurm's id", ({ slurm }) => slurm?.id, "number"],
  ["Slurm's rank", ({ slurm }) => slurm?.rank?.toString(), "number"],
  ["Slurm's start", ({ slurm }) => (slurm?.expected_start ? `~${spellTime(slurm.expected_start)}` : "")],
];

const ASKED = [
  ["Job", (job) => jobLink(reference(job))],
  ["Name", (job) => job.name || job.adopted],
  ["User", (job) => job.user],
  ["Queue", (job) => job.queue],
  ["State", (job) => job.state],
  ["Request", (job) => job.request],
  ["Walltime", (job) => (job.elastic ? "elastic" : spellSeconds(job.walltime)), "number"],
];
const RANK = ["Rank", (job) => job.overall_rank?.toString(), "number"];
const START = ["Start", spellStart];
const WHY = ["Why", (job) => job.reason];

let next = null;

/** The `after` of each page from the second to the one that is shown. */
const pages = () => recall("after").match(/\d+/g) ?? [];

function filterOf(search, state) {
  const namesOneJob = /^\d+([._]\S+)?$/.test(search);
  if (state === "all" || (!state && namesOneJob)) return { all: true };
  return { state, ended_within: search && JUST_ENDED };
}

export async function update(signal) {
  const [search, state, before] = [byId("search").value.trim(), byId("state").value, pages()];
  // One more than is shown tells whether there is a next page.
  const query = { ...filterOf(search, state), search, after: before.at(-1), limit: PAGE + 1 };
  const page = await get("v1/jobs", query, signal);
  const jobs = page.jobs.slice(0, PAGE);
  if (!jobs.length && before.length) {
    keep({ after: before.slice(0, -1).join(".") });
    return update(signal);
  }
  next = page.next === null ? null : jobs.at(-1).id;
  byId("previous").ariaDisabled = !before.length;
  byId("next").ariaDisabled = next === null;
  const shown = `${count(jobs.length)} ${jobs.length === 1 ? "job" : "jobs"}${before.length ? ` on page ${before.length + 1}` : ""}`;
  const ended = query.ended_within && !state ? ", with those that ended in the last hour" : "";
  byId("queue-counts").textContent = jobs.length ? `${shown}${ended}${next === null ? "" : "; more follow"}` : "";
  const standing = jobs.some((job) => job.slurm) ? [RANK, START, ...SLURM_COLUMNS] : [START];
  showTable("queue", [...ASKED, ...standing, WHY], jobs, search || state ? "No job matches." : "No job is live.");
}

export function listen(refresh) {
  const turnTo = (wanted) => {
    keep({ after: wanted.join(".") });
    next = null;
    refresh();
  };
  let typing;
  bind("search", () => {
    clearTimeout(typing);
    typing = setTimeout(() => turnTo([]), TYPING_MS);
  });
  bind("state", () => turnTo([]));
  byId("next").addEventListener("click", () => next !== null && turnTo([...pages(), next]));
  byId("previous").addEventListener("click", () => turnTo(pages().slice(0, -1)));
}
