"use strict";

const BLUE = "#0072B2", ORANGE = "#E69F00", GREY = "#5a6672";
const element = (id) => document.getElementById(id);
const put = (id, text) => { element(id).textContent = text; };
const amount = (value, unit, digits = 0) => (value == null ? "–" : `${value.toFixed(digits)} ${unit}`);

function blank(id) {
  const canvas = element(id), pen = canvas.getContext("2d");
  pen.clearRect(0, 0, canvas.width, canvas.height);
  pen.font = "24px system-ui, sans-serif";
  return pen;
}

// A point that is null lifts the pen.
function line(pen, points, colour, width, dashes = []) {
  pen.beginPath();
  points.forEach((point, i) => point && (points[i - 1] ? pen.lineTo(...point) : pen.moveTo(...point)));
  Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round" });
  pen.setLineDash(dashes);
  pen.stroke();
}

function dot(pen, [x, y], radius) {
  pen.beginPath();
  pen.arc(x, y, radius, 0, 2 * Math.PI);
  pen.fillStyle = ORANGE;
  pen.fill();
}

function label(pen, text, x, y, align = "left") {
  Object.assign(pen, { fillStyle: GREY, textAlign: align });
  pen.fillText(text, x, y);
}

function round(most) {
  const power = 10 ** Math.floor(Math.log10(most));
  return power * [5, 2, 1].find((step) => step * power <= most);
}

async function drawPicture(state) {
  const image = new Image(), canvas = element("picture"), [width, height] = state.size;
  image.src = state.picture;
  await image.decode();
  Object.assign(canvas, { width: image.width, height: image.height });
  const pen = canvas.getContext("2d"), thin = width / 400;
  pen.drawImage(image, 0, 0);
  if (!state.half_region) return;
  // (0, 0) is the centre of the first pixel.
  pen.scale(image.width / width, image.height / height);
  pen.translate(0.5, 0.5);
  const [across, down] = state.half_region, corners = [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]];
  const region = corners.map(([x, y]) => [(width - 1) / 2 + x * across, (height - 1) / 2 + y * down]);
  line(pen, region, BLUE, thin, [4 * thin, 4 * thin]);
  if (state.midline) line(pen, state.midline, "#56B4E9", 1.5 * thin);
  if (state.centre) dot(pen, state.centre, 3 * thin);
}

function drawPath(history) {
  const pen = blank("path"), { width, height } = pen.canvas;
  const seen = history.filter((row) => row[1] != null);
  if (!seen.length) return;
  const [xs, ys] = [1, 2].map((column) => seen.map((row) => row[column]));
  const span = (values) => Math.max(...values) - Math.min(...values) + 1000;
  const middle = (values) => (Math.max(...values) + Math.min(...values)) / 2;
  const scale = 0.9 * Math.min(width / span(xs), height / span(ys)), x0 = middle(xs), y0 = middle(ys);
  const points = seen.map(([, x, y]) => [width / 2 + (x - x0) * scale, height / 2 + (y - y0) * scale]);
  line(pen, points, BLUE, 3);
  dot(pen, points.at(-1), 8);
  const bar = round(width / 4 / scale);
  line(pen, [[20, height - 16], [20 + bar * scale, height - 16]], GREY, 4);
  label(pen, `${bar / 1000} mm`, 20, height - 28);
}

function drawSpeed(history, now) {
  const pen = blank("speed"), { width, height } = pen.canvas, start = Math.max(now - 60, 0);
  const recent = history.filter((row) => row[0] >= start);
  const top = 1.1 * Math.max(200, ...recent.map((row) => row[3]));
  const place = (time, speed) => [70 + ((time - start) / 60) * (width - 110), (height - 40) * (1 - speed / top)];
  for (let speed = 0; speed < 0.95 * top; speed += round(top / 2.5)) {
    line(pen, [place(start, speed), place(start + 60, speed)], "#dfe4e9", 2);
    label(pen, speed, 60, place(0, speed)[1] + 8, "right");
  }
  for (let time = Math.ceil(start / 10) * 10; time <= start + 60; time += 10) {
    label(pen, `${time} s`, place(time, 0)[0], height - 10, "center");
  }
  line(pen, recent.map(([time, , , speed]) => (speed == null ? null : place(time, speed))), BLUE, 3);
}

async function show(state) {
  put("name", state.name);
  if (state.picture) await drawPicture(state);
  if (!state.history) return put("status", "Waiting for a whole worm. Bring one into the picture and into focus.");
  put("status", ["Following", state.status, state.light && "the light is on"].filter(Boolean).join(": "));
  put("time", `${state.time_s.toFixed(0)} of ${state.duration_s} s`);
  put("speed-mean", amount(state.means.moving_speed_mean, "µm/s"));
  put("amplitude-mean", amount(state.means.sinusoidal_amplitude_mean, "µm"));
  put("latency", amount(state.latency_ms, "ms", 1));
  put("moves", state.moves);
  put("dropped", state.dropped);
  drawPath(state.history);
  drawSpeed(state.history, state.time_s);
}

async function poll() {
  const answer = await fetch("state").catch(() => null);
  if (!answer?.ok) {
    element("stop").disabled = true;
    return put("status", "The run has ended. The terminal says where its results are.");
  }
  await show(await answer.json());
  setTimeout(poll, 80);
}

element("stop").onclick = () => fetch("stop", { method: "POST", body: "{}" });
poll();
