// The commands for playing, finding, looking and correcting.

import { fit, zoomBy } from "./camera.js";
import { addCommand } from "./commands.js";
import { editTracks, markRange, redo, toRedo, toUndo, undo } from "./edits.js";
import { $ } from "./dom.js";
import { nextSecondTrack, nextTrack } from "./panels.js";
import { changeSpeed, step, togglePlaying } from "./player.js";
import { nextRecording } from "./recordings.js";
import { zoomToWorm } from "./scene.js";
import { set, state } from "./state.js";
import { playingRate } from "./prefetch.js";
import { updateTables } from "./status.js";
import { zoomTimeline } from "./timeline.js";

const toggle = (key, more) => ({
  run: () => set({ [key]: !state[key] }),
  isOn: () => state[key],
  ...more,
});

const edit = (kind, label, tracksNeeded, keys, help) => ({
  label,
  keys,
  help,
  run: () => editTracks(kind),
  isEnabled: () => state.selected.length >= tracksNeeded,
  once: true,
});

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
    back: { keys: ["←", "["], help: "One frame back", run: () => step(-1) },
    forward: { keys: ["→", "]"], help: "One frame forward", run: () => step(1) },
    secondBack: { keys: ["Shift ←"], help: "One second back", run: () => step(-second()) },
    secondForward: { keys: ["Shift →"], help: "One second forward", run: () => step(second()) },
    ends: {
      keys: ["Home", "End"],
      help: "First or last frame",
      run: (which) => step(which ? Infinity : -Infinity),
    },
    speed: {
      keys: ["<", ">"],
      help: "Slower or faster",
      run: (which) => changeSpeed(which ? 1 : -1),
    },
  },
  Find: {
    track: {
      keys: ["↓", "↑"],
      help: "Next or previous track",
      run: (which) => nextTrack(which ? -1 : 1),
    },
    second: {
      keys: ["Shift ↓", "Shift ↑"],
      help: "A second track, the nearest first",
      run: (which) => nextSecondTrack(which ? -1 : 1),
    },
    recording: {
      keys: ["PgDn", "PgUp"],
      help: "Next or previous recording",
      run: (which) => nextRecording(which ? -1 : 1),
    },
    search: { keys: ["/"], help: "Search the recordings", run: search },
    help: { keys: ["?"], help: "This help", run: () => $("help").showModal() },
    list: {
      help: "Show or hide the recordings",
      run: () => ($("recordings").hidden = !$("recordings").hidden),
    },
  },
  Look: {
    zoom: {
      keys: ["+", "-"],
      help: "Zoom, as does the wheel; drag to pan",
      run: (which) => zoomBy(which ? 1 / 1.4 : 1.4),
    },
    fit: { label: "Fit", keys: ["0"], help: "The whole image", run: wholeImage },
    follow: toggle("follow", {
      label: "Follow",
      keys: ["Z"],
      help: "Zoom in on the worm and follow it",
      run: () => (state.follow ? wholeImage() : zoomToWorm()),
    }),
    time: {
      keys: [".", ","],
      help: "Zoom the timeline, as does the wheel",
      run: (which) => zoomTimeline(which ? 2 : 0.5),
    },
    overlay: toggle("overlay", { label: "Overlay", keys: ["M"], help: "Show or hide the overlay" }),
    boost: toggle("boost", {
      label: "Contrast",
      keys: ["B"],
      help: "Boost the contrast of what is in view",
    }),
  },
  Correct: {
    range: {
      keys: ["I", "O"],
      help: "Start or end a range; or Shift-drag the timeline",
      run: markRange,
    },
    clear: {
      keys: ["Esc"],
      help: "Put down the tool; clear the range, or the item and the second track",
      run: clear,
    },
    flip: edit("flip", "Flip", 1, ["F"], "Flip head and tail, in the range or throughout"),
    split: edit("split", "Split", 1, ["S"], "Split: a new track starts at this frame"),
    join: edit("join", "Join", 2, ["J"], "Join two tracks; Shift-click the second"),
    swap: edit(
      "swap",
      "Swap",
      2,
      ["W"],
      "Swap two tracks, in the range, or from their contact or here on",
    ),
    exclude: edit("exclude", "Exclude", 1, ["X"], "Exclude the track, in the range or throughout"),
    undo: { label: "Undo", keys: ["Ctrl Z"], help: "Undo", run: undo, isEnabled: toUndo },
    redo: { label: "Redo", keys: ["Ctrl Y"], help: "Redo", run: redo, isEnabled: toRedo },
    update: {
      keys: ["U"],
      help: "Bring the tables and the report up to date",
      run: updateTables,
      once: true,
    },
  },
};

function clear() {
  if (state.tool) set({ tool: null });
  else if (state.range) set({ range: null });
  else set({ selected: state.selected.slice(0, 1), reviewItem: null });
}

export function addBasicCommands() {
  for (const [group, commands] of Object.entries(GROUPS)) {
    for (const [name, command] of Object.entries(commands)) addCommand(name, { group, ...command });
  }
}
