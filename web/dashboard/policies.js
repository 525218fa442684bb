// Who decides, at what cost; how the shadow would differ; and the audit trail.

import { spellSeconds } from "../common/charts.js";
import { byId, element } from "../common/page.js";
import { get } from "./api.js";
import { Pager } from "./pager.js";
import { SLURM_COLUMNS } from "./queue.js";
import { count, jobLink, show, showTable, spellTime } from "./table.js";

// The daemon lists no more.
const SWAPS_MAX = 1000;

const [moves, trail] = [new Pager("shadow", 50), new Pager("swaps", 50)];

const spellShift = (seconds) => `${spellSeconds(seconds)} ${seconds > 0 ? "later" : "earlier"}`;

function spellMove({ start, candidate_start: other }) {
  if (start === other) return "none";
  if (start === null || other === null) return start === null ? "now planned" : "no longer planned";
  return element("span", { className: other > start ? "loss" : "gain" }, spellShift(other - start));
}

const ACTIVE = [
  ["Queue", (policy) => policy.queue],
  ["Hook", (policy) => policy.hook],
  [
    "Policy",
    ({ name, set_aside_until: until }) =>
      until === null ? name : element("span", { className: "loss" }, `${name}, set aside until ${spellTime(until)}`),
  ],
  ["File", ({ source }) => (/[./]/.test(source) ? source : "bundled"), "prose"],
  ["Weight", ({ weight }) => weight?.toString(), "number"],
  ["On failure", (policy) => policy.on_failure],
  ["Digest", ({ digest }) => element("code", { title: digest }, digest.slice(0, 12))],
  [
    "Settings",
    ({ settings }) =>
      Object.entries(settings)
        .map(([key, value]) => `${key}=${JSON.stringify(value)}`)
        .join(" "),
    "prose",
  ],
  ["Calls", ({ calls }) => count(calls), "number"],
  ["Time", ({ seconds }) => `${(seconds * 1000).toFixed(1)} ms`, "number"],
  ["Memory", ({ memory_bytes }) => `${(memory_bytes / 2 ** 20).toFixed(1)} MiB`, "number"],
  ["Faults", ({ faults }) => element("span", { className: faults ? "loss" : "" }, count(faults)), "number"],
];
const MOVES = [
  ["Job", ({ job }) => jobLink(job)],
  ["Name", (move) => move.name],
  ["User", (move) => move.user],
  ["Active policies", ({ start }) => spellTime(start) || "not planned"],
  ["In the shadow", ({ candidate_start }) => spellTime(candidate_start) || "not planned"],
  ["Change", spellMove],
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

function verdict({ earlier, later, same, beyond, newly_planned, no_longer_planned, mean_shift, slurm }) {
  const shifts = `Of the waiting jobs, ${count(earlier)} would start earlier, ${count(later)} later and ${count(same)} as they do`;
  const mean = Math.round(mean_shift) ? `${spellShift(mean_shift)} on average` : "no change on average";
  const others = `${count(newly_planned)} more would be planned, and ${count(no_longer_planned)} no longer`;
  const unknown = beyond > 0 ? [`${count(beyond)} would start too far ahead to compare`] : [];
  return [`${shifts}: ${mean}`, others, ...unknown, ...(slurm ? [againstSlurm(slurm)] : [])].join(". ");
}

/** A failure comes first, since the figures are then not the shadow's own. */
function aboutShadow({ shadow, shadow_changes: changes }) {
  const line = (text, className = "") => element("p", { className }, text);
  if (!changes)
    return [line("There is no shadow. A [shadow] table in the configuration names other policies to compare with.")];
  const name = line(changes.length ? `The shadow has ${changes.join("; ")}.` : "The shadow has the active policies.");
  if (!shadow) return [name, line("It has not been compared yet.")];
  const failures = shadow.faults.map((fault) => line(`The shadow failed: ${spellFault(fault)}.`, "loss"));
  const caveat = failures.length ? ", with that failure" : "";
  return [...failures, name, line(`Compared at ${spellTime(shadow.at)}${caveat}. ${verdict(shadow)}.`)];
}

export async function update(signal) {
  const [status, swaps] = await Promise.all([get("v1/policy", {}, signal), get("v1/policy/history", {}, signal)]);
  byId("generation").textContent = `Policies in generation ${status.generation}`;
  show("notices", notices(status));
  const order = status.order ? ordering(status.order) : [];
  show("order", element("div", {}, ...order.map((line) => element("p", {}, line))));
  showTable("active", ACTIVE, status.active);
  show("shadow-verdict", element("div", {}, ...aboutShadow(status)));
  const columns = status.shadow?.slurm ? [...MOVES, ...SLURM_COLUMNS] : MOVES;
  moves.show(columns, status.shadow?.moves ?? [], "", status.shadow?.moved);
  byId("swaps-note").textContent = swaps.length < SWAPS_MAX ? "" : `the last ${count(SWAPS_MAX)}`;
  trail.show(SWAPS, swaps.toReversed());
}
