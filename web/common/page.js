// Building a page. Users' text only ever reaches it as text nodes and properties, never as markup.

import { cssColour } from "./charts.js";

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function swatch(colour) {
  const mark = element("i", { className: "swatch" });
  mark.style.background = cssColour(colour);
  return mark;
}

export function legend(id, entries) {
  byId(id).replaceChildren(...entries.map(([name, colour]) => element("span", {}, swatch(colour), name)));
}

/** Shows the lines that `describe(event)` gives beside the pointer. */
export function onPoint(canvas, describe) {
  const tip = byId("tip");
  canvas.addEventListener("pointermove", (event) => {
    tip.textContent = event.buttons ? "" : describe(event).join("\n");
    tip.hidden = !tip.textContent;
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 20))}px`;
    tip.style.top = `${Math.min(event.clientY + 14, innerHeight - tip.offsetHeight - 4)}px`;
  });
  canvas.addEventListener("pointerleave", () => {
    tip.hidden = true;
  });
}
