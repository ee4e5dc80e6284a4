// A 3D map of poses or clips, with a choice of colours and the worm's image on hover.
WIDGETS.embedding = (container, cloud) => {
  const add = (parent, tag, properties = {}) =>
    parent.appendChild(Object.assign(document.createElement(tag), properties));
  const toolbar = add(container, "div", { className: "toolbar", style: "margin: 8px 0 0" });
  const menu = (title, names) => {
    if (!names.length) return null;
    const label = add(toolbar, "label", { textContent: `${title} `, style: "margin: 0 14px 0 0" });
    const select = add(label, "select", { onchange: () => draw(), style: "max-width: 20em" });
    for (const textContent of names) add(select, "option", { textContent });
    return select;
  };
  const colourMenu = menu("Colour by", cloud.colourings.map((each) => each.name));
  const pathMenu = menu("Path of", cloud.paths.length ? [...cloud.paths.map((each) => each.name), "no animal"] : []);
  const row = add(container, "div", { style: "display: flex; flex-wrap: wrap; gap: 12px; align-items: center" });
  const chart = add(row, "div", { style: "flex: 1 1 420px; min-width: 0" });
  const side = add(row, "div", { style: "flex: 0 0 192px; overflow-wrap: anywhere" });
  const { size, columns, each: frames } = cloud.sheet;
  const canvas = add(side, "canvas", { width: size, height: size, style: "width: 192px; border-radius: 4px" });
  const caption = add(side, "p", { className: "quiet", style: "min-height: 5em" });

  const sheet = Object.assign(new Image(), { src: `data:image/jpeg;base64,${cloud.sheet.jpeg}` });
  let shown = 0;
  let tick = 0;
  const paint = () => {
    const tile = shown * frames + (tick++ % frames);
    const [left, top] = [(tile % columns) * size, Math.floor(tile / columns) * size];
    canvas.getContext("2d").drawImage(sheet, left, top, size, size, 0, 0, size, size);
  };
  const show = (point) => {
    [shown, tick] = [point, 0];
    const when = cloud.time_s[point] === null ? `frame ${cloud.frame[point]}` : `${cloud.time_s[point]} s`;
    const where = `${cloud.owners[cloud.owner[point]]}, track ${cloud.track[point]}, ${when}`;
    caption.textContent = where + (cloud.coiled[point] ? ", coiled" : "");
    paint();
  };
  sheet.onload = () => show(0);
  if (frames > 1) setInterval(paint, 450);

  // The legend shows the symbol of a trace's first dot.
  const all = [...cloud.owner.keys()].sort((a, b) => cloud.coiled[a] - cloud.coiled[b]);
  const dots = (points, marker, more = {}) => {
    const [x, y, z] = cloud.places.map((values) => points.map((point) => values[point]));
    const symbol = points.map((point) => (cloud.coiled[point] ? "diamond" : "circle"));
    const sizes = points.map((point) => (cloud.coiled[point] ? 8 : 6));
    const style = { symbol, size: sizes, line: { width: 0 }, opacity: 0.85, ...marker };
    return { type: "scatter3d", mode: "markers", x, y, z, customdata: points, hoverinfo: "none", marker: style, ...more };
  };

  const byLabel = ({ groups }) =>
    groups.map(({ name, colour, owners }) => dots(all.filter((point) => owners.includes(cloud.owner[point])), { color: colour }, { name }));

  function byValue({ name, unit, values }) {
    const known = all.filter((point) => values[point] !== null);
    const color = known.map((point) => values[point]);
    const sorted = color.toSorted((a, b) => a - b);
    // A few outliers must not take up the whole scale.
    const [cmin, cmax] = [0.01, 0.99].map((fraction) => sorted[Math.round(fraction * (sorted.length - 1))]);
    const colorbar = { title: { text: literal(unit ? `${name} (${unit})` : name), side: "right" }, thickness: 12, len: 0.7 };
    const unknown = all.filter((point) => values[point] === null);
    return [
      dots(known, { color, colorscale: "Viridis", cmin, cmax, colorbar }, { showlegend: false }),
      dots(unknown, { color: "#c6ced6" }, { name: "not measured" }),
    ];
  }

  function draw() {
    const colouring = cloud.colourings[colourMenu?.selectedIndex];
    const traces = !colouring ? [dots(all, { color: BLUE }, { showlegend: false })]
      : colouring.groups ? byLabel(colouring) : byValue(colouring);
    const path = cloud.paths[pathMenu?.selectedIndex];
    if (path) {
      const [x, y, z] = path.places;
      traces.push({
        type: "scatter3d", mode: "lines+markers+text", x, y, z, text: path.ages.map(literal), name: literal(path.name),
        hoverinfo: "skip", line: { color: INK, width: 6 }, marker: { color: INK, size: 5 }, textfont: { size: 16, color: INK },
      });
    }
    const [xaxis, yaxis, zaxis] = [1, 2, 3].map((n) => ({ title: { text: `UMAP ${n} (no unit)` }, showticklabels: false, showspikes: false }));
    plot(chart, traces, {
      height: 560, showlegend: true, legend: { x: 0, y: 1, itemsizing: "constant" }, uirevision: "kept",
      margin: { l: 0, r: 0, t: 0, b: 0 }, scene: { xaxis, yaxis, zaxis, aspectmode: "cube", camera: { eye: { x: 1.2, y: 1.2, z: 0.7 }, center: { x: 0, y: 0, z: -0.15 } } },
    });
  }
  // Plotly would keep the wheel from scrolling the page, even where it does not zoom.
  chart.addEventListener("wheel", (event) => event.stopPropagation(), { capture: true, passive: true });
  draw();
  chart.on("plotly_hover", ({ points }) => points[0].customdata !== undefined && show(points[0].customdata));
};
