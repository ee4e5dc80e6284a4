// The table of recordings, and under it the one that is chosen.

const ROWS_AT_A_TIME = 100;
const overview = document.getElementById("overview");
const shownRecording = element("div", { id: "shown" });
let listedRows = [];
let shownHash = null;

const hashOf = (row) => row.querySelector("a").hash;

function sortKey(cell) {
  if (cell.firstElementChild?.matches("data")) return Number(cell.firstElementChild.value);
  if (!cell.matches(".n")) return cell.textContent;
  return Number(cell.textContent.replaceAll(",", "").match(/[\d.]+(e-\d+)?/)?.[0] ?? -1);
}

// Takes the rows out of the page, and returns a function that starts to list them.
function listRecordings() {
  const body = overview.querySelector("tbody");
  const rows = [...body.children];
  body.replaceChildren();
  const search = element("input", { type: "search", placeholder: "Find a name, label or warning", "aria-label": "Find a recording" });
  const count = element("span", { class: "quiet" });
  const addRows = (more = ROWS_AT_A_TIME) => body.append(...listedRows.slice(body.children.length).slice(0, more));
  function list() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const textOf = (row) => [...row.children].map((cell) => (cell.matches(".n") ? "" : cell.textContent)).join(" ").toLowerCase();
    listedRows = rows.filter((row) => words.every((word) => textOf(row).includes(word)));
    count.textContent = `${listedRows.length.toLocaleString("en")} listed. Click a name to see it, or a heading to sort.`;
    body.replaceChildren();
    overview.scrollTop = 0;
    addRows();
  }
  const headings = [...overview.querySelectorAll("th")];
  const { compare } = new Intl.Collator("en", { numeric: true });
  headings.forEach((heading, column) => {
    heading.replaceChildren(element("button", { type: "button" }, heading.textContent));
    heading.onclick = () => {
      const sign = heading.getAttribute("aria-sort") === "ascending" ? -1 : 1;
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      const keys = new Map(rows.map((row) => [row, sortKey(row.children[column])]));
      const order = (a, b) => (typeof a === "string" ? compare(a, b) : a - b);
      rows.sort((a, b) => sign * order(keys.get(a), keys.get(b)));
      list();
    };
  });
  search.oninput = list;
  overview.onscroll = () => overview.scrollHeight - overview.scrollTop < 3 * overview.clientHeight && addRows();
  addEventListener("beforeprint", () => addRows(Infinity));
  if (rows.length > 1) overview.before(element("div", { class: "toolbar" }, search, count));
  overview.parentElement.append(shownRecording);
  list();
  return () => showRecording(hashOf(rows[0]));
}

function showRecording(hash, { scroll = false } = {}) {
  const source = document.getElementById(hash.slice(1));
  // The recordings come last in the file, and this one may not have been read to its end.
  if (!source?.nextSibling && document.readyState === "loading") {
    return addEventListener("DOMContentLoaded", () => showRecording(hash, { scroll }));
  }
  if (!source) return;
  if (hash !== shownHash) {
    shownHash = hash;
    clearFigures(shownRecording);
    shownRecording.innerHTML = source.textContent;
    drawRecording();
    if (listedRows.length > 1) shownRecording.querySelector("h3").append(element("span", { class: "steps" }, stepper("Previous", -1), stepper("Next", 1)));
  }
  if (scroll) shownRecording.scrollIntoView();
}

function drawRecording() {
  const frames = shownRecording.querySelector("[data-figure]");
  if (frames) drawFrames(frames, JSON.parse(frames.nextElementSibling.textContent));
  shownRecording.querySelectorAll(":not(.track) > figure > [data-widget]").forEach(drawFigure);
  const tracks = [...shownRecording.querySelectorAll(".track")];
  const show = (chosen) => {
    tracks.forEach((track) => (track.hidden = track !== chosen));
    chosen.querySelectorAll("[data-widget]").forEach(drawFigure);
  };
  shownRecording.querySelector(".tracks")?.append(...choices(tracks, (track) => `Track ${track.dataset.track}`, show));
}

// Steps through the recordings in the order of the table.
function stepper(text, step) {
  const button = element("button", { type: "button" }, text);
  button.onclick = () => {
    const row = listedRows.at((listedRows.findIndex((row) => hashOf(row) === shownHash) + step) % listedRows.length);
    if (!row) return;
    history.pushState(null, "", hashOf(row));
    showRecording(hashOf(row));
    shownRecording.querySelectorAll(".steps button")[step > 0 ? 1 : 0]?.focus({ preventScroll: true });
  };
  return button;
}
