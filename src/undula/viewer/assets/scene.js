// The video frame with its overlay, and mouse input on it.

import {
  camera,
  closeZoom,
  fit,
  fromScreen,
  moveCamera,
  toScreen,
  viewOffset,
  zoomBy,
} from "./camera.js";
import { $, contextOf, formatNumber, throttledDraw, roundUp, withCode } from "./dom.js";
import { label, stroke, strokeWithEdge, trace } from "./paint.js";
import { clamp, colourOf, lengthUnit, on, select, set, state } from "./state.js";
import { drawTool, placeCursor, useTool } from "./tools.js";

const MAX_NUMBERED = 300;
const TRAIL_FRAMES = 250;
const UNSURE_HEAD = 0.8;
const EXCLUDED_COLOUR = "#ff5d5d";

const canvas = $("stage");

export const redrawScene = throttledDraw(draw);

const layers = [];

/** Adds `draw(context)` to the overlay, over the worms. Call `redrawScene` when it has changed. */
export const addLayer = (draw) => layers.push(draw);

function drawImage(context, image) {
  const [left, top, width, height] = state.recording.box;
  if (!image) {
    context.fillStyle = "#171d24";
    return context.fillRect(...toScreen(left, top), width * camera.zoom, height * camera.zoom);
  }
  const scale = image.shrink * camera.zoom;
  const corner = toScreen(image.left - 0.5, image.top - 0.5);
  context.drawImage(
    image.bitmap,
    ...corner,
    image.bitmap.width * scale,
    image.bitmap.height * scale,
  );
}

function drawOutlines(context, offset) {
  for (const { kind, name, points, box } of state.recording.outlines) {
    trace(context, points, offset);
    context.closePath();
    if (
      kind === "well" &&
      state.panel === "plate" &&
      camera.isFitted &&
      state.wellColours?.has(name)
    ) {
      Object.assign(context, { fillStyle: state.wellColours.get(name), globalAlpha: 0.3 });
      context.fill();
      context.globalAlpha = 1;
    }
    stroke(context, state.recording.colours[kind], kind === "well" ? 1 : 2);
    const [x, y] = toScreen(box[0] + box[2] / 2 - offset[0], box[1] - offset[1]);
    if (box[2] * camera.zoom > 28) label(context, name, x, y + 14, "white");
  }
}

function drawWorm(context, worm, { lengthPx, hasNoImage, isNumbered }) {
  const colour = colourOf(worm.id);
  const rank = state.selected.indexOf(worm.id);
  const weight = clamp(lengthPx / 70, 1.2, 2.5);
  const [x, y] = toScreen(worm.x, worm.y);
  if (rank >= 0 && worm.line && lengthPx > 120) {
    trace(context, worm.line);
    stroke(context, rank ? "#fff5" : "#fffb", weight + 2.5);
  } else if (rank >= 0 && state.recording.tracks.length > 1) {
    context.beginPath();
    context.arc(x, y, Math.max(0.62 * lengthPx, 10), 0, 2 * Math.PI);
    stroke(context, "#0006", 3);
    stroke(context, "#fffc", 1.2, rank ? [4, 4] : []);
  }
  if (worm.line) {
    trace(context, worm.line);
    if (hasNoImage) stroke(context, `${colour}55`, worm.width * camera.zoom || lengthPx / 14);
    stroke(context, colour, weight, worm.flags ? [3 * weight, 2.5 * weight] : []);
    context.beginPath();
    context.arc(...toScreen(worm.line[0], worm.line[1]), 1.9 * weight, 0, 2 * Math.PI);
    context.fillStyle = state.recording.colours.head;
    const isUnsure = worm.confidence < UNSURE_HEAD;
    if (!isUnsure) context.fill();
    stroke(context, isUnsure ? context.fillStyle : "#000a", isUnsure ? 1.6 : 0.7);
  } else {
    context.beginPath();
    context.arc(x, y, 2.5 * weight, 0, 2 * Math.PI);
    stroke(context, colour, weight);
  }
  if (isNumbered || rank >= 0) {
    // Beside the middle of the body, so that it hides neither the worm nor its head.
    const line = worm.line ?? [];
    const across = worm.line ? Math.atan2(line[48] - line[0], line[1] - line[49]) : 0;
    const reach = (Math.sin(across) > 0 ? -1 : 1) * (0.16 * lengthPx + 9);
    label(context, worm.id, x + reach * Math.cos(across), y + reach * Math.sin(across) + 4, colour);
  }
}

