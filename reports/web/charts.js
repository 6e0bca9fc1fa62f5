// Bars and plots. The types mirror src/report.rs.

import { element, figure, roundStep } from "./dom.js";

/**
 * @typedef {{ parts: string[], unit: string, rows: [string, number[]][] }} Bars
 * @typedef {{ label: string, log: boolean }} Axis
 * @typedef {{ x: Axis, y: Axis, series: [string, [number, number][]][] }} Plot
 */

const PLOT = { width: 560, height: 280, left: 62, right: 536, top: 10, bottom: 236 };
/** A line with more points shows no dots. */
const MOST_DOTS = 40;

/** @param {number} index */
function seriesColour(index) {
  return `var(--series-${index % 8})`;
}

/** @param {[name: string, colour: string][]} entries */
export function legend(entries) {
  return element("div", "legend", entries.map(([name, colour]) => {
    const swatch = element("i");
    swatch.style.background = colour;
    return element("span", "", [swatch, name]);
  }));
}

/** @param {string[]} names */
function seriesLegend(names) {
  return names.length > 1 ? legend(names.map((name, index) => [name, seriesColour(index)])) : "";
}

/** @param {Bars} bars */
export function drawBars({ parts, unit, rows }) {
  const totals = rows.map(([, values]) => values.reduce((sum, value) => sum + value, 0));
  const longest = Math.max(...totals) || 1;
  const cells = rows.flatMap(([label, values], row) => [
    element("span", "", [label]),
    element("div", "bar", values.map((value, index) => {
      const part = element("i");
      part.style.width = `${(100 * value) / longest}%`;
      part.style.background = seriesColour(index);
      part.title = `${parts[index] ?? label}: ${figure(value)} ${unit}`;
      return part;
    })),
    element("span", "number", [`${figure(totals[row])} ${unit}`]),
  ]);
  return element("div", "", [seriesLegend(parts), element("div", "bars", cells)]);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  made.append(...children);
  return made;
}

/**
 * Short enough for the margin of a plot.
 * @param {number} tick
 */
function tickLabel(tick) {
  return tick < 10_000 ? figure(tick) : tick.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 3 });
}

/**
 * Ticks that enclose `values`, and where a value lies between the pixels `from` and `to`.
 * @param {Axis} axis
 * @param {number[]} values
 * @param {number} from
 * @param {number} to
 */
function scale({ log }, values, from, to) {
  const stretch = log ? Math.log10 : Number;
  const known = values.map((value) => stretch(value)).filter(Number.isFinite);
  const [least, most] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const floor = log ? least : Math.min(least, 0);
  const step = log ? Math.ceil((most - least) / 7) || 1 : roundStep((most - floor || 1) / 6);
  const low = Math.floor(floor / step);
  const high = Math.max(Math.ceil(most / step), low + 1);
  const steps = Array.from({ length: high - low + 1 }, (_, index) => (low + index) * step);
  /** @param {number} value */
  const place = (value) => from + ((to - from) * Math.max(stretch(value) / step - low, 0)) / (high - low);
  return { ticks: log ? steps.map((power) => 10 ** power) : steps, place };
}

/** @param {Plot} plot */
export function drawPlot({ x, y, series }) {
  const { width, height, left, right, top, bottom } = PLOT;
  const all = series.flatMap(([, points]) => points);
  const across = scale(x, all.map((point) => point[0]), left, right);
  const up = scale(y, all.map((point) => point[1]), bottom, top);
  const centred = { "text-anchor": "middle" };
  const plot = shape(
    "svg",
    { class: "plot", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": `${y.label} by ${x.label}` },
    shape("text", { x: (left + right) / 2, y: height - 6, ...centred }, x.label),
    shape("text", { transform: `translate(12 ${(top + bottom) / 2}) rotate(-90)`, ...centred }, y.label),
  );
  for (const tick of across.ticks) {
    const at = across.place(tick);
    plot.append(shape("line", { x1: at, x2: at, y1: top, y2: bottom }));
    plot.append(shape("text", { x: at, y: bottom + 17, ...centred }, tickLabel(tick)));
  }
  for (const tick of up.ticks) {
    const at = up.place(tick);
    plot.append(shape("line", { x1: left, x2: right, y1: at, y2: at }));
    plot.append(shape("text", { x: left - 6, y: at + 4, "text-anchor": "end" }, tickLabel(tick)));
  }
  series.forEach(([name, points], index) => {
    const colour = seriesColour(index);
    const path = points.map((point) => `${across.place(point[0])},${up.place(point[1])}`);
    plot.append(shape("polyline", { points: path.join(" "), stroke: colour }));
    for (const point of points) {
      const fill = points.length > MOST_DOTS ? "transparent" : colour;
      const tip = shape("title", {}, `${name}\n${x.label}: ${figure(point[0])}\n${y.label}: ${figure(point[1])}`);
      plot.append(shape("circle", { cx: across.place(point[0]), cy: up.place(point[1]), r: 3.5, fill }, tip));
    }
  });
  return element("div", "", [plot, seriesLegend(series.map(([name]) => name))]);
}
