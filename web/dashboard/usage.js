// The ledger, with the heaviest first.

import { byId, element } from "../common/page.js";
import { get } from "./api.js";
import { bind } from "./kept.js";
import { Pager } from "./pager.js";

const pager = new Pager("usage", 100);

const held = ({ used, preempted, placeholder }) => used + preempted + placeholder;

/** A few seconds are still more than nothing. */
function spellHours(seconds) {
  const isSmall = seconds < 360;
  const digits = isSmall ? { maximumSignificantDigits: 2 } : { minimumFractionDigits: 2, maximumFractionDigits: 2 };
  return (seconds / 3600).toLocaleString("en", digits);
}

export async function update(signal) {
  const [by, since] = [byId("usage-by").value, Math.floor(Date.now() / 1000) - byId("usage-days").value * 86400];
  const { rows } = await get("v1/usage", { by, since }, signal);
  const heaviestFirst = rows.toSorted((a, b) => held(b) - held(a));
  const levels = [...Map.groupBy(heaviestFirst, (row) => row.level)].sort(([a], [b]) => a.localeCompare(b));
  const ranked = levels.flatMap(([, rows]) => rows.map((row, at) => ({ ...row, rank: at + 1, most: held(rows[0]) })));
  const search = byId("usage-search").value.trim().toLowerCase();
  const found = ranked.filter((row) =>
    [row[by], row.level, row.instance_type].join("\n").toLowerCase().includes(search),
  );
  const hours = (title, seconds) => [title, (row) => spellHours(seconds(row)), "number"];
  const columns = [
    [by[0].toUpperCase() + by.slice(1), (row) => row[by] || "(none)"],
    ["Level", (row) => row.level],
    ["Instance type", (row) => row.instance_type],
    ["Rank", (row) => String(row.rank), "number"],
    hours("Held", held),
    ["", (row) => element("meter", { max: row.most || 1, value: held(row) })],
    hours("Used", (row) => row.used),
    hours("Preempted", (row) => row.preempted),
    hours("Placeholder", (row) => row.placeholder),
    hours("Asked", (row) => row.asked),
  ];
  pager.show(columns, found, rows.length ? "No row matches." : "Nothing was charged in that time.");
}

export function listen(refresh) {
  for (const id of ["usage-by", "usage-days", "usage-search"]) {
    bind(id, () => {
      pager.rewind();
      refresh();
    });
  }
}
