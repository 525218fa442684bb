// Reading the daemon's API, again and again. Paths are relative, so that any prefix works.

const PAUSE_MS = 1000;
// A slow answer earns a longer pause, so that a page left open costs the daemon little.
const PAUSE_FACTOR = 5;

/** The response, or an error in the daemon's own words. Parameters that are empty are left out. */
export async function request(path, parameters, signal) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => (value ?? "") !== ""));
  const response = await fetch(`../${path}?${query}`, { signal }).catch(() => {
    throw new Error("nothing answers; is `slotwise dashboard` still running?");
  });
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
    while (!signal.aborted) {
      const began = performance.now();
      const error = document.hidden
        ? null
        : await this.update(signal).then(
            () => null,
            (error) => error,
          );
      if (!signal.aborted) this.report(error);
      await new Promise((wake) => setTimeout(wake, Math.max(PAUSE_MS, (performance.now() - began) * PAUSE_FACTOR)));
    }
  }

  stop() {
    this.#controller?.abort();
  }
}
