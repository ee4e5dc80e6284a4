// Which part of the recording the canvas shows: its centre, and screen pixels per unit.

import { $ } from "./dom.js";
import { clamp, state } from "./state.js";

export const camera = { x: 0, y: 0, zoom: 1, isFitted: true, moved: () => {} };

export const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

const size = () => [$("stage").clientWidth || 1, $("stage").clientHeight || 1];

const zoomFor = ([, , width, height]) => Math.min(size()[0] / width, size()[1] / height);

export function moveCamera(x, y, zoom = camera.zoom, isFitted = false) {
  const { box, worm_size } = state.recording;
  Object.assign(camera, {
    x: clamp(x, box[0], box[0] + box[2]),
    y: clamp(y, box[1], box[1] + box[3]),
    zoom: clamp(zoom, zoomFor(box) / 2, Math.max(zoomFor(box), 4000 / worm_size)),
    isFitted,
  });
  camera.moved();
}

export function fit(box = state.recording.box) {
  moveCamera(box[0] + box[2] / 2, box[1] + box[3] / 2, zoomFor(box), box === state.recording.box);
}

/** The zoom at which a worm and its neighbours can be judged. */
export const closeZoom = () => Math.min(...size()) / (2.2 * state.recording.worm_size);

export const toScreen = (x, y) => [
  (x - camera.x) * camera.zoom + size()[0] / 2,
  (y - camera.y) * camera.zoom + size()[1] / 2,
];

export const fromScreen = (x, y) => [
  (x - size()[0] / 2) / camera.zoom + camera.x,
  (y - size()[1] / 2) / camera.zoom + camera.y,
];

export function zoomBy(factor, [x, y] = [camera.x, camera.y]) {
  const before = { ...camera };
  moveCamera(camera.x, camera.y, camera.zoom * factor);
  const ratio = before.zoom / camera.zoom;
  moveCamera(x + (before.x - x) * ratio, y + (before.y - y) * ratio);
}

/**
 * What to add to a position in a frame to get its position on the plate; NaN while the microscope's
 * stage moves.
 */
export function viewOffset(frame) {
  const offsets = state.recording.view_offset;
  return offsets ? [offsets[2 * frame], offsets[2 * frame + 1]] : [0, 0];
}

/** A position in the frame that is shown, as a position on the plate. */
export function onPlate([x, y]) {
  const [dx, dy] = viewOffset(state.shown.frame);
  return [x + dx, y + dy];
}

/** The left, top, width and height of points x, y, x, y and so on. */
export function boxOf(points) {
  const [xs, ys] = [0, 1].map((axis) => points.filter((_, index) => index % 2 === axis));
  const [left, top] = [Math.min(...xs), Math.min(...ys)];
  return [left, top, Math.max(...xs) - left, Math.max(...ys) - top];
}

const GRID_PX = 256;

/** The pixels that the canvas needs; with `margin`, enough to pan a little without asking again. */
export function cropInView(margin = 0) {
  const shrink = 2 ** clamp(Math.floor(Math.log2(1.25 / (camera.zoom * devicePixelRatio))), 0, 6);
  const grid = margin ? GRID_PX : 1;
  const [left, right, top, bottom] = [camera.x, camera.y].flatMap((centre, axis) => {
    const reach = ((0.5 + margin) * size()[axis]) / camera.zoom;
    const side = state.recording.box[2 + axis];
    const low = Math.floor((centre - reach) / grid) * grid;
    return [clamp(low, 0, side), clamp(Math.ceil((centre + reach) / grid) * grid, 0, side)];
  });
  return { left, top, width: right - left, height: bottom - top, shrink, boost: state.boost };
}
