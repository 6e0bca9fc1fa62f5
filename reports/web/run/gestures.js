// Turns the mouse, touch and keys into panning, zooming and pointing.

import { byId } from "../dom.js";

/** @import { View } from "./view.js" */

/** A press that moves fewer pixels is a click. */
const DRAG_FROM = 4;

/**
 * @param {View} view
 * @param {object} actions
 * @param {(x: number, y: number) => void} actions.click
 * @param {(x: number, y: number) => void} actions.hover
 * @param {(factor: number) => void} actions.zoom
 * @param {() => void} actions.dismiss
 */
export function listen(view, { click, hover, zoom, dismiss }) {
  const [scene, lanes] = [byId("scene"), byId("lanes")];
  /** @type {{ x: number, y: number, from: number, scroll: number, isDrag: boolean } | undefined} */
  let press;
  scene.addEventListener("pointerdown", (event) => {
    scene.setPointerCapture(event.pointerId);
    press = { x: event.clientX, y: event.clientY, from: view.from, scroll: lanes.scrollTop, isDrag: false };
  });
  scene.addEventListener("pointermove", (event) => {
    if (!press) return hover(event.offsetX, event.offsetY);
    const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
    press.isDrag ||= Math.hypot(dx, dy) >= DRAG_FROM;
    if (!press.isDrag) return;
    lanes.scrollTop = press.scroll - dy;
    view.move(press.from - (dx / view.width) * view.span);
  });
  scene.addEventListener("pointerup", (event) => {
    if (press && !press.isDrag) click(event.offsetX, event.offsetY);
  });
  scene.addEventListener("lostpointercapture", () => (press = undefined));
  scene.addEventListener("pointerleave", () => (byId("tip").hidden = true));
  scene.addEventListener("wheel", (event) => {
    event.preventDefault();
    const { deltaX, deltaY, offsetX } = event;
    if (Math.abs(deltaX) > Math.abs(deltaY)) view.move(view.time(deltaX));
    else view.zoom(2 ** (deltaY / 160), view.time(offsetX));
  }, { passive: false });

  /** @type {Record<string, () => void>} */
  const keys = {
    ArrowLeft: () => view.move(view.from - view.span / 8),
    ArrowRight: () => view.move(view.from + view.span / 8),
    "+": () => zoom(1 / 2),
    "=": () => zoom(1 / 2),
    "-": () => zoom(2),
    Escape: dismiss,
  };
  document.addEventListener("keydown", (event) => {
    if (!event.ctrlKey && !event.metaKey && !event.altKey) keys[event.key]?.();
  });

  const overview = byId("overview");
  const centre = (/** @type {PointerEvent} */ event) => {
    if (event.buttons) view.move((event.offsetX / overview.clientWidth) * view.end - view.span / 2);
  };
  overview.addEventListener("pointerdown", centre);
  overview.addEventListener("pointermove", centre);
}