function drawExcluded(context, worm, lengthPx) {
  const [x, y] = toScreen(worm.x, worm.y);
  const arm = clamp(lengthPx / 10, 4, 12);
  trace(context, worm.line ?? []);
  stroke(context, EXCLUDED_COLOUR, 1, [2, 3]);
  context.beginPath();
  for (const side of [-arm, arm]) {
    context.moveTo(x - arm, y - side);
    context.lineTo(x + arm, y + side);
  }
  strokeWithEdge(context, EXCLUDED_COLOUR);
}

function drawRuler(context) {
  const { unit, scale } = lengthUnit();
  const length = roundUp((60 * scale) / camera.zoom);
  const [right, y, width] = [
    canvas.clientWidth - 14,
    canvas.clientHeight - 14,
    (length * camera.zoom) / scale,
  ];
  context.beginPath();
  context.moveTo(right - width, y);
  context.lineTo(right, y);
  stroke(context, "#000c", 5);
  stroke(context, "white", 2);
  const text =
    unit === "µm" && length >= 1000
      ? `${formatNumber(length / 1000)} mm`
      : `${formatNumber(length)} ${unit}`;
  label(context, text, right - width / 2, y - 7, "white");
}

function draw() {
  const context = contextOf(canvas);
  const { shown, recording, traces } = state;
  canvas.classList.toggle("waiting", shown?.frame !== state.frame);
  if (!shown) return delete canvas.dataset.frame;
  Object.assign(context, { lineJoin: "round", lineCap: "round", textAlign: "center" });
  context.font = "600 12px system-ui, sans-serif";
  drawImage(context, shown.image);
  const offset = viewOffset(shown.frame);
  if (state.overlay) {
    drawOutlines(context, offset);
    if (traces && !shown.image) {
      traces.sketched ??= traces.path.filter(
        (_, index) => (index >> 1) % Math.ceil(traces.speed.length / 4000) === 0,
      );
      trace(context, traces.sketched, offset);
      stroke(context, "#4a5561", 1);
    }
    if (traces) {
      const row = clamp(shown.frame - traces.track.first + 1, 0, traces.speed.length);
      trace(context, traces.path.subarray(2 * Math.max(row - TRAIL_FRAMES, 0), 2 * row), offset);
      stroke(context, `${colourOf(traces.track.id)}88`, 1);
    }
    const lengthPx = recording.worm_size * camera.zoom;
    const [left, top] = fromScreen(-lengthPx, -lengthPx);
    const [right, bottom] = fromScreen(
      canvas.clientWidth + lengthPx,
      canvas.clientHeight + lengthPx,
    );
    const visible = shown.worms.filter(
      ({ x, y }) => x > left && x < right && y > top && y < bottom,
    );
    const style = {
      lengthPx,
      hasNoImage: !shown.image,
      isNumbered: visible.length <= MAX_NUMBERED,
    };
    for (const worm of shown.excluded) drawExcluded(context, worm, lengthPx);
    for (const worm of visible) drawWorm(context, worm, style);
    for (const layer of layers) layer(context);
  }
  drawTool(context);
  drawRuler(context);
  canvas.dataset.frame = shown.frame;
}

export const selectedWorm = () => state.shown?.worms.find(({ id }) => id === state.selected[0]);

function describeWorm() {
  const worm = selectedWorm();
  $("worm").hidden = !state.shown || !state.selected.length;
  $("worm").textContent = `Track ${state.selected[0]} is not seen in this frame`;
  if (!worm) return;
  const percent = (name, fraction) =>
    worm.line && fraction >= 0 && `${name} ${Math.round(100 * fraction)}%`;
  const flags = state.recording.flags.filter(([bit]) => worm.flags & bit).map(([, name]) => name);
  const facts = [
    `Track ${worm.id}`,
    percent("fit", worm.quality),
    percent("head certainty", worm.confidence),
  ];
  $("worm").textContent = [...facts, !worm.line && "no midline", ...flags]
    .filter(Boolean)
    .join(" · ");
}

