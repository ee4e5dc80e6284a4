// The list of recordings, and the heading of the one that is shown.

import { load, wantedId } from "./loader.js";
import { $, VirtualList, counted, formatNumber, notify, warn } from "./dom.js";
import { get } from "./server.js";
import { clamp, on, state } from "./state.js";

const WHICH = {
  all: () => true,
  notes: ({ notes }) => notes,
  edited: ({ is_edited }) => is_edited,
  unchecked: ({ is_checked, failure }) => !is_checked && !failure,
};

let all = [];

const labelText = (labels) => Object.values(labels).filter(Boolean).join(" · ");

const list = new VirtualList(
  $("recording-list"),
  ({ id, labels, notes, is_edited, is_checked, failure }) => ({
    title: id,
    detail: failure || labelText(labels),
    end: failure
      ? "failed"
      : [is_edited && "edited", is_checked && "✓"].filter(Boolean).join(" ") ||
        (notes ? counted(notes, "note") : ""),
    className: failure ? "warning" : "",
    isSelected: id === state.recording?.id,
  }),
  ({ id, failure }) => (failure ? warn(`${id}: ${failure}.`) : load(id)),
);

const listedIds = () => list.items.filter(({ failure }) => !failure).map(({ id }) => id);

export const otherListedIds = () => listedIds().filter((id) => id !== state.recording.id);

/** Leaves a recording whose review is finished for the next whose review is not. */
export async function nextUncheckedRecording() {
  const position = all.findIndex(({ id }) => id === state.recording.id);
  all[position].is_checked = true;
  list.draw();
  const open = list.items.filter(({ failure, is_checked }) => !failure && !is_checked);
  if (!open.length) return notify("Every recording in the list is checked.");
  await load((open.find((row) => row.position > position) ?? open[0]).id);
}

export function nextRecording(step) {
  const ids = listedIds();
  if (ids.length) load(ids[clamp(ids.indexOf(wantedId()) + step, 0, ids.length - 1)]);
}

function filter() {
  // "day=3" must not find day 30.
  const words = $("search")
    .value.toLowerCase()
    .split(/\s+/)
    .map((word) => (/=./.test(word) ? ` ${word} ` : word));
  const isWanted = WHICH[$("which").value];
  list.show(
    all.filter(
      (row) =>
        isWanted(row) && row.texts.some((text) => words.every((word) => text.includes(word))),
    ),
  );
  const total = counted(all.length, "recording");
  $("listed").textContent =
    list.items.length < all.length ? `${list.items.length} of ${total}` : total;
}

function describeRecording() {
  const { id, labels, frames, tracks, calibration, in_um, edits, notes } = state.recording;
  const { fps, um_per_px, um_per_px_origin } = calibration;
  const scale =
    um_per_px &&
    `${formatNumber(um_per_px, 4)} µm per pixel${um_per_px_origin === "drawn" ? ", drawn" : ""}`;
  const facts = [labelText(labels), counted(tracks.length, "track"), counted(frames, "frame")];
  facts.push(
    fps ? `${formatNumber(fps, 4)} frames/s` : "no frame rate",
    scale || (in_um ? "in µm" : "no scale"),
  );
  $("name").textContent = id;
  $("facts").textContent = $("facts").title = facts.filter(Boolean).join(" · ");
  document.title = `${id} – Undula`;
  const row = all.find((row) => row.id === id);
  if (row)
    Object.assign(row, {
      is_edited: edits.some(({ status }) => status !== "undone"),
      notes: notes.length,
    });
  list.reveal(row);
}

function showWhetherChecked() {
  const row = all.find(({ id }) => id === state.recording.id);
  if (!row || !state.review) return;
  const counts = Object.values(state.review.counts);
  row.is_checked = counts.every(({ left }) => !left) && (row.is_checked || counts.length > 0);
  list.draw();
}

/** Reads the list of recordings, and resolves to all that the server says of the study. */
export async function loadListing() {
  const study = await get("study");
  all = study.recordings.map((row, position) => {
    const own = [row.id, ...Object.entries(row.labels).map((pair) => pair.join("="))].join(" ");
    // One text for each kind of well, so that all the words of a search must hold for the same
    // well.
    const texts = (row.wells.length ? row.wells : [""]).map((well) =>
      `${own} ${well} `.toLowerCase(),
    );
    return { ...row, position, texts };
  });
  filter();
  return study;
}

let addressTimer;

/**
 * Keeps the recording and frame in the address, so that a reload or a second tab comes back to it.
 */
function updateAddress() {
  clearTimeout(addressTimer);
  const params = new URLSearchParams({ recording: state.recording.id, frame: state.frame });
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${params}`), 300);
}

export async function startRecordings() {
  $("search").oninput = $("which").onchange = filter;
  $("search").addEventListener(
    "keydown",
    ({ key }) => key === "Enter" && listedIds().length && load(listedIds()[0]),
  );
  on("recording", describeRecording);
  on("recording frame", updateAddress);
  on("review", showWhetherChecked);
  const study = await loadListing();
  $("study").textContent = `☰ ${study.name}`;
  $("recordings").hidden = all.length === 1 || innerWidth < 1250;
  const params = new URLSearchParams(location.hash.slice(1));
  if (listedIds().includes(params.get("recording")))
    await load(params.get("recording"), Number.parseInt(params.get("frame")) || 0);
  else await load(study.first ?? listedIds()[0]);
}
