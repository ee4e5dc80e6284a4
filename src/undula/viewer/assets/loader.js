// Keeps the page's copy of a recording in step with the folder, which other tabs and commands
// change too.

import { boxOf } from "./camera.js";
import { warn } from "./dom.js";
import { get, unpack } from "./server.js";
import { clamp, on, selectedTracks, set, state } from "./state.js";

const POLL_MS = 1500;

let wanted = null;
let loads = Promise.resolve();
let reviews = Promise.resolve();

export const longest = (tracks) =>
  tracks.reduce((a, b) => (a && a.last - a.first >= b.last - b.first ? a : b), null);

function showRecording(recording, frame) {
  recording.time_s = unpack(recording.time_s, Float64Array);
  recording.view_offset &&= unpack(recording.view_offset, Float32Array);
  recording.byId = new Map(recording.tracks.map((track) => [track.id, track]));
  for (const outline of recording.outlines) outline.box = boxOf(outline.points);
  const before = state.recording;
  const isSame = before?.id === recording.id;
  frame = clamp(isSame ? state.frame : (frame ?? 0), 0, recording.frames - 1);
  const fresh = {
    range: null,
    review: null,
    traces: null,
    reviewItem: null,
    follow: false,
    playing: false,
  };
  if (!isSame) {
    const selected = recording.tracks.length ? [longest(recording.tracks).id] : [];
    set({ recording, frame, ...fresh, selected, tool: null });
  } else if (before.tracks_stamp !== recording.tracks_stamp) {
    // New tracks can come at any moment, and the next key must not then act on another worm.
    set({ recording, frame, ...fresh, selected: [] });
  } else {
    set({ recording, frame, selected: state.selected.filter((id) => recording.byId.has(id)) });
  }
}

/** Shows a recording, or by default reloads the current one. The last of several calls wins. */
export function load(id = wanted, frame = undefined) {
  wanted = id;
  loads = loads.then(async () => {
    if (id !== wanted) return;
    try {
      const recording = await get("recording", { id });
      const isSame =
        recording.id === state.recording?.id && recording.revision === state.recording.revision;
      if (id === wanted && !isSame) showRecording(recording, frame);
    } catch (error) {
      if (id === wanted) wanted = state.recording?.id;
      warn(error);
    }
  });
  return loads;
}

export const wantedId = () => wanted;

/** Returns a function that runs `work`, and once more afterwards if it is called meanwhile. */
function oneAtATime(work) {
  let [isRunning, isDue] = [false, false];
  return async () => {
    isDue = true;
    if (isRunning) return;
    for (isRunning = true; isDue;) {
      isDue = false;
      await work().catch(warn);
    }
    isRunning = false;
  };
}

/** Resolves when the items to check are those of the recording as it is shown. */
export function loadReview({ haveChecksChanged = false } = {}) {
  reviews = reviews
    .then(async () => {
      const { recording } = state;
      if (state.review?.recording === recording && !haveChecksChanged) return;
      const review = await get("review", { id: recording.id, revision: recording.revision });
      if (!review || recording !== state.recording) return;
      const byId = new Map(
        recording.tracks.map((track, index) => [track.id, review.tracks[index]]),
      );
      set({ review: { ...review, byId, recording } });
    })
    .catch(warn);
  return reviews;
}

const tracesKey = () =>
  JSON.stringify([state.recording.id, selectedTracks()[0]?.key, state.recording.calibration]);

const loadTraces = oneAtATime(async () => {
  const [{ id, revision }, [track], key] = [state.recording, selectedTracks(), tracesKey()];
  if (!track || state.traces?.key === key) return;
  const traces = await get("traces", { id, revision, track: track.key });
  if (!traces || key !== tracesKey()) return;
  const types = {
    bends: Int8Array,
    speed: Float32Array,
    behaviour: Uint8Array,
    flags: Uint16Array,
    path: Float32Array,
  };
  for (const [name, Type] of Object.entries(types)) traces[name] = unpack(traces[name], Type);
  set({ traces: { ...traces, track, key } });
});

const pollStatus = oneAtATime(async () => {
  const { id, revision } = state.recording;
  const before = state.tables;
  const tables = await get("status", { id });
  if (state.tables !== before) return; // an update has begun since this was asked
  if (before?.revision === revision && before.checks !== tables.checks)
    loadReview({ haveChecksChanged: true });
  if (JSON.stringify(tables) !== JSON.stringify(state.tables)) set({ tables });
  if (id === wanted && tables.revision !== revision) await load();
});

export function startLoader() {
  on("recording", () => loadReview());
  on("recording", pollStatus);
  on("recording selected", () => {
    if (state.traces?.key !== tracesKey()) set({ traces: null });
    loadTraces();
  });
  const poll = () => state.recording && !document.hidden && pollStatus();
  document.onvisibilitychange = poll;
  setInterval(poll, POLL_MS);
}
