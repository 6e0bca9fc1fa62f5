// Draws the tracks of the lanes. The work is bounded by the pixels in view, not by the run.

import { bisect } from "./model.js";

/**
 * @import { Brush } from "./brush.js"
 * @import { Item, Lane, Track } from "./model.js"
 * @import { View } from "./view.js"
 */

/** Of the items that start within this many pixels, the first is drawn, and perhaps the last. */
const CELL = 4;
/** How near a click must be. */
export const SLACK = 5;
/** Beside an item. Less would show only scraps of words. */
const LEAST_ROOM_FOR_LABEL = 120;
/** A lane with more events in view has no labels beside them. */
const MOST_LABELLED = 60;
const DARK_KINDS = new Set(["leading", "down", "read", "write", "refused", "unanswered"]);

/**
 * @param {Brush} brush
 * @param {View} view
 * @param {Lane} lane
 */
export function drawLane(brush, view, lane) {
  const before = (/** @type {number} */ time) => bisect(lane.items.length, (index) => lane.items[index].at >= time);
  const isCrowded = before(view.until) - before(view.from) > MOST_LABELLED;
  for (const track of lane.tracks) {
    const { items, reach } = track;
    let index = bisect(items.length, (at) => reach[at] >= view.time(-SLACK));
    while (index < items.length && items[index].at <= view.until) {
      const item = items[index];
      const next = Math.min(view.x(items[index + 1]?.at ?? view.until), view.width);
      if (item.until >= view.time(-SLACK)) {
        drawItem(brush, view, track, item, next, !isCrowded || item.kind === "loss" || item.kind === "fault");
      }
      // Cells are fixed to the run, so that the same items stay as it pans.
      const cell = (CELL * view.span) / view.width;
      const cellEnd = (Math.floor(item.at / cell) + 1) * cell;
      const last = bisect(items.length, (at) => items[at].at >= cellEnd) - 1;
      const isTelling = last > index && (!isCrowded || items[last].until > cellEnd + cell);
      index = isTelling ? last : Math.max(last, index) + 1;
    }
  }
}

/**
 * @param {Brush} brush
 * @param {View} view
 * @param {Track} track
 * @param {Item} item
 * @param {number} next Where the next item starts.
 * @param {boolean} mayLabelBeside
 */
function drawItem(brush, view, { shape, top, height }, item, next, mayLabelBeside) {
  const left = Math.round(Math.max(view.x(item.at), -SLACK));
  const right = Math.max(Math.round(Math.min(view.x(item.until), view.width)), left + 2);
  const [middle, text] = [top + height / 2, item.label ?? item.text];
  const context = brush.dip(item.kind);
  if (shape === "mark" && (next - left > CELL || item.kind === "loss")) {
    brush.disc(item.kind, left, middle, item.kind === "loss" ? 4 : 2.5);
  } else if (shape === "mark" || shape === "tick") {
    context.fillRect(left - 1, middle - 3, 2, 6);
  } else if (right - left > 8) {
    context.beginPath();
    context.roundRect(left, top + 1, right - left - 1, height - 2, 3);
    context.fill();
  } else {
    context.fillRect(left, top + 1, right - left, height - 2);
  }
  const start = Math.max(left, 0) + 5;
  const isBeside = mayLabelBeside && next - right > Math.max(LEAST_ROOM_FOR_LABEL, right - start);
  if (shape === "band" || !isBeside || right - start > brush.widthOf(text) + 6) {
    const ink = DARK_KINDS.has(item.kind) ? "#fff" : shape === "fault" ? "#2b1500" : "ink";
    brush.write(ink, text, start, middle, Math.min(right, shape === "bar" ? next : right) - start - 3);
  } else {
    brush.write(item.kind === "loss" ? "bad" : "soft", text, right + 9, middle, next - right - 18);
  }
}

/**
 * Tints a lane for as long as each of its faults lasts.
 * @param {Brush} brush
 * @param {View} view
 * @param {Lane} lane
 */
export function tintLane(brush, view, lane) {
  const context = brush.dip("fault");
  context.globalAlpha = 0.08;
  for (const { at, until } of lane.tracks.flatMap((track) => (track.shape === "fault" ? track.items : []))) {
    const [left, right] = [Math.max(view.x(at), 0), Math.min(view.x(until), view.width)];
    if (left < right) context.fillRect(left, lane.top, right - left, lane.height);
  }
  context.globalAlpha = 1;
}

/**
 * @param {Lane[]} lanes
 * @param {View} view
 * @param {number} x
 * @param {number} y
 */
export function itemAt(lanes, view, x, y) {
  const track = lanes.flatMap((lane) => lane.tracks).find(({ top, height }) => top <= y && y < top + height);
  if (!track) return undefined;
  const { items, reach } = track;
  const time = view.time(x);
  const near = items.slice(
    bisect(items.length, (index) => reach[index] >= view.time(x - SLACK)),
    bisect(items.length, (index) => items[index].at > view.time(x + SLACK)),
  );
  const distance = (/** @type {Item} */ item) => Math.max(item.at - time, time - item.until, 0);
  return near.length ? near.reduce((best, item) => (distance(item) <= distance(best) ? item : best)) : undefined;
}
