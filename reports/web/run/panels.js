// The story, and the panel that decodes what was clicked.

import { byId, element } from "../dom.js";
import { clock, duration } from "./view.js";

/**
 * @import { Item, Run } from "./model.js"
 * @typedef {(item: Item) => void} Visit
 */

const HELP = "Click anything to see it decoded. Drag to pan, and scroll to zoom: messages appear as you " +
  "come close. The arrow keys, + and − do the same.";

/**
 * @param {string} className
 * @param {(Node | string)[]} children
 * @param {() => void} clicked
 */
function button(className, children, clicked) {
  const made = element("button", className, children);
  made.addEventListener("click", clicked);
  return made;
}

/**
 * @param {Run} run
 * @param {Visit} visit
 */
export function listStory(run, visit) {
  for (const line of run.story) {
    const sign = line === run.breach ? "!" : String(run.evidence.indexOf(line) + 1 || "");
    const parts = [element("time", "", [clock(line.at, 4)]), element("span", "sign", [sign]), line.text];
    byId("story").append(element("li", "", [button(line.weight, parts, () => visit(line.item))]));
  }
  byId("story-card").hidden = run.story.length === 0;
}

/**
 * @param {Item} item
 * @param {Run} run
 */
function factsOf({ at, until, to, lost, details = [] }, run) {
  const facts = [[to ? "sent" : until > at ? "from" : "at", clock(at)]];
  if (lost) facts.push(["read", "never"]);
  if (until > at) facts.push([to ? "read" : "until", `${clock(until)}, after ${duration(until - at)}`]);
  return [...facts, ...details.map((index) => run.details[index])];
}

/**
 * Buttons to the events before and after, which reach those that others hide.
 * @param {Item} item
 * @param {Visit} visit
 */
function neighbours(item, visit) {
  const items = item.lane?.items ?? [];
  const index = items.indexOf(item);
  return index < 0 ? [] : [-1, 1].map((step) => Object.assign(
    button("", [step < 0 ? "‹" : "›"], () => visit(items[index + step])),
    { title: step < 0 ? "Previous event" : "Next event", disabled: !items[index + step] },
  ));
}

/**
 * @param {Item | undefined} item
 * @param {Run} run
 * @param {Visit} visit
 */
export function showDetail(item, run, visit) {
  byId("story").querySelectorAll("button").forEach((line, index) => {
    line.classList.toggle("chosen", run.story[index].item === item);
  });
  const panel = byId("detail");
  panel.scrollTop = 0;
  if (!item) return panel.replaceChildren(element("p", "phase", [HELP]));
  const { breach, evidence } = run;
  if (item === breach?.item) {
    const links = evidence.map((line) => element("li", "", [button("link", [line.text], () => visit(line.item))]));
    return panel.replaceChildren(
      element("h2", "", [`${item.text} at ${clock(item.at)}`]),
      links.length ? element("ol", "", links) : element("p", "", [byId("observed").textContent ?? ""]),
    );
  }
  const heading = item.to ? `${item.lane?.name} → ${item.to.name}` : (item.lane?.name ?? "The run");
  const facts = factsOf(item, run).flatMap(([name, value]) => [element("dt", "", [name]), element("dd", "", [value])]);
  panel.replaceChildren(
    element("h2", "", [element("span", "", [heading]), ...neighbours(item, visit)]),
    element("p", "decoded", [item.text]),
    element("dl", "", facts),
  );
  if (breach && evidence.some((line) => line.item === item)) {
    panel.append(button("link", [`Evidence that ${breach.text}`], () => visit(breach.item)));
  }
}
