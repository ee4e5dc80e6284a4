// The list of recordings, and the heading of the one on show.

import { load, wantedId } from "./loading.js";
import { $, LongList, counted, figure, warn } from "./page.js";
import { get } from "./server.js";
import { clamp, on, state } from "./state.js";

let all = [];

const labelText = (labels) => Object.values(labels).filter(Boolean).join(" · ");

const list = new LongList(
  $("recording-list"),
  ({ id, labels, doubts, is_edited, failure }) => ({
    title: id,
    detail: failure || labelText(labels),
    end: failure ? "failed" : is_edited ? "edited" : doubts ? counted(doubts, "note") : "",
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
  list.show(all.filter((each) => (!which || each[which]) && words.every((word) => each.text.includes(word))));
  const total = counted(all.length, "recording");
  $("listed").textContent = list.items.length < all.length ? `${list.items.length} of ${total}` : total;
}

function describeRecording() {
  const { id, labels, frames, tracks, calibration, in_um, edits, notes } = state.recording;
  const { fps, um_per_px, um_per_px_origin } = calibration;
  const scale = um_per_px && `${figure(um_per_px, 4)} µm per pixel${um_per_px_origin === "drawn" ? ", drawn" : ""}`;
  const facts = [labelText(labels), counted(tracks.length, "track"), counted(frames, "frame")];
  facts.push(fps ? `${figure(fps, 4)} frames/s` : "no frame rate", scale || (in_um ? "in µm" : "no scale"));
  $("name").textContent = id;
  $("facts").textContent = $("facts").title = facts.filter(Boolean).join(" · ");
  document.title = `${id} – Undula`;
  const own = all.find((each) => each.id === id);
  if (own) Object.assign(own, { is_edited: edits.length > 0, doubts: notes.length });
  list.reveal(own);
}

let remembering;

/** Keeps the place in the address, so that a reload or a second tab comes back to it. */
function remember() {
  clearTimeout(remembering);
  const place = new URLSearchParams({ recording: state.recording.id, frame: state.frame });
  remembering = setTimeout(() => history.replaceState(null, "", `#${place}`), 300);
}

export async function startRecordings() {
  $("search").oninput = $("which").onchange = filter;
  $("search").addEventListener("keydown", ({ key }) => key === "Enter" && listedIds().length && load(listedIds()[0]));
  on("recording", describeRecording);
  on("recording frame", remember);
  const study = await get("study");
  all = study.recordings;
  for (const each of all) {
    const labels = Object.entries(each.labels).map((pair) => pair.join("="));
    each.text = [each.id, ...labels, ""].join(" ").toLowerCase();
  }
  $("study").textContent = `☰ ${study.name}`;
  $("recordings").hidden = all.length === 1 || innerWidth < 1100;
  filter();
  const place = new URLSearchParams(location.hash.slice(1));
  if (listedIds().includes(place.get("recording"))) await load(place.get("recording"), Number.parseInt(place.get("frame")) || 0);
  else await load(study.first ?? listedIds()[0]);
}
