// The lanes of the timeline. Each draws into `box`, whose columns stand for the frames in `view`.

import { formatTime, formatNumber, roundUp } from "./dom.js";
import { clamp, colourOf, lengthUnit, state } from "./state.js";

const QUIET = "#9aa7b4";
const BEND_COLOURS = [
  [86, 180, 233],
  [230, 159, 0],
];
const BEHAVIOUR_COLOURS = ["#3d8fc4", "#6b7682", "#ff7a33", "#ff7a33", "#f0e442", "#e58fc0"];
const EVENT_ROWS = ["Travel", "Reversal", "Omega turn", "Pirouette", "Flagged"];

export const xOf = (frame, box, view) => box.left + ((frame - view.first) / view.count) * box.width;

function text(context, words, x, y, align = "left", colour = QUIET) {
  Object.assign(context, { fillStyle: colour, textAlign: align, textBaseline: "middle" });
  context.fillText(words, x, y);
}

/** Calls `visit` with each pixel column and the rows of the traces that it covers. */
function eachColumn(box, view, visit) {
  const { track, speed } = state.traces;
  for (let column = 0; column < box.width; column++) {
    const [from, to] = [column, column + 1].map(
      (x) => Math.floor(view.first + (x / box.width) * view.count) - track.first,
    );
    const [start, end] = [Math.max(from, 0), Math.min(Math.max(to, from + 1), speed.length)];
    if (start < end) visit(column, start, end);
  }
}

/** The first frame at or after a time. */
function frameAt(seconds) {
  const times = state.recording.time_s;
  let [low, high] = [0, times.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (times[middle] < seconds - 1e-6) low = middle + 1;
    else high = middle;
  }
  return low;
}

export function drawAxis(context, box, view) {
  const { time_s, frames } = state.recording;
  const ends = [Math.floor(view.first), Math.min(Math.ceil(view.first + view.count), frames) - 1];
  const isTimed = time_s[ends[1]] > time_s[ends[0]];
  const [from, to] = isTimed ? ends.map((frame) => time_s[frame]) : ends;
  const least = Math.max(((to - from) * 75) / box.width, isTimed ? 0.01 : 1);
  const step =
    (isTimed && least > 10 && [15, 30, 60, 120, 300, 600, 1800, 3600].find((s) => s >= least)) ||
    roundUp(least);
  text(context, isTimed ? "Time" : "Frame", 8, box.top + box.height / 2);
  for (let tick = Math.ceil(from / step) * step; tick <= to; tick += step) {
    const x = xOf((isTimed ? frameAt(tick) : tick) + 0.5, box, view);
    if (x < box.left || x > box.left + box.width - 34) continue;
    text(
      context,
      isTimed ? formatTime(tick, step < 0.1 ? 2 : step < 1 ? 1 : 0) : tick,
      x + 4,
      box.top + box.height / 2,
    );
    context.fillRect(Math.round(x), box.top + 3, 1, box.height - 4);
  }
}

/** The first and last frame of each stimulus within the recording. A tap has one frame. */
function stimulusFrames() {
  const { stimuli, time_s, frames } = state.recording;
  const spans = stimuli.map(([start, end]) => [
    frameAt(start),
    Math.max(frameAt(end) - 1, frameAt(start)),
  ]);
  return time_s[frames - 1] >= 0 ? spans.filter(([first]) => first < frames) : [];
}

/** Marks each stimulus across all lanes, down to `bottom`. */
export function drawStimuli(context, axis, view, bottom) {
  for (const [first, last] of stimulusFrames()) {
    if (last < view.first || first >= view.first + view.count) continue;
    const [left, right] = [first, last + 1].map((frame) =>
      clamp(xOf(frame, axis, view), axis.left, axis.left + axis.width),
    );
    context.fillStyle = "#f0e44222";
    context.fillRect(left, axis.height, right - left, bottom - axis.height);
    context.fillStyle = "#f0e442";
    context.fillRect(left, axis.height - 3, Math.max(right - left, 3), 3);
    context.fillRect(left, axis.height, 1, bottom - axis.height);
  }
}

/** Gives each track a row, reusing those of tracks that have ended. Returns the count of rows. */
export function stackTracks(tracks) {
  const ends = [];
  for (const track of tracks.toSorted((a, b) => a.first - b.first)) {
    const free = ends.findIndex((end) => end < track.first);
    track.row = free < 0 ? ends.length : free;
    ends[track.row] = track.last;
  }
  return ends.length;
}

export function drawTracks(context, box, view, rows) {
  text(context, "Tracks", 8, box.top + box.height / 2);
  const height = box.height / Math.max(rows, 1);
  const bar = ({ id, first, last, row }, isSelected) => {
    const [left, right] = [first, last + 1].map((frame) =>
      clamp(xOf(frame, box, view), box.left, box.left + box.width),
    );
    if (right <= left) return;
    const thickness = Math.max(height > 3 ? height - 1 : height, isSelected ? 3 : 0);
    context.fillStyle = colourOf(id) + (isSelected ? "" : "50");
    context.fillRect(left, box.top + row * height, Math.max(right - left - 1, 1), thickness);
    if (height > 11 && right - left > 24)
      text(
        context,
        id,
        left + 4,
        box.top + (row + 0.5) * height,
        "left",
        isSelected ? "black" : "white",
      );
  };
  for (const track of state.recording.tracks) bar(track, false);
  for (const id of state.selected) bar(state.recording.byId.get(id), true);
}

