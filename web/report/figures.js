// Arithmetic on the results of replays. It knows nothing of the page.

/** Reads what `report.rs` packed, and adds the columns that follow from the others. */
export async function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  const log = await new Response(stream).json();
  let time = 0;
  log.submitted = log.gap.map((gap) => {
    time += gap;
    return time;
  });
  log.first = log.submitted.reduce((a, b) => Math.min(a, b));
  log.last = log.first + 1;
  for (const set of log.sets) {
    set.offset = new Uint32Array(set.wait.length + 1);
    set.size = new Uint32Array(set.wait.length);
    set.wait.forEach((wait, job) => {
      set.offset[job + 1] = set.offset[job] + 2 * set.ranges[job];
      for (let at = set.offset[job]; at < set.offset[job + 1]; at += 2) set.size[job] += set.bounds[at + 1];
      log.last = Math.max(log.last, log.submitted[job] + wait + (set.cut[job] ?? log.runtime[job]));
    });
    set.sorted = Float64Array.from(set.wait).sort();
  }
  return log;
}

/** Calls `visit(job, start, end, low, high)` for each range of processors held within a view, by any run. */
export function eachRange(log, set, { from, to }, visit) {
  for (let job = 0; job < set.wait.length; job++) {
    const start = log.submitted[job] + set.wait[job];
    const end = start + (set.cut[job] ?? log.runtime[job]);
    if (end < from || start > to) continue;
    for (let at = set.offset[job]; at < set.offset[job + 1]; at += 2) {
      visit(job, start, end, set.bounds[at], set.bounds[at] + set.bounds[at + 1]);
    }
  }
  for (const [job, wait, runtime, bounds] of set.earlier) {
    const start = log.submitted[job] + wait;
    if (start + runtime < from || start > to) continue;
    for (let at = 0; at < bounds.length; at += 2)
      visit(job, start, start + runtime, bounds[at], bounds[at] + bounds[at + 1]);
  }
}

// The mean, in each of `bins` parts of a view, of the weights that `each` lays over intervals.
function means({ from, to }, bins, each) {
  const [partly, changes] = [new Float64Array(bins + 1), new Float64Array(bins + 2)];
  const change = (time, weight) => {
    const at = Math.min(bins, Math.max(0, ((time - from) / (to - from)) * bins));
    const bin = Math.floor(at);
    partly[bin] += weight * (bin + 1 - at);
    changes[bin + 1] += weight;
  };
  each((start, end, weight) => {
    change(start, weight);
    change(end, -weight);
  });
  let level = 0;
  return partly.slice(0, bins).map((part, bin) => {
    level += changes[bin];
    return level + part;
  });
}

export function utilisation(log, set, view, bins) {
  return means(view, bins, (lay) => {
    eachRange(log, set, view, (_, start, end, low, high) => lay(start, end, (high - low) / log.processors));
  });
}

export function queueLength(log, set, view, bins) {
  return means(view, bins, (lay) => {
    for (let job = 0; job < set.wait.length; job++) lay(log.submitted[job], log.submitted[job] + set.wait[job], 1);
    for (const [job, wait, runtime] of set.earlier)
      lay(log.submitted[job] + wait, log.submitted[job] + wait + runtime, -1);
  });
}

export function shareWaitingOver({ sorted }, seconds) {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (sorted[middle] <= seconds) low = middle + 1;
    else high = middle;
  }
  return 1 - low / sorted.length;
}

/** The jobs, and their total waits under two sets, for each key; lowest key first. */
export function tally(before, after, keyOf) {
  const groups = new Map();
  before.wait.forEach((wait, job) => {
    const key = keyOf(job);
    if (!groups.has(key)) groups.set(key, { key, jobs: 0, before: 0, after: 0 });
    const group = groups.get(key);
    group.jobs++;
    group.before += wait;
    group.after += after.wait[job];
  });
  return [...groups.values()].sort((a, b) => a.key - b.key);
}
