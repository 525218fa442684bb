// Tables that are too long for one page.

import { byId, element } from "../common/page.js";
import { keep, recall } from "./kept.js";
import { count, showTable } from "./table.js";

export class Pager {
  #rows = [];
  #layout = null;

  /** The table goes in the element `id`, and the counts and the buttons after that. */
  constructor(id, size) {
    Object.assign(this, { id, size, note: element("span", { className: "note grow" }) });
    const button = (text, step) => element("button", { type: "button", onclick: () => this.#turn(step) }, text);
    this.buttons = [button("Previous", -1), button("Next", 1)];
    byId(id).after(element("div", { id: `${id}-pager`, className: "tools pager" }, this.note, ...this.buttons));
  }

  /** As `showTable`. `total` counts the rows that the daemon left out too. */
  show(columns, rows, ifEmpty = "", total = rows.length) {
    [this.#rows, this.#layout] = [rows, { columns, ifEmpty, total }];
    this.#draw();
  }

  rewind() {
    keep({ [`${this.id}-page`]: null });
  }

  get #last() {
    return Math.max(1, Math.ceil(this.#rows.length / this.size));
  }

  #within(page) {
    return Math.min(this.#last, Math.max(1, page));
  }

  get #page() {
    return this.#within(Number.parseInt(recall(`${this.id}-page`), 10) || 1);
  }

  #turn(step) {
    keep({ [`${this.id}-page`]: this.#within(this.#page + step) });
    this.#draw();
  }

  #draw() {
    const [{ columns, ifEmpty, total }, page, { length }] = [this.#layout, this.#page, this.#rows];
    const [first, end] = [(page - 1) * this.size, Math.min(length, page * this.size)];
    showTable(this.id, columns, this.#rows.slice(first, end), ifEmpty);
    const cut = total > length ? `; only the first ${count(length)} are listed` : "";
    this.note.textContent = length ? `${count(first + 1)} to ${count(end)} of ${count(total)}${cut}` : "";
    for (const [button, limit] of this.buttons.map((button, side) => [button, side ? this.#last : 1])) {
      Object.assign(button, { hidden: this.#last === 1, ariaDisabled: page === limit });
    }
  }
}
