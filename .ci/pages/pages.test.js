import assert from "node:assert/strict";
import { test } from "node:test";

import { drawn, open, urlOf, write, zoosim } from "./support.js";

/** @import { Page } from "playwright-core" */

// Without seeds it would end by the clock, on a slow machine before it had found the bug.
const FAILING_RUN = ["run", "--bug", "ZK-3911", "--seeds", "0..5000"];
const HOSTILE = "</script><img/src=x/onerror=alert(1)><!--<script>&amp;";

/**
 * Chooses a line of the story, and gives the middle of the ring that this puts on the canvas.
 * @type {(page: Page, text: string) => Promise<[number, number]>}
 */
async function locate(page, text) {
  await page.locator("#story button", { hasText: text }).last().click();
  await drawn(page);
  const { x, y, width, height } = await page.locator("#ring").boundingBox();
  await page.keyboard.press("Escape");
  return [x + width / 2, y + height / 2];
}

/** @type {(page: Page, selector: string) => Promise<string>} */
async function shown(page, selector) {
  await drawn(page);
  return page.innerText(selector);
}

/** @param {string} path */
function writeOneCreate(path, data = "v", scenario = "one") {
  write("one.toml", `format = 1
    [found]
    build = ''
    scenario = '${scenario}'
    seed = 0
    property = 'C1'
    message = ''
    digest = '0'
    original_faults = 0
    original_ops = 0
    [plan]
    duration = '2s'
    ensemble.servers = [{ id = 1 }, { id = 2 }, { id = 3 }]
    faults = [{ do = 'crash', target = 2, at = '1500ms', for = '200ms' }]
    [[plan.clients]]
    id = 7
    server = 1
    timeout = '10s'
    window = 1
    steps = [{ at = '1s', send = { op = 'create', path = '${path}', data = '${data}', flags = 0, via = 'create' } }]`);
}

test("a failure's page marks the violation and leads to its evidence", async () => {
  const [failure] = JSON.parse(zoosim(1, ...FAILING_RUN, "--json")).failures;
  const page = await open("zoosim-out/campaign.html");
  assert.equal(await page.innerText("code"), failure.replay);
  await page.getByRole("link").click();
  await page.waitForURL(urlOf(failure.file.replace(".toml", ".html")));

  assert.equal(await page.innerText("#observed"), failure.message);
  assert.match(await page.innerText("#badge"), new RegExp(`^${failure.property} broke`));
  await page.locator("#detail li button", { hasText: "proposes" }).first().click();
  assert.match(await shown(page, "#detail .decoded"), /^proposes 0x\w+: /);
  assert.match(await page.innerText("#story .chosen"), /proposes/);
  assert.ok(await page.isVisible("#ring"));
  await page.getByText(`Evidence that ${failure.property} breaks`).click();
  assert.match(await page.innerText("#detail h2"), /breaks at/);
});

test("a click on the canvas decodes an operation, a fault, a band or a message", async () => {
  writeOneCreate("/a");
  zoosim(0, "replay", "one.toml", "--until", "1900ms", "--html", "one.html");
  const page = await open("one.html");
  const lanes = await page.locator("#names div").allInnerTexts();
  assert.deepEqual(lanes, ["server 1", "server 2", "server 3", "client 7"]);
  assert.match(await shown(page, "#in-view"), /zoom in for messages/);

  const [faultX, faultY] = await locate(page, "crash");
  await page.mouse.click(faultX, faultY);
  assert.equal(await page.innerText("#detail .decoded"), "crash strikes server 2, for 200 ms");
  await page.mouse.click(faultX - 300, faultY + 18);
  assert.equal(await page.innerText("#detail .decoded"), "follows 3 in epoch 1");

  const [x, y] = await locate(page, "create /a");
  await page.mouse.click(x, y);
  assert.match(await page.innerText("#detail"), /^client 7[^]*create \/a = v → \/a at 0x100000002[^]*after [\d.]+ ms/);

  for (let times = 0; times < 5; times++) await page.keyboard.press("+");
  for (let times = 0; times < 3; times++) await page.click("#zoom-in");
  assert.doesNotMatch(await shown(page, "#in-view"), /zoom in/);
  const seen = new Set();
  const between = await page.locator("#names div").nth(2).boundingBox();
  for (let left = x - 20; left < x + 400 && !seen.has("PROPOSE 0x100000002: create /a = v"); left += 9) {
    await page.mouse.click(left, between.y + 4);
    seen.add((await page.locator("#detail .decoded").allInnerTexts())[0]);
  }
  assert.ok(seen.has("SUBMIT: create /a = v"), [...seen].join("\n"));
  assert.match(await page.innerText("#detail"), /^server 3 → server [12]\s+PROPOSE 0x100000002: create \/a = v/);
});

