// Turns places in the JavaScript that `tsc` emitted into places in the source.
import { maps } from "./maps.mjs";

const PLACE = /[^\s@]*build-\w+\/emitted\/(.+?):(\d+):(\d+)/g;

export function withSourcePlaces(text) {
  return text.replace(PLACE, (place, file, line, column) => {
    const map = maps[file];
    const spans = map?.lines[line - 1] ?? [];
    const span = spans.findLast(([start]) => start < column) ?? spans[0];
    return span ? `${map.source}:${span[1]}:${span[2]}` : place;
  });
}
