// The page of a report. It is joined into one script with what it imports, so their names must not clash.

import {
  countAxis,
  cssColour,
  onDrag,
  Plot,
  shareAxis,
  spellInstant,
  spellSeconds,
  timeAxis,
} from "../common/charts.js";
import { byId, element, legend, onPoint, swatch } from "../common/page.js";
import { eachRange, queueLength, shareWaitingOver, tally, unpack, utilisation } from "./figures.js";

const COLOURS = [0x3f6fd1, 0xe8853a, 0x2fa58a, 0xd2495e, 0x8f63c9, 0xc9a926, 0x49b3dd, 0xd877b8, 0x77993a, 0x96674a];
const OTHERS = 0xa9b0bc;
// Each band is its end, its name and its colour.
const WAITS = [
  [60, "under 1m", 0xb9d3e6],
  [600, "1m to 10m", 0x7fb0d3],
  [3600, "10m to 1h", 0xf2cf63],
  [21600, "1h to 6h", 0xee9540],
  [86400, "6h to 1d", 0xd44a35],
  [Infinity, "1d or more", 0x8c1d4b],
];
const WAIT_TICKS = [10, 60, 600, 3600, 21600, 86400, 604800, 2592000];
const USERS_SHOWN = 14;
// A log with more jobs opens on its longest queue, where single jobs can be told apart.
const WHOLE_JOBS_MAX = 5000;

const percent = (share) => `${(share * 100).toFixed(share > 0 && share < 0.1 ? 1 : 0)}%`;
const setColour = ({ row }) => COLOURS[row % COLOURS.length];
const band = (seconds) => WAITS.findIndex(([end]) => seconds < end);

function changeOf({ jobs, before, after }) {
  return (after - before) / jobs;
}

/** A table of mean waits, with a bar for each change. */
function gainsTable(id, title, groups) {
  const most = Math.max(1, ...groups.map((group) => Math.abs(changeOf(group))));
  const row = (group) => {
    const change = Math.round(changeOf(group));
    const className = change < 0 ? "gain" : "loss";
    const bar = element("i", { className, style: `width: ${(50 * Math.abs(change)) / most}%` });
    const figures = [
      group.jobs.toLocaleString("en"),
      spellSeconds(group.before / group.jobs),
      spellSeconds(group.after / group.jobs),
    ];
    return element(
      "tr",
      {},
      element("th", { title: group.name }, group.name),
      ...figures.map((text) => element("td", {}, text)),
      element("td", { className }, change ? (change < 0 ? "−" : "+") + spellSeconds(change) : ""),
      element("td", {}, element("div", { className: "bar" }, bar)),
    );
  };
  const headings = [title, "Jobs", "Before", "After", "Change", ""].map((text) => element("th", {}, text));
  const head = element("thead", {}, element("tr", {}, ...headings));
  byId(id).replaceChildren(element("table", {}, head, element("tbody", {}, ...groups.map(row))));
}

/** A list that is too long for the page keeps both its ends, and the rest as one. */
function foremost(users) {
  if (users.length <= USERS_SHOWN + 1) return users;
  const half = USERS_SHOWN / 2;
  const rest = users.slice(half, -half);
  const sum = (key) => rest.reduce((total, user) => total + user[key], 0);
  const others = { name: `${rest.length} others`, jobs: sum("jobs"), before: sum("before"), after: sum("after") };
  return [...users.slice(0, half), others, ...users.slice(-half)];
}

function sizeName(key, processors) {
  if (key < 1) return key < 0 ? "none" : "1";
  return `${4 ** (key - 1) + 1} to ${Math.min(4 ** key, processors)}`;
}

class Report {
  plots = new Map();

  constructor(log) {
    this.log = log;
    const work = log.users.map(() => 0);
    log.user.forEach((user, job) => {
      work[user] += log.runtime[job] * log.sets[0].size[job];
    });
    this.heaviest = [...work.keys()].sort((a, b) => work[b] - work[a]).slice(0, COLOURS.length);
    this.userColours = log.users.map((_, user) => COLOURS[this.heaviest.indexOf(user)] ?? OTHERS);
    this.fillChoices();
    this.view = log.id.length > WHOLE_JOBS_MAX ? this.busiest() : this.whole();
    this.listen();
    this.drawWaits();
    this.drawGains();
    this.drawTime();
  }

  /** The baseline and the challenger. */
  get pair() {
    return ["baseline", "challenger"].map((id) => this.log.sets[byId(id).selectedIndex]);
  }

  userName(user) {
    const name = this.log.users[user];
    return /^\d+$/.test(name) ? `user ${name}` : name || "(no user)";
  }

