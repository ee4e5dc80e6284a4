// Edits, undo and redo. The server saves each before the page shows it.

import { load, loadReview } from "./loader.js";
import { $, askWhether, counted, notify, span } from "./dom.js";
import { playingRate } from "./prefetch.js";
import { loadListing } from "./recordings.js";
import { post } from "./server.js";
import { on, selectedTracks, set, state } from "./state.js";

// For so long after an item's frames, a split still goes to the place that the item names.
const ITEM_LASTS_S = 20;
const MAX_NAMED = 8;

let pending = Promise.resolve();
let lastMade = {};

/** Runs changes one after another, so that quick keys each act on the result of the last. */
export function enqueue(change) {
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

function skippedText(ids) {
  const more = ids.length > MAX_NAMED ? ` and ${ids.length - MAX_NAMED} more` : "";
  return ` Left out, for another frame size or unit: ${ids.slice(0, MAX_NAMED).join(", ")}${more}.`;
}

/** Saves an edit, and resolves to whether it did. It asks first if the server doubts the edit. */
export async function sendEdit(edit) {
  const { question, recordings, text, skipped = [] } = await send("edit", edit);
  if (question)
    return (await askWhether(question, "Join them")) && sendEdit({ ...edit, confirmed: true });
  const where = edit.also?.length ? ` in ${counted(recordings, "recording")}` : "";
  if (where) await loadListing();
  notify(
    `Saved${where}: ${text}.${skipped.length ? skippedText(skipped) : ""}`,
    skipped.length > 0,
  );
  return true;
}

/** `items` is a list, or the kind of which all are meant. */
export async function markChecked(items, checked = true) {
  await post("check", { id: state.recording.id, items, checked });
  await loadReview({ haveChecksChanged: true });
}

/**
 * The contact at which a swap goes: the one in hand, or else the latest of the two selected tracks.
 */
function contactToSwap() {
  const { review, reviewItem, selected, range, frame } = state;
  const isTheirs = ({ kind, track, other }) =>
    kind === "contact" && selected.includes(track) && selected.includes(other);
  if (range) return undefined;
  if (reviewItem && isTheirs(reviewItem)) return reviewItem;
  const earlier = (review?.items ?? []).filter((item) => isTheirs(item) && item.first <= frame);
  return earlier.sort((a, b) => a.first - b.first).at(-1);
}

/** The playhead, unless it was only moved past the item in hand to see what becomes of the worm. */
function frameToSplit() {
  const { reviewItem: item, frame } = state;
  if (!item?.cut || (frame > item.first && frame <= item.last)) return frame;
  return frame >= item.first - 1 && frame <= item.last + ITEM_LASTS_S * playingRate()
    ? item.cut
    : frame;
}

function framesFor(kind) {
  const end = state.recording.frames - 1;
  if (kind === "split") return [frameToSplit(), frameToSplit()];
  if (kind === "drop") return state.range ?? [state.frame, state.frame];
  return state.range ?? [kind === "swap" ? (contactToSwap()?.cut ?? state.frame) : 0, end];
}

export function editTracks(kind) {
  const { frame, range } = state;
  const { tracks_stamp } = state.recording;
  const [first, last] = framesFor(kind);
  const ids = state.selected.slice(0, kind === "join" || kind === "swap" ? 2 : 1);
  const contact = kind === "swap" && contactToSwap();
  const request = JSON.stringify([kind, ids, first, last, frame]);
  return enqueue(async () => {
    // A second flip or swap would take back the first.
    const isRepeat = lastMade.request === request && lastMade.id === toUndo()?.id;
    if (isRepeat) return notify("That is already done. Undo takes it back.");
    const before = state.recording;
    if (before.tracks_stamp !== tracks_stamp)
      throw new Error("The tracks have just been made anew. Select the worm again.");
    const tracks = ids.map((id) => before.byId.get(id)?.key);
    if (!(await sendEdit({ kind, tracks, first, last })) || state.recording.id !== before.id)
      return;
    lastMade = { request, id: toUndo()?.id };
    set({ boundRange: range });
    const added = state.recording.tracks.find(({ id }) => !before.byId.has(id));
    if (kind === "split" && added) set({ selected: [added.id], frame: added.first }); // the later part
    if (contact && ids.every((id) => state.recording.byId.has(id))) await markChecked([contact]);
  });
}

export async function setUndone(edit, undone) {
  await send("undo", { edit: edit.id, undone });
  if (edit.shared) await loadListing();
  notify(
    `${undone ? "Undone" : "Redone"}${edit.shared ? " in all its recordings" : ""}: ${edit.text}.`,
  );
}

export const toUndo = () => state.recording.edits.findLast(({ status }) => status !== "undone");
export const toRedo = () => state.recording.edits.find(({ id }) => id === state.recording.to_redo);
export const undo = () => enqueue(() => toUndo() && setUndone(toUndo(), true));
export const redo = () => enqueue(() => toRedo() && setUndone(toRedo(), false));

export function markRange(end) {
  const { frame, range } = state;
  const [first, last] = range ?? [0, state.recording.frames - 1];
  const marked = end
    ? [first <= frame ? first : 0, frame]
    : [frame, last >= frame ? last : state.recording.frames - 1];
  // An item's range still belongs to its track after one end is moved.
  set({ range: marked, boundRange: range && range === state.boundRange ? marked : null });
}

/** An item, and a range that was meant for one track, do not carry over to another. */
function dropOnSelection(before) {
  const isSame = String(before.selected) === String(state.selected);
  if (isSame || before.reviewItem !== state.reviewItem) return;
  if (state.range === state.boundRange) set({ range: null });
  // If an edit has changed the selection, the item stays, so that the review can go on from it.
  if (before.recording === state.recording) set({ reviewItem: null });
}

function targetText() {
  const [one, other] = selectedTracks();
  const frames = state.range && span(...state.range);
  if (!one)
    return state.recording.tracks.length
      ? "Click a worm to select it, or press ↓."
      : "This recording has no tracks.";
  if (other) {
    const contact = contactToSwap();
    const when = frames
      ? `in ${frames}`
      : contact
        ? `from their contact at frame ${contact.cut} on; I marks another frame`
        : "from this frame on";
    return `Tracks ${one.id} and ${other.id}. Join makes them one; Swap exchanges them ${when}.`;
  }
  if (frames) return `Flip and Exclude act on track ${one.id} in ${frames}. Esc clears the range.`;
  const split =
    frameToSplit() === state.frame ? "" : `, and Split cuts it at frame ${frameToSplit()}`;
  return `Flip and Exclude act on all of track ${one.id}${split}. Shift-drag below for a range; Shift-click a second worm to join or swap.`;
}

export function startEditing() {
  on("selected", dropOnSelection);
  on(
    "recording review reviewItem selected range frame",
    () => ($("target").textContent = targetText()),
  );
}
