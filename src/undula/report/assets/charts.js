// The plotly charts.

const BLUE = "#0072B2";
const GREY = "#6b7681";
const INK = "#1d2730";
const COLOURS = [BLUE, "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", INK];

// Plotly reads a few tags and entities in every string, and templates in hover text.
const literal = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const bytes = (packed) => Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));
const floats = (packed) => Array.from(new Float32Array(bytes(packed).buffer));
const overlayColour = (kind) => getComputedStyle(document.body).getPropertyValue(`--${kind}`).trim();

function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

function axis(title, more = {}) {
  return {
    title: { text: literal(title), standoff: 6, font: { size: 12 } },
    automargin: true,
    gridcolor: "#edf0f3",
    zerolinecolor: "#c6ced6",
    exponentformat: "power",
    ...more,
  };
}

function plot(container, traces, layout) {
  container.style.height = `${layout.height}px`;
  const common = {
    font: { family: "system-ui, sans-serif", size: 11, color: INK },
    margin: { l: 56, r: 12, t: 8, b: 40 },
    showlegend: false,
    hovermode: "closest",
  };
  const config = {
    responsive: true,
    displaylogo: false,
    modeBarButtons: [["toImage", "resetScale2d"]],
    toImageButtonOptions: { format: "svg", filename: container.dataset.title ?? "undula" },
  };
  Plotly.react(container, traces, { ...common, ...layout }, config);
}

function band(x0, x1, fillcolor) {
  return { type: "rect", yref: "paper", x0, x1, y0: 0, y1: 1, fillcolor, line: { width: 0 }, layer: "below" };
}
const stimulusBands = (stimuli) => stimuli.map(([start, end]) => band(start, end, "#F0E44266"));
const speedTitle = (data) =>
  `${data.speed_column === "speed" ? "Speed" : "Centroid speed"} (${data.unit}/s)`;

const featureHeight = (study) => 56 + Math.max(44, (study.groups.length > 12 ? 18 : 26) * Math.min(study.groups.length, study.most_groups));

// Each group with the indices of its values. If there are too many groups, only the controls and
// those with the highest and lowest medians.
function groupsToDraw(panel, study) {
  const groups = study.groups.map((group) => ({ ...group, indices: [] }));
  panel.rows.forEach((row, index) => groups[study.group_of[row]].indices.push(index));
  for (const group of groups) group.median = median(group.indices.map((index) => panel.values[index]));
  if (groups.length <= study.most_groups) return groups;
  const controls = groups.filter((group) => group.control).slice(0, study.most_groups >> 1);
  const ranked = groups.filter((group) => !group.control && group.indices.length).sort((a, b) => b.median - a.median);
  const room = study.most_groups - controls.length;
  ranked.splice(room >> 1, ranked.length - room);
  return [...controls, ...ranked];
}

