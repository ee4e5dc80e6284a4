// Prefetches the images and worms near the playhead.
// An image is only ever shown together with the worms of the same frame.

import { camera, cropInView } from "./camera.js";
import { warn } from "./dom.js";
import { get } from "./server.js";
import { on, set, state } from "./state.js";

const MAX_PIXELS = 50e6;
const MAX_IMAGES = 200;
const MAX_CHUNKS = 24;
const COLUMNS = 58;
const MAX_REQUESTS = { now: 1, ahead: 2, behind: 1 };

let images, chunks, busy, requested, failed;
let direction = 1;
let lastArrived = null;

/** How many frames a step of playback moves on, so that about 30 images a second are enough. */
export const stride = () =>
  state.playing ? Math.max(Math.round((state.speed * playingRate()) / 30), 1) : 1;

/** Frames per second at 1×. A time-lapse, or a recording without a frame rate, plays at ten. */
export function playingRate() {
  const { fps } = state.recording.calibration;
  return fps >= 1 ? fps : 10;
}

export function isReady(frame) {
  const hasImage = state.recording.no_video || images.has(frame) || failed.has(frame);
  return Boolean(hasImage && wormsAt(frame));
}

const contentOf = (frame) => chunks.get(chunkOf(frame))?.[frame - chunkOf(frame)];

const wormsAt = (frame) => contentOf(frame)?.worms;

const chunkOf = (frame) => frame - (frame % state.recording.chunk);

function covers(cached, needed) {
  return (
    cached?.shrink <= needed.shrink &&
    cached.boost === needed.boost &&
    cached.left <= needed.left &&
    cached.left + cached.width >= needed.left + needed.width &&
    cached.top <= needed.top &&
    cached.top + cached.height >= needed.top + needed.height
  );
}

async function fetchChunk(first) {
  const { id, revision, chunk, tracks } = state.recording;
  const cache = chunks.set(first, null);
  const frames = Array.from({ length: chunk }, () => ({ worms: [], excluded: [] }));
  try {
    const response = await get("worms", { id, revision, first });
    if (!response) return; // the recording has changed, and the next status will say so
    const table = new Float32Array(await response.arrayBuffer());
    for (let index = 0; index < table.length; index += COLUMNS) {
      const [frame, trackIndex, flags, quality, confidence, width, x, y] = table.subarray(
        index,
        index + 8,
      );
      const line = Number.isNaN(table[index + 8])
        ? null
        : table.subarray(index + 8, index + COLUMNS);
      frames[frame][trackIndex < 0 ? "excluded" : "worms"].push({
        id: tracks[trackIndex]?.id,
        flags,
        quality,
        confidence,
        width,
        x,
        y,
        line,
      });
    }
  } catch (error) {
    cache.delete(first);
    return warn(error);
  }
  cache.set(first, frames);
  for (const old of farthest(cache).slice(0, -MAX_CHUNKS)) cache.delete(old);
  refresh();
}

const farthest = (cached) =>
  [...cached.keys()].sort((a, b) => Math.abs(b - state.frame) - Math.abs(a - state.frame));

async function fetchImage(frame, queue) {
  const crop = cropInView(0.25);
  // Another recording may be opened while this request is under way.
  const started = { images, busy, requested, failed };
  started.busy[queue]++;
  started.requested.add(frame);
  try {
    const response = await get("image", {
      id: state.recording.id,
      frame,
      focus: state.frame,
      ...crop,
    });
    const bitmap = await createImageBitmap(await response.blob());
    started.images.set(frame, { bitmap, ...crop });
    if (queue === "now" && started.images === images) lastArrived = frame;
  } catch (error) {
    if (!started.failed.size && started.images === images) warn(error);
    started.failed.add(frame);
  }
  started.busy[queue]--;
  started.requested.delete(frame);
  refresh();
  trim(started.images);
}

function trim(cached) {
  const pixelsOf = ({ bitmap }) => bitmap.width * bitmap.height;
  let pixels = [...cached.values()].reduce((sum, image) => sum + pixelsOf(image), 0);
  const wanted = new Set([state.frame, ...nearby().map(([frame]) => frame)]);
  for (const frame of farthest(cached)) {
    if (pixels <= MAX_PIXELS && cached.size <= MAX_IMAGES) break;
    if (wanted.has(frame) || cached.get(frame) === state.shown?.image) continue;
    pixels -= pixelsOf(cached.get(frame));
    cached.get(frame).bitmap.close();
    cached.delete(frame);
  }
}

function nearby() {
  const steps = (count, step, queue) =>
    Array.from({ length: count }, (_, index) => [state.frame + (index + 1) * step, queue]);
  const frames = [
    ...steps(8, direction * stride(), "ahead"),
    ...steps(state.playing ? 0 : 4, -direction, "behind"),
  ];
  return frames.filter(([frame]) => frame >= 0 && frame < state.recording.frames);
}

function fetchWhatIsMissing() {
  const needed = cropInView();
  const isMissing = (frame) =>
    !state.recording.no_video && !failed.has(frame) && !covers(images.get(frame), needed);
  // While the playhead is dragged, prefetching around its old positions would only delay it.
  const wanted = [[state.frame, "now"], ...(isReady(state.frame) ? nearby() : [])];
  for (const [frame, queue] of wanted) {
    const isLoading = [...chunks.values()].filter((frames) => !frames).length >= 2;
    if (!chunks.has(chunkOf(frame)) && !isLoading) fetchChunk(chunkOf(frame));
    if (isMissing(frame) && !requested.has(frame) && busy[queue] < MAX_REQUESTS[queue])
      fetchImage(frame, queue);
  }
}

function refresh() {
  if (!state.recording) return;
  if (isReady(state.frame)) lastArrived = null;
  const frame = lastArrived ?? state.frame;
  if (isReady(frame)) {
    const shown = { frame, image: images.get(frame), ...contentOf(frame) };
    if (Object.keys(shown).some((key) => shown[key] !== state.shown?.[key])) set({ shown });
  }
  fetchWhatIsMissing();
}

export function startPrefetch(redraw) {
  on("recording", ({ recording }) => {
    [chunks, failed, lastArrived] = [new Map(), new Set(), null];
    if (
      recording?.id !== state.recording.id ||
      recording.tracks_stamp !== state.recording.tracks_stamp
    ) {
      const old = images;
      [images, requested, busy] = [new Map(), new Set(), { now: 0, ahead: 0, behind: 0 }];
      set({ shown: null });
      old?.forEach(({ bitmap }) => bitmap.close());
    }
  });
  on("recording frame playing speed boost", ({ frame }) => {
    const isStep = Math.abs(state.frame - frame) <= 100 && !state.playing;
    direction = isStep ? Math.sign(state.frame - frame) || direction : 1;
    queueMicrotask(refresh); // once the camera has reacted to the same change
  });
  camera.moved = () => {
    redraw();
    queueMicrotask(refresh);
  };
}