let isZoomPending = false;

/**
 * Keeps the selected worm in view, panning only when it nears the edge, so that the background
 * stays still.
 */
function follow() {
  const worm = selectedWorm();
  if (!state.follow || !worm) return;
  if (isZoomPending && state.shown.frame === state.frame) {
    isZoomPending = false;
    return moveCamera(worm.x, worm.y, Math.max(camera.zoom, closeZoom()));
  }
  const slack = (0.12 * Math.min(canvas.clientWidth, canvas.clientHeight)) / camera.zoom;
  const pulled = (centre, position) =>
    Math.abs(centre - position) > 3 * slack
      ? position
      : clamp(centre, position - slack, position + slack);
  moveCamera(pulled(camera.x, worm.x), pulled(camera.y, worm.y));
}

/** Zooms in on the selected worm as soon as its frame is there. */
export function zoomToWorm() {
  isZoomPending = true;
  set({ follow: true });
  follow();
}

export function wormAt([x, y]) {
  let [nearest, least] = [null, Math.max(12 / camera.zoom, state.recording.worm_size / 8)];
  for (const worm of state.shown?.worms ?? []) {
    const points = worm.line ?? [worm.x, worm.y];
    for (let index = 0; index < points.length; index += 2) {
      const distance = Math.hypot(points[index] - x, points[index + 1] - y);
      if (distance < least) [nearest, least] = [worm, distance];
    }
  }
  return nearest;
}

function listenToMouse() {
  const positionOf = (event) => fromScreen(event.offsetX, event.offsetY);
  let press = null;
  canvas.onpointerdown = (event) => {
    if (!state.shown) return;
    canvas.setPointerCapture(event.pointerId);
    press = { x: event.offsetX, y: event.offsetY, position: positionOf(event), hasMoved: false };
    placeCursor(null);
    press.draws = !event.button && useTool("press", press.position);
  };
  canvas.onpointermove = (event) => {
    if (!state.shown) return;
    const position = positionOf(event);
    canvas.style.cursor = state.tool ? "crosshair" : !press && wormAt(position) ? "pointer" : "";
    if (state.tool) useTool("move", position);
    if (press) press.hasMoved ||= Math.hypot(event.offsetX - press.x, event.offsetY - press.y) > 4;
    if (press?.hasMoved && !press.draws) {
      set({ follow: false });
      moveCamera(
        camera.x + press.position[0] - position[0],
        camera.y + press.position[1] - position[1],
      );
    }
  };
  canvas.onpointerup = (event) => {
    const [ended, position] = [press, positionOf(event)];
    press = null;
    if (!ended || event.button) return;
    if (state.tool) useTool("release", position, ended.hasMoved);
    else if (!ended.hasMoved && wormAt(position)) select(wormAt(position).id, event.shiftKey);
  };
  canvas.ondblclick = (event) => {
    if (state.tool) useTool("finish");
    else if (state.shown && wormAt(positionOf(event))) zoomToWorm();
  };
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1); // a pinch sets Ctrl
    if (state.shown) zoomBy(Math.exp(-pixels / 400), state.follow ? undefined : positionOf(event));
  };
}

export function startScene() {
  listenToMouse();
  new ResizeObserver(() => state.recording && (camera.isFitted ? fit() : camera.moved())).observe(
    canvas,
  );
  on("recording", ({ recording }) => recording?.id === state.recording.id || fit());
  on("shown selected follow", follow);
  on("shown selected", describeWorm);
  on("recording", () => {
    const { no_video } = state.recording;
    $("no-video").replaceChildren(...withCode(`Tracks alone. ${no_video}`));
    $("no-video").hidden = !no_video;
  });
  on("recording frame shown selected overlay traces tool panel wellColours", redrawScene);
}
