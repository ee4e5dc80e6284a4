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

function reveal(hash) {
  const recording = document.getElementById(hash.slice(1));
  if (!recording?.matches("details")) return;
  recording.open = true;
  refresh(recording);
  recording.scrollIntoView();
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
  const link = { href: `#${section.id}`, textContent: section.querySelector("h2").textContent };
  document.querySelector("nav").append(Object.assign(document.createElement("a"), link), " ");
}
watchFeatures();
watchWidgets();
for (const recording of document.querySelectorAll(".recording")) {
  recording.addEventListener("toggle", () => refresh(recording));
  refresh(recording);
}
// A click, unlike a change of address, also reopens a recording that was closed since.
addEventListener("click", ({ target }) => reveal(target.closest("a")?.hash ?? ""));
reveal(location.hash);
