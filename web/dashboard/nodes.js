// The nodes, and how full each is.

import { byId, element } from "../common/page.js";
import { get } from "./api.js";
import { count, jobLinks, showTable } from "./table.js";

const NODES_SHOWN = 200;
const JOBS_SHOWN = 8;

function fullness(level) {
  const cell = ({ total, used, foreign }) => {
    const [max, value] = [total[level], (used[level] ?? 0) + (foreign[level] ?? 0)];
    return max && [element("meter", { max, value }), `${count(value)} of ${count(max)}`];
  };
  return [level, cell];
}

export async function update(signal) {
  const [all, search] = [await get("v1/nodes", {}, signal), byId("node-search").value.trim().toLowerCase()];
  const found = all.filter(({ name, state, reason }) =>
    [name, state, reason].join("\n").toLowerCase().includes(search),
  );
  const shown = found.slice(0, NODES_SHOWN);
  const states = [...Map.groupBy(all, (node) => node.state)].map(([state, nodes]) => `${count(nodes.length)} ${state}`);
  const cut = shown.length < found.length ? `; search to see beyond the first ${NODES_SHOWN}` : "";
  byId("node-counts").textContent = states.join(", ") + cut;
  const columns = [
    ["Node", (node) => node.name],
    ["State", (node) => node.state],
    ...[...new Set(shown.flatMap((node) => Object.keys(node.total)))].map(fullness),
    [
      "Jobs",
      ({ jobs }) => [
        ...jobLinks(jobs.slice(0, JOBS_SHOWN)),
        jobs.length > JOBS_SHOWN ? `and ${jobs.length - JOBS_SHOWN} more` : "",
      ],
    ],
    ["Reason", (node) => node.reason],
  ];
  showTable("nodes", columns, shown, "No node matches.");
}

export function listen(refresh) {
  byId("node-search").addEventListener("input", refresh);
}