function drawFeature(container, panel, study) {
  container.dataset.title = panel.name;
  const groups = groupsToDraw(panel, study);
  const others = groups.filter((group) => !group.control);
  const colourOf = (group) => (group.control ? GREY : others.length < COLOURS.length ? COLOURS[others.indexOf(group)] : BLUE);
  // Steps of the golden ratio give an even jitter that is the same every time.
  const points = groups.flatMap((group, row) =>
    group.indices.map((index, rank) => ({ index, colour: colourOf(group), y: row + 0.5 * (((0.5 + 0.618 * rank) % 1) - 0.5) })));
  const several = groups.filter((group) => group.indices.length > 1);
  const controls = groups.filter((group) => group.control);
  const shapes = [];
  if (controls.length === 1 && controls[0].indices.length) {
    const x = controls[0].median;
    const line = { color: GREY, width: 1, dash: "dot" };
    shapes.push({ type: "line", yref: "paper", x0: x, x1: x, y0: 0, y1: 1, line, layer: "below" });
  }
  if (groups.length < study.groups.length) {
    const y = controls.length + (others.length >> 1) - 0.5; // where the middle ones are left out
    shapes.push({ type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y, line: { color: GREY, width: 1, dash: "dash" } });
  }
  const unit = ["", "1"].includes(panel.unit) ? "no unit" : panel.unit;
  const dots = {
    x: points.map(({ index }) => panel.values[index]),
    y: points.map(({ y }) => y),
    mode: "markers",
    text: points.map(({ index }) => literal(study.replicates[panel.rows[index]])),
    hovertemplate: "%{text}<br>%{x:.4~g}<extra></extra>",
    marker: {
      size: points.length > 200 ? 4 : 7,
      opacity: 0.75,
      color: points.map(({ colour }) => colour),
    },
  };
  const bars = {
    x: several.map((group) => group.median),
    y: several.map((group) => groups.indexOf(group)),
    mode: "markers",
    text: several.map((group) => `${literal(group.name)}, n = ${group.indices.length}`),
    hovertemplate: "%{text}<br>median %{x:.4~g}<extra></extra>",
    marker: { symbol: "line-ns", size: 13, line: { width: 2, color: INK } },
  };
  const short = (name) => (name.length > 22 ? `${name.slice(0, 10)}…${name.slice(-11)}` : name);
  // Around one repeated value plotly would show a range of 1 either way, whatever its size.
  const [first] = panel.values;
  const range = first && panel.values.every((value) => value === first) ? [Math.min(0, 2 * first), Math.max(0, 2 * first)] : null;
  plot(container, [dots, bars], {
    height: featureHeight(study),
    margin: { l: 8, r: 8, t: 8, b: 40 },
    dragmode: false,
    shapes,
    xaxis: axis(unit, { nticks: 5, tickangle: 0, ...(range && { range }) }),
    yaxis: axis("", {
      tickvals: [...groups.keys()],
      ticktext: groups.map((group) => literal(short(group.name))),
      ticklabelstandoff: 6,
      range: [groups.length - 0.5, -0.5],
      zeroline: false,
    }),
  });
}

function drawPaths(container, { paths, unit }) {
  const [x, y] = [floats(paths.x), floats(paths.y)];
  const hovertemplate = "%{text}<extra></extra>";
  // One trace for each colour: hundreds of traces would be slow.
  const lines = COLOURS.map((color) => (
    { x: [], y: [], text: [], mode: "lines", line: { color, width: 1.3 }, hovertemplate }
  ));
  const ends = { x: [], y: [], text: [], mode: "markers", marker: { color: [], size: 5 }, hovertemplate };
  const add = (trace, ...values) => ["x", "y", "text"].forEach((key, index) => trace[key].push(values[index]));
  let next = 0;
  paths.ids.forEach((id, index) => {
    const line = lines[index % lines.length];
    for (const end = next + paths.counts[index]; next < end; next++) add(line, x[next], y[next], `Track ${id}`);
    add(line, null, null, "");
    add(ends, x[next - 1], y[next - 1], `Track ${id}`);
    ends.marker.color.push(line.line.color);
  });
  const outlines = paths.regions.map(({ kind, name, outline }) => {
    const closed = [...outline, ...outline.slice(0, 2)];
    const line = { color: overlayColour(kind), width: 1, dash: "dot" };
    return { x: along(closed, 0), y: along(closed, 1), mode: "lines", line, text: literal(name), hovertemplate };
  });
  const plain = { zeroline: false, exponentformat: "none" };
  plot(container, [...outlines, ...lines, ends], {
    height: 520,
    xaxis: axis(`x (${unit})`, plain),
    yaxis: axis(`y (${unit})`, { ...plain, scaleanchor: "x", autorange: paths.y_down ? "reversed" : true }),
  });
}

function drawSpeed(container, data) {
  const [x, low, middle, high] = ["time_s", "low", "median", "high"].map((key) => floats(data.speed[key]));
  // One outline for each run without gaps, or the band would bridge the gaps.
  const spread = { x: [], y: [], mode: "none", fill: "toself", fillcolor: "#56B4E955", hoverinfo: "skip" };
  for (let start = 0, end = 0; start < x.length; start = ++end) {
    while (end < x.length && !Number.isNaN(middle[end])) end++;
    if (end === start) continue;
    spread.x.push(...x.slice(start, end), ...x.slice(start, end).reverse(), null);
    spread.y.push(...low.slice(start, end), ...high.slice(start, end).reverse(), null);
  }
  plot(container, [spread, speedLine(x, middle, data.unit)], {
    height: 170,
    margin: TIME_MARGIN,
    shapes: stimulusBands(data.stimuli),
    xaxis: axis("Time (s)", { range: [x[0], x.at(-1)], zeroline: false }),
    yaxis: axis(speedTitle(data), { rangemode: "tozero" }),
  });
}