test("dragging pans, and the wheel zooms", async () => {
  writeOneCreate("/a");
  zoosim(0, "replay", "one.toml", "--until", "1900ms", "--html", "one.html");
  const page = await open("one.html");
  const [x, y] = await locate(page, "create /a");
  await page.mouse.move(x, y);
  await page.mouse.down();
  await page.mouse.move(x - 100, y);
  await page.mouse.up();
  assert.ok(Math.abs((await locate(page, "create /a"))[0] - (x - 100)) < 2);

  const before = await shown(page, "#in-view");
  await page.mouse.move(x, y);
  await page.mouse.wheel(0, -480);
  await page.locator("#in-view", { hasText: " ms from" }).waitFor();
  assert.match(before, /^[\d.]+ s from/);
});

test("paths, data and names stay text", async () => {
  const path = "/<img src=x onerror=alert(1)>";
  writeOneCreate(path, HOSTILE, HOSTILE);
  zoosim(0, "replay", "one.toml", "--until", "1900ms", "--html", "run.html", "--history", "<b>.jsonl");
  zoosim(0, "check", "<b>.jsonl", "--html", "history.html");
  const summary = JSON.parse(zoosim(1, ...FAILING_RUN, "--no-shrink", "--json"));
  Object.assign(summary.failures[0], { scenario: HOSTILE, message: HOSTILE, replay: HOSTILE, evidence: [HOSTILE] });
  summary.marks[HOSTILE] = summary.faults[HOSTILE] = 1;
  write("summary.json", JSON.stringify(summary));
  zoosim(1, "merge", "summary.json", "--html", "campaign.html");

  const [run, history, campaign] = [await open("run.html"), await open("history.html"), await open("campaign.html")];
  await run.bringToFront();
  await run.mouse.click(...(await locate(run, "onerror")));
  for (const selector of ["h1", "#story", "#detail", "#sections"]) {
    assert.ok((await run.innerText(selector)).includes(HOSTILE), selector);
  }
  assert.ok((await run.innerText("#sections")).includes(path));
  assert.equal(await history.innerText("h1"), "<b>.jsonl");
  assert.equal((await campaign.innerText("main")).split(HOSTILE).length - 1, 6);
  for (const page of [run, history, campaign]) {
    assert.equal(await page.locator("img, b").count(), 0);
    assert.equal(await page.locator("script").count(), 2);
  }
});

test("the page of merged shards is that of the whole campaign", async () => {
  const campaign = ["run", "crashes", "--seeds", "0..12"];
  for (const shard of [0, 1]) write(`${shard}.json`, zoosim(0, ...campaign, "--shard", `${shard}/2`, "--json"));
  const summary = JSON.parse(zoosim(0, ...campaign, "--json", "--html", "whole.html"));
  zoosim(0, "merge", "0.json", "1.json", "--html", "merged.html");
  const [whole, merged] = [await open("whole.html"), await open("merged.html")];
  assert.equal(await merged.innerHTML("main"), await whole.innerHTML("main"));

  assert.equal(await whole.innerText("#badge"), "Every guarantee held in 12 runs");
  assert.match(await whole.innerText(".bars"), new RegExp(`crash\\s+${summary.faults.crash}\\b`));
  const missed = Object.keys(summary.marks).filter((mark) => summary.marks[mark] === 0);
  assert.deepEqual(await whole.locator(".chip.warning").allInnerTexts(), missed);
  assert.equal(await whole.locator(".plot polyline").count(), 3);
});

// The times are printed and not asserted, as other work on the machine stretches them.
test("a run of 100,000 events opens, and each step of panning is drawn", async (t) => {
  write("large.toml", "base = 'reference'\n[workload]\nops = 14000\n");
  zoosim(0, "replay", "large.toml", "--seed", "1", "--html", "large.html");
  const page = await open("large.html");
  await drawn(page);
  const session = await page.context().newCDPSession(page);
  await session.send("Performance.enable");
  const cpu = async () => {
    const { metrics } = await session.send("Performance.getMetrics");
    return 1000 * metrics.find(({ name }) => name === "ProcessTime").value;
  };

  const [opening, wall] = [await cpu(), await page.evaluate(() => performance.now())];
  const [events, messages] = await page.evaluate(() => {
    const { events, messages } = JSON.parse(document.getElementById("data").textContent);
    return [events.length, messages.length];
  });
  t.diagnostic(`${events} events and ${messages} messages open in ${opening | 0} ms of CPU (${wall | 0} ms in all)`);
  assert.ok(events >= 100_000);

  const FRAMES = 40;
  await page.keyboard.press("ArrowRight");
  for (const zooms of [0, 3, 3]) {
    for (let times = 0; times < zooms; times++) await page.click("#zoom-in");
    const start = await cpu();
    const views = await page.evaluate(async (frames) => {
      const views = new Set();
      for (let frame = 0; frame < frames; frame++) {
        document.getElementById("scene").dispatchEvent(new WheelEvent("wheel", { deltaX: 5 }));
        await new Promise(requestAnimationFrame);
        views.add(document.getElementById("window").style.cssText + document.getElementById("in-view").value);
      }
      return views.size;
    }, FRAMES);
    const frame = ((await cpu()) - start) / FRAMES;
    t.diagnostic(`${frame.toFixed(1)} ms of CPU a frame at ${await page.innerText("#in-view")}`);
    assert.equal(views, FRAMES);
  }
});
