// The nodes, and how full each is.

import { byId, element } from "../common/page.js";
import { get } from "./api.js";
import { bind } from "./kept.js";
import { Pager } from "./pager.js";
import { count, jobLinks, spellOutage } from "./table.js";

const JOBS_SHOWN = 8;

const pager = new Pager("nodes", 200);
// The names of the nodes that show all their jobs.
const expanded = new Set();

function fullness(level) {
  const cell = ({ total, used, foreign }) => {
    const [max, value] = [total[level], (used[level] ?? 0) + (foreign[level] ?? 0)];
    return max && [element("meter", { max, value }), `${count(value)} of ${count(max)}`];
  };
  return [level, cell];
}

function jobsOf({ name, job_names: jobs }) {
  if (jobs.length <= JOBS_SHOWN) return jobLinks(jobs);
  const isExpanded = expanded.has(name);
  const text = isExpanded ? "fewer" : `and ${count(jobs.length - JOBS_SHOWN)} more`;
  const toggle = element("button", { type: "button", value: name, ariaExpanded: isExpanded }, text);
  return [...jobLinks(isExpanded ? jobs : jobs.slice(0, JOBS_SHOWN)), toggle];
}

const drainsOf = ({ outages }) => outages.map(spellOutage).join("\n");

export async function update(signal) {
  const [all, search] = [await get("v1/nodes", {}, signal), byId("node-search").value.trim().toLowerCase()];
  const mentions = (node) => [node.name, node.state, drainsOf(node)].join("\n").toLowerCase().includes(search);
  const found = all.filter((node) => mentions(node) || node.job_names.includes(search));
  const states = [...Map.groupBy(all, (node) => node.state)].map(([state, nodes]) => `${count(nodes.length)} ${state}`);
  const due = all.filter(({ reason, outages }) => reason === null && outages.length).length;
  byId("node-counts").textContent =
    states.join(", ") + (due ? `; ${count(due)} with a drain to come, or of a part` : "");
  const columns = [
    ["Node", (node) => node.name],
    ["State", (node) => node.state],
    ...[...new Set(found.flatMap((node) => Object.keys(node.total)))].map(fullness),
    ["Jobs", jobsOf, "prose"],
    ["Drains", drainsOf, "prose"],
  ];
  pager.show(columns, found, "No node matches.");
}

export function listen(refresh) {
  bind("node-search", () => {
    pager.rewind();
    refresh();
  });
  byId("nodes").addEventListener("click", ({ target }) => {
    if (!target.matches("button")) return;
    if (!expanded.delete(target.value)) expanded.add(target.value);
    refresh();
  });
}
