// Draws a report. The types mirror src/report.rs.

import { drawBars, drawPlot } from "./charts.js";
import { byId, element } from "./dom.js";

/**
 * @typedef {"plain" | "good" | "warning" | "bad"} Tone
 * @typedef {{ head: string[], rows: string[][] }} Table
 * @typedef {{ kind: "text" | "subheading" | "command", of: string }
 *   | { kind: "lines", of: string[] }
 *   | { kind: "tiles", of: [string, string][] }
 *   | { kind: "table", of: Table }
 *   | { kind: "chips", of: [Tone, string, string][] }
 *   | { kind: "bars", of: import("./charts.js").Bars }
 *   | { kind: "plot", of: import("./charts.js").Plot }
 *   | { kind: "columns", of: Block[][] }
 *   | { kind: "folded", of: [string, Block[]] }
 *   | { kind: "link", of: [string, string] }} Block
 * @typedef {{ heading: string, blocks: Block[] }} Section
 * @typedef {{ title: string, outline: string, badge: [Tone, string] | null, sections: Section[] }} Report
 */

/** @param {string} text */
export function drawCommand(text) {
  const copy = element("button", "", ["Copy"]);
  copy.addEventListener("click", async () => {
    await navigator.clipboard.writeText(text);
    copy.textContent = "Copied";
  });
  return element("div", "command", [element("code", "", [text]), copy]);
}

/** @param {Table} table */
function drawTable({ head, rows }) {
  const isFigure = /^([-+]?[\d,.]+ ?\S{0,3})?$/;
  const classes = head.map((_, column) =>
    column > 0 && rows.every((row) => isFigure.test(row[column] ?? "")) ? "number" : "");
  /** @type {(tag: "th" | "td", cells: string[]) => HTMLElement} */
  const line = (tag, cells) =>
    element("tr", cells[0].startsWith("≠") ? "differs" : "", cells.map((cell, column) => element(tag, classes[column], [cell])));
  const body = element("tbody", "", rows.map((row) => line("td", row)));
  return element("div", "scroller", [element("table", "", [element("thead", "", [line("th", head)]), body])]);
}

/**
 * @param {Block} block
 * @returns {HTMLElement}
 */
function drawBlock({ kind, of }) {
  switch (kind) {
    case "text":
      return element("p", "", [of]);
    case "subheading":
      return element("h3", "", [of]);
    case "lines":
      return element("pre", "", [of.join("\n")]);
    case "command":
      return drawCommand(of);
    case "tiles":
      return element("div", "tiles", of.map(([name, value]) =>
        element("div", "card", [element("strong", "", [value]), element("span", "", [name])])));
    case "table":
      return drawTable(of);
    case "chips":
      return element("div", "chips", of.map(([tone, text, title]) =>
        Object.assign(element("span", `chip ${tone}`, [text]), { title })));
    case "bars":
      return drawBars(of);
    case "plot":
      return drawPlot(of);
    case "columns":
      return element("div", "columns", of.map((blocks) => element("div", "", blocks.map(drawBlock))));
    case "folded":
      return element("details", "", [element("summary", "", [of[0]]), ...of[1].map(drawBlock)]);
    case "link": {
      // The leading dot keeps any path from naming a scheme or a host.
      const href = `./${of[1].split("/").map(encodeURIComponent).join("/")}`;
      return element("p", "", [Object.assign(element("a", "", [of[0]]), { href })]);
    }
  }
}

/** @param {Report} report */
export function drawReport({ title, outline, badge, sections }) {
  document.title = `${title} · zoosim`;
  byId("title").textContent = title;
  byId("outline").textContent = outline;
  if (badge) Object.assign(byId("badge"), { className: `chip ${badge[0]}`, textContent: badge[1], hidden: false });
  for (const { heading, blocks } of sections) {
    const top = heading ? [element("h2", "", [heading])] : [];
    byId("sections").append(element("section", heading && "card", [...top, ...blocks.map(drawBlock)]));
  }
}
