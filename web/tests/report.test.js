import { test } from "node:test";
import { folder, MARKUP, open, painted } from "./support.js";

test("a report draws its charts, and shows users' markup as text", async (t) => {
  const site = folder(t);
  const job = (id) => ({ id, subtime: id, res: 2, profile: id % 2 ? "long" : "short", user: MARKUP });
  const profiles = { long: { type: "delay", delay: 900 }, short: { type: "delay", delay: 60 } };
  site.write("log.json", JSON.stringify({ nb_res: 2, jobs: [1, 2, 3, 4].map(job), profiles }));
  site.run("compare", "log.json", "--with", "order=fifo", "--with", "order=sjf", "--report", "report.html");
  const { page, shows, photograph, hasBehaved } = await open(t, `file://${site.path}/report.html`);
  await shows("body", MARKUP.slice(0, 30));
  await painted(page, "canvas >> nth=0", [0x3f, 0x6f, 0xd1]);
  await photograph("report");
  await hasBehaved();
});
