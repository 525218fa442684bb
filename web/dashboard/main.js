// Which view is shown, and the keys that work in all of them.

import { byId } from "../common/page.js";
import { Poll } from "./api.js";
import * as gantt from "./gantt.js";
import * as job from "./job.js";
import { keep, recall, restore } from "./kept.js";
import * as nodes from "./nodes.js";
import * as policies from "./policies.js";
import * as queue from "./queue.js";
import { focusLink } from "./table.js";
import * as usage from "./usage.js";

const MODES = {
  watch: "Slurm decides, and the plan shows what the policies would do",
  order: "the policies set the priorities, and Slurm places the jobs",
  place: "the policies place the jobs, and Slurm runs them",
};

const troubles = new Map();

function pollOf(part) {
  const poll = new Poll(part.update, (error) => {
    troubles.set(part, error?.message);
    const message = [...troubles.values()].find(Boolean);
    Object.assign(byId("trouble"), {
      hidden: !message,
      textContent: message ? `This may be out of date: ${message}` : "",
    });
    document.body.classList.toggle(
      "stale",
      [...troubles].some(([part, message]) => message && part !== health),
    );
  });
  part.listen?.(() => poll.restart());
  return poll;
}

const health = {
  async update(signal) {
    const { problem, mode } = await fetch("../health", { signal })
      .then((response) => response.json())
      .catch(() => ({}));
    if (mode) Object.assign(byId("mode"), { hidden: false, textContent: `Mode ${mode}: ${MODES[mode]}` });
    if (problem) throw new Error(problem);
  },
};

const VIEWS = new Map(
  Object.entries({ jobs: [gantt, queue], nodes: [nodes], usage: [usage], policies: [policies] }).map(
    ([name, parts]) => [name, parts.map(pollOf)],
  ),
);
let current = null;

function route() {
  const [name, id] = location.hash.slice(1).split("/");
  if (name === "job" && id) job.open(new URLSearchParams(`job=${id}`).get("job"));
  else job.close();
  const wanted = [name, recall("view")].find((view) => VIEWS.has(view)) ?? "jobs";
  keep({ view: wanted === "jobs" ? null : wanted });
  restore();
  if (wanted !== current) troubles.clear();
  current = wanted;
  for (const [name, polls] of VIEWS) {
    byId(`${name}-view`).hidden = name !== current;
    for (const poll of polls) name === current ? poll.restart() : poll.stop();
  }
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${current}` ? "page" : null;
}

/** Moves to the first link of the next or the previous row. */
function moveBy(step) {
  const links = [...byId(`${current}-view`).querySelectorAll("tbody tr")].flatMap(
    (row) => row.querySelector("a") ?? [],
  );
  const at = links.findIndex((link) => link.closest("tr").contains(document.activeElement));
  const link = links[at < 0 && step > 0 ? 0 : at + step];
  link?.focus();
  return link;
}

addEventListener("keydown", (event) => {
  const { key, target } = event;
  if (event.ctrlKey || event.metaKey || event.altKey || byId("job").open || target.matches("select")) return;
  const view = [...VIEWS.keys()][key - 1];
  if (key === "ArrowDown" || key === "ArrowUp") {
    if (moveBy(key === "ArrowDown" ? 1 : -1)) event.preventDefault();
  } else if (target.matches("input")) {
    if (key === "Escape") target.blur();
  } else if (key === "/") {
    event.preventDefault();
    byId(`${current}-view`).querySelector("input")?.focus();
  } else if (view) location.hash = view;
});
byId("job").addEventListener("close", () => {
  const { hash } = location;
  if (byId("job").open || !hash.startsWith("#job/")) return;
  history.replaceState(null, "", `#${current}`);
  job.close();
  focusLink(hash);
});
addEventListener("popstate", route);
pollOf(health).restart();
route();
