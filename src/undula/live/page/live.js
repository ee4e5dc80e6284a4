"use strict";

const BLUE = "#0072B2", ORANGE = "#E69F00", GREY = "#5a6672";
const element = (id) => document.getElementById(id);
const setText = (id, text) => { element(id).textContent = text; };
const withUnit = (value, unit, digits = 0) => (value == null ? "–" : `${value.toFixed(digits)} ${unit}`);

function clearedContext(id) {
  const canvas = element(id), context = canvas.getContext("2d");
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.font = "24px system-ui, sans-serif";
  return context;
}

// A null point leaves a gap in the line.
function line(context, points, colour, width, dashes = []) {
  context.beginPath();
  points.forEach((point, i) => point && (points[i - 1] ? context.lineTo(...point) : context.moveTo(...point)));
  Object.assign(context, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  context.setLineDash(dashes);
  context.stroke();
}

function dot(context, [x, y], radius) {
  context.beginPath();
  context.arc(x, y, radius, 0, 2 * Math.PI);
  context.fillStyle = ORANGE;
  context.fill();
}

function label(context, text, x, y, align = "left") {
  Object.assign(context, { fillStyle: GREY, textAlign: align });
  context.fillText(text, x, y);
}

// The largest of 1, 2 and 5 times a power of ten that is at most `most`.
function roundDown(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [5, 2, 1].find((step) => step * power <= most);
}

async function drawImage(state) {
  const image = new Image(), canvas = element("image"), [width, height] = state.size;
  image.src = state.image;
  await image.decode();
  Object.assign(canvas, { width: image.width, height: image.height });
  const context = canvas.getContext("2d"), thin = width / 400;
  context.drawImage(image, 0, 0);
  if (!state.half_region) return;
  // (0, 0) is the centre of the first pixel.
  context.scale(image.width / width, image.height / height);
  context.translate(0.5, 0.5);
  const [across, down] = state.half_region, corners = [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]];
  const region = corners.map(([x, y]) => [(width - 1) / 2 + x * across, (height - 1) / 2 + y * down]);
  line(context, region, BLUE, thin, [4 * thin, 4 * thin]);
  if (state.midline) line(context, state.midline, "#56B4E9", 1.5 * thin);
  if (state.centre) dot(context, state.centre, 3 * thin);
}

function drawPath(history) {
  const context = clearedContext("path"), { width, height } = context.canvas;
  const seen = history.filter((row) => row[1] != null);
  if (!seen.length) return;
  const [xs, ys] = [1, 2].map((column) => seen.map((row) => row[column]));
  const span = (values) => Math.max(...values) - Math.min(...values) + 1000;
  const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
  const scale = 0.9 * Math.min(width / span(xs), height / span(ys)), x0 = middle(xs), y0 = middle(ys);
  const points = seen.map(([, x, y]) => [width / 2 + (x - x0) * scale, height / 2 + (y - y0) * scale]);
  line(context, points, BLUE, 3);
  dot(context, points.at(-1), 8);
  const bar = roundDown(width / 4 / scale);
  line(context, [[20, height - 16], [20 + bar * scale, height - 16]], GREY, 4);
  label(context, `${bar / 1000} mm`, 20, height - 28);
}

function drawSpeed(history, now) {
  const context = clearedContext("speed"), { width, height } = context.canvas, start = Math.max(now - 60, 0);
  const recent = history.filter((row) => row[0] >= start);
  const top = 1.1 * Math.max(200, ...recent.map((row) => row[3]));
  const toCanvas = (time, speed) => [70 + ((time - start) / 60) * (width - 110), (height - 40) * (1 - speed / top)];
  for (let speed = 0; speed < 0.95 * top; speed += roundDown(top / 2.5)) {
    line(context, [toCanvas(start, speed), toCanvas(start + 60, speed)], "#dfe4e9", 2);
    label(context, speed, 60, toCanvas(0, speed)[1] + 8, "right");
  }
  for (let time = Math.ceil(start / 10) * 10; time <= start + 60; time += 10) {
    label(context, `${time} s`, toCanvas(time, 0)[0], height - 10, "center");
  }
  line(context, recent.map(([time, , , speed]) => (speed == null ? null : toCanvas(time, speed))), BLUE, 3);
}

async function show(state) {
  setText("name", state.name);
  if (state.image) await drawImage(state);
  if (!state.history) return setText("status", "Waiting for a whole worm. Bring one into the image and into focus.");
  setText("status", ["Following", state.status, state.light && "the light is on"].filter(Boolean).join(": "));
  setText("time", `${state.time_s.toFixed(0)} of ${state.duration_s} s`);
  setText("speed-mean", withUnit(state.means.moving_speed_mean, "µm/s"));
  setText("amplitude-mean", withUnit(state.means.sinusoidal_amplitude_mean, "µm"));
  setText("latency", withUnit(state.latency_ms, "ms", 1));
  setText("moves", state.moves);
  setText("dropped", state.dropped);
  drawPath(state.history);
  drawSpeed(state.history, state.time_s);
}

async function poll() {
  const answer = await fetch("state").catch(() => null);
  if (!answer?.ok) {
    element("stop").disabled = true;
    return setText("status", "The run has ended. The terminal says where its results are.");
  }
  await show(await answer.json());
  setTimeout(poll, 80);
}

element("stop").onclick = () => fetch("stop", { method: "POST", body: "{}" });
poll();
