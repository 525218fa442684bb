// A daemon with its link, and a browser that notes whatever a page should not have done.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { chromium } from "playwright-core";

const { SLOTWISE, CHROMIUM, SCREENSHOTS } = process.env;
const OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update"];

export const MARKUP = `<img src=x onerror="window.injected=1"></td></script><b>&amp;'"`;

/** Runs until its test ends. */
export const BLOCKED = ["--", "flock", "--shared", ".", "true"];

export function folder(t) {
  const path = mkdtempSync(join(tmpdir(), "slotwise-"));
  const options = { cwd: path, env: { ...process.env, SLOTWISE_STATE: join(path, "state") }, encoding: "utf8" };
  const children = [];
  t.after(async () => {
    // The daemon goes before the lock that holds its jobs, or it would start more.
    for (const child of children.reverse()) if (child.kill()) await once(child, "exit");
    // Its keeper may still be writing how they ended.
    await rm(path, { recursive: true, maxRetries: 9 });
  });
  return {
    path,
    write: (name, text) => writeFileSync(join(path, name), text),
    run: (...words) => execFileSync(SLOTWISE, words, { ...options, stdio: "pipe" }).trim(),
    start(program, ...words) {
      children.push(spawn(program, words, { ...options, stdio: ["pipe", "pipe", "ignore"] }));
      return children.at(-1);
    },
  };
}

export async function daemon(t, config) {
  const site = folder(t);
  site.write("config.toml", config);
  await once(site.start("flock", "--no-fork", ".", "sh", "-c", "echo; exec cat").stdout, "data");
  const server = site.start(SLOTWISE, "serve", "--config=config.toml");
  for (let tries = 0; ; tries++) {
    try {
      site.run("nodes");
      break;
    } catch (error) {
      if (tries === 600) throw error;
      await setTimeout(100);
    }
  }
  const [link] = await once(site.start(SLOTWISE, "dashboard").stdout, "data");
  return { ...site, server, link: String(link).trim() };
}

export async function open(t, link) {
  const browser = await chromium.launch({ executablePath: CHROMIUM, args: OFFLINE });
  t.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1280, height: 860 } });
  page.setDefaultTimeout(60_000);
  const misdeeds = [];
  page.on("pageerror", (error) => misdeeds.push(error.message));
  page.on("console", (line) => /Content Security|Trusted/.test(line.text()) && misdeeds.push(line.text()));
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(link).origin) misdeeds.push(request.url());
  });
  await page.goto(link);
  return {
    page,
    shows: (selector, text) => page.locator(selector).getByText(text).first().waitFor(),
    photograph: (name) => page.screenshot({ path: join(SCREENSHOTS, `${name}.png`) }),
    async hasBehaved() {
      assert.deepEqual(misdeeds, []);
      assert.equal(await page.evaluate(() => window.injected ?? document.querySelector("img, b:not([class])")), null);
    },
  };
}

/** Waits until a canvas has a pixel of this colour. */
export async function painted(page, selector, colour) {
  const has = (canvas, [red, green, blue]) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.some((_, at) => at % 4 === 0 && data[at] === red && data[at + 1] === green && data[at + 2] === blue);
  };
  for (let tries = 0; !(await page.locator(selector).evaluate(has, colour)); tries++) {
    assert.ok(tries < 300, `${selector} never shows the colour ${colour}`);
    await setTimeout(200);
  }
}
