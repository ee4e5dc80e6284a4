// A small map of every plate, and a chart of the chosen one. Menus choose the feature and the phase.
WIDGETS.plate_maps = (container, content) => {
  const [rows, columns] = content.shape;
  const count = content.position.length;
  const [values, scores] = [content.values, content.scores].map((packed) => packed && new Float32Array(bytes(packed).buffer));
  const [bad, controls] = [new Set(content.bad), new Set(content.controls)];
  const label = (name, well) => content[name].texts[content[name].indices[well]];
  const wellsOf = content.phase.texts.map(() => content.plate.texts.map(() => []));
  for (let well = 0; well < count; well++) wellsOf[content.phase.indices[well]][content.plate.indices[well]].push(well);

  const menus = { Feature: content.features, Phase: content.phase.texts, Show: scores ? ["values", "z-scores"] : ["values"] };
  const selects = Object.values(menus).map((names) =>
    Object.assign(element("select", {}, ...names.map((name) => new Option(name))), { onchange: drawAll }));
  const labels = Object.entries(menus).map(([title, names], index) =>
    element("label", names.length < 2 ? { hidden: "" } : {}, `${title} `, selects[index]));
  const [heading, chart, grid] = [element("p", { class: "quiet" }), element("div"), element("div", { class: "plates" })];
  container.append(element("div", { class: "menus" }, ...labels),
    element("div", { class: "panels" }, element("div", {}, heading, chart), grid));
  let chosen = 0;

  function medianCells(cells) {
    const byPosition = new Map();
    for (const { position, value } of cells) {
      if (!byPosition.has(position)) byPosition.set(position, []);
      if (Number.isFinite(value)) byPosition.get(position).push(value);
    }
    return [...byPosition].map(([position, own]) => {
      own.sort((a, b) => a - b);
      return { position, value: (own[(own.length - 1) >> 1] + own[own.length >> 1]) / 2, text: `Median of ${own.length}` };
    });
  }

  function colour(value, { zmin, zmax, colorscale }) {
    const fraction = Math.min(Math.max((value - zmin) / (zmax - zmin), 0), 1);
    const upper = Math.max(colorscale.findIndex(([stop]) => stop >= fraction), 1);
    const [[from, low], [to, high]] = colorscale.slice(upper - 1, upper + 1);
    const weight = (fraction - from) / (to - from);
    const channel = (hex, at) => parseInt(hex.slice(at, at + 2), 16);
    return `rgb(${[1, 3, 5].map((at) => Math.round((1 - weight) * channel(low, at) + weight * channel(high, at)))})`;
  }

  function thumbnail(cells, scale) {
    const side = Math.ceil(240 / columns);
    const canvas = element("canvas", { width: columns * side, height: rows * side });
    const context = Object.assign(canvas.getContext("2d"), { fillStyle: content.chart.layout.plot_bgcolor });
    context.fillRect(0, 0, canvas.width, canvas.height);
    Object.assign(context, { strokeStyle: content.chart.traces[1].marker.color, lineWidth: side / 5 });
    for (const { position, value, isBad } of cells) {
      const [x, y] = [(position % columns) * side, Math.floor(position / columns) * side];
      if (Number.isFinite(value)) Object.assign(context, { fillStyle: colour(value, scale) }).fillRect(x, y, side, side);
      if (isBad) context.stroke(new Path2D(`M${x} ${y}l${side} ${side}m0 ${-side}l${-side} ${side}`));
    }
    return canvas;
  }

  function enlarge({ name, cells }, scale) {
    const { traces, layout } = structuredClone(content.chart);
    const [z, text] = [null, ""].map((empty) => Array.from({ length: rows }, () => Array(columns).fill(empty)));
    for (const cell of cells) {
      const [row, column] = [Math.floor(cell.position / columns), cell.position % columns];
      const isKnown = Number.isFinite(cell.value);
      if (isKnown) z[row][column] = cell.value;
      text[row][column] = `${literal(cell.text)}<br>${isKnown ? Number(cell.value.toPrecision(3)) : "no value"}`;
    }
    Object.assign(traces[0], { z, text, hoverinfo: "text", zmin: scale.zmin, zmax: scale.zmax, colorscale: scale.colorscale });
    traces[0].colorbar.title.text = literal(scale.title);
    ["isBad", "isControl"].forEach((flag, index) => {
      const positions = cells.filter((cell) => cell[flag]).map((cell) => cell.position);
      Object.assign(traces[index + 1], { x: positions.map((each) => each % columns), y: positions.map((each) => Math.floor(each / columns)) });
    });
    heading.textContent = [name, selects[1].value, selects[0].value].filter(Boolean).join(", ");
    WIDGETS.chart(chart, { traces, layout, title: heading.textContent, note: content.key });
  }

  function drawAll() {
    const [feature, phase, isScored] = selects.map((select) => select.selectedIndex);
    const scale = isScored ? { ...content.zScale, title: "z-score" } : content.scales[feature];
    const cellOf = (well) => ({
      position: content.position[well],
      value: scale.factor * (isScored ? scores : values)[feature * count + well],
      text: `${label("well", well)} ${label("contents", well)}${bad.has(well) ? " (bad well)" : ""}`,
      isBad: bad.has(well),
      isControl: controls.has(well),
    });
    const plates = wellsOf[phase].map((wells, index) => ({ name: content.plate.texts[index], cells: wells.map(cellOf) }));
    if (plates.length > 1) plates.unshift({ name: "Median of all", cells: medianCells(plates.flatMap((plate) => plate.cells)) });
    const buttons = plates.map((plate, index) =>
      Object.assign(element("button", { type: "button", title: plate.name }, thumbnail(plate.cells, scale), plate.name), { onclick: () => choose(index) }));
    function choose(index) {
      chosen = index;
      buttons.forEach((button, each) => button.setAttribute("aria-pressed", each === index));
      enlarge(plates[index], scale);
    }
    grid.replaceChildren(...buttons);
    choose(chosen);
  }
  drawAll();
};
