// Draws and saves charts. A script in an analysis's folder adds its own function to WIDGETS.
// A report of the first release gets this script with its analyses, and has its own `plot`.
const WIDGETS = {};
const ARRAY_TYPES = { f4: Float32Array, u2: Uint16Array, u1: Uint8Array, i1: Int8Array };
const COLUMN_MM = { single: 89, double: 183 };
const PX_PER_MM = 96 / 25.4;
const CHART_STYLE = {
  font: { family: "system-ui, sans-serif", size: 11, color: "#1d2730" },
  margin: { l: 56, r: 12, t: 8, b: 40 },
  showlegend: false,
  hovermode: "closest",
};
const SAVED_FONT = { family: "Arial, Helvetica, sans-serif", size: 10, color: "#000" };

// The inverse of `packed_array` in sections.py.
function unpacked(value) {
  if (!value?.packed) return value;
  const { packed, dtype, rows, step, missing } = value;
  const number = (level) => (level === missing || Number.isNaN(level) ? null : level * step);
  const numbers = Array.from(new ARRAY_TYPES[dtype](bytes(packed).buffer), number);
  const columns = numbers.length / rows;
  return rows ? Array.from({ length: rows }, (_, row) => numbers.slice(row * columns, (row + 1) * columns)) : numbers;
}

const tracesOf = (chart) =>
  structuredClone(chart.traces).map((trace) => Object.fromEntries(Object.entries(trace).map(([key, value]) => [key, unpacked(value)])));

WIDGETS.chart = (container, chart) => {
  plot(container, tracesOf(chart), structuredClone(chart.layout));
  offerToSave(container, chart);
};

// Puts buttons that save a chart after its container, in place of any earlier ones.
function offerToSave(container, chart) {
  container.saveButtons?.remove();
  const menu = element("select", { "aria-label": "Width of the saved figure" },
    ...Object.entries(COLUMN_MM).map(([name, mm]) => new Option(`${mm} mm`, name, false, name === (chart.columns ?? "single"))));
  const buttons = Object.entries({ PDF: printAlone, SVG: saveSvg, PNG: savePng }).map(([format, save]) =>
    Object.assign(element("button", { type: "button", title: `Save as ${format}` }, format), {
      onclick: async () => save(await svgOf(chart, COLUMN_MM[menu.value]), fileName(container, chart)),
    }));
  container.saveButtons = element("div", { class: "save" }, "Save at ", menu, ...buttons);
  container.parentElement.append(container.saveButtons);
}

// Figures with the same title are numbered, as `undula plot --list` numbers them.
function fileName(container, { title }) {
  const alike = [...document.querySelectorAll("script.chart")].filter((script) => JSON.parse(script.textContent).title === title);
  const earlier = alike.filter((script) => script.compareDocumentPosition(container) & Node.DOCUMENT_POSITION_FOLLOWING);
  const numbered = earlier.length ? `${title} ${earlier.length + 1}` : title;
  return numbered.replace(/[^\p{L}\p{N}.-]+/gu, "_").replace(/^[_.]+|_+$/g, "").slice(0, 150);
}

function wrapped(text, font, width) {
  const context = Object.assign(element("canvas").getContext("2d"), { font });
  const lines = [];
  for (const word of text.split(/\s+/).filter(Boolean)) {
    if (lines.length && context.measureText(`${lines.at(-1)} ${word}`).width <= width) lines.push(`${lines.pop()} ${word}`);
    else lines.push(word);
  }
  return lines;
}

// Returns the chart between its title and its note, as an SVG element of this width.
async function svgOf(chart, width_mm) {
  const width = Math.round(width_mm * PX_PER_MM);
  const line = 13;
  const [title, note] = [[chart.title, "bold"], [chart.note, "normal"]].map(([text, weight]) =>
    wrapped(text, `${weight} ${SAVED_FONT.size}px ${SAVED_FONT.family}`, width - 8));
  const layout = { ...CHART_STYLE, ...structuredClone(chart.layout), font: SAVED_FONT };
  layout.legend = { ...layout.legend, orientation: "h", x: 0, y: 1, yanchor: "bottom" };
  const size = { format: "svg", width, height: layout.height, imageDataOnly: true };
  const source = await Plotly.toImage({ data: tracesOf(chart), layout }, size);
  const drawn = new DOMParser().parseFromString(source, "image/svg+xml").documentElement;
  const [top, bottom] = [line * title.length + 4, line * title.length + 4 + layout.height];
  const height = bottom + line * note.length + 6;
  const texts = (lines, y, weight) => lines.map((text, row) => shape("text", { x: 4, y: y + line * (row + 1), "font-weight": weight }, text));
  const frame = { width: `${width_mm}mm`, height: `${(height * width_mm) / width}mm`, viewBox: `0 0 ${width} ${height}` };
  return shape("svg", { ...frame, "font-family": SAVED_FONT.family, "font-size": SAVED_FONT.size },
    shape("rect", { width, height, fill: "white" }), filled(drawn, { y: top }), ...texts(title, 0, "bold"), ...texts(note, bottom, "normal"));
}

// Not a blob, which Firefox does not save from the app's sandboxed frame.
const svgAddress = (svg) => `data:image/svg+xml;charset=utf-8,${encodeURIComponent(new XMLSerializer().serializeToString(svg))}`;
const download = (href, name) => element("a", { href, download: name }).click();

function saveSvg(svg, name) {
  download(svgAddress(svg), `${name}.svg`);
}

async function savePng(svg, name) {
  const image = Object.assign(new Image(), { src: svgAddress(svg) });
  await image.decode();
  const [width, height] = ["width", "height"].map((side) => Math.round((parseFloat(svg.getAttribute(side)) / 25.4) * 600));
  const canvas = element("canvas", { width, height });
  canvas.getContext("2d").drawImage(image, 0, 0, width, height);
  download(canvas.toDataURL(), `${name}.png`);
}

// A page can make a PDF only by printing, so the figure is printed alone on a sheet of its size.
function printAlone(svg, name) {
  const sheet = `@page { size: ${svg.getAttribute("width")} ${svg.getAttribute("height")}; margin: 0 }
    @media print { body > :not(#alone) { display: none } #alone svg { display: block } }
    @media screen { #alone { display: none } }`;
  const alone = element("div", { id: "alone" }, element("style", {}, sheet), svg);
  const title = document.title;
  document.title = name;
  document.body.append(alone);
  addEventListener("afterprint", () => (alone.remove(), (document.title = title)), { once: true });
  print();
}
