// Edits, undo and redo. The server saves each before the page shows it.

import { load } from "./loader.js";
import { $, counted, span, notify } from "./dom.js";
import { post } from "./server.js";
import { on, selectedTracks, set, state } from "./state.js";

let pending = Promise.resolve();

/** Runs changes one after another, so that quick keys each act on the result of the last. */
function enqueue(change) {
  const { id } = state.recording;
  const done = pending.then(() => id === state.recording.id && change());
  pending = done.catch(() => {});
  return done;
}

async function send(route, body) {
  try {
    return await post(route, { id: state.recording.id, ...body });
  } finally {
    await load(); // also after a refusal, which another tab's edit may have caused
  }
}

export async function sendEdit(edit) {
  const { recordings, text } = await send("edit", edit);
  const where = edit.also?.length ? ` in ${counted(recordings, "recording")}` : "";
  notify(`Saved${where}: ${text}.`);
}

export function editTracks(kind) {
  const { frame, range, selected } = state;
  return enqueue(async () => {
    const end = state.recording.frames - 1;
    const [first, last] = kind === "split" ? [frame, frame] : (range ?? [kind === "swap" ? frame : 0, end]);
    const ids = selected.slice(0, kind === "join" || kind === "swap" ? 2 : 1);
    const tracks = ids.map((id) => state.recording.byId.get(id)?.key);
    const before = state.recording;
    await sendEdit({ kind, tracks, first, last });
    if (state.recording.id !== before.id) return;
    const added = state.recording.tracks.find(({ id }) => !before.byId.has(id));
    if (kind === "split" && added) set({ selected: [added.id] }); // the part under the playhead
    if (kind === "exclude") set({ range: null });
  });
}

export async function setUndone(edit, undone) {
  await send("undo", { edit: edit.id, undone });
  notify(`${undone ? "Undone" : "Redone"}${edit.shared ? " in all its recordings" : ""}: ${edit.text}.`);
}

export const toUndo = () => state.recording.edits.findLast(({ status }) => status !== "undone");
export const toRedo = () => state.recording.edits.find(({ id }) => id === state.recording.to_redo);
export const undo = () => enqueue(() => toUndo() && setUndone(toUndo(), true));
export const redo = () => enqueue(() => toRedo() && setUndone(toRedo(), false));

export function markRange(end) {
  const [first, last] = state.range ?? [0, state.recording.frames - 1];
  const { frame } = state;
  const range = end ? [first <= frame ? first : 0, frame] : [frame, last >= frame ? last : state.recording.frames - 1];
  set({ range });
}

function describeTarget() {
  const [one, other] = selectedTracks();
  const frames = state.range && span(...state.range);
  let text = state.recording.tracks.length ? "Click a worm to select it." : "This recording has no tracks.";
  if (other) text = `Tracks ${one.id} and ${other.id}. Join makes them one; Swap exchanges them ${frames ? `in ${frames}` : "from this frame on"}.`;
  else if (frames && one) text = `Flip and Exclude act on track ${one.id} in ${frames}. Esc clears the range.`;
  else if (one) text = `Flip and Exclude act on all of track ${one.id}. Shift-drag below for a range; Shift-click a second worm to join or swap.`;
  $("target").textContent = text;
}

export const startEditing = () => on("recording selected range", describeTarget);
