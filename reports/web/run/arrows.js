// Messages, drawn once the view is close enough for few to be in it.

import { SLACK } from "./lanes.js";
import { bisect } from "./model.js";

/**
 * @import { Brush } from "./brush.js"
 * @import { Item, Run } from "./model.js"
 * @import { View } from "./view.js"
 */

const MOST_ARROWS = 150;
/** More arrows than this are a tangle, until the usual one slants by `LEAST_SLANT` pixels. */
const FEW_ARROWS = 12;
const LEAST_SLANT = 4;

/**
 * Counts the arrows that were sent in view, and lists those to draw.
 * @param {Run} run
 * @param {View} view
 */
export function messagesInView({ channels }, view) {
  /** @type {(items: Item[], key: "at" | "until") => [number, number]} */
  const range = (items, key) => [
    bisect(items.length, (index) => items[index][key] >= view.from),
    bisect(items.length, (index) => items[index][key] > view.until),
  ];
  const open = channels.filter((channel) => channel.isOn);
  const count = open.map((it) => range(it.bySending, "at")).reduce((sum, [from, to]) => sum + to - from, 0);
  if (count > MOST_ARROWS) return { count, shown: [] };
  const all = open.flatMap(({ bySending, byArrival }) => [
    ...bySending.slice(...range(bySending, "at")),
    ...byArrival.slice(...range(byArrival, "until")).filter((it) => it.at < view.from).slice(0, MOST_ARROWS),
  ]);
  const slants = all.filter((it) => !it.lost).map((it) => view.x(it.until) - view.x(it.at)).sort((a, b) => a - b);
  return { count, shown: count > FEW_ARROWS && slants[slants.length >> 1] < LEAST_SLANT ? [] : all };
}

/**
 * From the edge of one band to that of another. One that was never read stops short.
 * @param {Item} message
 * @param {View} view
 */
export function arrowOf({ lane, to, at, until, lost }, view) {
  const [from, goal] = [lane?.middle ?? 0, to?.middle ?? 0];
  const inset = 8 * Math.sign(goal - from);
  const tail = [view.x(at), from + inset];
  return lost ? [...tail, tail[0] + 16, goal - 3 * inset] : [...tail, view.x(until), goal - inset];
}

/**
 * @param {Brush} brush
 * @param {View} view
 * @param {Item[]} messages
 */
export function drawArrows(brush, view, messages) {
  const { context } = brush;
  context.globalAlpha = 0.75;
  for (const message of messages) {
    const [x1, y1, x2, y2] = arrowOf(message, view);
    brush.line(message.kind, [x1, y1, x2, y2], message.lost ? [3, 3] : []);
    if (message.lost) {
      brush.line("bad", [x2 - 3, y2 - 3, x2 + 3, y2 + 3]);
      brush.line("bad", [x2 - 3, y2 + 3, x2 + 3, y2 - 3]);
      continue;
    }
    const angle = Math.atan2(y2 - y1, x2 - x1);
    brush.dip(message.kind).beginPath();
    context.moveTo(x2, y2);
    for (const turn of [-0.4, 0.4]) context.lineTo(x2 - 7 * Math.cos(angle + turn), y2 - 7 * Math.sin(angle + turn));
    context.fill();
  }
  context.globalAlpha = 1;
  labelArrows(brush, view, messages);
}

/**
 * Puts each name where its arrow leaves the sender's lane, unless another name is there.
 * @param {Brush} brush
 * @param {View} view
 * @param {Item[]} messages
 */
function labelArrows(brush, view, messages) {
  /** @type {number[][]} */
  const taken = [];
  for (const message of messages) {
    const [x1, y1, x2, y2] = arrowOf(message, view);
    if (!message.lane || x2 - x1 < 2 * SLACK) continue;
    const y = message.lane.top + (y2 > y1 ? message.lane.height : 0);
    const name = message.label ?? "";
    const width = brush.widthOf(name) + 6;
    const left = x1 + (x2 - x1) * Math.min((y - y1) / (y2 - y1), 1) - width / 2;
    if (taken.some(([from, to, level]) => level === y && left < to && from < left + width)) continue;
    taken.push([left, left + width, y]);
    brush.dip("card").fillRect(left, y - 7, width, 14);
    brush.write(message.kind, name, left + 3, y);
  }
}

/**
 * @param {Item[]} messages
 * @param {View} view
 * @param {number} x
 * @param {number} y
 */
export function arrowAt(messages, view, x, y) {
  const distance = (/** @type {Item} */ message) => {
    const [x1, y1, x2, y2] = arrowOf(message, view);
    const [dx, dy] = [x2 - x1, y2 - y1];
    const along = Math.min(Math.max(((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy), 0), 1);
    return Math.hypot(x1 + along * dx - x, y1 + along * dy - y);
  };
  return messages.filter((it) => distance(it) < SLACK).sort((a, b) => distance(a) - distance(b))[0];
}
