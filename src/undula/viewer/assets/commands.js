// Every command once: its keys, its line in the help, and the state of its button.

import { fit, zoomBy } from "./camera.js";
import { sketch } from "./shapes.js";
import { editTracks, markRange, redo, sendEdit, toRedo, toUndo, undo } from "./edits.js";
import { $, make, warn } from "./dom.js";
import { nextReviewItem, nextTrack } from "./panels.js";
import { changeSpeed, step, togglePlaying } from "./player.js";
import { nextRecording } from "./recordings.js";
import { zoomToWorm } from "./scene.js";
import { on, set, state } from "./state.js";
import { playingRate } from "./prefetch.js";
import { updateTables } from "./status.js";
import { zoomTimeline } from "./timeline.js";

const toggle = (key, more) => ({ run: () => set({ [key]: !state[key] }), isOn: () => state[key], ...more });
const tool = (name, more) => ({ run: () => set({ tool: state.tool === name ? null : name }), isOn: () => state.tool === name, ...more });
const edit = (kind, tracks, keys, help) => ({ keys, help, run: () => editTracks(kind), isEnabled: () => state.selected.length >= tracks, once: true });
const second = () => Math.round(playingRate());

function wholeImage() {
  set({ follow: false });
  fit();
}

function search() {
  $("recordings").hidden = false;
  $("search").select();
}

const GROUPS = {
  Play: {
    play: { keys: ["Space"], help: "Play or pause; a range loops", run: togglePlaying, once: true },
    back: { keys: ["←"], help: "One frame back", run: () => step(-1) },
    forward: { keys: ["→"], help: "One frame forward", run: () => step(1) },
    secondBack: { keys: ["Shift ←"], help: "One second back", run: () => step(-second()) },
    secondForward: { keys: ["Shift →"], help: "One second forward", run: () => step(second()) },
    ends: { keys: ["Home", "End"], help: "First or last frame", run: (which) => step(which ? Infinity : -Infinity) },
    speed: { keys: ["<", ">"], help: "Slower or faster", run: (which) => changeSpeed(which ? 1 : -1) },
  },
  Find: {
    review: { keys: ["N", "P"], help: "Next or previous item to check", run: (which) => nextReviewItem(which ? -1 : 1) },
    track: { keys: ["↓", "↑"], help: "Next or previous track", run: (which) => nextTrack(which ? -1 : 1) },
    recording: { keys: ["PgDn", "PgUp"], help: "Next or previous recording", run: (which) => nextRecording(which ? -1 : 1) },
    search: { keys: ["/"], help: "Search the recordings", run: search },
    help: { keys: ["?"], help: "This help", run: () => $("help").showModal() },
    list: { help: "Show or hide the recordings", run: () => ($("recordings").hidden = !$("recordings").hidden) },
  },
  Look: {
    zoom: { keys: ["+", "-"], help: "Zoom, as does the wheel; drag to pan", run: (which) => zoomBy(which ? 1 / 1.4 : 1.4) },
    fit: { keys: ["0"], help: "The whole image", run: wholeImage },
    follow: toggle("follow", { keys: ["Z"], help: "Zoom in on the worm and follow it", run: () => (state.follow ? wholeImage() : zoomToWorm()) }),
    time: { keys: [".", ","], help: "Zoom the timeline, as does the wheel", run: (which) => zoomTimeline(which ? 2 : 0.5) },
    overlay: toggle("overlay", { keys: ["M"], help: "Show or hide the overlay" }),
    boost: toggle("boost", { keys: ["B"], help: "Boost the contrast of what is in view" }),
  },
  Correct: {
    range: { keys: ["I", "O"], help: "Start or end a range; or Shift-drag the timeline", run: markRange },
    clear: { keys: ["Esc"], help: "Stop drawing; clear the range or the second track", run: clear },
    flip: edit("flip", 1, ["F"], "Flip head and tail, in the range or throughout"),
    split: edit("split", 1, ["S"], "Split: a new track starts at this frame"),
    join: edit("join", 2, ["J"], "Join two tracks; Shift-click the second"),
    swap: edit("swap", 2, ["W"], "Swap two tracks, in the range or from here on"),
    exclude: edit("exclude", 1, ["X"], "Exclude the track, in the range or throughout"),
    undo: { keys: ["Ctrl Z"], help: "Undo", run: undo, isEnabled: toUndo, once: true },
    redo: { keys: ["Ctrl Y"], help: "Redo", run: redo, isEnabled: toRedo, once: true },
    update: { keys: ["U"], help: "Bring the tables and the report up to date", run: updateTables, once: true },
  },
  Draw: {
    scale: tool("scale", { keys: ["K"], help: "Set the scale from a known length", isEnabled: () => !state.recording.in_um }),
    circle: tool("circle", { keys: ["C"], help: "A round region" }),
    rectangle: tool("rectangle", { keys: ["R"], help: "A rectangular region" }),
    polygon: tool("polygon", { keys: ["G"], help: "A region of any shape" }),
    lawn: tool("lawn", { keys: ["L"], help: "The edge of the lawn" }),
    noLawn: {
      help: "Measure this recording as having no lawn",
      run: () => sendEdit({ kind: "region", name: "lawn", shape: "none", numbers: [] }),
      isEnabled: () => state.recording.outlines.some(({ kind }) => kind === "lawn"),
    },
  },
};
const COMMANDS = Object.assign({}, ...Object.values(GROUPS));
const KEY_NAMES = {
  " ": "Space", ArrowLeft: "←", ArrowRight: "→", ArrowUp: "↑", ArrowDown: "↓",
  Escape: "Esc", PageDown: "PgDn", PageUp: "PgUp", "=": "+",
};
const LEGEND = "A yellow dot is the head, and hollow if uncertain. A dashed midline is flagged, as in a coil; a small ring is a worm without one. " +
  "Bends are orange where the body turns clockwise from the head, and blue the other way. Travel is blue forwards, grey paused, orange backwards.";

