// Playback. It waits for each image, so that tracks are never drawn on the wrong frame.

import { $, formatTime, make } from "./dom.js";
import { clamp, on, seek, set, state } from "./state.js";
import { isReady, playingRate, stride } from "./prefetch.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4, 8, 16];

let dueAt = 0;
let request = 0;

const bounds = () => state.range ?? [0, state.recording.frames - 1];

function tick(now) {
  request = requestAnimationFrame(tick);
  const [first, last] = bounds();
  if (state.frame >= last && !state.range) return set({ playing: false });
  const next = state.frame >= last ? first : Math.min(state.frame + stride(), last);
  if (now < dueAt || !isReady(state.frame)) return;
  const period = (1000 * stride()) / (state.speed * playingRate());
  dueAt = Math.max(dueAt + period, now + period / 4);
  seek(next);
}

export function togglePlaying() {
  const [first, last] = bounds();
  if (!state.playing && (state.frame >= last || state.frame < first)) seek(first);
  set({ playing: !state.playing });
}

export function step(frames) {
  set({ playing: false });
  // A held key must not get far ahead of the images.
  if (Math.abs(frames) > 1 || Math.abs(state.frame - (state.shown?.frame ?? state.frame)) < 12)
    seek(state.frame + frames);
}

export function changeSpeed(steps) {
  set({ speed: SPEEDS[clamp(SPEEDS.indexOf(state.speed) + steps, 0, SPEEDS.length - 1)] });
}

export function startPlayer() {
  $("speed").append(
    ...SPEEDS.map((speed) => make("option", { value: speed, selected: speed === 1 }, `${speed}×`)),
  );
  $("speed").onchange = () => set({ speed: Number($("speed").value) });
  $("frame").onfocus = () => {
    set({ playing: false }); // or each frame would replace what is typed
    $("frame").select();
  };
  $("frame").onchange = () => {
    if ($("frame").value) seek($("frame").valueAsNumber);
    $("frame").value = state.frame;
  };
  on("speed", () => ($("speed").value = state.speed));
  on("playing", () => {
    $("play").textContent = state.playing ? "Pause" : "Play";
    cancelAnimationFrame(request);
    if (state.playing) request = requestAnimationFrame(tick);
  });
  on("frame recording", () => {
    const seconds = state.recording.time_s[state.frame];
    Object.assign($("frame"), { value: state.frame, max: state.recording.frames - 1 });
    $("time").textContent = Number.isNaN(seconds) ? "" : formatTime(seconds);
  });
}
