// Selecting, moving, resizing and deleting regions and the lawn.

import { boxOf, camera, distance, fromScreen, onPlate, toScreen, viewOffset } from "./camera.js";
import { addKeyHandler } from "./commands.js";
import { $, askWhether, counted, notify, warn } from "./dom.js";
import { enqueue, sendEdit } from "./edits.js";
import { strokeWithEdge, trace } from "./paint.js";
import { otherListedIds } from "./recordings.js";
import { wormAt } from "./scene.js";
import { neighbour, on, set, state } from "./state.js";
import { addTool, placeCursor } from "./tools.js";

const REACH_PX = 8;
const MAX_HANDLES = 40;
const GROWTH = 1.05;
const HINT =
  "Drag a region or a handle. N selects, < and > resize, Delete removes, Enter copies to other recordings.";

const tester = new OffscreenCanvas(1, 1).getContext("2d");
let selected = null; // one of the recording's outlines
let drag = null; // where it started, the handle if any, and the outline's points as they are now

const regions = () => state.recording.outlines.filter(({ kind }) => kind !== "well");
const pairs = (points) =>
  Array.from({ length: points.length / 2 }, (_, index) => points.slice(2 * index, 2 * index + 2));
const centreOf = ({ box: [left, top, width, height] }) => [left + width / 2, top + height / 2];
const hasCornerHandles = ({ shape, points }) =>
  shape === "polygon" && points.length <= 2 * MAX_HANDLES;

function inFrame([x, y]) {
  const [dx, dy] = viewOffset(state.shown.frame);
  return [x - dx, y - dy];
}

function pathOf({ points }) {
  const path = new Path2D();
  for (const corner of pairs(points)) path.lineTo(...corner);
  path.closePath();
  return path;
}

function isOnEdge(region, point) {
  tester.lineWidth = REACH_PX / camera.zoom;
  return tester.isPointInStroke(pathOf(region), ...point);
}

/** The region whose edge is at a point on the plate, or else the smallest around it. */
function regionAt(point) {
  const bySize = regions().sort((a, b) => a.box[2] * a.box[3] - b.box[2] * b.box[3]);
  return (
    bySize.find((region) => isOnEdge(region, point)) ??
    bySize.find((region) => tester.isPointInPath(pathOf(region), ...point))
  );
}

function handlesOf({ shape, points }) {
  if (hasCornerHandles({ shape, points })) return pairs(points);
  const [left, top, width, height] = boxOf(points);
  const fractions =
    shape === "circle"
      ? [
          [0.5, 0],
          [1, 0.5],
          [0.5, 1],
          [0, 0.5],
        ]
      : [
          [0, 0],
          [1, 0],
          [1, 1],
          [0, 1],
        ];
  return fractions.map(([across, down]) => [left + across * width, top + down * height]);
}

/** The points, stretched from `origin` by a factor for x and one for y. */
const stretched = (points, origin, factors) =>
  points.map(
    (value, index) => origin[index % 2] + (value - origin[index % 2]) * factors[index % 2],
  );

function dragged(point) {
  const { start, handle } = drag;
  const { points, shape } = selected;
  if (handle < 0) return points.map((value, index) => value + point[index % 2] - start[index % 2]);
  if (hasCornerHandles(selected)) return points.toSpliced(2 * handle, 2, ...point);
  const handles = handlesOf(selected);
  if (shape === "circle") {
    const factor =
      distance(point, centreOf(selected)) / distance(handles[handle], centreOf(selected));
    return stretched(points, centreOf(selected), [factor, factor]);
  }
  const opposite = handles[(handle + 2) % 4];
  return stretched(
    points,
    opposite,
    [0, 1].map((axis) => (point[axis] - opposite[axis]) / (handles[handle][axis] - opposite[axis])),
  );
}

function partOf({ shape, points }) {
  const [left, top, width, height] = boxOf(points);
  const numbers = {
    circle: [left + width / 2, top + height / 2, width / 2],
    rectangle: [left, top, width, height],
  };
  return { shape, numbers: numbers[shape] ?? points };
}