  // The first challenger is the one that has the lowest mean wait, of those whose policies did not fail.
  fillChoices() {
    const { sets, users } = this.log;
    for (const id of ["baseline", "challenger"]) byId(id).append(...sets.map(({ label }) => new Option(label)));
    const totals = sets.map(({ wait, has_failed }, index) =>
      index && !has_failed ? wait.reduce((a, b) => a + b) : Infinity,
    );
    byId("challenger").selectedIndex = Math.min(sets.length - 1, totals.indexOf(Math.min(...totals)) || 1);
    if (users.length === 1) byId("colouring").value = "wait";
  }

  whole() {
    return { from: this.log.first, to: this.log.last };
  }

  // A stretch around the baseline's longest queue, in which some 1,500 jobs arrive on average.
  busiest() {
    const { first, last, id } = this.log;
    const lengths = queueLength(this.log, this.pair[0], this.whole(), 2000);
    const peak = first + ((lengths.indexOf(Math.max(...lengths)) + 0.5) * (last - first)) / lengths.length;
    const half = Math.max(5, ((last - first) * Math.min(0.2, 1500 / id.length)) / 2);
    return { from: Math.max(first, peak - half), to: Math.min(last, peak + half) };
  }

  zoom(view) {
    this.view = view;
    this.drawTime();
  }

  listen() {
    for (const id of ["baseline", "challenger"]) byId(id).addEventListener("change", () => this.drawGains());
    for (const select of document.querySelectorAll("select")) select.addEventListener("change", () => this.drawTime());
    for (const id of ["user-search", "user-choice"]) byId(id).addEventListener("input", () => this.drawUsers());
    byId("whole").addEventListener("click", () => this.zoom(this.whole()));
    byId("busiest").addEventListener("click", () => this.zoom(this.busiest()));
    for (const canvas of document.querySelectorAll("canvas.timed")) {
      onDrag(canvas, (...ends) => {
        const [from, to] = ends.map((end) => this.at(canvas.id, end)[0]).sort((a, b) => a - b);
        this.zoom({ from, to: Math.max(to, from + 10) });
      });
    }
    for (const side of [0, 1]) onPoint(byId(`gantt-${side}`), (event) => this.describeJob(side, event));
    onPoint(byId("waits"), (event) => {
      const seconds = 10 ** this.at("waits", event)[0];
      const shares = this.log.sets.map((set) => `${percent(shareWaitingOver(set, seconds))}: ${set.label}`);
      return [`Waited over ${spellSeconds(seconds)}`, ...shares];
    });
    const redraw = () => {
      this.drawWaits();
      this.drawTime();
    };
    addEventListener("resize", redraw);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  }

  plot(id, xAxis, yAxis) {
    return this.plots.set(id, new Plot(byId(id), xAxis, yAxis)).get(id);
  }

  at(id, event) {
    return this.plots.get(id).at(event);
  }

  describeJob(side, event) {
    const { log, pair } = this;
    const [time, processor] = this.at(`gantt-${side}`, event);
    let lines = [];
    eachRange(log, pair[side], { from: time, to: time }, (job, start, end, low, high) => {
      if (processor < low || processor >= high) return;
      lines = [
        `Job ${log.id[job]} of ${this.userName(log.user[job])}`,
        `Submitted at ${spellInstant(log.submitted[job])}`,
        `Ran ${spellSeconds(end - start)} on ${pair[side].size[job]} of ${log.processors} processors`,
        ...(end - start < log.runtime[job] ? [`Cut short of its ${spellSeconds(log.runtime[job])}`] : []),
        ...pair.map((set) => `Waited ${spellSeconds(set.wait[job])}: ${set.label}`),
      ];
    });
    return lines;
  }

  drawWaits() {
    const { sets } = this.log;
    const from = Math.log10(WAIT_TICKS[0]);
    const to = Math.log10(Math.max(60, ...sets.map(({ sorted }) => sorted.at(-1))) * 1.2);
    const ticks = WAIT_TICKS.map((seconds) => [Math.log10(seconds), spellSeconds(seconds)]);
    const most = Math.max(...sets.map((set) => shareWaitingOver(set, 0)));
    const plot = this.plot("waits", { from, to, ticks: ticks.filter(([at]) => at <= to) }, shareAxis(most));
    for (const set of sets.toReversed()) {
      const share = (_, x) => shareWaitingOver(set, 10 ** (from + (x / plot.width) * (to - from)));
      plot.steps(Array.from({ length: plot.width }, share), cssColour(setColour(set)));
    }
    legend(
      "waits-legend",
      sets.map((set) => [set.label, setColour(set)]),
    );
  }

