// Who decides, at what cost; how the shadow would differ; and the audit trail.

import { spellSeconds } from "../common/charts.js";
import { byId, element } from "../common/page.js";
import { get } from "./api.js";
import { SLURM_COLUMNS } from "./queue.js";
import { count, jobLink, show, showTable, spellTime } from "./table.js";

const ROWS_SHOWN = 50;

const ACTIVE = [
  ["Queue", (policy) => policy.queue],
  ["Hook", (policy) => policy.hook],
  [
    "Policy",
    ({ name, set_aside_until: until }) =>
      until === null ? name : element("span", { className: "loss" }, `${name}, set aside until ${spellTime(until)}`),
  ],
  ["Digest", ({ digest }) => element("code", { title: digest }, digest.slice(0, 12))],
  [
    "Settings",
    ({ settings }) =>
      Object.entries(settings)
        .map(([key, value]) => `${key}=${JSON.stringify(value)}`)
        .join(" "),
  ],
  ["Calls", ({ calls }) => count(calls), "number"],
  ["Time", ({ seconds }) => `${(seconds * 1000).toFixed(1)} ms`, "number"],
  ["Memory", ({ memory_bytes }) => `${(memory_bytes / 2 ** 20).toFixed(1)} MiB`, "number"],
  ["Faults", ({ faults }) => element("span", { className: faults ? "loss" : "" }, count(faults)), "number"],
];
const MOVES = [
  ["Job", ({ id }) => jobLink(id)],
  ["Name", (move) => move.name],
  ["User", (move) => move.user],
  ["Active policies", ({ start }) => spellTime(start) || "not planned"],
  ["In the shadow", ({ candidate_start }) => spellTime(candidate_start) || "not planned"],
];
const SWAPS = [
  ["When", ({ at }) => spellTime(at)],
  ["By", ({ trigger, user }) => (user ? `${trigger}, ${user}` : trigger)],
  ["Generation", ({ generation }) => String(generation), "number"],
  [
    "Changes",
    ({ error, changes }) => (error ? element("span", { className: "loss" }, `refused: ${error}`) : changes.join("\n")),
    "prose",
  ],
];

const spellFault = ({ about, hook, policy, message, instead }) =>
  `${about ? `for ${about}, ` : ""}the ${hook} policy ${policy} ${message}; ${instead}`;

const spellNotice = ({ at, generation, fault }) =>
  `At ${spellTime(at)}, in queue ${fault.queues.join(", ")} of generation ${generation}, ${spellFault(fault)}`;

function notices({ last_error, warnings, troubles, paused, last_fault }) {
  const lines = [
    last_error && `The last swap was refused: ${last_error}`,
    last_fault && !last_fault.ended && spellNotice(last_fault),
    ...Object.entries(paused).map(([queue, cause]) => `Queue ${queue} is paused: ${cause}`),
    ...new Set([...Object.values(troubles), ...warnings]),
  ];
  return element("div", {}, ...lines.filter(Boolean).map((line) => element("p", { className: "loss" }, line)));
}

function ordering({ field, waiting, ordered, updates, exceptions, stopped }) {
  if (stopped) return ["An admin has stopped the updates of Slurm's priorities, until the daemon's next start."];
  const jobs = `${count(ordered)} of ${count(waiting)} waiting jobs`;
  return field
    ? [`In Slurm, ${jobs} have the ${field} for their rank. Updates: ${count(updates)}.`, ...exceptions]
    : [];
}

const againstSlurm = ({ earlier, later, same, unknown }) =>
  `Against what Slurm expects, ${count(earlier)} would start earlier, ${count(later)} later and ${count(same)} the same, with ${count(unknown)} unknown`;

function verdict({ earlier, later, same, beyond, newly_planned, no_longer_planned, mean_shift, slurm, faults }) {
  const shifts = `Of the waiting jobs, ${count(earlier)} would start earlier, ${count(later)} later and ${count(same)} as they do`;
  const mean = `${spellSeconds(mean_shift)} ${mean_shift > 0 ? "later" : "earlier"} on average`;
  const others = `${count(newly_planned)} more would be planned, and ${count(no_longer_planned)} no longer`;
  const unknown = beyond > 0 ? [`${count(beyond)} would start too far ahead to compare`] : [];
  const failures = faults.map((fault) => `In the shadow, ${spellFault(fault)}`);
  return [`${shifts}: ${mean}`, others, ...unknown, ...(slurm ? [againstSlurm(slurm)] : []), ...failures].join(". ");
}

export async function update(signal) {
  const [status, swaps] = await Promise.all([get("v1/policy", {}, signal), get("v1/policy/history", {}, signal)]);
  byId("generation").textContent = `Policies in generation ${status.generation}`;
  show("notices", notices(status));
  const order = status.order ? ordering(status.order) : [];
  show("order", element("div", {}, ...order.map((line) => element("p", {}, line))));
  showTable("active", ACTIVE, status.active);
  const unset = "There is no comparison. A [shadow] table in the configuration names other policies to compare with.";
  show("shadow-verdict", new Text(status.shadow ? `${verdict(status.shadow)}.` : unset));
  const columns = status.shadow?.slurm ? [...MOVES, ...SLURM_COLUMNS] : MOVES;
  showTable("shadow", columns, status.shadow?.moves.slice(0, ROWS_SHOWN) ?? []);
  showTable("swaps", SWAPS, swaps.slice(-ROWS_SHOWN).reverse());
}
