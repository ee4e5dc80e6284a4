// Mending the midline of one frame by dragging its points or drawing it anew, dropping postures,
// and showing excluded areas.

import { camera, distance, moveCamera, toScreen, viewOffset } from "./camera.js";
import { addCommand } from "./commands.js";
import { $, notify } from "./dom.js";
import { editTracks, enqueue, sendEdit } from "./edits.js";
import { label, stroke, strokeWithEdge, trace } from "./paint.js";
import { addLayer, redrawScene, selectedWorm, wormAt } from "./scene.js";
import { post } from "./server.js";
import { on, select, selectedTracks, set, state } from "./state.js";
import { addTool, placeCursor, showHint } from "./tools.js";

const DRAG_HINT =
  "Drag the points onto the worm, the yellow one to its head; or click the head to draw anew. Enter saves.";
const DRAGGED_HINT = "Drag more points, or press Backspace to draw it anew. Enter saves.";
const DRAW_HINT =
  "Click along the worm from its head to its tail. Drag a point to move it; Backspace takes one back. Enter saves.";
// The page has 25 points of each midline, and every second one of them can be dragged.
const HANDLE_STRIDE = 2;
const REACH_PX = 7;
const CURVE_STEPS = 8;

let points = [];
let isAnew = false; // whether the points were clicked, and not taken from the tracker's midline
let wasDragged = false;
let held = null; // the index of the point under the pointer while it is pressed, and where that was
let source = ""; // the frame and track that the points belong to
let isSaving = false;
let hadOverlay = true;

const shownSource = (id = state.selected[0]) => `${state.recording.id} ${state.shown?.frame} ${id}`;

function showNextStep() {
  const alone = state.recording.no_video ? " Without the video, only this frame changes." : "";
  showHint((isAnew ? DRAW_HINT : wasDragged ? DRAGGED_HINT : DRAG_HINT) + alone);
}

/** Starts again from the selected worm's midline in the frame that is shown. */
function takeMidline() {
  const line = selectedWorm()?.line ?? [];
  points = [];
  for (let index = 0; index < line.length; index += 2 * HANDLE_STRIDE)
    points.push([line[index], line[index + 1]]);
  isAnew = !points.length;
  wasDragged = false;
  held = null;
  source = shownSource();
  showNextStep();
}

/** Shows the selected worm large enough to draw on, unless it is already larger. */
function zoomIn() {
  const worm = selectedWorm();
  if (!worm) return;
  const reaches = [...(worm.line ?? [])].map((value, index) =>
    Math.abs(value - (index % 2 ? worm.y : worm.x)),
  );
  const reach = Math.max(...reaches, (worm.line ? 0.25 : 0.4) * state.recording.worm_size);
  const side = Math.min($("stage").clientWidth, $("stage").clientHeight);
  moveCamera(worm.x, worm.y, Math.max(camera.zoom, (0.38 * side) / reach));
}

function pointAt(position) {
  const distances = points.map((point) => distance(point, position) * camera.zoom);
  const least = Math.min(...distances);
  return least < REACH_PX ? distances.indexOf(least) : -1;
}

/** Returns x, y, x, y and so on along a smooth curve through the points. */
function curve() {
  // The root of the distance avoids loops where the points are unevenly spaced.
  const steps = points
    .slice(1)
    .map((point, index) => Math.sqrt(distance(point, points[index])) || 1e-6);
  const [xs, ys] = [0, 1].map((axis) =>
    splineOf(
      points.map((point) => point[axis]),
      steps,
    ),
  );
  return xs.flatMap((x, index) => [x, ys[index]]);
}

/** Samples the natural cubic spline through `values`, whose knots are `steps` apart. */
function splineOf(values, steps) {
  const slopes = steps.map((step, index) => (values[index + 1] - values[index]) / step);
  const bends = values.map(() => 0);
  const factors = values.map(() => 0);
  for (let index = 1; index < steps.length; index++) {
    const pivot = 2 * (steps[index - 1] + steps[index]) - steps[index - 1] * factors[index - 1];
    factors[index] = steps[index] / pivot;
    bends[index] =
      (6 * (slopes[index] - slopes[index - 1]) - steps[index - 1] * bends[index - 1]) / pivot;
  }
  for (let index = steps.length - 1; index > 0; index--)
    bends[index] -= factors[index] * bends[index + 1];
  const samples = [];
  for (const [index, step] of steps.entries()) {
    for (let count = 0; count <= CURVE_STEPS; count++) {
      const [ahead, behind] = [count / CURVE_STEPS, 1 - count / CURVE_STEPS];
      const bow = (behind ** 3 - behind) * bends[index] + (ahead ** 3 - ahead) * bends[index + 1];
      samples.push(behind * values[index] + ahead * values[index + 1] + (bow * step ** 2) / 6);
    }
  }
  return samples;
}

