// The list of recordings, and the heading of the one that is shown.

import { load, wantedId } from "./loader.js";
import { $, VirtualList, counted, formatNumber, warn } from "./dom.js";
import { get } from "./server.js";
import { clamp, on, state } from "./state.js";

let all = [];

const labelText = (labels) => Object.values(labels).filter(Boolean).join(" · ");

const list = new VirtualList(
  $("recording-list"),
  ({ id, labels, notes, is_edited, failure }) => ({
    title: id,
    detail: failure || labelText(labels),
    end: failure ? "failed" : is_edited ? "edited" : notes ? counted(notes, "note") : "",
    className: failure ? "warning" : "",
    isSelected: id === state.recording?.id,
  }),
  ({ id, failure }) => (failure ? warn(`${id}: ${failure}.`) : load(id)),
);

export const listedIds = () => list.items.filter(({ failure }) => !failure).map(({ id }) => id);

export function nextRecording(step) {
  const ids = listedIds();
  if (ids.length) load(ids[clamp(ids.indexOf(wantedId()) + step, 0, ids.length - 1)]);
}

function filter() {
  // "day=3" must not find day 30.
  const words = $("search").value.toLowerCase().split(/\s+/).map((word) => (/=./.test(word) ? ` ${word} ` : word));
  const which = $("which").value;
  list.show(all.filter((row) => (!which || row[which]) && words.every((word) => row.text.includes(word))));
  const total = counted(all.length, "recording");
  $("listed").textContent = list.items.length < all.length ? `${list.items.length} of ${total}` : total;
}

function describeRecording() {
  const { id, labels, frames, tracks, calibration, in_um, edits, notes } = state.recording;
  const { fps, um_per_px, um_per_px_origin } = calibration;
  const scale = um_per_px && `${formatNumber(um_per_px, 4)} µm per pixel${um_per_px_origin === "drawn" ? ", drawn" : ""}`;
  const facts = [labelText(labels), counted(tracks.length, "track"), counted(frames, "frame")];
  facts.push(fps ? `${formatNumber(fps, 4)} frames/s` : "no frame rate", scale || (in_um ? "in µm" : "no scale"));
  $("name").textContent = id;
  $("facts").textContent = $("facts").title = facts.filter(Boolean).join(" · ");
  document.title = `${id} – Undula`;
  const row = all.find((row) => row.id === id);
  if (row) Object.assign(row, { is_edited: edits.length > 0, notes: notes.length });
  list.reveal(row);
}

let addressTimer;

/** Keeps the recording and frame in the address, so that a reload or a second tab comes back to it. */
function updateAddress() {
  clearTimeout(addressTimer);
  const params = new URLSearchParams({ recording: state.recording.id, frame: state.frame });
  addressTimer = setTimeout(() => history.replaceState(null, "", `#${params}`), 300);
}

export async function startRecordings() {
  $("search").oninput = $("which").onchange = filter;
  $("search").addEventListener("keydown", ({ key }) => key === "Enter" && listedIds().length && load(listedIds()[0]));
  on("recording", describeRecording);
  on("recording frame", updateAddress);
  const study = await get("study");
  all = study.recordings;
  for (const row of all) {
    const labels = Object.entries(row.labels).map((pair) => pair.join("="));
    row.text = [row.id, ...labels, ""].join(" ").toLowerCase();
  }
  $("study").textContent = `☰ ${study.name}`;
  $("recordings").hidden = all.length === 1 || innerWidth < 1100;
  filter();
  const params = new URLSearchParams(location.hash.slice(1));
  if (listedIds().includes(params.get("recording"))) await load(params.get("recording"), Number.parseInt(params.get("frame")) || 0);
  else await load(study.first ?? listedIds()[0]);
}
