// Nothing is cut off silently, a task has one name, and the page says when it is stale.

import assert from "node:assert/strict";
import { test } from "node:test";
import { BLOCKED, daemon, open, painted } from "./support.js";

const [FAILED, SUCCEEDED, DRAINED] = [
  [0xee, 0x7c, 0x84],
  [0xa9, 0xb0, 0xbc],
  [0xe3, 0xcf, 0x8a],
];

/** Moves the pointer over the chart until its tip has this text. */
async function pointAt(page, text) {
  const { x, y, width, height } = await page.locator("#gantt").boundingBox();
  for (let down = 20; down < height; down += 40) {
    for (let right = 0; right < width; right += 30) {
      await page.mouse.move(x + right, y + down);
      if ((await page.textContent("#tip")).includes(text)) return;
    }
  }
  assert.fail(`nothing on the chart says ${text}`);
}

test("a task has one name on the chart, in a search and on its node", async (t) => {
  const site = await daemon(t, `cluster = [{ shape = "node=2/core=12" }]`);
  const script = 'echo task $SLOTWISE_TASK; test $SLOTWISE_TASK != 1 || { sleep 3; exit 1; }; exec "$@"';
  site.run("submit", "--array", "1-12", "--name", "tasks", "--", "sh", "-c", script, "sh", ...BLOCKED.slice(1));
  site.run("submit", "--hold", "true");
  site.run("wait", site.run("submit", "-l", "node=1", "sleep", "3"));
  assert.throws(() => site.run("wait", "1.1"));
  const now = Math.round(Date.now() / 1000);
  const { page, shows, photograph, hasBehaved } = await open(t, `${site.link}?time=-12_8_${now}`);
  await painted(page, "#gantt", FAILED);
  await painted(page, "#gantt", SUCCEEDED);
  await photograph("outcomes");

  const { x, y, width, height } = await page.locator("#gantt").boundingBox();
  for (let right = width; !(await page.textContent("#tip")).includes("Job 1.1, failed"); right -= 20) {
    assert.ok(right > 0, "the first task's bar is not named");
    await page.mouse.move(x + right, y + height - 30);
  }
  await page.mouse.down();
  await page.mouse.up();
  await shows("#facts", "failed in queue");
  await shows("#facts", "node0");
  assert.equal(await page.locator("#facts tr", { hasText: "Attempts" }).textContent(), "Attempts1");
  await shows("#log", /^task 1\n$/);
  await page.keyboard.press("Escape");

  const found = async (search, counts) => {
    await page.fill("#search", search);
    await shows("#queue-counts", counts);
    return page.locator("#queue a").allTextContents();
  };
  assert.deepEqual(await found("1.1", /^1 job$/), ["1.1"]);
  assert.equal((await found("tasks", "12 jobs, with those that ended"))[0], "1.1");
  assert.deepEqual(await found("node1", "1 job, with"), ["14"]);

  await page.getByRole("link", { name: "Nodes" }).click();
  await page.getByRole("button", { name: "and 3 more" }).click();
  await shows("#nodes", /^1\.12$/);
  await hasBehaved();
});

test("drains show on the chart and in Nodes, and a job names its alternatives", async (t) => {
  const site = await daemon(t, `cluster = [{ shape = "node=2/core=2" }]`);
  site.run("drain", "node0", "--reason", "a new disk");
  site.run("drain", "node1", "--from", "now+2h", "--until", "now+3h", "--reason", "firmware");
  site.run("submit", "-l", "core=1,walltime=1:00:00", "-l", "core=2,walltime=0:30:00", ...BLOCKED);
  const { page, shows, photograph } = await open(t, site.link);
  await painted(page, "#gantt", DRAINED);
  await pointAt(page, "firmware");
  await pointAt(page, "Drained now: a new disk");
  await photograph("drains");
  await page.getByRole("link", { name: "Nodes" }).click();
  await shows("#nodes", /from .* until .*: firmware/);
  await shows("#node-counts", "1 with a drain to come");
  await page.locator("#nodes a").click();
  await shows("#facts", "core=1 for 1h");
});

