// The page of one run: ties the model, the view, the canvas and the panels together.

import { drawCommand, drawReport } from "../blocks.js";
import { legend } from "../charts.js";
import { byId, element, pageData } from "../dom.js";
import { arrowAt, messagesInView } from "./arrows.js";
import { Brush } from "./brush.js";
import { listen } from "./gestures.js";
import { itemAt } from "./lanes.js";
import { unpack } from "./model.js";
import { listStory, showDetail } from "./panels.js";
import { drawMap, drawScene, evidenceAt, levelOf } from "./scene.js";
import { AXIS, View, clock, duration, layOut } from "./view.js";

/** @import { Item, Packed } from "./model.js" */

/** The failure's view takes in this many lines of the story, and more up to a long silence. */
const LINES_BEFORE_BREACH = 8;
const LONGEST_TIP = 300;
const KEY = ["leading", "following", "syncing", "looking", "recovering", "down", "fault", "transaction", "loss",
  "read", "write", "refused", "unanswered", "watch", "note"];

const packedRun = /** @type {Packed} */ (pageData());
const run = unpack(packedRun);
const view = new View(run.end, redraw);
const [sceneBrush, mapBrush] = [new Brush(byId("scene")), new Brush(byId("map"))];
/** @type {Item[]} */
let arrows = [];
/** @type {Item | undefined} */
let chosen;
let nextFrame = 0;

function redraw() {
  nextFrame ||= requestAnimationFrame(draw);
}

function draw() {
  nextFrame = 0;
  view.scroll = byId("lanes").scrollTop;
  const { count, shown } = messagesInView(run, view);
  arrows = shown;
  drawScene(sceneBrush, view, run, arrows, chosen);

  const status = [`${duration(view.span)} from ${clock(Math.max(view.from, 0), 3)}`];
  if (count && !shown.length) status.push("zoom in for messages");
  byId("in-view").textContent = status.join(" · ");
  const [left, right] = [Math.max(view.from / run.end, 0), Math.min(view.until / run.end, 1)];
  Object.assign(byId("window").style, { left: `min(${100 * left}%, 100% - 6px)`, width: `${100 * (right - left)}%` });
  byId("tip").hidden = true;
  placeRing();
}

function placeRing() {
  const ring = byId("ring");
  ring.hidden = !chosen?.track;
  if (!chosen?.track) return;
  const [left, right] = [Math.max(view.x(chosen.at), -20), Math.min(view.x(chosen.until), view.width + 20)];
  const spare = Math.max(20 - (right - left), 4) / 2;
  const box = [left - spare, chosen.track.top - view.scroll - 2, right - left + 2 * spare, chosen.track.height + 4];
  ["left", "top", "width", "height"].forEach((side, index) => ring.style.setProperty(side, `${box[index]}px`));
}

function resize() {
  ({ clientWidth: view.width, clientHeight: view.height } = byId("stage"));
  layOut(run.lanes, view.height);
  byId("names").style.paddingTop = `${AXIS}px`;
  byId("names").replaceChildren(...run.lanes.map((lane) => {
    const name = element("div", lane.isServer ? "server" : "", [lane.name]);
    name.style.height = `${lane.height}px`;
    return name;
  }));
  sceneBrush.reset();
  mapBrush.reset();
  drawMap(mapBrush, run);
  draw();
}

/** @param {Item | undefined} item */
function choose(item) {
  chosen = item;
  showDetail(item, run, visit);
  redraw();
}

/**
 * Chooses an item, and brings it into view.
 * @param {Item} item
 */
function visit(item) {
  if (item.at < view.from || item.at > view.until) view.move(item.at - view.span / 2);
  const level = levelOf(item) - byId("lanes").scrollTop;
  if (level < 2 * AXIS || level > view.height - AXIS) byId("lanes").scrollTop += level - view.height / 2;
  choose(item);
}

/**
 * A small thing wins over an arrow, and an arrow over a band.
 * @type {(x: number, y: number) => Item | undefined}
 */
function pointedAt(x, y) {
  const level = y + view.scroll;
  const evidence = evidenceAt(run, view, x, level);
  if (evidence || y < AXIS) return evidence;
  const item = itemAt(run.lanes, view, x, level);
  return item && item.track?.shape !== "band" ? item : (arrowAt(arrows, view, x, level) ?? item);
}

/** @type {(x: number, y: number) => void} */
function hover(x, y) {
  const [item, tip] = [pointedAt(x, y), byId("tip")];
  byId("scene").style.cursor = item ? "pointer" : "";
  Object.assign(tip, { hidden: !item, textContent: item?.text.slice(0, LONGEST_TIP) });
  tip.style.left = `${x < view.width / 2 ? x + 14 : x - 14 - tip.offsetWidth}px`;
  tip.style.top = `${Math.min(y + 12, view.height - tip.offsetHeight)}px`;
}

/**
 * Zooms on what was chosen, if that is in view.
 * @param {number} factor
 */
function zoom(factor) {
  const isInView = chosen && chosen.at >= view.from && chosen.at <= view.until;
  view.zoom(factor, chosen && isInView ? chosen.at : view.from + view.span / 2);
}

function showBreach() {
  if (!run.breach) return;
  const { story, breach } = run;
  const last = story.indexOf(breach);
  let first = Math.max(last - LINES_BEFORE_BREACH, 0);
  const followsClosely = () => story[first].at - story[first - 1].at < 2 * (breach.at - story[first].at);
  while (first > Math.max(last - 2 * LINES_BEFORE_BREACH, 0) && followsClosely()) first--;
  view.frame(Math.min(story[first].at, breach.at - 1e6), breach.at);
  visit(run.breach.item);
  const line = /** @type {HTMLElement} */ (byId("story").querySelector(".breach"));
  byId("story").scrollTop += line.getBoundingClientRect().bottom - byId("story").getBoundingClientRect().bottom;
}

function addTools() {
  byId("to-breach").addEventListener("click", showBreach);
  byId("to-all").addEventListener("click", () => view.frame(0, run.end));
  byId("zoom-in").addEventListener("click", () => zoom(1 / 3));
  byId("zoom-out").addEventListener("click", () => zoom(3));
  for (const channel of run.channels) {
    const box = Object.assign(element("input"), { type: "checkbox", checked: channel.isOn });
    box.style.accentColor = `var(--${channel.name})`;
    box.addEventListener("change", () => {
      channel.isOn = box.checked;
      redraw();
    });
    byId("channels").append(element("label", "", [box, channel.name === "zab" ? "ZAB" : channel.name]));
  }
  const tracks = run.lanes.flatMap((lane) => lane.tracks);
  const used = KEY.filter((kind) => tracks.some((track) => track.items.some((item) => item.kind === kind)));
  byId("key").append(legend(used.map((kind) => [kind, `var(--${kind})`])));
}

if (packedRun.command) {
  byId("sections").append(element("section", "card", [element("h2", "", ["Replay"]), drawCommand(packedRun.command)]));
}
drawReport(packedRun.report);
if (packedRun.breach) {
  byId("expected").textContent = packedRun.breach.expected;
  byId("observed").textContent = packedRun.breach.observed;
  byId("verdict").hidden = byId("to-breach").hidden = false;
}
addTools();
listStory(run, visit);
listen(view, { click: (x, y) => choose(pointedAt(x, y)), hover, zoom, dismiss: () => choose(undefined) });
view.frame(0, run.end);
choose(undefined);
resize();
showBreach();
byId("lanes").addEventListener("scroll", redraw);
new ResizeObserver(resize).observe(byId("stage"));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", resize);