const TIME_MARGIN = { l: 60, r: 88, t: 8, b: 36 };

function speedLine(x, y, unit) {
  const hovertemplate = `%{x:.1f} s: %{y:.3~r} ${unit}/s<extra></extra>`;
  return { x, y, mode: "lines", line: { color: BLUE, width: 1.4 }, hovertemplate };
}

function drawWormSpeed(container, { speed, kymograph }, data, height) {
  const x = floats(speed.time_s);
  const shapes = stimulusBands(data.stimuli);
  if (kymograph && !kymograph.whole) {
    const shown = floats(kymograph.x);
    shapes.push(band(shown[0], shown.at(-1), "#6b768130"));
  }
  plot(container, [speedLine(x, floats(speed.speed), data.unit)], {
    height,
    margin: TIME_MARGIN,
    shapes,
    xaxis: axis("Time (s)", { range: [x[0], x.at(-1)], zeroline: false }),
    yaxis: axis(speedTitle(data), { rangemode: "tozero" }),
  });
}

function drawKymograph(container, kymograph, height) {
  const x = floats(kymograph.x);
  const levels = new Int8Array(bytes(kymograph.levels).buffer);
  const bend = (level) => (level === kymograph.missing ? null : level * kymograph.step);
  const z = kymograph.body.map((_, row) => Array.from(levels.subarray(row * x.length, (row + 1) * x.length), bend));
  const heatmap = {
    type: "heatmap",
    x,
    y: kymograph.body,
    z,
    zmin: -12,
    zmax: 12,
    colorscale: [[0, "#08457e"], [0.25, "#56A4D9"], [0.5, "#fafafa"], [0.75, "#EDA04A"], [1, "#9c3d00"]],
    colorbar: { title: { text: "Curvature (rad/body)", side: "right", font: { size: 10 } }, thickness: 9, outlinewidth: 0, ypad: 0 },
    hoverongaps: false,
    hovertemplate: "%{z:.1f} rad per body length<extra></extra>",
  };
  const bare = { showgrid: false, zeroline: false };
  plot(container, [heatmap], {
    height,
    margin: TIME_MARGIN,
    plot_bgcolor: "#aab2ba",
    xaxis: axis(kymograph.timed ? "Time (s)" : "Frame", bare),
    yaxis: axis("Head to tail (%)", { ...bare, autorange: "reversed" }),
  });
}

function drawWorms(container, data) {
  const charts = element("div");
  const caption = element("p", { class: "quiet" });
  const toolbar = element("div", { class: "toolbar" }, element("h4", {}, "One worm over time"));
  container.append(toolbar, charts, caption);
  const show = (worm) => {
    clearFigure(charts);
    const chart = () => charts.appendChild(element("div"));
    const height = data.speed ? 0 : 90;
    const sentences = [];
    if (worm.speed) {
      drawWormSpeed(chart(), worm, data, 150 + height);
      if (data.speed_column === "speed") sentences.push("Negative speed is a reversal.");
    }
    if (worm.kymograph) {
      drawKymograph(chart(), worm.kymograph, 190 + height);
      sentences.push("In the kymograph, stripes that run down to the right are bends passing from head to tail. Grey has no midline.");
      if (!worm.kymograph.whole) sentences.push(`It covers the ${worm.speed ? "shaded " : ""}period with the most midlines.`);
    }
    caption.textContent = sentences.join(" ");
  };
  toolbar.append(...choices(data.worms, (worm) => `Track ${worm.id}`, show));
}

function clearFigure(container) {
  for (const chart of [container, ...container.querySelectorAll(".js-plotly-plot")]) Plotly.purge(chart);
  container.replaceChildren();
}