function clear() {
  if (state.tool) set({ tool: null });
  else if (state.range) set({ range: null });
  else set({ selected: state.selected.slice(0, 1) });
}

async function run(command, which = 0) {
  try {
    if (state.recording) await command.run(which);
  } catch (error) {
    warn(error);
  }
}

function keyOf({ key, shiftKey, ctrlKey, metaKey }) {
  const name = KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  if (ctrlKey || metaKey) return name === "Z" && shiftKey ? "Ctrl Y" : `Ctrl ${name}`;
  return shiftKey && "←→".includes(name) ? `Shift ${name}` : name;
}

function onKey(event) {
  const [key, { target }] = [keyOf(event), event];
  if (document.querySelector("dialog[open]") || event.altKey) return;
  if (target.matches(":is(input, select):not(dialog *)")) return ["Esc", "Enter"].includes(key) && target.blur();
  if (key === "Space" && target.matches("button:not(dialog *)")) return;
  if (state.tool && ["Enter", "Backspace"].includes(key)) {
    event.preventDefault();
    return key === "Enter" ? sketch.finish() : sketch.removeLastPoint();
  }
  const command = Object.values(COMMANDS).find(({ keys }) => keys?.includes(key));
  if (!command) return;
  event.preventDefault();
  if (!(event.repeat && command.once)) run(command, command.keys.indexOf(key));
}

export function startCommands() {
  const buttons = [...document.querySelectorAll("[data-command]")].map((button) => [button, COMMANDS[button.dataset.command]]);
  for (const [button, command] of buttons) {
    button.title = command.help + (command.keys ? ` (${command.keys[0]})` : "");
    button.onclick = () => run(command);
  }
  on("recording selected follow overlay boost tool", () => {
    for (const [button, { isOn, isEnabled }] of buttons) {
      if (isOn) button.ariaPressed = isOn();
      if (isEnabled) button.disabled = !isEnabled();
    }
  });
  // After a click, the keys must go on working, and Space must not press that button again.
  document.addEventListener("click", ({ target, detail }) => detail && target.closest("button")?.blur());
  document.addEventListener("change", ({ target }) => target.matches(":not(dialog *):is(select)") && target.blur());
  document.addEventListener("keydown", onKey);
  const line = ({ keys, help }) => keys && make("p", {}, make("span", {}, ...keys.map((key) => make("kbd", {}, key))), help);
  const section = (name, ...lines) => make("section", {}, make("h3", {}, name), ...lines);
  const groups = Object.entries(GROUPS).map(([name, commands]) => section(name, ...Object.values(commands).map(line)));
  $("keys").append(...groups, section("Overlay", LEGEND));
}
