// Draws each figure only when it is wanted, so that a study of any size opens at once.

const FIGURES = { frames: drawFrames, paths: drawPaths, speed: drawSpeed, worms: drawWorms };

function refresh(recording) {
  if (recording.open === recording.classList.contains("drawn")) return;
  recording.classList.toggle("drawn", recording.open);
  const holders = recording.querySelectorAll("[data-figure]");
  if (!recording.open) return holders.forEach(clearFigure);
  const data = JSON.parse(recording.querySelector("script").textContent);
  for (const holder of holders) FIGURES[holder.dataset.figure](holder, data);
}

// Long parts show only their start, so that none buries those after it.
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
  addEventListener("beforeprint", () => part.unfold(true));
  part.append(button);
  part.unfold(false);
}

// An analysis draws the same replicates, and adds its test.
function dropRepeatedFeatures() {
  const drawn = new Set([...document.querySelectorAll("[data-widget]")].map((holder) => holder.dataset.title));
  for (const figure of document.querySelectorAll(".features figure")) {
    if (drawn.has(figure.querySelector("code").textContent)) figure.remove();
  }
  if (!document.querySelector(".features figure")) document.getElementById("key-features")?.remove();
}

function copyMethods({ target }) {
  getSelection().selectAllChildren(document.querySelector("#methods .prose"));
  navigator.clipboard?.writeText(String(getSelection())).then(() => (target.textContent = "Copied"), () => {});
}

function reveal(hash) {
  const part = document.getElementById(hash.slice(1));
  part?.unfold?.(true);
  if (!part?.matches("details")) return;
  part.open = true;
  refresh(part);
  part.scrollIntoView();
}

function watchFeatures() {
  const source = document.getElementById("feature-data");
  if (!source) return;
  const study = JSON.parse(source.textContent);
  const waiting = new Set(document.querySelectorAll(".feature"));
  const draw = (holder) => {
    if (waiting.delete(holder)) drawFeature(holder, study.panels[holder.dataset.panel], study);
  };
  const observer = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
    { rootMargin: "400px" },
  );
  for (const holder of waiting) {
    holder.style.height = `${featureHeight(study)}px`;
    observer.observe(holder);
  }
  addEventListener("beforeprint", () => waiting.forEach(draw));
}

function watchWidgets() {
  const waiting = new Set(document.querySelectorAll("[data-widget]"));
  const draw = (holder) => {
    if (!waiting.delete(holder)) return;
    WIDGETS[holder.dataset.widget](holder, JSON.parse(holder.nextElementSibling.textContent));
  };
  const observer = new IntersectionObserver(
    (entries) => entries.forEach((entry) => entry.isIntersecting && draw(entry.target)),
    { rootMargin: "800px" },
  );
  waiting.forEach((holder) => observer.observe(holder));
  addEventListener("beforeprint", () => waiting.forEach(draw));
}

for (const section of document.querySelectorAll("main > section")) {
  const link = { href: `#${section.id}`, textContent: section.dataset.short ?? section.querySelector("h2").textContent };
  document.querySelector("nav").append(Object.assign(document.createElement("a"), link), " ");
}
dropRepeatedFeatures();
document.querySelectorAll(".fold").forEach(addFold);
document.getElementById("copy-methods").onclick = copyMethods;
watchFeatures();
watchWidgets();
for (const recording of document.querySelectorAll(".recording")) {
  recording.addEventListener("toggle", () => refresh(recording));
  refresh(recording);
}
// A click, unlike a change of address, also reopens a recording that was closed since.
addEventListener("click", ({ target }) => reveal(target.closest("a")?.hash ?? ""));
reveal(location.hash);
