// Sample frames with their overlay, as SVG in the pixel coordinates of the full frame.

const SVG = "http://www.w3.org/2000/svg";
const MAX_NUMBERED = 100;
const OVERLAY_NAMES = {
  midline: "midline",
  head: "head",
  flagged: "flagged midline",
  no_midline: "no midline",
  well: "well",
  lawn: "lawn",
  region: "named region",
};

// Children that are strings become text nodes, so users' text is never parsed as markup.
function filled(node, attributes = {}, ...children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const element = (tag, ...rest) => filled(document.createElement(tag), ...rest);
const shape = (tag, ...rest) => filled(document.createElementNS(SVG, tag), ...rest);

// The x (axis 0) or y (axis 1) values of a line stored as x0, y0, x1, y1...
const along = (line, axis) => line.filter((_, index) => index % 2 === axis);

// Buttons of which one is pressed. `show` is called at once for the item at `first`.
function choices(items, label, show, first = 0) {
  const buttons = items.map((item) => element("button", { type: "button" }, label(item)));
  const choose = (index) => {
    buttons.forEach((button, other) => button.setAttribute("aria-pressed", other === index));
    show(items[index]);
  };
  buttons.forEach((button, index) => button.addEventListener("click", () => choose(index)));
  choose(first);
  return buttons;
}

function wormShapes({ kind, line }, ringRadius, headRadius) {
  const [cx, cy] = line;
  if (kind === "no_midline") return [shape("circle", { class: kind, cx, cy, r: ringRadius })];
  return [
    shape("polyline", { class: kind, points: line.join(" ") }),
    shape("circle", { class: "head", cx, cy, r: headRadius }),
  ];
}

function svgImage({ box, jpeg }, description, marks, strokePx) {
  const [x, y, width, height] = box;
  const href = `data:image/jpeg;base64,${jpeg}`;
  return shape(
    "svg",
    { viewBox: box.join(" "), role: "img", "aria-label": description },
    shape("image", { x, y, width, height, href, preserveAspectRatio: "none" }),
    shape("g", { class: "marks", style: `--stroke:${strokePx}px` }, ...marks),
  );
}

// A well's name is in the top left corner of its box, and a region's beside its middle.
function labelPosition(kind, line, size) {
  const [x, y] = [along(line, 0), along(line, 1)];
  const top = Math.min(...y);
  return [Math.min(...x) + size / 4, (kind === "well" ? top + size : (top + Math.max(...y)) / 2)];
}

function wholeFrame(frame, regions) {
  const [left, top, width, height] = frame.box;
  const dot = Math.max(width, height) / 640; // About one pixel of the screen.
  const size = 12 * dot;
  const text = (x, y, words) =>
    shape("text", {
      x: Math.max(left, Math.min(x, left + width - 0.65 * size * words.length)),
      y: Math.max(y, top + size),
      "font-size": size,
    }, words);
  const marks = (frame.outline_shift ? regions : []).flatMap(({ kind, name, outline }) => {
    const line = outline.map((value, index) => value + frame.outline_shift[index % 2]);
    const label = text(...labelPosition(kind, line, size), name);
    return [shape("polygon", { class: kind, points: line.join(" ") }), ...(kind === "lawn" ? [] : [label])];
  });
  const ring = Math.max(0.4 * frame.worm_px, 3 * dot);
  const head = Math.min(Math.max(frame.worm_px / 30, 1.3 * dot), 4.5 * dot);
  for (const worm of frame.worms) {
    marks.push(...wormShapes(worm, ring, head));
    if (frame.worms.length > MAX_NUMBERED) continue;
    const gap = worm.kind === "no_midline" ? 0.8 * ring : 3 * dot;
    const [x, y] = [Math.max(...along(worm.line, 0)), Math.min(...along(worm.line, 1))];
    marks.push(text(x + gap, y - gap, String(worm.id)));
  }
  const drawn = frame.worms.length < frame.count ? `, of which ${frame.worms.length} are drawn` : "";
  const caption = `${frame.count} worm${frame.count === 1 ? "" : "s"} in frame ${frame.frame}${drawn}`;
  return element(
    "figure",
    { class: "view" },
    svgImage(frame, caption, marks, frame.worm_px / dot > 60 ? 2 : 1.3),
    element("figcaption", { class: "quiet" }, caption),
  );
}

function closeUps(frame) {
  const count = frame.close_ups.length;
  const columns = count === 1 ? 1 : count <= 4 ? 2 : count <= 9 ? 3 : 4;
  const figures = frame.close_ups.map((closeUp) => {
    const caption = `Track ${closeUp.worm.id}${closeUp.flags ? `: ${closeUp.flags}` : ""}`;
    const marks = wormShapes(closeUp.worm, 0.5 * frame.worm_px, (closeUp.box[2] * (2 + columns)) / 250);
    const image = svgImage(closeUp, caption, marks, columns > 2 ? 1.5 : 2);
    return element("figure", {}, image, element("figcaption", {}, caption));
  });
  return element("div", { class: "close-ups", style: `--columns:${columns}` }, ...figures);
}

function legendEntry(kind) {
  const mark = ["head", "no_midline"].includes(kind)
    ? shape("circle", { class: kind, cx: 11, cy: 8, r: kind === "head" ? 3.5 : 5 })
    : shape("polyline", { class: kind, points: "2 8 20 8" });
  const swatch = shape("svg", { class: "marks", viewBox: "0 0 22 16" }, mark);
  return element("span", { class: "key" }, swatch, OVERLAY_NAMES[kind]);
}

const frameLabel = ({ frame, time_s }) => (time_s === null ? `Frame ${frame}` : `${Number(time_s.toFixed(1))} s`);

function overlayControls(container, { frames, regions }) {
  if (!frames.some((frame) => frame.count)) return [];
  const toggle = element("input", { type: "checkbox", checked: "" });
  toggle.addEventListener("change", () => container.classList.toggle("unmarked", !toggle.checked));
  container.classList.remove("unmarked");
  const kinds = new Set(["midline", "head", "flagged", "no_midline", ...regions.map((r) => r.kind)]);
  return [element("label", {}, toggle, " Show overlay"), ...[...kinds].map(legendEntry)];
}

// One frame at a time, with buttons for the others.
function drawFrames(container, data) {
  const sample = element("div", { class: "sample" });
  const show = (frame) =>
    sample.replaceChildren(wholeFrame(frame, data.regions), ...(frame.count ? [closeUps(frame)] : []));
  const buttons = choices(data.frames, frameLabel, show, Math.floor(data.frames.length / 2));
  container.append(element("div", { class: "toolbar" }, ...buttons, ...overlayControls(container, data)), sample);
}

// All frames side by side. A click gives one the whole width.
function drawAllFrames(container, data) {
  const columns = data.frames.map((frame) =>
    element("div", {}, element("b", {}, frameLabel(frame)), wholeFrame(frame, data.regions), closeUps(frame)));
  for (const column of columns) column.querySelector(".view").onclick = () => column.classList.toggle("large");
  container.append(element("div", { class: "toolbar" }, ...overlayControls(container, data)), element("div", { class: "samples" }, ...columns));
}

// The report's first row of worms. A close-up's width is proportional to its size on the plate.
function drawGallery(container) {
  const worms = JSON.parse(container.nextElementSibling.textContent);
  const largest = Math.max(...worms.map((each) => each.side_um));
  for (const closeUp of worms) {
    const image = svgImage(closeUp, closeUp.name, wormShapes(closeUp.worm, 0, closeUp.box[2] / 40), 1.5);
    const style = `--size:${closeUp.side_um / largest}`;
    container.append(element("a", { href: `#recording-${closeUp.index}`, style }, image, element("span", {}, closeUp.name)));
  }
}
document.querySelectorAll("#gallery").forEach(drawGallery);
