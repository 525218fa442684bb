// A job's output as a terminal would have shown it. Colours, moves from where the cursor is, and erasing count;
// other controls are dropped.

import { element } from "../common/page.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const TOKEN = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*\x07?|\x1b[ -/]*[0-~]?|[^\x1b]/gu;
// Black, red, green, yellow, blue, magenta, cyan and white.
const COLOURS = ["#000000", "#d23b3b", "#1f9254", "#b7860b", "#3f7be0", "#b351c6", "#1596a6", "#ffffff"];
const PLAIN = {};
const BLANK = [" ", PLAIN];
// A move to the right stops here, or at the end of a longer line.
const COLUMNS = 200;

function fromPalette(index) {
  if (index < 16) return COLOURS[index % 8];
  if (index > 231) return `rgb(${Array(3).fill(8 + (index - 232) * 10)})`;
  const steps = [36, 6, 1].map((size) => Math.floor((index - 16) / size) % 6);
  return `rgb(${steps.map((step) => (step ? 55 + 40 * step : 0))})`;
}

/** Output is written for some terminal's own two colours, and the page may be light or dark. */
function legible(style) {
  const { color, backgroundColor } = style;
  if (color && !backgroundColor) return { ...style, color: `oklch(from ${color} clamp(0.55, l, 0.66) c h)` };
  if (color || !backgroundColor) return style;
  return { ...style, color: `oklch(from ${backgroundColor} clamp(0, (0.6 - l) * 1000, 1) 0 0)` };
}

const EFFECTS = {
  1: { fontWeight: "bold" },
  3: { fontStyle: "italic" },
  4: { textDecoration: "underline" },
  22: { fontWeight: "" },
  23: { fontStyle: "" },
  24: { textDecoration: "" },
  39: { color: "" },
  49: { backgroundColor: "" },
};

/** The style after the parameters of a "select graphic rendition". */
function restyled(before, parameters) {
  const codes = parameters.split(/[;:]+/).map(Number);
  let style = { ...before };
  while (codes.length) {
    const code = codes.shift();
    const property = { 3: "color", 9: "color", 4: "backgroundColor", 10: "backgroundColor" }[Math.floor(code / 10)];
    if (code === 0) style = {};
    else if (EFFECTS[code]) Object.assign(style, EFFECTS[code]);
    else if (property && code % 10 < 8) style[property] = COLOURS[code % 10];
    else if (property)
      style[property] = codes.shift() === 5 ? fromPalette(codes.shift()) : `rgb(${codes.splice(0, 3)})`;
  }
  return style;
}

/** Lines that never wrap or scroll away, and a cursor. */
class Screen {
  #lines = [[]];
  #row = 0;
  #column = 0;

  get #line() {
    return this.#lines[this.#row];
  }

  #move(rows, column) {
    this.#row = Math.max(0, Math.min(this.#row + rows, this.#lines.length - 1));
    this.#column = Math.max(0, Math.min(column, Math.max(COLUMNS, this.#line.length)));
  }

  #erase(part) {
    if (part === 1) this.#line.fill(BLANK, 0, this.#column + 1);
    else this.#line.splice(part === 2 ? 0 : this.#column);
  }

  control(command, number) {
    const count = number || 1;
    if (command === "A") this.#move(-count, this.#column);
    else if (command === "B") this.#move(count, this.#column);
    else if (command === "C") this.#move(0, this.#column + count);
    else if (command === "D") this.#move(0, this.#column - count);
    else if (command === "E") this.#move(count, 0);
    else if (command === "F") this.#move(-count, 0);
    else if (command === "G") this.#move(0, count - 1);
    else if (command === "K") this.#erase(number);
    else if (command === "J" && !number) {
      this.#erase(0);
      this.#lines.splice(this.#row + 1);
    }
  }

  write(character, style) {
    if (character === "\r") this.#column = 0;
    else if (character === "\b") this.#move(0, this.#column - 1);
    else if (character === "\n") {
      this.#lines[++this.#row] ??= [];
      this.#column = 0;
    } else if (character === "\t" || character >= " ") this.#line[this.#column++] = [character, style];
  }

  /** Each character that is left, with its style. */
  cells() {
    const filled = (line) => [["\n", PLAIN], ...Array.from(line, (cell) => cell ?? BLANK)];
    return this.#lines.flatMap(filled).slice(1);
  }
}

function cells(text) {
  const screen = new Screen();
  let style = PLAIN;
  for (const [token, parameters, command] of text.matchAll(TOKEN)) {
    if (command === "m") style = restyled(style, parameters);
    else if (command) screen.control(command, Math.trunc(parameters));
    else screen.write(token, style);
  }
  return screen.cells();
}

export function render(text) {
  const runs = [];
  for (const [character, style] of cells(text)) {
    if (runs.at(-1)?.style === style) runs.at(-1).text += character;
    else runs.push({ text: character, style });
  }
  const fragment = new DocumentFragment();
  for (const { text, style } of runs) {
    const span = element("span", {}, text);
    Object.assign(span.style, legible(style));
    fragment.append(span);
  }
  return fragment;
}
