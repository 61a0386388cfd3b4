// Panning and zooming. Places are `{x, y, width, height}` on the canvas.
/* exported createCamera */
"use strict";

const SMALLEST_SCALE = 0.02;
const LARGEST_SCALE = 3;
const READABLE_SCALE = 0.7;
const MARGIN = 24;

// `freeArea` gives the size of the part of the viewport that no panel covers.
function createCamera(viewport, canvas, freeArea) {
  let [x, y, scale] = [0, 0, 1];

  function move(dx, dy) {
    x += dx;
    y += dy;
    canvas.setAttribute("transform", `translate(${x},${y}) scale(${scale})`);
  }

  function zoom(factor, atX = freeArea().width / 2, atY = freeArea().height / 2) {
    const ratio = Math.max(SMALLEST_SCALE, Math.min(LARGEST_SCALE, scale * factor)) / scale;
    scale *= ratio;
    move((atX - x) * (1 - ratio), (atY - y) * (1 - ratio));
  }

  function scaleToFit({ width, height }) {
    const area = freeArea();
    return Math.min((area.width - 2 * MARGIN) / width, (area.height - 2 * MARGIN) / height);
  }

  // Shows the whole picture, or its top if that would take a scale below `smallest`.
  function fit(bounds, smallest = SMALLEST_SCALE) {
    const area = freeArea();
    scale = Math.max(smallest, Math.min(1.25, scaleToFit(bounds)));
    x = (area.width - bounds.width * scale) / 2;
    y = Math.max(MARGIN, (area.height - bounds.height * scale) / 2);
    move(0, 0);
  }

  // Moves as little as it takes for the place to be seen, and read.
  function show(place) {
    const wanted = Math.max(READABLE_SCALE, Math.min(scale, scaleToFit(place)));
    zoom(wanted / scale, x + (place.x + place.width / 2) * scale, y + place.y * scale);
    const area = freeArea();
    const correction = (start, size, room, margin) => {
      if (size > room - 2 * margin) return Math.max(MARGIN, (room - size) / 2) - start;
      return Math.max(margin - start, Math.min(0, room - margin - start - size));
    };
    move(
      correction(x + place.x * scale, place.width * scale, area.width, area.width / 6),
      correction(y + place.y * scale, place.height * scale, area.height, area.height / 5),
    );
  }

  // After a new layout, keeps an item where it was on the screen.
  function hold(before, after) {
    const shift = before.x + before.width / 2 - after.x - after.width / 2;
    move(shift * scale, (before.y - after.y) * scale);
  }

  viewport.addEventListener("wheel", (event) => {
    event.preventDefault();
    const pixels = event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30;
    const { left, top } = viewport.getBoundingClientRect();
    if (event.ctrlKey || event.metaKey) {
      const step = Math.max(-25, Math.min(25, event.deltaY * pixels));
      zoom(Math.exp(-step / 100), event.clientX - left, event.clientY - top);
    } else {
      move(-event.deltaX * pixels, -event.deltaY * pixels);
    }
  }, { passive: false });

  let held = null;
  viewport.addEventListener("pointerdown", (event) => {
    held = event.button === 0 ? { x: event.clientX, y: event.clientY, dragging: false } : null;
  });
  viewport.addEventListener("pointermove", (event) => {
    if (!held || !event.buttons) return;
    const [dx, dy] = [event.clientX - held.x, event.clientY - held.y];
    if (!held.dragging && Math.hypot(dx, dy) < 4) return;
    viewport.setPointerCapture(event.pointerId);
    held = { x: event.clientX, y: event.clientY, dragging: true };
    move(dx, dy);
  });
  viewport.addEventListener("click", (event) => {
    if (held?.dragging) event.stopImmediatePropagation();
    held = null;
  }, { capture: true });

  return { move, zoom, fit, show, hold, start: (bounds) => fit(bounds, READABLE_SCALE) };
}