test("long tables are paged, and reloading and Back keep the place", async (t) => {
  const site = await daemon(t, `cluster = [{ shape = "node=1/core=1" }]\nshadow.order = "sjf"\n`);
  site.run("submit", "-t", "1h", ...BLOCKED);
  site.run("submit", "--array", "1-81", "-t", "2h", "--name", "long", ...BLOCKED);
  site.run("submit", "-t", "10m", "--name", "short", ...BLOCKED);
  const { page, shows, photograph } = await open(t, site.link);
  await page.fill("#search", "long");
  await shows("#queue-counts", "50 jobs, with those that ended in the last hour; more follow");
  await page.click("#next");
  await shows("#queue", /^2\.81$/);

  await page.getByRole("link", { name: "Policies" }).click();
  await shows("#shadow-pager", "1 to 50 of 82");
  await shows("#shadow-verdict", /The shadow has order fifo.* -> sjf/);
  await shows("#shadow-verdict", /Compared at \d\d:/);
  await shows("#shadow", "6d18h earlier");
  await page.locator("#shadow-pager").getByText("Next").click();
  await photograph("shadow");
  await page.locator("#shadow a", { hasText: "2.81" }).click();
  await page.reload();
  await shows("#job-title", "Job 2.81");
  await shows("#shadow-pager", "51 to 82 of 82");
  await page.goBack();
  await page.goBack();
  await shows("#queue-counts", "31 jobs on page 2");
  assert.equal(await page.inputValue("#search"), "long");

  await page.fill("#search", "");
  await shows("#queue-counts", /^50 jobs; more/);
  await page.click("#next");
  await shows("#queue", "short");
  site.run("cancel", "2", "83");
  await shows("#queue-counts", /^1 job$/);
});

test("usage is paged, ranks by all that was held, and shows a second", async (t) => {
  const site = await daemon(t, `cluster = [{ shape = "node=1/core=1" }]`);
  const { page, shows } = await open(t, site.link);
  const row = (user, used, preempted) => ({ user, level: "core", used, preempted, placeholder: 0, asked: used });
  const rows = [...Array.from({ length: 120 }, (_, at) => row(`user${at}`, 120 - at, 0)), row("evicted", 1, 7200)];
  await page.route("**/v1/usage?*", (route) => route.fulfill({ json: { rows } }));
  await page.getByRole("link", { name: "Usage" }).click();
  await shows("#usage-pager", "1 to 100 of 121");
  assert.equal(await page.locator("#usage td").first().textContent(), "evicted");
  await page.fill("#usage-search", "user119");
  await shows("#usage", /^0\.00028$/);
});

test("the history and the policies say what is in use and what changed", async (t) => {
  const cluster = `cluster = [{ shape = "node=1/core=1" }]\n`;
  const site = await daemon(t, `${cluster}guard = 5`);
  site.write("mine.lua", "function policy.order(jobs) return table.map(jobs, function() return 0 end) end");
  const blend = `policy.order = [{ use = "mine.lua", weight = 2.5 }, "fifo"]\npolicy.on_failure = "pause"\n`;
  site.write("config.toml", `${cluster}guard = 9\n${blend}queues.gpu.policy.place = "easy"`);
  const { page, shows, photograph } = await open(t, `${site.link}#policies`);
  for (const text of ["guard 5 -> 9", /queue gpu: added, with order .*mine.lua.* and place easy/])
    await shows("#swaps", text);
  for (const text of [/\/mine\.lua$/, /^2\.5$/, /^pause$/]) await shows("#active", text);
  await photograph("policies");
  site.run("policy", "rollback");
  await shows("#swaps", "back to generation 1");

  site.write(
    "bad.lua",
    "function policy.order(jobs) return table.map(jobs, function(it) assert(it.walltime ~= 77) return 0 end) end",
  );
  site.write("config.toml", `${cluster}shadow.order = "bad.lua"`);
  await shows("#swaps", "shadow: added");
  for (let job = 0; job < 3; job++) site.run("submit", "-t", "77s", ...BLOCKED);
  await page.locator("#shadow-verdict p").first().getByText("The shadow failed").waitFor();
});

