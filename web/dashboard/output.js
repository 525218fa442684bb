// The end of a job's output.

import { byId } from "../common/page.js";
import { request } from "./api.js";
import { render } from "./terminal.js";

const BYTES = 64 * 1024;

const [log, note] = [byId("log"), byId("log-note")];
let shown = "";

export function clear() {
  shown = "";
  for (const part of [log, note]) part.replaceChildren();
}

export async function update(job, signal) {
  try {
    const answer = await request(`v1/jobs/${encodeURIComponent(job)}/log`, { last: BYTES }, signal);
    const bytes = await answer.arrayBuffer();
    const [text, { scrollTop, clientHeight, scrollHeight }] = [new TextDecoder().decode(bytes), log];
    const isAtEnd = scrollTop + clientHeight >= scrollHeight - 4;
    // Once the beginning is dropped, any new text would move the lines that are being read.
    if (!isAtEnd && !text.startsWith(shown)) {
      note.textContent = "paused while you read; scroll to the end to follow it";
      return;
    }
    const cut = `its last 64 KiB; \`slotwise logs ${job}\` has all of it`;
    note.textContent = bytes.byteLength === BYTES ? cut : text ? "" : "none so far";
    if (text === shown) return;
    shown = text;
    log.replaceChildren(render(text));
    log.scrollTop = isAtEnd ? log.scrollHeight : scrollTop;
  } catch (error) {
    if (!signal.aborted) note.textContent = error.message;
  }
}