/** Saves the selected shape with the points that `change` makes of it. With none, it is deleted. */
function save(change, also = []) {
  return enqueue(async () => {
    if (!selected) return;
    const [shape, points] = [selected, change(selected)];
    const shapes = regions()
      .filter(({ name }) => name === shape.name)
      .map((each) => (each === shape ? { ...each, points } : each));
    if (!points) selected = null;
    await sendEdit({
      kind: "reshape",
      name: shape.name,
      parts: shapes.filter((each) => each.points).map(partOf),
      also,
    });
  });
}

function choose(region) {
  selected = region;
  placeCursor(inFrame(centreOf(region)));
  camera.moved();
}

const tool = {
  group: "Draw",
  label: "Move or resize",
  keys: ["V"],
  help: "Move, resize or delete a region or the lawn",
  hint: HINT,
  isEnabled: () => regions().length > 0,

  start() {
    if (!selected && state.shown) choose(regions().at(-1));
  },

  stop() {
    [selected, drag] = [null, null];
  },

  press(position) {
    const start = onPlate(position);
    const handle = selected
      ? handlesOf(selected).findIndex((each) => distance(each, start) * camera.zoom < REACH_PX)
      : -1;
    // The keyboard's cursor starts at the centre of the box, which may lie in another region.
    const isAtCentre = selected && distance(centreOf(selected), start) * camera.zoom < 1;
    if (handle < 0 && !isAtCentre) selected = regionAt(start) ?? null;
    drag = selected && { start, handle, points: selected.points };
    return Boolean(drag);
  },

  move(position) {
    if (drag && !drag.isDropped) drag.points = dragged(onPlate(position));
  },

  async release(_, hasMoved) {
    const dropped = drag && Object.assign(drag, { isDropped: true });
    try {
      if (dropped && hasMoved) await save(() => dropped.points);
    } finally {
      if (drag === dropped) drag = null;
      camera.moved();
    }
  },

  back: () => save(() => null),

  async finish() {
    const others = otherListedIds();
    if (!selected) return;
    if (!others.length) return notify("There is no other recording in the list.");
    const question = `Give “${selected.name}” this outline in the ${counted(others.length, "other recording")} in the list?`;
    if (await askWhether(question, "Copy it")) await save(({ points }) => points, others);
  },

  draw(context) {
    if (!selected) return;
    const shape = { ...selected, points: drag?.points ?? selected.points };
    trace(context, shape.points, viewOffset(state.shown.frame));
    context.closePath();
    strokeWithEdge(context);
    context.beginPath();
    for (const handle of handlesOf(shape)) {
      const [x, y] = toScreen(...inFrame(handle));
      context.rect(x - 3, y - 3, 6, 6);
    }
    strokeWithEdge(context);
  },
};

function onKey(key) {
  if (state.tool !== "regions" || !state.shown || (drag && !drag.isDropped)) return false;
  const all = regions();
  if (key === "N" || key === "P") {
    choose(neighbour(all, all.indexOf(selected), key === "N" ? 1 : -1));
  } else if (key === "<" || key === ">") {
    const factor = key === ">" ? GROWTH : 1 / GROWTH;
    save((region) => stretched(region.points, centreOf(region), [factor, factor])).catch(warn);
  } else return false;
  return true;
}

/**
 * After an edit the outlines are new objects. A shape keeps its name, and its rank among those of
 * that name.
 */
function keepSelection({ recording: before }) {
  if (state.tool !== "regions") return;
  const named = (outlines) =>
    outlines.filter(({ kind, name }) => kind !== "well" && name === selected.name);
  selected &&= named(regions())[named(before.outlines).indexOf(selected)] ?? null;
  if (!selected) drag = null;
  if (!regions().length) set({ tool: null });
}

function selectByEdge({ offsetX, offsetY }) {
  const position = fromScreen(offsetX, offsetY);
  if (state.tool || !state.shown || !state.overlay || wormAt(position)) return;
  selected = regions().find((region) => isOnEdge(region, onPlate(position))) ?? null;
  if (selected) set({ tool: "regions" });
}

export function startRegions() {
  addTool("regions", tool);
  addKeyHandler(onKey);
  on("recording", keepSelection);
  $("stage").addEventListener("click", selectByEdge);
}