test("a stopped daemon shows as stale, and the page is live again as soon as it resumes", async (t) => {
  const site = await daemon(t, `cluster = [{ shape = "node=1/core=1" }]`);
  const { page, shows } = await open(t, site.link);
  await shows("#queue", "No job is live.");
  await page.clock.install();
  site.server.kill("SIGSTOP");
  try {
    await shows("#trouble", "the daemon has not answered since");
    await page.clock.fastForward("01:00:00");
    const banner = await page.textContent("#trouble");
    await page.keyboard.press("2");
    await page.locator("#nodes-view").waitFor();
    await page.clock.runFor(5000);
    assert.equal(await page.textContent("#trouble"), banner);
    await page.keyboard.press("1");
  } finally {
    site.server.kill("SIGCONT");
  }
  await page.locator("#trouble").waitFor({ state: "hidden" });
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 500));
  site.run("submit", "--hold", "--name", "newcomer", "true");
  await page.clock.runFor(1500);
  await shows("#queue", "newcomer");
});

/** The text's and the background's red, green and blue, as they are painted. */
function colours(span) {
  const { color, backgroundColor } = getComputedStyle(span);
  const behind = getComputedStyle(span.parentElement).backgroundColor;
  const context = document.createElement("canvas").getContext("2d");
  return [color, backgroundColor].map((colour) => {
    for (const layer of [behind, colour]) Object.assign(context, { fillStyle: layer }).fillRect(0, 0, 1, 1);
    return [...context.getImageData(0, 0, 1, 1).data.slice(0, 3)];
  });
}

test("output that redraws itself shows its last frame, and any colour can be read", async (t) => {
  const site = await daemon(t, `cluster = [{ shape = "node=1/core=1" }]`);
  const styles = ["42;30", "41;37", "47;30", "47", "40", "30", "37", "38;5;231", "38;2;0;0;0"];
  const badges = styles.map((style) => String.raw`\033[${style}mbadge\033[0m `).join("");
  const frames = String.raw`a 1\nb 1\nc 1\n\033[3A\033[Ja 2\nb 2\nabc\033[3Gx\033[2Cy\033[999999999C\n`;
  site.run("submit", "--", "printf", frames + badges);
  const { page, shows } = await open(t, `${site.link}#job/1`);
  await shows("#log", "badge");
  assert.match(await page.textContent("#log"), /^a 2\nb 2\nabx {2}y\nbadge/);
  const brightness = ([red, green, blue]) => 0.3 * red + 0.59 * green + 0.11 * blue;
  for (const colorScheme of ["light", "dark"]) {
    await page.emulateMedia({ colorScheme });
    for (const [index, style] of styles.entries()) {
      const badge = page.locator("#log span", { hasText: "badge" }).nth(index);
      const [text, background] = (await badge.evaluate(colours)).map(brightness);
      assert.ok(Math.abs(text - background) > 80, `${style} on a ${colorScheme} page: ${text}, ${background}`);
    }
  }
});

test("output has its colours and carriage returns, and stays where it is read", async (t) => {
  const site = await daemon(t, `cluster = [{ shape = "node=1/core=1" }]`);
  const start = String.raw`printf '10%%\r50%%\r\033[K\033[1;31mdone\033[0m\n\033]0;title\007'; seq 200`;
  const script = `${start}; until [ -e go ]; do sleep 0.1; done; seq 100000`;
  site.run("submit", "--", "sh", "-c", script);
  const { page, shows } = await open(t, `${site.link}#job/1`);
  await shows("#log", "200");
  assert.match(await page.textContent("#log"), /^done\n1\n2\n/);
  const [[red, green, blue]] = await page.locator("#log span").first().evaluate(colours);
  assert.ok(red > 2 * green && red > 2 * blue);
  const scroll = (to) =>
    page.locator("#log").evaluate((log, to) => Object.assign(log, { scrollTop: to ?? log.scrollTop }).scrollTop, to);
  await scroll(300);
  site.write("go", "");
  await shows("#log-note", "paused while you read");
  assert.deepEqual([await scroll(), (await page.textContent("#log")).slice(0, 4)], [300, "done"]);
  await scroll(1e9);
  await shows("#log", "100000");
  await shows("#log-note", "its last 64 KiB");
});
