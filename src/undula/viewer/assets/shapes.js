// Drawing a known length, a region or the lawn, and asking what it is.

import { camera, distance, onPlate, viewOffset } from "./camera.js";
import { addCommand } from "./commands.js";
import { sendEdit } from "./edits.js";
import { $, counted, formatNumber, warn } from "./dom.js";
import { strokeWithEdge, trace } from "./paint.js";
import { otherListedIds } from "./recordings.js";
import { set, state } from "./state.js";
import { addTool } from "./tools.js";

const CORNERS = "Click each corner, then the first again or Enter. Backspace takes one back.";
const TOOLS = {
  scale: {
    label: "Scale",
    keys: ["K"],
    help: "Set the scale from a known length",
    hint: "Drag along something of known length, such as a ruler or the width of a dish.",
    isEnabled: () => !state.recording.in_um,
  },
  circle: {
    label: "Circle",
    keys: ["C"],
    help: "A round region",
    hint: "Drag from the centre of the region to its edge.",
  },
  rectangle: {
    label: "Rectangle",
    keys: ["R"],
    help: "A rectangular region",
    hint: "Drag from one corner of the region to the opposite one.",
  },
  polygon: { label: "Polygon", keys: ["G"], help: "A region of any shape", hint: CORNERS },
  lawn: {
    label: "Lawn",
    keys: ["L"],
    help: "The edge of the lawn",
    hint: `Outline the lawn. ${CORNERS}`,
  },
  area: {
    group: "Mend",
    label: "Exclude area",
    keys: ["A"],
    help: "Leave worms out of every table while they are inside an area",
    hint: `Outline the area to exclude. ${CORNERS}`,
  },
};

const NOTES = {
  region: "With regions named test and control, the tables get a chemotaxis index.",
  area: "A worm counts in no table while its centre is inside. The Edits tab can undo this.",
};

let points = []; // on the plate, so that a shape stays put under a moving camera
let cursor = null;

const hasCorners = () => ["polygon", "lawn", "area"].includes(state.tool);
const isNear = (a, b) => distance(a, b) * camera.zoom < 7;

const sketch = {
  start() {
    [points, cursor] = [[], null];
  },

  /** Returns whether a drag from here draws; otherwise it pans. */
  press(position) {
    if (hasCorners()) return false;
    points = [onPlate(position)];
    return true;
  },

  move(position) {
    cursor = onPlate(position);
  },

  release(position, hasMoved) {
    const point = onPlate(position);
    if (Number.isNaN(point[0])) return warn("The stage is moving in this frame. Draw on another.");
    if (!hasCorners()) {
      points = hasMoved && points.length ? [points[0], point] : [];
      this.finish();
    } else if (!hasMoved && points.length > 2 && isNear(point, points[0])) this.finish();
    else if (!hasMoved && !(points.length && isNear(point, points.at(-1)))) points.push(point);
  },

  back() {
    points.pop();
  },

  finish() {
    if (points.length < (hasCorners() ? 3 : 2) || $("ask").open) return;
    cursor = null;
    ask(state.tool, shapeOf(state.tool, points));
  },

  draw(context) {
    trace(context, this.outline(), viewOffset(state.shown.frame));
    strokeWithEdge(context);
  },

  outline() {
    const all = cursor && points.length ? [...points, cursor] : points;
    if (hasCorners()) return [...all, ...all.slice(0, 1)].flat();
    if (all.length < 2) return [];
    const [[x, y], [farX, farY]] = all;
    if (state.tool === "scale") return [x, y, farX, farY];
    if (state.tool === "rectangle") return [x, y, farX, y, farX, farY, x, farY, x, y];
    const radius = distance(all[0], all[1]);
    const angles = Array.from({ length: 91 }, (_, index) => (index * Math.PI) / 45);
    return angles.flatMap((angle) => [x + radius * Math.cos(angle), y + radius * Math.sin(angle)]);
  },
};

