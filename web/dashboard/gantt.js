// What ran, runs and is planned, on the units of one level.

import { clockAxis, countAxis, onDrag, Plot } from "../common/charts.js";
import { byId, legend, onPoint } from "../common/page.js";
import { get } from "./api.js";
import { keep, recall } from "./kept.js";
import { count, spellOutage, spellTime } from "./table.js";

// Two shades of each, so that neighbours can be told apart.
const SHADES = {
  succeeded: [0xa9b0bc, 0xbfc5cf],
  failed: [0xe2606a, 0xee7c84],
  stopped: [0xb59ad6, 0xc7b2e2],
  running: [0x2fa58a, 0x238a72],
  reserved: [0xe8853a, 0xd9742a],
  planned: [0x6f97e3, 0x4f7dd8],
};
const DRAINED = 0xe3cf8a;
const FAILURES = ["failed", "timed-out", "lost"];
const USUAL = { from: -1800, to: 4 * 3600 };
const [SHORTEST, LONGEST] = [10, 400 * 86400];

const canvas = byId("gantt");
let view = null;
let timeline = null;
let plot = null;

/** In seconds from now, so that the chart moves with the clock. Dragging pins it to `anchor` instead. */
function keptView() {
  const [from, to, anchor] = recall("time").split("_").map(Number);
  const isSound = to - from >= SHORTEST && to - from <= LONGEST;
  return isSound ? { from, to, anchor: anchor || null } : { ...USUAL, anchor: null };
}

const nameOf = (job) => timeline.names[job] ?? String(job);
const stateOf = (job, phase) => (phase === "ended" ? (timeline.outcomes[job] ?? "succeeded") : phase);

function shadeOf(job, phase) {
  const state = stateOf(job, phase);
  return (SHADES[state] ?? SHADES[FAILURES.includes(state) ? "failed" : "stopped"])[job % 2];
}

export async function update(signal) {
  view = keptView();
  const now = view.anchor ?? timeline?.now ?? Date.now() / 1000;
  const [from, until] = [Math.max(0, Math.floor(now + view.from)), Math.max(1, Math.ceil(now + view.to) + 60)];
  timeline = await get("v1/timeline", { from, until, level: recall("level") }, signal);
  const { levels, level, running, queued, complete } = timeline;
  if (levels.join() !== [...byId("level").options].map(({ value }) => value).join()) {
    byId("level").replaceChildren(...levels.map((name) => new Option(name)));
  }
  byId("level").value = level;
  const cut = complete ? "" : "; zoom in to see them all";
  byId("counts").textContent = `${count(running)} running, ${count(queued)} queued${cut}`;
  draw();
}

function draw() {
  if (!timeline || !canvas.clientWidth) return;
  const { now, capacity, nodes, bars, outages } = timeline;
  const [from, to] = [view.from, view.to].map((time) => (view.anchor ?? now) + time);
  const tick = ([name, low, high]) => [low, name, (low + high) / 2];
  const rows = nodes.length > 1 ? { from: 0, to: capacity, ticks: nodes.map(tick) } : countAxis(capacity);
  plot = new Plot(canvas, clockAxis(from, to, canvas.clientWidth), rows);
  plot.boxes((box) => {
    const clipped = (start, end, ...rest) => box(Math.max(start, from - 1), Math.min(end, to + 1), ...rest);
    // A drain that has no beginning is known to hold only from now on.
    for (const band of outages) {
      const [start, end] = [band.from ?? now, band.until ?? Infinity];
      if (start < to && end > from) clipped(start, end, band.low, band.high, DRAINED, "drained");
    }
    for (const [job, phase, start, end, low, high] of bars)
      clipped(start, end, low, high, shadeOf(job, phase), nameOf(job));
  });
  plot.marker(now, "#d2495e");
}

function barAt(event) {
  const [time, unit] = plot?.at(event) ?? [];
  return timeline?.bars.findLast(
    ([, , start, end, low, high]) => start <= time && time < end && low <= unit && unit < high,
  );
}

function outagesAt(event) {
  const [time, unit] = plot?.at(event) ?? [];
  const covers = ({ from, until, low, high }) =>
    (from ?? timeline.now) <= time && time < (until ?? Infinity) && low <= unit && unit < high;
  return timeline?.outages.filter(covers) ?? [];
}

export function listen(refresh) {
  const look = (next) => {
    const length = next.to - next.from;
    if (length < SHORTEST || length > LONGEST) return;
    const [from, to, anchor] = [Math.floor(next.from), Math.ceil(next.to), Math.round(next.anchor ?? 0)];
    keep({ time: from === USUAL.from && to === USUAL.to && !anchor ? null : [from, to, anchor].join("_") });
    view = next;
    draw();
    refresh();
  };
  // About now while that is in view, so that it stays there.
  const zoom = (factor) => {
    const centre = view.from <= 0 && view.to >= 0 ? 0 : (view.from + view.to) / 2;
    look({ ...view, from: centre + (view.from - centre) * factor, to: centre + (view.to - centre) * factor });
  };
  const pan = (share) => {
    const step = (view.to - view.from) * share;
    look({ ...view, from: view.from + step, to: view.to + step });
  };
  const reset = () => look({ ...USUAL, anchor: null });
  const keys = {
    "+": () => zoom(0.5),
    "=": () => zoom(0.5),
    "-": () => zoom(2),
    0: reset,
    ArrowLeft: () => pan(-0.25),
    ArrowRight: () => pan(0.25),
  };
  canvas.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || !keys[event.key]) return;
    event.preventDefault();
    keys[event.key]();
  });
  for (const [id, key] of [
    ["zoom-in", "+"],
    ["zoom-out", "-"],
    ["zoom-now", 0],
  ])
    byId(id).addEventListener("click", keys[key]);
  byId("level").addEventListener("change", ({ target }) => {
    keep({ level: target.value });
    refresh();
  });
  const open = (event) => {
    const [job] = barAt(event) ?? [];
    if (job) location.hash = `job/${encodeURIComponent(nameOf(job))}`;
  };
  const zoomTo = (...ends) => {
    if (!plot) return;
    const [from, to] = ends.map((end) => plot.at(end)[0]).sort((a, b) => a - b);
    look({ anchor: (from + to) / 2, from: (from - to) / 2, to: (to - from) / 2 });
  };
  onDrag(canvas, zoomTo, open);
  onPoint(canvas, (event) => {
    const [job, phase, start, end] = barAt(event) ?? [];
    const lines = job ? [`Job ${nameOf(job)}, ${stateOf(job, phase)}`, `${spellTime(start)} to ${spellTime(end)}`] : [];
    return [...lines, ...outagesAt(event).map((outage) => `Drained ${spellOutage(outage)}`)];
  });
  addEventListener("resize", draw);
  const shades = Object.entries(SHADES).map(([state, [colour]]) => [state, colour]);
  legend("gantt-legend", [...shades, ["drained", DRAINED]]);
}