  drawUsers() {
    const [search, choice] = [byId("user-search").value.trim().toLowerCase(), byId("user-choice").value];
    const sign = { gain: -1, lose: 1 }[choice];
    const isWanted = (user) =>
      user.name.toLowerCase().includes(search) && (!sign || Math.sign(changeOf(user)) === sign);
    const found = this.users.filter(isWanted);
    const shown = choice === "foremost" && !search ? foremost(found) : found;
    gainsTable("by-user", "By user", shown);
    const named = shown.length < found.length ? USERS_SHOWN : shown.length;
    byId("user-counts").textContent = `${named} of ${this.users.length} users`;
  }

  drawGains() {
    const { log } = this;
    const [before, after] = this.pair;
    const groups = (keyOf, nameOf) =>
      tally(before, after, keyOf).map((group) => ({ ...group, name: nameOf(group.key) }));
    const users = groups(
      (job) => log.user[job],
      (user) => this.userName(user),
    );
    const sizeKey = (job) => Math.max(-1, Math.ceil(Math.log2(before.size[job]) / 2));
    this.users = users.sort((a, b) => changeOf(a) - changeOf(b));
    this.drawUsers();
    gainsTable(
      "by-size",
      "By processors",
      groups(sizeKey, (key) => sizeName(key, log.processors)),
    );
    gainsTable(
      "by-length",
      "By runtime",
      groups(
        (job) => band(log.runtime[job]),
        (key) => WAITS[key][1],
      ),
    );
    const signs = tally(before, after, (job) => Math.sign(after.wait[job] - before.wait[job]));
    const share = (sign) => percent((signs.find(({ key }) => key === sign)?.jobs ?? 0) / log.id.length);
    const count = (sign) => users.filter((user) => Math.sign(changeOf(user)) === sign).length;
    const failed = [...new Set([before, after])].filter((set) => set.has_failed);
    const warning = ({ label }) => `A policy failed under ${label}, so these figures are in part its fallback's.`;
    byId("gains").classList.toggle("failed", failed.length > 0);
    byId("verdict").replaceChildren(
      ...failed.map((set) => element("p", { className: "warning" }, warning(set))),
      element("b", { className: "gain" }, `${share(-1)} of jobs start earlier`),
      " and ",
      element("b", { className: "loss" }, `${share(1)} later`),
      `. The mean wait falls for ${count(-1)} and rises for ${count(1)} of ${users.length} users.`,
      element(
        "div",
        { className: "note" },
        `The tables give mean waits: before is ${before.label}, and after is ${after.label}.`,
      ),
    );
  }

  drawTime() {
    const { log, view, pair } = this;
    const axis = timeAxis(view.from, view.to, byId("queue").clientWidth);
    const isByUser = byId("colouring").value === "user";
    const users = this.heaviest.map((user) => [this.userName(user), this.userColours[user]]);
    if (users.length < log.users.length) users.push(["others", OTHERS]);
    legend("gantt-legend", isByUser ? users : WAITS.map((wait) => wait.slice(1)));
    pair.forEach((set, side) => {
      const colour = (job) => (isByUser ? this.userColours[log.user[job]] : WAITS[band(set.wait[job])][2]);
      byId(`gantt-title-${side}`).textContent = `Processors under ${set.label}`;
      this.plot(`gantt-${side}`, axis, countAxis(log.processors)).boxes((box) => {
        eachRange(log, set, view, (job, start, end, low, high) => box(start, end, low, high, colour(job)));
      });
    });
    const bins = Math.ceil(byId("queue").clientWidth / 4);
    const colours = [OTHERS, setColour(pair[1])];
    const draw = (id, series, yAxis) => {
      const plot = this.plot(id, axis, yAxis);
      for (const side of [0, 1]) plot.steps(series[side], cssColour(colours[side]), { isFilled: side === 0 });
    };
    const queues = pair.map((set) => queueLength(log, set, view, bins));
    draw(
      "utilisation",
      pair.map((set) => utilisation(log, set, view, bins)),
      shareAxis(),
    );
    draw("queue", queues, countAxis(Math.max(1, ...queues[0], ...queues[1]) * 1.05));
    const [shown, whole] = [view.to - view.from, log.last - log.first].map(spellSeconds);
    byId("stretch").textContent = shown === whole ? `all ${whole}` : `zoomed to ${shown} of ${whole}`;
    byId("averaging").textContent = `in means over ${spellSeconds(Math.max(1, (view.to - view.from) / bins))}`;
    legend(
      "pair-legend",
      pair.map((set, side) => [set.label, colours[side]]),
    );
  }
}

for (const mark of document.querySelectorAll("[data-row]")) mark.replaceWith(swatch(setColour(mark.dataset)));
try {
  const log = await unpack(byId("data").textContent);
  if (!log.sets.length) throw new Error("no replay finished");
  byId("charts").hidden = false;
  new Report(log);
  byId("status").remove();
} catch (error) {
  byId("status").textContent = `There are no charts: ${error.message}.`;
}
