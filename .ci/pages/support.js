// A directory to run zoosim in, and a browser without a network to open its pages.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, afterEach } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const directory = mkdtempSync(join(tmpdir(), "zoosim-pages-"));
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ["--disable-gpu"] });
const context = await browser.newContext({ offline: true, viewport: { width: 1440, height: 860 } });
// Only ends a test that hangs.
context.setDefaultTimeout(300_000);

/** @type {string[]} */
const troubles = [];
context.on("weberror", (error) => troubles.push(String(error.error())));
context.on("console", (message) => troubles.push(message.text()));
context.on("request", (request) => request.isNavigationRequest() || troubles.push(`asked for ${request.url()}`));

afterEach(async () => {
  await Promise.all(context.pages().map((page) => page.close()));
  assert.deepEqual(troubles.splice(0), []);
});
after(async () => {
  await browser.close();
  rmSync(directory, { recursive: true });
});

/** @type {(status: number, ...args: string[]) => string} */
export function zoosim(status, ...args) {
  const ran = spawnSync(process.env.ZOOSIM, args, { cwd: directory, encoding: "utf8" });
  assert.equal(ran.status, status, ran.stdout + ran.stderr);
  return ran.stdout;
}

/** @type {(name: string, text: string) => void} */
export function write(name, text) {
  writeFileSync(join(directory, name), text);
}

/** @param {string} name */
export function urlOf(name) {
  return pathToFileURL(join(directory, name)).href;
}

/** @param {string} name */
export async function open(name) {
  const page = await context.newPage();
  await page.goto(urlOf(name));
  return page;
}

/** @param {import("playwright-core").Page} page */
export function drawn(page) {
  return page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
}
