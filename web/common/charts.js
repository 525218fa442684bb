// Charts on a canvas, with no dependencies and no knowledge of the page that they are on.
// Their colours for text and rules are the CSS variables --faint, --rule and --card.

const MARGIN = { left: 64, right: 14, top: 8, bottom: 22 };
const UNITS = [
  [86400, "d"],
  [3600, "h"],
  [60, "m"],
  [1, "s"],
];
const TIME_STEPS = [1, 5, 15, 60, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200];
// With more boxes than this in view, most are thinner than a pixel.
const OUTLINED_BOXES_MAX = 4000;
const INK_ON_BOXES = "#10151f";

/** A length of time to two places, as the command line spells it: 45s, 1h30m, 2d4h. */
export function spellSeconds(seconds) {
  const whole = Math.round(Math.abs(seconds));
  if (whole < 60) return `${whole}s`;
  const first = UNITS.findIndex(([size]) => whole >= size);
  const [[size, unit], [smaller, smallerUnit]] = UNITS.slice(first);
  const rest = Math.floor((whole % size) / smaller);
  return `${Math.floor(whole / size)}${unit}${rest ? rest + smallerUnit : ""}`;
}

/** An instant in full, since neighbouring ticks may differ only in their last place. */
export function spellInstant(time) {
  const part = ([size, unit], index) => {
    const count = Math.floor((index ? time % UNITS[index - 1][0] : time) / size);
    return count ? count + unit : "";
  };
  return UNITS.map(part).join("") || "0";
}

/** The least of 1, 2, 5, 10, 20... that is no less than `least`. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least, 1)));
  return [1, 2, 5, 10].find((factor) => factor * power >= least) * power;
}

function ticks(from, to, step, spell) {
  const first = Math.ceil(from / step);
  const length = Math.floor(to / step) - first + 1;
  return Array.from({ length }, (_, index) => (first + index) * step).map((at) => [at, spell(at)]);
}

/** An axis is `{from, to, ticks}`, where each tick is `[value, text]`. Upright, it may add where its text stands. */
export function timeAxis(from, to, width) {
  return { from, to, ticks: ticks(from, to, timeStep(to - from, width), spellInstant) };
}

function timeStep(length, width) {
  const least = (length * 90) / width;
  return TIME_STEPS.find((step) => step >= least) ?? roundStep(least / 86400) * 86400;
}

/** For Unix times, with ticks on the round hours and days of the viewer's time zone. */
export function clockAxis(from, to, width) {
  const [step, offset] = [timeStep(to - from, width), new Date(from * 1000).getTimezoneOffset() * -60];
  const spell = (local) => {
    const date = new Date(local * 1000).toISOString();
    return local % 86400 ? date.slice(11, step < 60 ? 19 : 16) : date.slice(0, 10);
  };
  return { from, to, ticks: ticks(from + offset, to + offset, step, spell).map(([at, text]) => [at - offset, text]) };
}

export function countAxis(to) {
  return { from: 0, to, ticks: ticks(0, to, roundStep(to / 5), (at) => at.toLocaleString("en")) };
}

export function shareAxis(most = 1) {
  const step = roundStep(most * 20);
  const to = Math.max(1, Math.ceil((most * 100) / step)) * step;
  return { from: 0, to: to / 100, ticks: ticks(0, to, step, (at) => `${at}%`).map(([at, text]) => [at / 100, text]) };
}

/** Clears a canvas and draws two axes on it. Its methods draw within them. */
export class Plot {
  constructor(canvas, xAxis, yAxis) {
    Object.assign(this, { canvas, xAxis, yAxis, scale: devicePixelRatio });
    this.width = Math.max(1, canvas.clientWidth - MARGIN.left - MARGIN.right);
    this.height = canvas.clientHeight - MARGIN.top - MARGIN.bottom;
    canvas.width = canvas.clientWidth * this.scale;
    canvas.height = canvas.clientHeight * this.scale;
    this.pen = canvas.getContext("2d");
    this.pen.scale(this.scale, this.scale);
    this.pen.translate(MARGIN.left, MARGIN.top);
    this.#drawAxes();
    this.pen.beginPath();
    this.pen.rect(0, -2, this.width, this.height + 4);
    this.pen.clip();
  }

  x(value) {
    return ((value - this.xAxis.from) / (this.xAxis.to - this.xAxis.from)) * this.width;
  }

  y(value) {
    return (1 - (value - this.yAxis.from) / (this.yAxis.to - this.yAxis.from)) * this.height;
  }

  /** The values on the axes under a pointer. */
  at({ clientX, clientY }) {
    const { left, top } = this.canvas.getBoundingClientRect();
    const along = ({ from, to }, share) => from + Math.min(1, Math.max(0, share)) * (to - from);
    return [
      along(this.xAxis, (clientX - left - MARGIN.left) / this.width),
      along(this.yAxis, 1 - (clientY - top - MARGIN.top) / this.height),
    ];
  }

