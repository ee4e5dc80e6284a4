// Tools: modes in which pointing at the picture does something, by mouse or with a cursor that the
// keys move.

import { camera, fromScreen, moveCamera, toScreen } from "./camera.js";
import { addCommand, addKeyHandler } from "./commands.js";
import { $, warn } from "./dom.js";
import { strokeWithEdge } from "./paint.js";
import { clamp, on, set, state } from "./state.js";

const DIRECTIONS = { "←": [-1, 0], "→": [1, 0], "↑": [0, -1], "↓": [0, 1] };
const [STEP_PX, LONG_STEP_PX] = [2, 20];
const KEYS_HINT = "Esc stops. The arrows and Space can replace the mouse.";

const tools = new Map();
let cursor = null; // the keyboard's position in the frame
let drag = null; // the keyboard's drag, while it lasts

/**
 * Adds a tool, with the `group`, `label`, `keys`, `help` and `isEnabled` of a command.
 * Positions are [x, y] in the frame that is shown. All but `hint` are optional.
 *
 * hint                         What to do, shown while it is in use. Change it with `showHint`.
 * start(), stop()              Called when it is taken up, and put down.
 * press(position)              Returns true to get the drag from there, which otherwise pans.
 * move(position)               Called whenever the pointer moves.
 * release(position, hasMoved)  Ends a click or a drag, also one that has panned.
 * finish()                     Enter or a double click.
 * back()                       Backspace or Delete.
 * draw(context)                Draws over the scene, which is redrawn after each of the calls above.
 */
export function addTool(name, tool) {
  tools.set(name, tool);
  const isOn = () => state.tool === name;
  const run = () => tool.isEnabled?.() !== false && set({ tool: isOn() ? null : name });
  addCommand(name, { ...tool, run, isOn, once: true });
}

/** Calls a method of the tool in use, if it has that one. An error is shown as a warning. */
export function useTool(method, ...values) {
  try {
    const result = tools.get(state.tool)?.[method]?.(...values);
    result?.catch?.(warn);
    return result;
  } catch (error) {
    warn(error);
  } finally {
    camera.moved();
  }
}

export function showHint(text) {
  $("hint").textContent = `${text} ${KEYS_HINT}`;
}

/**
 * Puts the keyboard's cursor at a position. With null it is hidden, as when the mouse takes over.
 */
export function placeCursor(position) {
  cursor = position;
  if (!position) drag = null;
}

function startingPosition() {
  const worm = state.shown.worms.find(({ id }) => id === state.selected[0]);
  return worm && state.follow ? [worm.x, worm.y] : [camera.x, camera.y];
}

function moveCursor([dx, dy], pixels) {
  const [x, y] = toScreen(...(cursor ?? startingPosition()));
  const wanted = [x + dx * pixels, y + dy * pixels];
  const inView = [
    clamp(wanted[0], 0, $("stage").clientWidth),
    clamp(wanted[1], 0, $("stage").clientHeight),
  ];
  if (inView[0] !== wanted[0] || inView[1] !== wanted[1]) {
    set({ follow: false });
    moveCamera(
      camera.x + (wanted[0] - inView[0]) / camera.zoom,
      camera.y + (wanted[1] - inView[1]) / camera.zoom,
    );
  }
  cursor = fromScreen(...inView);
  if (drag) drag.hasMoved = true;
  useTool("move", cursor);
}

function pressOrRelease() {
  cursor ??= startingPosition();
  if (!drag && useTool("press", cursor)) {
    drag = { hasMoved: false };
    return;
  }
  const hasMoved = Boolean(drag?.hasMoved);
  drag = null;
  useTool("release", cursor, hasMoved);
}

function onKey(key) {
  if (!state.tool || !state.shown) return false;
  const direction = DIRECTIONS[key.replace("Shift ", "")];
  if (direction) moveCursor(direction, key.startsWith("Shift") ? LONG_STEP_PX : STEP_PX);
  else if (key === "Space" || (key === "Enter" && drag)) pressOrRelease();
  else if (key === "Enter") useTool("finish");
  else if (key === "Backspace" || key === "Delete") useTool("back");
  else return false;
  return true;
}

export function drawTool(context) {
  tools.get(state.tool)?.draw?.(context);
  if (!cursor) return;
  const [x, y] = toScreen(...cursor);
  context.beginPath();
  for (const [dx, dy] of Object.values(DIRECTIONS)) {
    context.moveTo(x + 4 * dx, y + 4 * dy);
    context.lineTo(x + 12 * dx, y + 12 * dy);
  }
  strokeWithEdge(context, drag ? "#e69f00" : "white");
}

export function startTools() {
  addKeyHandler(onKey);
  on("tool", ({ tool: before }) => {
    tools.get(before)?.stop?.();
    placeCursor(null);
    $("hint").hidden = !state.tool;
    if (!state.tool) return;
    $("toast").hidden = true;
    showHint(tools.get(state.tool).hint);
    set({ playing: false });
    $("stage").focus();
    useTool("start");
  });
}