function shapeOf(tool, [[x, y], [farX, farY]]) {
  const length = distance(points[0], points[1]);
  if (tool === "scale") return { kind: "scale", length_px: length };
  const numbers = {
    circle: [x, y, length],
    rectangle: [Math.min(x, farX), Math.min(y, farY), Math.abs(farX - x), Math.abs(farY - y)],
  }[tool];
  return {
    kind: tool === "area" ? "area" : "region",
    shape: numbers ? tool : "polygon",
    numbers: numbers ?? points.flat(),
  };
}

/** The typed length in micrometres. "1,500" could be one and a half, so it is not read. */
function typedLength() {
  const text = $("length").value.trim();
  const isClear = /^\d*[.,]?\d+$/.test(text) && !/^[1-9]\d{0,2},\d{3}$/.test(text);
  return isClear ? Number(text.replace(",", ".")) * Number($("length-unit").value) : NaN;
}

/** The typed name as the tables will have it. */
const typedName = () =>
  $("region-name")
    .value.toLowerCase()
    .split(/[^\p{L}\p{N}]+/u)
    .filter(Boolean)
    .join("_");

function ask(tool, edit) {
  const isScale = tool === "scale";
  const isArea = tool === "area";
  const others = otherListedIds();
  const isTaken = () =>
    edit.kind === "region" &&
    state.recording.outlines.some(({ kind, name }) => kind === "region" && name === typedName());
  const explain = () => {
    $("ask-taken").hidden = !isTaken();
    $("ask-error").textContent = "";
    const scale = typedLength() / edit.length_px;
    const worm = formatNumber(scale * state.recording.worm_size);
    $("ask-note").textContent = !isScale
      ? NOTES[edit.kind]
      : scale > 0
        ? `That is ${formatNumber(scale, 4)} µm per pixel, and makes these worms about ${worm} µm long.`
        : "";
  };
  $("ask-title").textContent = isScale
    ? `The line is ${formatNumber(edit.length_px, 4)} pixels long`
    : isArea
      ? "Exclude this area"
      : "Name the region";
  $("ask-length").hidden = !isScale;
  $("ask-name").hidden = isScale || isArea;
  $("ask-also").hidden = !others.length;
  $("region-name").value = tool === "lawn" ? "lawn" : "";
  $("length").value = "";
  $("also").checked = false;
  $("replace").checked = true;
  $("also-text").textContent =
    `Also for ${counted(others.length, "other recording")} in the list, if their frames have this size`;
  $("ask").oninput = explain;
  explain();
  $("ask").onsubmit = async (event) => {
    event.preventDefault();
    try {
      if (isScale && !(typedLength() > 0))
        throw new Error("Give a number above 0, such as 1.5 or 1500.");
      const result = isScale ? { length_um: typedLength() } : { name: $("region-name").value };
      // Other recordings may have a region of this name, even if this one has none.
      const replaces = isTaken() ? $("replace").checked : $("also").checked;
      if (edit.kind === "region" && replaces)
        Object.assign(result, { kind: "reshape", parts: [edit] });
      Object.assign($("ask-save"), { disabled: true, textContent: "Saving…" });
      await sendEdit({ ...edit, ...result, also: $("also").checked ? others : [] });
      $("ask").close();
      set({ tool: null });
    } catch (error) {
      $("ask-error").textContent = error.message;
    }
    Object.assign($("ask-save"), { disabled: false, textContent: "Save" });
  };
  $("ask").showModal();
  if (isArea) $("ask-save").focus();
}

export function startDrawing() {
  $("ask-cancel").onclick = () => $("ask").close();
  $("ask").onclose = () => {
    if (!hasCorners()) points = []; // a polygon's corners are kept
    camera.moved();
  };
  for (const [name, tool] of Object.entries(TOOLS))
    addTool(name, { group: "Draw", ...tool, ...sketch });
  addCommand("noLawn", {
    help: "Measure this recording as having no lawn",
    run: () => sendEdit({ kind: "region", name: "lawn", shape: "none", numbers: [] }),
    isEnabled: () => state.recording.outlines.some(({ kind }) => kind === "lawn"),
  });
}