async function save(track, frame, line) {
  const { no_video } = state.recording;
  await sendEdit({ kind: "mend", track: track.key, frame, points: line });
  set({ tool: null });
  if (no_video)
    notify(
      "Saved: the midline of this frame alone. Without the video, it cannot be carried to others.",
    );
}

const mending = {
  start() {
    // The tracker's own line would hide the body.
    hadOverlay = state.overlay;
    set({ overlay: false });
    zoomIn();
    takeMidline();
    if (points.length) placeCursor(points[0]);
    post("mend/prepare").catch(() => {}); // a failure shows when the midline is saved
  },

  stop() {
    set({ overlay: hadOverlay });
  },

  press(position) {
    const index = isSaving ? -1 : pointAt(position);
    held = index < 0 ? null : { index, from: points[index], grip: position };
    return Boolean(held);
  },

  move(position) {
    if (held)
      points[held.index] = held.from.map((value, axis) => value + position[axis] - held.grip[axis]);
  },

  release(position, hasMoved) {
    if (held && hasMoved) wasDragged = true;
    else if (held) points[held.index] = held.from;
    held = null;
    // Once points were dragged, a stray click must not throw that work away.
    if (hasMoved || isSaving || (wasDragged && !isAnew)) return showNextStep();
    if (!isAnew) [points, isAnew] = [[], true];
    const isRepeat = points.length && distance(points.at(-1), position) * camera.zoom < REACH_PX;
    if (!isRepeat) points.push(position);
    showNextStep();
  },

  back() {
    held = null;
    if (isAnew) points.pop();
    else [points, isAnew] = [[], true];
    showNextStep();
  },

  async finish() {
    if (isSaving) return;
    if (points.length < 2) throw new Error("Click at least the head and the tail.");
    isSaving = true;
    showHint("Fitting the frames around this one…");
    try {
      const drawing = [selectedTracks()[0], state.shown.frame, curve()];
      await enqueue(() => save(...drawing));
    } finally {
      isSaving = false;
      if (state.tool === "mend") showNextStep();
    }
  },

  draw(context) {
    trace(context, curve());
    strokeWithEdge(context, "white", 1);
    for (const [index, point] of points.entries()) {
      context.beginPath();
      context.arc(...toScreen(...point), index ? 3.5 : 5, 0, 2 * Math.PI);
      context.fillStyle = index ? "white" : state.recording.colours.head;
      context.fill();
      stroke(context, "#000c", 1);
    }
  },
};

/**
 * Starts again in another frame or on another worm. New tracks leave the drawing, and its worm is
 * found anew.
 */
function keepInStep() {
  if (state.tool !== "mend" || isSaving || !state.shown || source === shownSource()) return;
  if (state.selected.length) takeMidline();
  else {
    const worm = points.map(wormAt).find(Boolean);
    if (!worm) return set({ tool: null });
    source = shownSource(worm.id);
    select(worm.id);
  }
  redrawScene();
}

function drawAreas(context) {
  const offset = viewOffset(state.shown.frame);
  for (const corners of state.recording.areas) {
    trace(context, corners, offset);
    context.closePath();
    context.fillStyle = "#0005";
    context.fill();
    stroke(context, state.recording.colours.no_midline, 2, [6, 5]);
    const mean = (axis) =>
      corners.reduce((sum, value, index) => sum + (index % 2 === axis ? value : 0), 0) /
      (corners.length / 2);
    label(context, "excluded", ...toScreen(mean(0) - offset[0], mean(1) - offset[1]), "white");
  }
}

export function startMending() {
  addLayer(drawAreas);
  const isEnabled = () => state.selected.length > 0;
  addTool("mend", {
    group: "Mend",
    label: "Midline",
    keys: ["D"],
    isEnabled,
    hint: DRAG_HINT,
    help: "Drag or redraw the midline in this frame; the frames around it follow",
    ...mending,
  });
  addCommand("drop", {
    group: "Mend",
    label: "Drop posture",
    keys: ["E"],
    isEnabled,
    once: true,
    help: "Drop the posture in the range or this frame, and keep the position",
    run: () => editTracks("drop"),
  });
  on("shown selected recording", keepInStep);
}
