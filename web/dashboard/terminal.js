// A job's output as a terminal would have shown it. Colours, carriage returns and erasing count; other controls are dropped.

import { element } from "../common/page.js";

// biome-ignore lint/suspicious/noControlCharactersInRegex: finding them is the point
const TOKEN = /\x1b\[([0-?]*)[ -/]*([@-~])|\x1b\][^\x07\x1b\n]*\x07?|\x1b[ -/]*[0-~]?|[^\x1b]/gu;
// Black, red, green, yellow, blue, magenta, cyan and white, each legible on a light and on a dark page.
const COLOURS = ["#6b7280", "#d23b3b", "#1f9254", "#b7860b", "#3f7be0", "#b351c6", "#1596a6", "#8b93a1"];
const PLAIN = {};

function fromPalette(index) {
  if (index < 16) return COLOURS[index % 8];
  if (index > 231) return `rgb(${Array(3).fill(8 + (index - 232) * 10)})`;
  const steps = [36, 6, 1].map((size) => Math.floor((index - 16) / size) % 6);
  return `rgb(${steps.map((step) => (step ? 55 + 40 * step : 0))})`;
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

/** Each character that is left on the screen, with its style. */
function cells(text) {
  const done = [];
  let [line, column, style] = [[], 0, PLAIN];
  for (const [token, parameters, command] of text.matchAll(TOKEN)) {
    if (command === "m") style = restyled(style, parameters);
    else if (command === "K")
      line = Number(parameters) === 2 ? [] : line.slice(0, Number(parameters) ? Infinity : column);
    else if (token === "\r" || command === "G") column = 0;
    else if (token === "\b") column = Math.max(0, column - 1);
    else if (token === "\n") {
      done.push(line, [["\n", style]]);
      [line, column] = [[], 0];
    } else if (token === "\t" || token >= " ") line[column++] = [token, style];
  }
  return [...done, line].flat();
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
    Object.assign(span.style, style);
    fragment.append(span);
  }
  return fragment;
}