  #theme(name) {
    return getComputedStyle(this.canvas).getPropertyValue(name);
  }

  #drawAxes() {
    const { pen, width, height } = this;
    const mark = (rule, text, x, y, textAlign) => {
      pen.fillStyle = this.#theme("--rule");
      pen.fillRect(...rule);
      Object.assign(pen, { textAlign, fillStyle: this.#theme("--faint") });
      pen.fillText(text, x, y, x < 0 ? MARGIN.left - 8 : undefined);
    };
    Object.assign(pen, { font: "11px system-ui, sans-serif", textBaseline: "middle" });
    for (const [value, text] of this.xAxis.ticks) {
      const x = Math.round(this.x(value));
      mark([x, 0, 1, height + 4], text, x, height + 14, x > width - 20 ? "right" : "center");
    }
    for (const [value, text, middle = value] of this.yAxis.ticks) {
      const y = Math.round(this.y(value));
      mark([0, y, width, 1], text, -6, Math.round(this.y(middle)), "right");
    }
  }

  /** Steps of equal width across the whole axis, one for each value. */
  steps(values, colour, { isFilled = false } = {}) {
    const { pen, width, height } = this;
    pen.beginPath();
    values.forEach((value, index) => {
      pen.lineTo((index * width) / values.length, this.y(value));
      pen.lineTo(((index + 1) * width) / values.length, this.y(value));
    });
    Object.assign(pen, { strokeStyle: colour, lineWidth: isFilled ? 1 : 1.6, lineJoin: "round" });
    pen.stroke();
    if (!isFilled) return;
    pen.lineTo(width, height);
    pen.lineTo(0, height);
    Object.assign(pen, { fillStyle: colour, globalAlpha: 0.35 });
    pen.fill();
    pen.globalAlpha = 1;
  }

  /** A line from top to bottom. */
  marker(value, colour) {
    this.pen.fillStyle = colour;
    this.pen.fillRect(Math.round(this.x(value)) - 1, -2, 2, this.height + 4);
  }

  /** A Gantt chart. `each(box)` calls `box(start, end, low, high, 0xRRGGBB, label?)` for all in view. */
  boxes(each) {
    let count = 0;
    each(() => count++);
    if (count > OUTLINED_BOXES_MAX) return this.#blend(each);
    Object.assign(this.pen, { strokeStyle: this.#theme("--card"), lineWidth: 0.6, textAlign: "center" });
    each((start, end, low, high, colour, label) => {
      const [x, y] = [this.x(start), this.y(high)];
      const box = [x, y, Math.max(this.x(end) - x, 0.7), this.y(low) - y];
      this.pen.fillStyle = cssColour(colour);
      this.pen.fillRect(...box);
      if (box[2] > 2.5 && box[3] > 2.5) this.pen.strokeRect(...box);
      if (label && box[3] >= 13 && box[2] >= this.pen.measureText(label).width + 8) {
        this.pen.fillStyle = INK_ON_BOXES;
        this.pen.fillText(label, x + box[2] / 2, y + box[3] / 2 + 1);
      }
    });
  }

  // A canvas rounds each faint box to nothing, so coverage is summed here and rounded once.
  #blend(each) {
    const { scale } = this;
    const [width, height] = [Math.ceil(this.width * scale), Math.ceil(this.height * scale)];
    const sums = new Float32Array(width * height * 4);
    each((start, end, low, high, colour) => {
      const [left, right] = [Math.max(0, this.x(start) * scale), Math.min(width, this.x(end) * scale)];
      const [top, bottom] = [Math.max(0, this.y(high) * scale), Math.min(height, this.y(low) * scale)];
      for (let y = Math.floor(top); y < bottom; y++) {
        const tall = Math.min(bottom, y + 1) - Math.max(top, y);
        for (let x = Math.floor(left); x < right; x++) {
          const area = tall * (Math.min(right, x + 1) - Math.max(left, x));
          const at = (y * width + x) * 4;
          sums[at] += area * (colour >> 16);
          sums[at + 1] += area * ((colour >> 8) & 255);
          sums[at + 2] += area * (colour & 255);
          sums[at + 3] += area;
        }
      }
    });
    const image = new ImageData(width, height);
    for (let at = 0; at < sums.length; at++) {
      image.data[at] = at % 4 === 3 ? sums[at] * 255 : sums[at] / sums[at | 3];
    }
    this.pen.putImageData(image, MARGIN.left * scale, MARGIN.top * scale);
  }
}

export function cssColour(colour) {
  return `#${colour.toString(16).padStart(6, "0")}`;
}

/** Calls `chosen(down, up)` with the two pointer events of each drag across a canvas, or else `clicked(up)`. */
export function onDrag(canvas, chosen, clicked) {
  const band = Object.assign(document.createElement("div"), { className: "brush" });
  let down = null;
  canvas.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    down = event;
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", ({ clientX }) => {
    if (!down) return;
    const { top, height } = canvas.getBoundingClientRect();
    const box = { top, height, left: Math.min(down.clientX, clientX), width: Math.abs(down.clientX - clientX) };
    for (const [side, pixels] of Object.entries(box)) band.style[side] = `${pixels}px`;
    document.body.append(band);
  });
  canvas.addEventListener("pointerup", (up) => {
    if (down && Math.abs(up.clientX - down.clientX) > 4) chosen(down, up);
    else if (down) clicked?.(up);
  });
  canvas.addEventListener("lostpointercapture", () => {
    down = null;
    band.remove();
  });
}
