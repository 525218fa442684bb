// Tables that are drawn again every second, and the words in their cells.

import { byId, element } from "../common/page.js";

export const count = (number) => number.toLocaleString("en");

/** With the date, unless that is today's. */
export function spellTime(time) {
  if (time === null) return "";
  const [date, today] = [new Date(time * 1000), new Date()];
  const day = date.toDateString() === today.toDateString() ? "" : `${date.toLocaleDateString("sv")} `;
  return Number.isNaN(date.getTime()) ? "far off" : day + date.toLocaleTimeString("sv");
}

/** `now until 18:00: a new disk`. */
export function spellOutage({ from, until, reason }) {
  const start = from !== null && from > Date.now() / 1000 ? `from ${spellTime(from)}` : "now";
  return `${start}${until === null ? "" : ` until ${spellTime(until)}`}: ${reason}`;
}

/** `job` is its name, since the id of an array's first task also stands for the whole array. */
export function jobLink(job) {
  return element("a", { href: `#job/${encodeURIComponent(job)}` }, job);
}

export function jobLinks(jobs) {
  return jobs.flatMap((job) => [jobLink(job), " "]);
}

export function focusLink(hash) {
  [...document.links].find((link) => link.hash === hash && link.checkVisibility())?.focus();
}

/** Each column is `[title, cell(row), className]`. A cell gives text, a node, or a list of them. */
export function showTable(id, columns, rows, ifEmpty = "") {
  const cell = (row, [, content, className = ""]) => {
    const made = element("td", { className }, ...[content(row) ?? ""].flat());
    return Object.assign(made, { title: made.textContent.length > 40 ? made.textContent : "" });
  };
  const head = element("tr", {}, ...columns.map(([title, , className = ""]) => element("th", { className }, title)));
  const body = rows.map((row) => element("tr", {}, ...columns.map((column) => cell(row, column))));
  const table = element("table", {}, element("thead", {}, head), element("tbody", {}, ...body));
  show(id, rows.length ? table : element("p", { className: "note" }, ifEmpty));
}

/** Replaces what is in an element. Text that is selected stays if nothing changed, and focus in any case. */
export function show(id, content) {
  const [place, focused] = [byId(id), document.activeElement];
  if (place.firstChild?.isEqualNode(content)) return;
  const hadFocus = place.contains(focused);
  place.replaceChildren(content);
  const isSame = (other) => other.hash === focused.hash && other.value === focused.value;
  if (hadFocus) [...place.querySelectorAll("a, button")].find(isSame)?.focus({ preventScroll: true });
}
