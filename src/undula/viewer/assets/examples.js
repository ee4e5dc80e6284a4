// Pointing at a missed worm, or at something that is no worm. The server learns from it and tracks
// again.

import { camera, toScreen } from "./camera.js";
import { addCommand } from "./commands.js";
import { askWhether, counted, make, notify, warn, withCode } from "./dom.js";
import { enqueue, sendEdit } from "./edits.js";
import { load } from "./loader.js";
import { label, stroke, trace } from "./paint.js";
import { otherListedIds } from "./recordings.js";
import { addLayer, redrawScene } from "./scene.js";
import { get, post } from "./server.js";
import { on, set, state } from "./state.js";
import { addTool } from "./tools.js";

const REACH_ON_SCREEN_PX = 4;
const POLL_MS = 700;
const [ADDED, REMOVED] = ["#7dff6b", "#ff5c5c"];

const progress = make("progress", { max: 1, ariaLabel: "Progress of the tracking" });
const text = make("span", { role: "status" });
const retry = make("button", { onclick: () => trackAgain().catch(warn) }, "Track again");
const banner = make(
  "p",
  { id: "retracking", className: "banner", hidden: true },
  text,
  progress,
  retry,
);

let found = null; // what the examples find in one frame, until the new tracks come
let pointed = null; // where the server is looking
let timer = null;

const KINDS = ["example", "shared examples"];
const exampleEdits = (recording) =>
  recording.edits.filter(({ kind, status }) => KINDS.includes(kind) && status !== "undone");
const examplesKey = (recording) =>
  exampleEdits(recording)
    .map(({ id }) => id)
    .join();
const hasVideo = () => !state.recording.no_video;

function statusText({ running, is_due, recordings, errors }) {
  if (running)
    return `Tracking ${recordings > 1 ? counted(recordings, "recording") : "again"} with the examples…`;
  return errors[0] ?? (is_due ? "The tracks lack the latest examples." : "");
}

function showStatus(status) {
  text.replaceChildren(...withCode(statusText(status)));
  banner.hidden = !text.textContent;
  Object.assign(progress, { value: status.fraction, hidden: !status.running });
  retry.hidden = status.running;
  clearTimeout(timer);
  if (status.running) timer = setTimeout(() => loadStatus().catch(warn), POLL_MS);
}

async function loadStatus() {
  const status = await get("examples/status", { id: state.recording.id });
  const hasEnded = !status.running && !banner.hidden;
  showStatus(status);
  if (hasEnded) await load();
}

async function trackAgain() {
  showStatus(await post("examples/track", { id: state.recording.id }));
}

async function showFound(frame) {
  const { recording } = state;
  const result = await get("examples/found", { id: recording.id, frame });
  if (state.recording.revision !== recording.revision) return;
  found = result;
  redrawScene();
  const changes = [
    result.added.length && `add about ${counted(result.added.length, "worm")} (green)`,
    result.removed.length && `remove about ${counted(result.removed.length, "track")} (red)`,
  ].filter(Boolean);
  notify(
    `Saved. In this frame, the examples ${changes.join(" and ") || "change nothing at first sight"}.`,
  );
}

async function addExample(isWorm, [x, y], hasMoved) {
  if (hasMoved || pointed) return;
  const { frame } = state.shown;
  const { id } = state.recording;
  pointed = [x, y];
  try {
    const reach = REACH_ON_SCREEN_PX / camera.zoom;
    const edit = { kind: "example", frame, x, y, reach, is_worm: isWorm };
    if ((await enqueue(() => sendEdit(edit))) && state.recording.id === id) await showFound(frame);
  } finally {
    // Tracking starts only now, so that it does not delay the first result.
    pointed = null;
    redrawScene();
    await startIfChanged();
  }
}

async function shareExamples() {
  const also = otherListedIds();
  if (!also.length) return notify("There is no other recording in the list.");
  set({ tool: null }); // or a double click on the answer would point at what lies under it
  const question =
    `Give these examples to the ${counted(also.length, "other recording")} in the list, and track them again? ` +
    "Those of another frame size or scale are left out.";
  if (await askWhether(question, "Track them"))
    await enqueue(() => sendEdit({ kind: "shared examples", also }));
}

let trackedKey = null; // the examples that the server was last asked to track with

async function startIfChanged() {
  const key = examplesKey(state.recording);
  if (pointed || key === trackedKey) return;
  trackedKey = key;
  await trackAgain();
}

function onRecording({ recording: before }) {
  const { recording } = state;
  const isSame = before?.id === recording.id;
  const hasNewTracks = isSame && before.tracks_stamp !== recording.tracks_stamp;
  if (!isSame || hasNewTracks || examplesKey(before) !== examplesKey(recording)) found = null;
  if (hasNewTracks && !pointed) {
    notify(
      `Tracked again: ${counted(recording.tracks.length, "track")}, where there were ${before.tracks.length}.`,
    );
  }
  if (!isSame) trackedKey = examplesKey(recording);
  // New tracks can also come from an update of the tables, or from a command.
  if (!isSame || hasNewTracks) loadStatus().catch(warn);
  startIfChanged().catch(warn);
}

function drawLines(context, lines, colour) {
  for (const line of lines) {
    trace(context, line);
    context.lineTo(...toScreen(...line.slice(-2)).map((value) => value + 0.1)); // so that a spot shows too
    stroke(context, "#000a", 5.5);
    stroke(context, colour, 3);
  }
}

function draw(context) {
  const { frame } = state.shown;
  if (found?.frame === frame) {
    drawLines(context, found.added, ADDED);
    drawLines(context, found.removed, REMOVED);
  }
  for (const { kind, first, position, is_worm } of exampleEdits(state.recording)) {
    if (kind !== "example" || first !== frame) continue;
    const [x, y] = toScreen(...position);
    label(context, is_worm ? "example" : "no worm", x, y - 12, is_worm ? ADDED : REMOVED);
  }
  if (pointed) {
    const [x, y] = toScreen(...pointed);
    label(context, "looking…", x, y + 20, "white");
  }
}

export function startExamples() {
  // Beside the picture, which would otherwise shift between two clicks.
  document.querySelector("aside").append(banner);
  const pointing = { group: "Mend", isEnabled: hasVideo };
  addTool("missedWorm", {
    ...pointing,
    label: "Missed worm",
    keys: ["Q"],
    help: "Point at a worm that was missed, to track it and those like it",
    hint: "Click a worm that has no track, where it lies apart from others.",
    start: () => post("examples/prepare", { id: state.recording.id }),
    release: (position, hasMoved) => addExample(true, position, hasMoved),
  });
  addTool("noWorm", {
    ...pointing,
    label: "No worm",
    keys: ["T"],
    help: "Point at a track that is no worm, to remove it and those like it",
    hint: "Click a track that is no worm.",
    release: (position, hasMoved) => addExample(false, position, hasMoved),
  });
  addCommand("shareExamples", {
    group: "Mend",
    label: "Examples to the rig",
    help: "Give this recording's examples to all in the list that have its frame size and scale, and track them again",
    run: shareExamples,
    isEnabled: () => exampleEdits(state.recording).some(({ kind }) => kind === "example"),
    once: true,
  });
  addLayer(draw);
  on("recording", onRecording);
}
