// The plate map, coloured by a measurement or a label. A click zooms to a well.

import { fit } from "./camera.js";
import { longest } from "./loader.js";
import { $, formatNumber, make } from "./dom.js";
import { clamp, colourOf, lengthUnit, on, seek, set, state } from "./state.js";

// Stops of cividis, which reads alike with any colour blindness.
const RAMP = [
  [0, 34, 78],
  [67, 78, 108],
  [125, 124, 120],
  [188, 174, 108],
  [254, 232, 56],
];

let visited = null; // the name of the last well that was clicked, which may have no track to select

function shade(fraction) {
  const stop = clamp(fraction, 0, 0.999) * (RAMP.length - 1);
  const [low, high] = RAMP.slice(Math.floor(stop));
  return `rgb(${low.map((value, index) => Math.round(value + (stop % 1) * (high[index] - value)))})`;
}

function measuresOf(tracks) {
  const summaries = tracks.map(({ id }) => state.review?.byId.get(id)).filter(Boolean);
  const sum = (value) => summaries.reduce((total, summary) => total + value(summary), 0);
  const { unit, scale } = lengthUnit();
  const { fps } = state.recording.calibration;
  const meanStep =
    sum(({ step, seen }) => step * seen) / sum(({ step, seen }) => (step === null ? 0 : seen));
  return {
    [`Centroid speed (${unit}/${fps ? "s" : "frame"})`]: meanStep * scale * (fps ?? 1),
    "Worms in view": sum(({ seen }) => seen) / state.recording.frames,
    "With a midline (%)": (100 * sum(({ midlines }) => midlines)) / sum(({ seen }) => seen),
    Tracks: tracks.length,
  };
}

/** The row and column of a name such as B7, from 1. */
function gridCell(name) {
  const [, letters, digits] = name.toUpperCase().match(/^([A-Z]{1,2})(\d{1,2})$/) ?? [];
  return (
    letters && [
      [...letters].reduce((row, letter) => 26 * row + letter.charCodeAt(0) - 64, 0),
      Number(digits),
    ]
  );
}

function allWells() {
  const wells = new Map();
  const add = (name, more) =>
    wells.set(name, { name, tracks: [], labels: {}, cell: gridCell(name), ...more });
  for (const { kind, name, box, labels } of state.recording.outlines)
    if (kind === "well") add(name, { box, labels });
  for (const track of state.recording.tracks.filter(({ well }) => well)) {
    if (!wells.has(track.well)) add(track.well);
    wells.get(track.well).tracks.push(track);
  }
  return [...wells.values()].map((well) => ({ ...well, measures: measuresOf(well.tracks) }));
}

function describe({ name, labels, measures }) {
  const lines = [
    ...Object.entries(labels).filter(([key, text]) => key !== "well" && text),
    ...Object.entries(measures),
  ];
  const text = lines.map(
    ([key, value]) => `${key}: ${typeof value === "string" ? value : formatNumber(value)}`,
  );
  $("well-facts").textContent = [`Well ${name}`, ...text].join("\n");
}

function visit(well) {
  set({ follow: false });
  const track = longest(well.tracks);
  if (track) seek(clamp(state.frame, track.first, track.last));
  visited = well.name;
  set({ selected: track ? [track.id] : [], range: null });
  if (well.box) fit(well.box);
}

/** Returns each well's colour and whether it is light, and the key to the colours. */
function colouring(wells, chosen) {
  if (chosen in wells[0].measures) {
    const top = Math.max(...wells.map(({ measures }) => measures[chosen] || 0));
    const bar = make("i", {
      style: { background: `linear-gradient(90deg, ${[0, 0.25, 0.5, 0.75, 1].map(shade)})` },
    });
    const paint = ({ measures: { [chosen]: value } }) =>
      value >= 0 ? [shade(value / (top || 1)), value > 0.55 * top] : [];
    return [paint, ["0", bar, formatNumber(top)]];
  }
  const texts = [...new Set(wells.map(({ labels }) => labels[chosen]).filter(Boolean))];
  const colour = (text) =>
    texts.length > 6
      ? shade(texts.indexOf(text) / (texts.length - 1))
      : colourOf(texts.indexOf(text) + 1);
  const dots = texts
    .slice(0, 12)
    .map((text) =>
      make("span", {}, make("b", { className: "dot", style: { background: colour(text) } }), text),
    );
  return [({ labels }) => (labels[chosen] ? [colour(labels[chosen]), true] : []), dots];
}

function draw() {
  const wells = allWells();
  document.querySelector("[data-panel=plate]").hidden = !wells.length;
  if (!wells.length)
    return set({ wellColours: null, panel: state.panel === "plate" ? "check" : state.panel });
  const labels = new Set(
    wells.flatMap((well) =>
      Object.keys(well.labels).filter((key) => key !== "well" && well.labels[key]),
    ),
  );
  const [options, before] = [[...Object.keys(wells[0].measures), ...labels], $("measure").value];
  $("measure").replaceChildren(
    ...options.map((value) => make("option", { value, selected: value === before }, value)),
  );
  const [paint, key] = colouring(wells, $("measure").value);
  const isGrid = wells.every(({ cell }) => cell?.[1]);
  const columns = isGrid
    ? Math.max(...wells.map(({ cell }) => cell[1]))
    : Math.ceil(Math.sqrt(wells.length));
  const current = state.selected.length
    ? state.recording.byId.get(state.selected[0])?.well
    : visited;
  const described = wells.find(({ name }) => name === current) ?? wells[0];
  const focused = $("wells").contains(document.activeElement) && document.activeElement.ariaLabel;
  const buttons = wells.map((well) => {
    const [background, isLight] = paint(well);
    const style = {
      background,
      color: isLight ? "black" : "white",
      gridArea: isGrid ? well.cell.join(" / ") : "",
    };
    const reactions = {
      onclick: () => visit(well),
      onpointerenter: () => describe(well),
      onfocus: () => describe(well),
    };
    const tabIndex = well === described ? 0 : -1;
    return make(
      "button",
      { style, tabIndex, ariaLabel: well.name, ariaPressed: well.name === current, ...reactions },
      columns <= 10 && well.name,
    );
  });
  $("wells").style.gridTemplateColumns = `repeat(${columns}, minmax(0, 64px))`;
  $("wells").replaceChildren(...buttons);
  $("well-key").replaceChildren(...key);
  describe(described);
  buttons.find(({ ariaLabel }) => ariaLabel === focused)?.focus();
  set({
    wellColours: new Map(
      wells.map((well) => [well.name, paint(well)[0]]).filter(([, colour]) => colour),
    ),
  });
}

/** The arrow keys go to the nearest well in their direction. */
function onKey(event) {
  const [dx, dy] =
    { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] }[event.key] ??
    [];
  if (dx === undefined) return;
  event.preventDefault();
  const offset = ({ offsetLeft, offsetTop }) => [
    offsetLeft - event.target.offsetLeft,
    offsetTop - event.target.offsetTop,
  ];
  const ahead = [...$("wells").children].filter(
    (button) => offset(button)[0] * dx + offset(button)[1] * dy > 0,
  );
  ahead.sort((a, b) => Math.hypot(...offset(a)) - Math.hypot(...offset(b)))[0]?.focus();
}

export function startPlate() {
  $("wells").onkeydown = onKey;
  $("measure").onchange = draw;
  on("recording review selected", draw);
}
