import assert from "node:assert/strict";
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

/** Rows of a user, a time of submission, a runtime and a queue, on one processor. Each job waited 5 s. */
function swf(rows) {
  const line = ([user, at, runtime, queue = 1], id) =>
    `${id} ${at} 5 ${runtime} 1 -1 -1 1 ${runtime} -1 1 ${user} 1 1 ${queue} 1 -1 -1`;
  return `; MaxProcs: 1\n${rows.map(line).join("\n")}\n`;
}

test("it leads with what was recorded, lists all who lose, and shows no failed set as a gain", async (t) => {
  const site = folder(t);
  const burst = (_, user) => [
    [user, user * 1000, 100],
    [99, user * 1000, 10],
  ];
  site.write("log.swf", swf(Array.from({ length: 27 }, burst).flat()));
  site.write("bad.lua", "function policy.order(jobs) error('no') end");
  const long = `label=${"x".repeat(100)}`;
  const sets = [`order=f1 order.age_weight=0 ${long}a`, `order=bad.lua`].map((set) => `--with=${set}`);
  site.run("compare", "log.swf", `--with=order=fifo ${long}b`, ...sets, "--report", "report.html");
  const { page, shows, photograph } = await open(t, `file://${site.path}/report.html`);
  assert.match(await page.locator("tbody tr").first().textContent(), /^recorded5s/);
  await shows("#distance", "900% above the recorded 5s");
  await shows("#stretches", "steady gain");
  const labels = await page.locator("#challenger option").allTextContents();
  assert.deepEqual(
    labels.map((label) => label.at(-1)),
    ["b", "a", "a"],
  );
  await shows("#user-counts", "14 of 28 users");
  await page.selectOption("#user-choice", "lose");
  assert.equal(await page.locator("#by-user tbody tr").count(), 27);
  await photograph("report-users");

  site.run(
    "compare",
    "log.swf",
    "--with=order=sjf place=easy wait-limit=1s",
    "--with=order=bad.lua",
    "--report",
    "failed.html",
  );
  await page.goto(`file://${site.path}/failed.html`);
  await shows("#verdict", "A policy failed under order=bad.lua");
  await shows("#stretches", "a policy failed");
  assert.equal(await page.locator("small.gain, small.loss, td.gain:not(#gains *)").count(), 0);
});

test("an evicted job is drawn as it ran", async (t) => {
  const site = folder(t);
  site.write(
    "log.swf",
    swf([
      [1, 0, 1000, 2],
      [2, 100, 100],
      [3, 300, 1000, 3],
      [2, 400, 100],
    ]),
  );
  site.write("site.toml", 'queues.2.types.besteffort = ""\nqueues.3.types = { besteffort = "", idempotent = "" }');
  site.run("compare", "log.swf", "--config=site.toml", "--with=order=fifo", "--report", "report.html");
  const { page, shows } = await open(t, `file://${site.path}/report.html`);
  await shows("#stretch", "all 25m");
  const chart = page.locator("#gantt-0");
  const { width } = await chart.boundingBox();
  const seen = [];
  for (let x = 70; x < width; x += 15) {
    await chart.hover({ position: { x, y: 100 } });
    const run =
      (await page.textContent("#tip"))
        .match(/Job (\d).*Ran (\S+)/s)
        ?.slice(1)
        .join(" ") ?? "idle";
    if (run !== seen.at(-1)) seen.push(run);
  }
  assert.deepEqual(seen, ["0 1m40s", "1 1m40s", "idle", "2 1m40s", "3 1m40s", "2 16m40s"]);
});
