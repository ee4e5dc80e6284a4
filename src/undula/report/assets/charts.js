// What the report's charts and the analyses' scripts share.

const BLUE = "#0072B2";
const GREY = "#6b7681";
const INK = "#1d2730";

// Plotly reads a few tags and entities in every string, and templates in hover text.
const literal = (text) => text.replace(/[&<>%]/g, (character) => `&#${character.charCodeAt(0)};`);
const bytes = (packed) => Uint8Array.from(atob(packed), (character) => character.charCodeAt(0));

function plot(container, traces, layout) {
  container.style.height = `${layout.height}px`;
  const config = { responsive: true, displaylogo: false };
  config.modeBarButtons = [layout.scene ? ["zoom3d", "tableRotation", "resetCameraLastSave3d"] : ["resetScale2d"]];
  Plotly.react(container, traces, { ...CHART_STYLE, ...layout }, config);
}

// Draws a figure from the data that follow it. An interactive one saves as its still chart.
function drawFigure(container) {
  const scripts = [...container.parentElement.querySelectorAll(":scope > script")];
  const [content, still] = scripts.map((script) => JSON.parse(script.textContent));
  WIDGETS[container.dataset.widget](container, content);
  if (scripts.length === 2) offerToSave(container, still);
}

function clearFigures(container) {
  for (const chart of container.querySelectorAll(".js-plotly-plot")) Plotly.purge(chart);
  container.replaceChildren();
}
