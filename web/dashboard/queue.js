// The jobs, a page at a time. The daemon searches, so the length of the queue makes no difference.

import { spellSeconds } from "../common/charts.js";
import { byId } from "../common/page.js";
import { get } from "./api.js";
import { jobLink, showTable, spellTime } from "./table.js";

const PAGE = 50;
const TYPING_MS = 150;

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

// The `after` of each page up to the one that is shown.
let pages = [0];
let next = null;

export async function update(signal) {
  const [search, state] = [byId("search").value.trim(), byId("state").value];
  const filter = state === "all" ? { all: true } : { state };
  // One more than is shown tells whether there is a next page.
  const page = await get("v1/jobs", { ...filter, search, after: pages.at(-1), limit: PAGE + 1 }, signal);
  const jobs = page.jobs.slice(0, PAGE);
  next = page.next === null ? null : jobs.at(-1).id;
  byId("previous").ariaDisabled = pages.length === 1;
  byId("next").ariaDisabled = next === null;
  const standing = jobs.some((job) => job.slurm) ? [RANK, START, ...SLURM_COLUMNS] : [START];
  showTable("queue", [...ASKED, ...standing, WHY], jobs, search || state ? "No job matches." : "No job is live.");
}

export function listen(refresh) {
  const turnTo = (wanted) => {
    [pages, next] = [wanted, null];
    refresh();
  };
  let typing;
  byId("search").addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => turnTo([0]), TYPING_MS);
  });
  byId("state").addEventListener("change", () => turnTo([0]));
  byId("next").addEventListener("click", () => next !== null && turnTo([...pages, next]));
  byId("previous").addEventListener("click", () => pages.length > 1 && turnTo(pages.slice(0, -1)));
}
