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

export function jobLink(id, text = id) {
  return element("a", { href: `#job/${id}` }, String(text));
}

export function jobLinks(ids) {
  return ids.flatMap((id) => [jobLink(id), " "]);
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
  if (hadFocus)
    [...place.querySelectorAll("a")].find((link) => link.hash === focused.hash)?.focus({ preventScroll: true });
}
