// One frame of the timeline, and the small map of the whole run above it.

import { roundStep } from "../dom.js";
import { arrowOf, drawArrows } from "./arrows.js";
import { drawLane, tintLane } from "./lanes.js";
import { AXIS, clock } from "./view.js";

/**
 * @import { Brush } from "./brush.js"
 * @import { Item, Run, StoryLine } from "./model.js"
 * @import { View } from "./view.js"
 */

const PIXELS_PER_TICK = 90;
const PIN_RADIUS = 8;

/**
 * @param {Brush} brush
 * @param {View} view
 * @param {Run} run
 * @param {Item[]} messages
 * @param {Item | undefined} chosen
 */
export function drawScene(brush, view, run, messages, chosen) {
  const { context } = brush;
  const [top, bottom] = [view.scroll, view.scroll + view.height];
  const step = roundStep((PIXELS_PER_TICK * view.span) / view.width);
  const ticks = [];
  for (let time = Math.max(Math.ceil(view.from / step), 0) * step; time < view.until; time += step) ticks.push(time);
  /** @type {(colour: string, time: number, dashes?: number[]) => void} */
  const upright = (colour, time, dashes) => {
    const x = Math.round(view.x(time)) + 0.5;
    if (x >= 0 && x < view.width) brush.line(colour, [x, top, x, bottom], dashes);
  };

  brush.dip("card").fillRect(0, 0, view.width, view.height);
  context.translate(0, -top);
  const isInView = (/** @type {Run["lanes"][0]} */ lane) => lane.top < bottom && lane.top + lane.height > top;
  run.lanes.forEach((lane, index) => {
    if (!isInView(lane)) return;
    if (index % 2 === 0) brush.dip("stripe").fillRect(0, lane.top, view.width, lane.height);
    tintLane(brush, view, lane);
  });
  for (const time of ticks) upright("rule", time);
  for (const phase of run.phases) upright("soft", phase.at, [2, 4]);
  for (const lane of run.lanes.filter(isInView)) drawLane(brush, view, lane);
  drawArrows(brush, view, messages);
  context.lineWidth = 2;
  if (chosen?.to) brush.line("ink", arrowOf(chosen, view));
  if (run.breach) upright("bad", run.breach.at);
  context.lineWidth = 1;
  drawEvidence(brush, view, run);
  context.translate(0, top);

  brush.dip("card").fillRect(0, 0, view.width, AXIS);
  brush.line("rule", [0, AXIS - 0.5, view.width, AXIS - 0.5]);
  for (const time of ticks) {
    const label = clock(time, Math.max(9 - Math.floor(Math.log10(step)), 0));
    const left = view.x(time) - brush.widthOf(label) / 2;
    const isUnderFlag = run.breach && Math.abs(view.x(time) - view.x(run.breach.at)) < 70;
    if (left >= 0 && !isUnderFlag) brush.write("soft", label, left, AXIS / 2);
  }
  if (run.breach) drawFlag(brush, view, run.breach);
}

/**
 * The height of an item's middle.
 * @param {Item} item
 */
export function levelOf({ track, lane }) {
  return track ? track.top + track.height / 2 : (lane?.middle ?? AXIS + 2 * PIN_RADIUS);
}

/**
 * Where each piece of evidence has its number: on its item, or as near as other numbers let it.
 * What is earlier than the view waits at its edge, under the tracks.
 * @param {Run} run
 * @param {View} view
 */
export function pinsOf({ evidence }, view) {
  /** @type {{ line: StoryLine, x: number, y: number }[]} */
  const pins = [];
  for (const line of evidence.toReversed()) {
    const { lane } = line.item;
    const y = lane && line.at < view.from ? lane.top + lane.height - PIN_RADIUS - 2 : levelOf(line.item);
    const later = pins.find((pin) => Math.abs(pin.y - y) < PIN_RADIUS);
    pins.unshift({ line, x: Math.min(view.x(line.at), later ? later.x - 2 * PIN_RADIUS - 1 : Infinity), y });
  }
  pins.forEach((pin, index) => {
    const earlier = pins.slice(0, index).findLast((other) => Math.abs(other.y - pin.y) < PIN_RADIUS);
    pin.x = Math.max(pin.x, earlier ? earlier.x + 2 * PIN_RADIUS + 1 : PIN_RADIUS + 2);
  });
  return pins;
}

/**
 * @param {Run} run
 * @param {View} view
 * @param {number} x
 * @param {number} y
 */
export function evidenceAt(run, view, x, y) {
  const { breach } = run;
  if (y < view.scroll + AXIS) return breach && Math.abs(view.x(breach.at) - x) < 40 ? breach.item : undefined;
  return pinsOf(run, view).find((pin) => Math.hypot(pin.x - x, pin.y - y) <= PIN_RADIUS)?.line.item;
}

/**
 * Numbers the evidence, and ties each piece to the next, up to the violation.
 * @param {Brush} brush
 * @param {View} view
 * @param {Run} run
 */
function drawEvidence(brush, view, run) {
  if (!run.breach) return;
  const pins = pinsOf(run, view);
  const last = pins.at(-1);
  const path = [...pins, { x: view.x(run.breach.at), y: last?.y ?? 0 }];
  // A dashed line costs by its length, even off the canvas.
  const near = (/** @type {number} */ x) => Math.min(x, 2 * view.width);
  pins.forEach(({ x, y }, index) => {
    const next = path[index + 1];
    if (next.x >= x) brush.sag("bad", [near(x), y, near(next.x), next.y]);
  });
  pins.forEach(({ line, x, y }, index) => {
    const number = String(index + 1);
    // Hollow, so that nobody takes its place for its time.
    const isEarlier = line.at < view.from;
    brush.disc("card", x, y, PIN_RADIUS + 1);
    brush.disc("bad", x, y, PIN_RADIUS);
    if (isEarlier) brush.disc("card", x, y, PIN_RADIUS - 1);
    brush.write(isEarlier ? "bad" : "card", number, x - brush.widthOf(number) / 2, y);
  });
}

/**
 * @param {Brush} brush
 * @param {View} view
 * @param {StoryLine} breach
 */
function drawFlag(brush, view, { at, text }) {
  const width = brush.widthOf(text) + 16;
  const left = view.x(at) - width / 2;
  const context = brush.dip("bad");
  context.beginPath();
  context.roundRect(left, 3, width, AXIS - 4, 6);
  context.fill();
  brush.write("card", text, left + 8, AXIS / 2 + 1);
}

/**
 * When there was a leader, when faults were in force, and where the guarantee broke.
 * @param {Brush} brush
 * @param {Run} run
 */
export function drawMap(brush, run) {
  const { clientWidth: width, clientHeight: height } = brush.canvas;
  /** @type {(colour: string, item: Item, top: number, tall: number) => void} */
  const stripe = (colour, { at, until }, top, tall) => {
    const left = Math.min((at / run.end) * width, width - 2);
    brush.dip(colour).fillRect(left, top, Math.max((until / run.end) * width - left - 1, 2), tall);
  };
  brush.dip("page").fillRect(0, 0, width, height);
  for (const track of run.lanes.flatMap((lane) => lane.tracks)) {
    if (track.shape === "fault") track.items.forEach((item) => stripe("fault", item, 5, 5));
    if (track.shape !== "band") continue;
    track.items.filter((item) => item.kind === "leading").forEach((item) => stripe("leading", item, 12, 5));
  }
  if (run.breach) stripe("bad", run.breach.item, 0, height);
}
