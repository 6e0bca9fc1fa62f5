// Which part of the run is on the screen, and where each lane and track lies.

/** @import { Lane, Shape } from "./model.js" */

/** The height of the time axis. */
export const AXIS = 24;
const SHORTEST_SPAN = 10_000;
/** @type {Record<Shape, number>} */
const TRACK_HEIGHTS = { fault: 14, band: 22, bar: 13, mark: 16, tick: 13 };
const CLIENT_BAND_HEIGHT = 15;
const [LEAST_MARGIN, MOST_MARGIN] = [4, 18];

export class View {
  /**
   * @param {number} end Of the run.
   * @param {() => void} changed
   */
  constructor(end, changed) {
    this.end = end;
    this.changed = changed;
    this.from = 0;
    this.span = end;
    this.width = 1;
    this.height = 1;
    this.scroll = 0;
  }

  get until() {
    return this.from + this.span;
  }

  /** @param {number} time */
  x(time) {
    return ((time - this.from) / this.span) * this.width;
  }

  /** @param {number} x */
  time(x) {
    return this.from + (x / this.width) * this.span;
  }

  /**
   * Keeps at least half of the view on the run.
   * @param {number} from
   * @param {number} span
   */
  move(from, span = this.span) {
    this.span = span;
    this.from = Math.min(Math.max(from, -span / 2), this.end - span / 2);
    this.changed();
  }

  /**
   * Shows an interval with a margin.
   * @param {number} from
   * @param {number} until
   */
  frame(from, until) {
    const span = Math.max(until - from, SHORTEST_SPAN);
    this.move(from - 0.03 * span, 1.1 * span);
  }

  /**
   * @param {number} factor Above 1 to see more.
   * @param {number} fixed The time that stays where it is.
   */
  zoom(factor, fixed) {
    const span = Math.min(Math.max(this.span * factor, SHORTEST_SPAN), 1.2 * this.end);
    this.move(fixed - ((fixed - this.from) * span) / this.span, span);
  }
}

/**
 * Stacks the lanes under the axis, with wider margins if there is room. Servers get twice as
 * much of it, as most arrows run between them.
 * @param {Lane[]} lanes
 * @param {number} room
 */
export function layOut(lanes, room) {
  let needed = AXIS;
  for (const { tracks, isServer } of lanes) {
    for (const track of tracks) {
      track.height = track.shape === "band" && !isServer ? CLIENT_BAND_HEIGHT : TRACK_HEIGHTS[track.shape];
      needed += track.height;
    }
  }
  const shares = 2 * (lanes.length + lanes.filter((lane) => lane.isServer).length);
  const share = Math.min(Math.max(Math.floor((room - needed - 8) / shares), LEAST_MARGIN), MOST_MARGIN);
  let y = AXIS;
  for (const lane of lanes) {
    const margin = lane.isServer ? 2 * share : share;
    lane.top = y;
    y += margin;
    for (const track of lane.tracks) {
      track.top = y;
      y += track.height;
    }
    y = Math.max(y + margin, lane.top + TRACK_HEIGHTS.band);
    lane.height = y - lane.top;
    const band = lane.tracks.find((track) => track.shape === "band") ?? lane;
    lane.middle = band.top + band.height / 2;
  }
}

/**
 * Such as `6.142283 s`.
 * @param {number} time
 * @param {number} digits
 */
export function clock(time, digits = 6) {
  return `${(time / 1e9).toFixed(digits)} s`;
}

/**
 * Such as `217 ms`.
 * @param {number} nanos
 */
export function duration(nanos) {
  const [size, unit] = nanos >= 1e9 ? [1e9, "s"] : nanos >= 1e6 ? [1e6, "ms"] : [1e3, "µs"];
  return `${Number((nanos / size).toPrecision(3))} ${unit}`;
}
