// Draws each figure only when it comes into view, so that a study of any size opens at once.

const undrawn = new Map();
const viewportObserver = new IntersectionObserver(
  // A task for each, so that the page stays responsive.
  (entries) => entries.forEach((entry) => entry.isIntersecting && setTimeout(drawNow, 0, entry.target)),
  { rootMargin: "400px" },
);

// Called once plotly has been read.
const startDrawing = () => undrawn.forEach((_, container) => viewportObserver.observe(container));

function drawNow(container) {
  const draw = undrawn.get(container);
  undrawn.delete(container);
  viewportObserver.unobserve(container);
  draw?.();
}

// Long sections start collapsed, so that those after them are easy to reach.
function addFold(part) {
  const body = part.querySelector(".blocks, .features");
  const count = body.querySelectorAll("figure, table").length;
  const isKey = part.id === "key-features";
  if (isKey ? count <= 4 : body.scrollHeight < 700) return;
  const button = element("button", { type: "button", class: "unfold" });
  part.unfold = (open) => {
    part.classList.toggle("folded", !open);
    button.setAttribute("aria-expanded", open);
    button.textContent = open ? "Show less" : `Show all ${count} ${isKey ? "key features" : "figures and tables"}`;
  };
  button.onclick = () => {
    const open = part.classList.contains("folded");
    part.unfold(open);
    if (!open) part.scrollIntoView();
  };
  body.addEventListener("focusin", () => part.unfold(true));
  part.append(button);
  part.unfold(false);
}

// A key feature is left out if an analysis plots the same replicates with its test.
function removeRepeatedFeatures() {
  const drawn = new Set([...document.querySelectorAll(".blocks [data-widget]")].map((container) => container.dataset.title));
  for (const figure of document.querySelectorAll(".features figure")) {
    if (drawn.has(figure.querySelector("b").textContent)) figure.remove();
  }
  if (!document.querySelector(".features figure")) document.getElementById("key-features")?.remove();
}

// Scripts cannot measure the printed page, so the page itself is first given the paper's width.
function layOutFor(medium) {
  document.body.className = medium;
  if (medium === "paper") [...undrawn.keys()].forEach(drawNow);
  for (const chart of document.querySelectorAll(".js-plotly-plot")) {
    if (chart.clientWidth && chart.clientWidth !== chart._fullLayout.width) Plotly.relayout(chart, { autosize: true });
  }
  for (const container of document.querySelectorAll("[data-widget]")) container.dispatchEvent(new Event("refit"));
}

function copyMethods({ target }) {
  getSelection().selectAllChildren(document.querySelector("#methods .prose"));
  navigator.clipboard?.writeText(String(getSelection())).then(() => (target.textContent = "Copied"), () => {});
}

function reveal(hash) {
  if (!hash.startsWith("#recording-")) return document.getElementById(hash.slice(1))?.unfold?.(true);
  undrawn.delete(recordings);
  showRecording(hash, { scroll: true });
}

for (const section of document.querySelectorAll("main > section")) {
  const title = section.dataset.short ?? section.querySelector("h2").textContent;
  document.querySelector("nav").append(element("a", { href: `#${section.id}` }, title), " ");
}
const recordings = document.getElementById("recordings");
if (overview) undrawn.set(recordings, listRecordings());
removeRepeatedFeatures();
document.querySelectorAll(".fold").forEach(addFold);
document.getElementById("copy-methods").onclick = copyMethods;

for (const container of document.querySelectorAll("[data-widget]")) undrawn.set(container, () => drawFigure(container));
addEventListener("beforeprint", () => document.getElementById("alone") || layOutFor("paper"));
addEventListener("afterprint", () => layOutFor("screen"));
// A click on the link that is already in the address changes nothing there.
addEventListener("click", ({ target }) => target.closest("a")?.hash === location.hash && reveal(location.hash));
addEventListener("hashchange", () => reveal(location.hash));
reveal(location.hash);
