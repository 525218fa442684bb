// Reading the daemon's API, again and again. Paths are relative, so that any prefix works.

const PAUSE_MS = 1000;
// A slow answer earns a longer pause, so that a page left open costs the daemon little.
const PAUSE_FACTOR = 5;
const PAUSE_MAX_MS = 10_000;
// After this, the page says that it is waiting.
const PATIENCE_MS = 3000;

let lastAnswer = Infinity;

/** The response, or an error in the daemon's own words. Parameters that are empty are left out. */
export async function request(path, parameters, signal) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== ""));
  const response = await fetch(`../${path}?${query}`, { signal }).catch(() => {
    throw new Error("nothing answers; is `slotwise dashboard` still running?");
  });
  lastAnswer = Date.now();
  if (!response.ok) throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
  return response;
}

export async function get(path, parameters, signal) {
  return (await request(path, parameters, signal)).json();
}

/** Runs `update(signal)` in a loop, and tells `report` of each error, or of `null` after a success. */
export class Poll {
  #controller = null;

  constructor(update, report) {
    Object.assign(this, { update, report });
  }

  /** Also abandons a round that is under way, whose answer would be to an old question. */
  async restart() {
    this.stop();
    this.#controller = new AbortController();
    const { signal } = this.#controller;
    for (let tookBefore = 0; !signal.aborted; ) {
      const began = performance.now();
      if (!document.hidden) await this.#round(signal);
      // One slow answer is a daemon that was stopped, and the page must not stay stale for that.
      const took = performance.now() - began;
      const pause = Math.min(PAUSE_MAX_MS, Math.min(took, tookBefore) * PAUSE_FACTOR);
      tookBefore = took;
      await new Promise((wake) => setTimeout(wake, Math.max(PAUSE_MS, pause)));
    }
  }

  async #round(signal) {
    const report = (error) => signal.aborted || this.report(error);
    const asked = Date.now();
    const timer = setTimeout(() => {
      const since = new Date(Math.min(asked, lastAnswer)).toLocaleTimeString("sv");
      report(new Error(`the daemon has not answered since ${since}`));
    }, PATIENCE_MS);
    await this.update(signal).then(() => report(null), report);
    clearTimeout(timer);
  }

  stop() {
    this.#controller?.abort();
  }
}
