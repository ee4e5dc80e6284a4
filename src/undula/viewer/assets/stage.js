// The picture with its marks, and the mouse on it.

import { camera, closeZoom, fit, fromScreen, look, toScreen, viewOffset, zoomBy } from "./camera.js";
import { sketch } from "./drawing.js";
import { $, contextOf, figure, painter, roundUp } from "./page.js";
import { clamp, colourOf, lengthUnit, on, select, set, state } from "./state.js";

const MOST_NUMBERED = 300;
const TRAIL_FRAMES = 250;
const UNSURE_HEAD = 0.8;

const canvas = $("stage");

export const redrawStage = painter(draw);

function trace(context, points, [dx, dy] = [0, 0]) {
  const [left, top] = toScreen(-dx, -dy);
  context.beginPath();
  for (let at = 0; at < points.length; at += 2) {
    context.lineTo(left + points[at] * camera.zoom, top + points[at + 1] * camera.zoom);
  }
}

function stroke(context, colour, width, dashes = []) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}

function label(context, text, x, y, colour) {
  Object.assign(context, { strokeStyle: "#000c", lineWidth: 3, fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function drawPicture(context, picture) {
  const [left, top, width, height] = state.recording.box;
  if (!picture) {
    context.fillStyle = "#171d24";
    return context.fillRect(...toScreen(left, top), width * camera.zoom, height * camera.zoom);
  }
  const scale = picture.shrink * camera.zoom;
  const corner = toScreen(picture.left - 0.5, picture.top - 0.5);
  context.drawImage(picture.bitmap, ...corner, picture.bitmap.width * scale, picture.bitmap.height * scale);
}

function drawOutlines(context, offset) {
  for (const { kind, name, points, box } of state.recording.outlines) {
    trace(context, points, offset);
    context.closePath();
    if (kind === "well" && state.panel === "plate" && camera.isFitted && state.wellColours?.has(name)) {
      Object.assign(context, { fillStyle: state.wellColours.get(name), globalAlpha: 0.3 });
      context.fill();
      context.globalAlpha = 1;
    }
    stroke(context, state.recording.colours[kind], kind === "well" ? 1 : 2);
    const [x, y] = toScreen(box[0] + box[2] / 2 - offset[0], box[1] - offset[1]);
    if (box[2] * camera.zoom > 28) label(context, name, x, y + 14, "white");
  }
}

function drawWorm(context, worm, { lengthPx, isBare, isNumbered }) {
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
    if (isBare) stroke(context, `${colour}55`, worm.width * camera.zoom || lengthPx / 14);
    stroke(context, colour, weight, worm.flags ? [3 * weight, 2.5 * weight] : []);
    context.beginPath();
    context.arc(...toScreen(worm.line[0], worm.line[1]), 1.9 * weight, 0, 2 * Math.PI);
    context.fillStyle = state.recording.colours.head;
    const isUnsure = worm.sureness < UNSURE_HEAD;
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

function drawRuler(context) {
  const { unit, scale } = lengthUnit();
  const length = roundUp((60 * scale) / camera.zoom);
  const [right, y, width] = [canvas.clientWidth - 14, canvas.clientHeight - 14, (length * camera.zoom) / scale];
  context.beginPath();
  context.moveTo(right - width, y);
  context.lineTo(right, y);
  stroke(context, "#000c", 5);
  stroke(context, "white", 2);
  const text = unit === "µm" && length >= 1000 ? `${figure(length / 1000)} mm` : `${figure(length)} ${unit}`;
  label(context, text, right - width / 2, y - 7, "white");
}

function draw() {
  const context = contextOf(canvas);
  const { shown, recording, traces } = state;
  canvas.classList.toggle("waiting", shown?.frame !== state.frame);
  if (!shown) return delete canvas.dataset.frame;
  Object.assign(context, { lineJoin: "round", lineCap: "round", textAlign: "center" });
  context.font = "600 12px system-ui, sans-serif";
  drawPicture(context, shown.picture);
  const offset = viewOffset(shown.frame);
  if (state.marks) {
    drawOutlines(context, offset);
    if (traces && !shown.picture) {
      traces.sketched ??= traces.path.filter((_, at) => (at >> 1) % Math.ceil(traces.speed.length / 4000) === 0);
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
    const [right, bottom] = fromScreen(canvas.clientWidth + lengthPx, canvas.clientHeight + lengthPx);
    const visible = shown.worms.filter(({ x, y }) => x > left && x < right && y > top && y < bottom);
    const style = { lengthPx, isBare: !shown.picture, isNumbered: visible.length <= MOST_NUMBERED };
    for (const worm of visible) drawWorm(context, worm, style);
  }
  if (sketch.outline().length) {
    trace(context, sketch.outline(), offset);
    stroke(context, "#000a", 4);
    stroke(context, "white", 1.5);
  }
  drawRuler(context);
  canvas.dataset.frame = shown.frame;
}

const selectedWorm = () => state.shown?.worms.find(({ id }) => id === state.selected[0]);

function describeWorm() {
  const worm = selectedWorm();
  $("worm").hidden = !state.shown || !state.selected.length;
  $("worm").textContent = `Track ${state.selected[0]} is not seen in this frame`;
  if (!worm) return;
  const percent = (name, share) => worm.line && share >= 0 && `${name} ${Math.round(100 * share)}%`;
  const flags = state.recording.flags.filter(([bit]) => worm.flags & bit).map(([, name]) => name);
  const facts = [`Track ${worm.id}`, percent("fit", worm.quality), percent("head certainty", worm.sureness)];
  $("worm").textContent = [...facts, !worm.line && "no midline", ...flags].filter(Boolean).join(" · ");
}

let isArriving = false;

/** Keeps the selected worm in view, moving only when it strays, so that the ground stays calm. */
function follow() {
  const worm = selectedWorm();
  if (!state.follow || !worm) return;
  if (isArriving && state.shown.frame === state.frame) {
    isArriving = false;
    return look(worm.x, worm.y, Math.max(camera.zoom, closeZoom()));
  }
  const slack = (0.12 * Math.min(canvas.clientWidth, canvas.clientHeight)) / camera.zoom;
  const pulled = (centre, place) =>
    Math.abs(centre - place) > 3 * slack ? place : clamp(centre, place - slack, place + slack);
  look(pulled(camera.x, worm.x), pulled(camera.y, worm.y));
}

/** Zooms in on the selected worm as soon as its frame is there. */
export function closeIn() {
  isArriving = true;
  set({ follow: true });
  follow();
}

function wormAt([x, y]) {
  let [nearest, least] = [null, Math.max(12 / camera.zoom, state.recording.worm_size / 8)];
  for (const worm of state.shown?.worms ?? []) {
    const points = worm.line ?? [worm.x, worm.y];
    for (let at = 0; at < points.length; at += 2) {
      const distance = Math.hypot(points[at] - x, points[at + 1] - y);
      if (distance < least) [nearest, least] = [worm, distance];
    }
  }
  return nearest;
}

function listenToMouse() {
  const placeOf = (event) => fromScreen(event.offsetX, event.offsetY);
  let press = null;
  canvas.onpointerdown = (event) => {
    if (!state.shown) return;
    canvas.setPointerCapture(event.pointerId);
    press = { x: event.offsetX, y: event.offsetY, place: placeOf(event), hasMoved: false };
    press.draws = !event.button && sketch.press(press.place);
  };
  canvas.onpointermove = (event) => {
    if (!state.shown) return;
    const place = placeOf(event);
    canvas.style.cursor = state.tool ? "crosshair" : !press && wormAt(place) ? "pointer" : "";
    if (state.tool) sketch.move(place);
    if (press) press.hasMoved ||= Math.hypot(event.offsetX - press.x, event.offsetY - press.y) > 4;
    if (press?.hasMoved && !press.draws) {
      set({ follow: false });
      look(camera.x + press.place[0] - place[0], camera.y + press.place[1] - place[1]);
    }
  };
  canvas.onpointerup = (event) => {
    const [ended, place] = [press, placeOf(event)];
    press = null;
    if (!ended || event.button) return;
    if (state.tool) sketch.release(place, ended.hasMoved);
    else if (!ended.hasMoved && wormAt(place)) select(wormAt(place).id, event.shiftKey);
  };
  canvas.ondblclick = (event) => {
    if (state.tool) sketch.finish();
    else if (state.shown && wormAt(placeOf(event))) closeIn();
  };
  canvas.oncontextmenu = (event) => event.preventDefault();
  canvas.onwheel = (event) => {
    event.preventDefault();
    const pixels = event.deltaY * (event.deltaMode ? 30 : event.ctrlKey ? 5 : 1); // a pinch sets Ctrl
    if (state.shown) zoomBy(Math.exp(-pixels / 400), state.follow ? undefined : placeOf(event));
  };
}

export function startStage() {
  sketch.changed = redrawStage;
  listenToMouse();
  new ResizeObserver(() => state.recording && (camera.isFitted ? fit() : camera.moved())).observe(canvas);
  on("recording", ({ recording }) => recording?.id === state.recording.id || fit());
  on("shown selected follow", follow);
  on("shown selected", describeWorm);
  on("recording frame shown selected marks traces tool panel wellColours", redrawStage);
}
