// The ledger, with the heaviest first.

import { byId, element } from "../common/page.js";
import { get } from "./api.js";
import { showTable } from "./table.js";

const ROWS_SHOWN = 100;

export async function update(signal) {
  const [by, since] = [byId("usage-by").value, Math.floor(Date.now() / 1000) - byId("usage-days").value * 86400];
  const { rows } = await get("v1/usage", { by, since }, signal);
  const levels = [
    ...Map.groupBy(
      rows.toSorted((a, b) => b.used - a.used),
      (row) => row.level,
    ),
  ].sort();
  const shown = levels.flatMap(([, rows]) => rows.slice(0, ROWS_SHOWN).map((row) => ({ ...row, most: rows[0].used })));
  const hours = (title, key) => [
    title,
    (row) => (row[key] / 3600).toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 }),
    "number",
  ];
  const columns = [
    [by[0].toUpperCase() + by.slice(1), (row) => row[by] || "(none)"],
    ["Level", (row) => row.level],
    ["Instance type", (row) => row.instance_type],
    hours("Used", "used"),
    ["", (row) => element("meter", { max: row.most || 1, value: row.used })],
    hours("Preempted", "preempted"),
    hours("Placeholder", "placeholder"),
    hours("Asked", "asked"),
  ];
  showTable("usage", columns, shown, "Nothing was charged in that time.");
}

export function listen(refresh) {
  for (const id of ["usage-by", "usage-days"]) byId(id).addEventListener("change", refresh);
}
