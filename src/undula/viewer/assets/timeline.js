// The timeline: lanes on one axis of frames, the playhead and the range, and the mouse on them.

import {
  drawAxis,
  drawBehaviour,
  drawBends,
  drawSpeed,
  drawStimuli,
  drawTracks,
  readOut,
  stackTracks,
  xOf,
} from "./lanes.js";
import { $, contextOf, throttledDraw } from "./dom.js";
import { clamp, on, seek, select, set, state } from "./state.js";

const GUTTER_PX = 84;
const AXIS_PX = 18;
const LANE_HEIGHTS = [0.17, 0.2, 0.23, 0.4];
const MIN_FRAMES = 20;

const canvas = $("timeline");
const lanes = document.createElement("canvas"); // drawn only when more than the playhead changes
const view = { first: 0, count: 1 };
let [areLanesStale, trackRows, hover] = [true, 0, null];

const redraw = throttledDraw(draw);

function redrawLanes() {
  areLanesStale = true;
  redraw();
}

function boxes() {
  const across = { left: GUTTER_PX, width: Math.max(canvas.clientWidth - GUTTER_PX - 10, 1) };
  const room = canvas.clientHeight - AXIS_PX - 4;
  let top = AXIS_PX;
  const below = LANE_HEIGHTS.map((fraction) => ({
    ...across,
    top: (top += fraction * room) - fraction * room,
    height: fraction * room - 4,
  }));
  return [{ ...across, top: 0, height: AXIS_PX }, ...below];
}

function draw() {
  if (!state.recording) return;
  const [all, width, height] = [boxes(), canvas.clientWidth, canvas.clientHeight];
  const [axis] = all;
  if (areLanesStale) {
    const context = contextOf(lanes, width, height);
    context.fillStyle = "#14181d";
    for (const box of all.slice(1)) context.fillRect(box.left, box.top, box.width, box.height);
    [drawAxis, drawTracks, drawBends, drawSpeed, drawBehaviour].forEach((lane, index) =>
      lane(context, all[index], view, trackRows),
    );
    drawStimuli(context, axis, view, height - 8);
    areLanesStale = false;
  }
  const context = contextOf(canvas);
  context.drawImage(lanes, 0, 0, width, height);
  const fill = (colour, left, right, top = 0, bottom = height - 8) => {
    [left, right] = [left, right].map((x) => clamp(x, axis.left, axis.left + axis.width));
    context.fillStyle = colour;
    context.fillRect(left, top, right - left, bottom - top);
  };
  if (state.range) {
    const [left, right] = [xOf(state.range[0], axis, view), xOf(state.range[1] + 1, axis, view)];
    fill("#ffffff24", left, right);
    for (const x of [left, right - 1]) fill("#fffa", x, x + 1);
  }
  const whole = { first: 0, count: state.recording.frames };
  if (view.count < whole.count) {
    const left = xOf(view.first, axis, whole);
    fill(
      "#9aa7b4",
      left,
      Math.max(xOf(view.first + view.count, axis, whole), left + 4),
      height - 6,
      height - 3,
    );
  }
  const x = xOf(state.frame + 0.5, axis, view);
  fill("white", x - 1, x + 1);
  if (hover !== null) {
    const [words, cursor] = [readOut(hover), xOf(hover + 0.5, axis, view)];
    const room = context.measureText(words).width + 12;
    const left = clamp(cursor - room / 2, axis.left, axis.left + axis.width - room);
    fill("#fff6", cursor - 0.5, cursor + 0.5);
    fill("#29313b", left, left + room, 0, AXIS_PX);
    context.fillStyle = "white";
    context.fillText(words, left + 6, 13);
  }
  canvas.dataset.track = state.traces?.track.id ?? "";
}

function show(first, count) {
  const { frames } = state.recording;
  view.count = clamp(count, Math.min(MIN_FRAMES, frames), frames);
  view.first = clamp(first, 0, frames - view.count);
  redrawLanes();
}

export function zoomTimeline(factor, centre = state.frame) {
  const count = clamp(view.count * factor, MIN_FRAMES, state.recording.frames);
  show(centre - ((centre - view.first) * count) / view.count, count);
}

function frameUnder({ offsetX }) {
  const [{ left, width }] = boxes();
  const frame = Math.floor(view.first + clamp((offsetX - left) / width, 0, 1) * view.count);
  return Math.min(frame, state.recording.frames - 1);
}

function trackUnder(event) {
  const [{ top, height }, frame] = [boxes()[1], frameUnder(event)];
  const wanted = Math.floor(((event.offsetY - top) / height) * trackRows);
  return state.recording.tracks.find(
    ({ row, first, last }) => row === wanted && first <= frame && frame <= last,
  );
}

function listenToMouse() {
  let press = null;
  canvas.onpointerdown = (event) => {
    if (!state.recording || event.button || event.offsetX < GUTTER_PX - 4) return;
    canvas.setPointerCapture(event.pointerId);
    press = {
      frame: frameUnder(event),
      x: event.offsetX,
      marksRange: event.shiftKey,
      track: trackUnder(event),
    };
    set({ playing: false });
    if (!press.marksRange) seek(press.frame);
  };
  canvas.onpointermove = (event) => {
    if (!state.recording) return;
    const frame = frameUnder(event);
    hover = event.offsetX < GUTTER_PX ? null : frame;
    redraw();
    if (!press || !(press.hasMoved ||= Math.abs(event.offsetX - press.x) > 2)) return;
    if (press.marksRange)
      set({ range: [Math.min(frame, press.frame), Math.max(frame, press.frame)] });
    seek(frame);
  };
  canvas.onpointerup = () => {
    if (press?.track && !press.hasMoved) select(press.track.id, press.marksRange);
    press = null;
  };
  canvas.onpointerleave = () => {
    hover = null;
    redraw();
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    if (!state.recording) return;
    const [across, along] = [event.deltaX, event.deltaY].map(
      (delta) => delta * (event.deltaMode ? 30 : 1),
    );
    if (event.shiftKey || Math.abs(across) > Math.abs(along))
      show(view.first + ((across || along) * view.count) / 800, view.count);
    else zoomTimeline(Math.exp(along / 300), frameUnder(event));
  };
}

export function startTimeline() {
  listenToMouse();
  new ResizeObserver(redrawLanes).observe(canvas);
  on("recording", ({ recording }) => {
    trackRows = stackTracks(state.recording.tracks);
    const isSame = recording?.id === state.recording.id;
    show(isSame ? view.first : 0, isSame ? view.count : Infinity);
  });
  on("frame", () => {
    const isOut = state.frame < view.first || state.frame >= view.first + view.count;
    if (isOut) show(state.frame - view.count * (state.playing ? 0.1 : 0.5), view.count);
  });
  on("selected traces", redrawLanes);
  on("frame range", redraw);
}
