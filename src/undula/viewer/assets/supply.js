// Pictures and worms near the playhead, fetched before they are needed.
// The stage only ever gets a picture together with the worms of that very frame.

import { camera, cutInView } from "./camera.js";
import { warn } from "./page.js";
import { get } from "./server.js";
import { on, set, state } from "./state.js";

const MOST_PIXELS = 50e6;
const MOST_PICTURES = 200;
const MOST_CHUNKS = 24;
const COLUMNS = 58;
const LANES = { now: 1, ahead: 2, behind: 1 };

let pictures, chunks, busy, asked, failed;
let heading = 1;
let lastArrived = null;

/** How many frames a step of playback moves on, so that about 30 pictures a second do. */
export const stride = () => (state.playing ? Math.max(Math.round((state.pace * playingRate()) / 30), 1) : 1);

/** Frames per second at 1×. A time-lapse, or a recording without a clock, plays at ten. */
export function playingRate() {
  const { fps } = state.recording.calibration;
  return fps >= 1 ? fps : 10;
}

export function isReady(frame) {
  const hasPicture = state.recording.no_video || pictures.has(frame) || failed.has(frame);
  return Boolean(hasPicture && wormsAt(frame));
}

export const wormsAt = (frame) => chunks.get(chunkOf(frame))?.[frame - chunkOf(frame)];

const chunkOf = (frame) => frame - (frame % state.recording.chunk);

function covers(held, needed) {
  return (
    held?.shrink <= needed.shrink && held.boost === needed.boost &&
    held.left <= needed.left && held.left + held.width >= needed.left + needed.width &&
    held.top <= needed.top && held.top + held.height >= needed.top + needed.height
  );
}

async function fetchChunk(first) {
  const { id, revision, chunk, tracks } = state.recording;
  const own = chunks.set(first, null);
  const frames = Array.from({ length: chunk }, () => []);
  try {
    const response = await get("worms", { id, revision, first });
    if (!response) return; // the recording has changed, and the next news will say so
    const table = new Float32Array(await response.arrayBuffer());
    for (let at = 0; at < table.length; at += COLUMNS) {
      const [frame, place, flags, quality, sureness, width, x, y] = table.subarray(at, at + 8);
      const line = Number.isNaN(table[at + 8]) ? null : table.subarray(at + 8, at + COLUMNS);
      frames[frame].push({ id: tracks[place].id, flags, quality, sureness, width, x, y, line });
    }
  } catch (error) {
    own.delete(first);
    return warn(error);
  }
  own.set(first, frames);
  for (const old of farthest(own).slice(0, -MOST_CHUNKS)) own.delete(old);
  refresh();
}

const farthest = (held) => [...held.keys()].sort((a, b) => Math.abs(b - state.frame) - Math.abs(a - state.frame));

async function fetchPicture(frame, lane) {
  const cut = cutInView(0.25);
  const own = { pictures, busy, asked, failed };
  own.busy[lane]++;
  own.asked.add(frame);
  try {
    const response = await get("picture", { id: state.recording.id, frame, focus: state.frame, ...cut });
    const bitmap = await createImageBitmap(await response.blob());
    own.pictures.set(frame, { bitmap, ...cut });
    if (lane === "now" && own.pictures === pictures) lastArrived = frame;
  } catch (error) {
    if (!own.failed.size && own.pictures === pictures) warn(error);
    own.failed.add(frame);
  }
  own.busy[lane]--;
  own.asked.delete(frame);
  refresh();
  trim(own.pictures);
}

function trim(held) {
  const pixelsOf = ({ bitmap }) => bitmap.width * bitmap.height;
  let pixels = [...held.values()].reduce((sum, picture) => sum + pixelsOf(picture), 0);
  const wanted = new Set([state.frame, ...nearby().map(([frame]) => frame)]);
  for (const frame of farthest(held)) {
    if (pixels <= MOST_PIXELS && held.size <= MOST_PICTURES) break;
    if (wanted.has(frame) || held.get(frame) === state.shown?.picture) continue;
    pixels -= pixelsOf(held.get(frame));
    held.get(frame).bitmap.close();
    held.delete(frame);
  }
}

function nearby() {
  const steps = (count, step, lane) => Array.from({ length: count }, (_, at) => [state.frame + (at + 1) * step, lane]);
  const frames = [...steps(8, heading * stride(), "ahead"), ...steps(state.playing ? 0 : 4, -heading, "behind")];
  return frames.filter(([frame]) => frame >= 0 && frame < state.recording.frames);
}

function fetchWhatIsMissing() {
  const needed = cutInView();
  const isMissing = (frame) => !state.recording.no_video && !failed.has(frame) && !covers(pictures.get(frame), needed);
  // While the playhead is dragged, frames around places that it has left would only delay it.
  const wanted = [[state.frame, "now"], ...(isReady(state.frame) ? nearby() : [])];
  for (const [frame, lane] of wanted) {
    const isLoading = [...chunks.values()].filter((frames) => !frames).length >= 2;
    if (!chunks.has(chunkOf(frame)) && !isLoading) fetchChunk(chunkOf(frame));
    if (isMissing(frame) && !asked.has(frame) && busy[lane] < LANES[lane]) fetchPicture(frame, lane);
  }
}

function refresh() {
  if (!state.recording) return;
  if (isReady(state.frame)) lastArrived = null;
  const frame = lastArrived ?? state.frame;
  if (isReady(frame)) {
    const shown = { frame, picture: pictures.get(frame), worms: wormsAt(frame) };
    if (Object.keys(shown).some((key) => shown[key] !== state.shown?.[key])) set({ shown });
  }
  fetchWhatIsMissing();
}

export function startSupply(redraw) {
  on("recording", ({ recording }) => {
    [chunks, failed, lastArrived] = [new Map(), new Set(), null];
    if (recording?.id !== state.recording.id || recording.footage !== state.recording.footage) {
      const old = pictures;
      [pictures, asked, busy] = [new Map(), new Set(), { now: 0, ahead: 0, behind: 0 }];
      set({ shown: null });
      old?.forEach(({ bitmap }) => bitmap.close());
    }
  });
  on("recording frame playing pace boost", ({ frame }) => {
    const isStep = Math.abs(state.frame - frame) <= 100 && !state.playing;
    heading = isStep ? Math.sign(state.frame - frame) || heading : 1;
    queueMicrotask(refresh); // once the camera has taken in the same change
  });
  camera.moved = () => {
    redraw();
    queueMicrotask(refresh);
  };
}