export function drawBends(context, box, view) {
  text(context, "Bends", 8, box.top + box.height / 2);
  text(context, "head", box.left - 5, box.top + 6, "right");
  text(context, "tail", box.left - 5, box.top + box.height - 6, "right");
  if (!state.traces) return;
  const { bends, points } = state.traces;
  const image = new ImageData(box.width, points);
  eachColumn(box, view, (column, start, end) => {
    // One frame of many, as a mean would cancel the waves.
    const row = (start + end - 1) >> 1;
    for (let point = 0; point < points; point++) {
      const bend = bends[row * points + point];
      const colour =
        bend === -128 ? [70, 78, 88, 255] : [...BEND_COLOURS[+(bend > 0)], 2.4 * Math.abs(bend)];
      image.data.set(colour, 4 * (point * box.width + column));
    }
  });
  const sheet = new OffscreenCanvas(box.width, points);
  sheet.getContext("2d").putImageData(image, 0, 0);
  context.drawImage(sheet, box.left, box.top, box.width, box.height);
}

export function drawSpeed(context, box, view) {
  const middle = box.top + box.height / 2;
  text(context, "Speed", 8, middle - 6);
  text(context, `${lengthUnit().unit}/s`, 8, middle + 7);
  if (!state.traces) return;
  const { speed, is_signed, track } = state.traces;
  const every = Math.ceil(speed.length / 4000);
  const sizes = speed
    .filter((value, row) => row % every === 0 && !Number.isNaN(value))
    .map(Math.abs)
    .sort();
  if (!sizes.length) {
    const why = state.recording.calibration.fps
      ? "The speed of this track is unknown."
      : "Speed and behaviour need a frame rate: give --fps.";
    return text(context, why, box.left + 8, middle);
  }
  const top = Number((1.15 * sizes[Math.floor(0.99 * sizes.length)] || 1).toPrecision(2));
  const bottom = is_signed ? -top : 0;
  const yOf = (value) =>
    box.top + ((top - clamp(value, bottom, top)) / (top - bottom)) * box.height;
  text(context, formatNumber(top), box.left - 5, box.top + 6, "right");
  text(
    context,
    formatNumber(bottom).replace("-", "−"),
    box.left - 5,
    box.top + box.height - 6,
    "right",
  );
  context.fillStyle = "#4a5561";
  context.fillRect(box.left, Math.round(yOf(0)), box.width, 1);
  context.beginPath();
  let isDown = false;
  let last = -1;
  eachColumn(box, view, (column, start, end) => {
    if (start === last) return;
    last = start;
    let [low, high] = [Infinity, -Infinity];
    for (let row = start; row < end; row++) {
      if (speed[row] < low) low = speed[row];
      if (speed[row] > high) high = speed[row];
    }
    const x = Math.min(
      box.left + column + Math.max(box.width / view.count, 1) / 2,
      box.left + box.width,
    );
    if (low <= high) context[isDown ? "lineTo" : "moveTo"](x, yOf(low));
    if (low < high) context.lineTo(x, yOf(high));
    isDown = low <= high;
  });
  Object.assign(context, { strokeStyle: colourOf(track.id), lineWidth: 1.3, lineJoin: "round" });
  context.stroke();
}

export function drawBehaviour(context, box, view) {
  const height = box.height / EVENT_ROWS.length;
  context.font = "10px system-ui, sans-serif";
  EVENT_ROWS.forEach((name, row) => text(context, name, 8, box.top + (row + 0.5) * height));
  if (!state.traces) return;
  const { behaviour, flags } = state.traces;
  const paint = (column, row, colour) => {
    context.fillStyle = colour;
    context.fillRect(box.left + column, box.top + row * height + 1, 1, height - 2);
  };
  eachColumn(box, view, (column, start, end) => {
    // Brief events must not vanish between columns.
    let [events, flagged] = [behaviour[(start + end - 1) >> 1] & 7, 0];
    for (let row = start; row < end; row++)
      [events, flagged] = [events | (behaviour[row] & ~7), flagged | flags[row]];
    BEHAVIOUR_COLOURS.forEach(
      (colour, bit) => events & (1 << bit) && paint(column, Math.max(bit - 2, 0), colour),
    );
    if (flagged) paint(column, 4, "#c9d2db");
  });
}

/** What the lanes show at one frame, in words. */
export function readOut(frame) {
  const { time_s, behaviours, flags } = state.recording;
  const words = [`frame ${frame}`, time_s[frame] >= 0 && formatTime(time_s[frame])];
  const stimulus = stimulusFrames().findIndex(([first, last]) => first <= frame && frame <= last);
  if (stimulus >= 0) words.push(`stimulus ${stimulus + 1}`);
  const row = frame - state.traces?.track.first;
  if (row >= 0 && row < state.traces.speed.length) {
    const { speed, behaviour } = state.traces;
    words.push(!Number.isNaN(speed[row]) && `${formatNumber(speed[row])} ${lengthUnit().unit}/s`);
    words.push(...behaviours.filter((_, bit) => behaviour[row] & (1 << bit)));
    words.push(...flags.filter(([bit]) => state.traces.flags[row] & bit).map(([, name]) => name));
  }
  return words.filter(Boolean).join(" · ");
}
