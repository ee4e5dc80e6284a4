// The page of one study. The address names the step that it shows, as #scale or #analyses/compare.

import { $, counted, make, warn } from "./viewer/dom.js";
import { get, post } from "./viewer/server.js";
import { showAnalyses } from "./analyses.js";
import { showFigures } from "./figures.js";
import { formsSaved } from "./forms.js";
import { showLabels } from "./labels.js";
import { link, notice } from "./parts.js";
import { showReport, showReview, showTables } from "./results.js";
import { showControl, showPreview, showRun } from "./running.js";
import { showScale } from "./scale.js";
import { lastTask, onOutcome, poll } from "./tasks.js";

// `show(container, study, detail)` fills a screen. It may return a function to await before leaving.
// A screen is shown anew when the command that it `follows` starts or ends.
const PREPARING = {
  preview: {
    title: "Preview",
    purpose: "See whether Undula finds your worms.",
    show: showPreview,
    follows: "preview",
    isDone: (study) => study.has_preview && !study.preview_changes.length,
  },
  scale: {
    title: "Scale",
    purpose: "Without a scale, lengths and speeds are in pixels.",
    show: showScale,
    isDone: (study) => study.recordings && study.scaled === study.recordings,
  },
  labels: {
    title: "Labels",
    purpose: "Say what is in each recording. Changes are saved at once.",
    show: showLabels,
    isDone: (study) => study.columns.length,
  },
  control: {
    title: "Control",
    purpose: "The other groups are compared with it.",
    show: showControl,
    isDone: (study) => study.control,
  },
  run: {
    title: "Run",
    purpose: "Track the worms, measure them and write the report.",
    show: showRun,
    follows: "run",
    isDone: (study) => study.has_report && !study.changes.length,
  },
};
const RESULTS = {
  report: { title: "Report", purpose: "What was found, and whether it can be trusted.", show: showReport },
  review: { title: "Review", purpose: "Play the tracks, and correct them.", show: showReview },
  analyses: { title: "Analyses", purpose: "Each adds its tables, and a section to the report.", show: showAnalyses },
  figures: { title: "Figures", purpose: "Save a figure for a paper or a talk.", show: showFigures },
  tables: { title: "Tables", purpose: "They open in Excel, R, Prism or Python.", show: showTables },
};
const STEPS = { ...PREPARING, ...RESULTS };
const NAMES = Object.keys(STEPS);

let leave;
let latestVisit = 0;

const addressed = () => location.hash.slice(1).split("/");

function buildSteps() {
  const links = (steps) => Object.entries(steps).map(([name, step]) => (step.link = link(`#${name}`, step.title)));
  $("steps").append(make("h3", {}, "Prepare"), ...links(PREPARING), make("h3", {}, "Results"), ...links(RESULTS));
}

function showState(study) {
  document.title = `${study.name} – Undula`;
  Object.assign($("name"), { textContent: study.name, title: study.folder });
  const counts = { tracked: study.tracked, failed: study.failed };
  const facts = Object.entries(counts).filter(([, count]) => count).map(([word, count]) => `${count.toLocaleString("en")} ${word}`);
  $("facts").textContent = [counted(study.recordings, "recording"), ...facts].join(", ");
  for (const [name, step] of Object.entries(STEPS)) {
    step.link.classList.toggle("done", Boolean(step.isDone?.(study)));
    step.link.classList.toggle("waiting", name in RESULTS && !study.has_report);
  }
  showChanges(study);
}

function showChanges({ changes, preview_changes, has_report }) {
  const [name] = addressed();
  const parts = [];
  if (name in RESULTS && has_report && changes.length)
    parts.push(`These results are out of date: ${changes.join("; ")}. `, link("#run", "Go to Run"), ".");
  if (name === "preview" && preview_changes.length && lastTask("preview")?.outcome !== "running")
    parts.push(`This preview is out of date. Changed since: ${preview_changes.join("; ")}.`);
  $("changes").hidden = !parts.length;
  $("changes").replaceChildren(...parts);
}

const refreshState = () => get("study").then(showState).catch(warn);

function showHeading(name) {
  const next = NAMES[NAMES.indexOf(name) + 1];
  for (const each of NAMES) STEPS[each].link.ariaCurrent = each === name ? "step" : null;
  $("title").textContent = STEPS[name].title;
  $("purpose").textContent = STEPS[name].purpose;
  Object.assign($("next"), { hidden: !next, href: `#${next}`, textContent: `Next: ${STEPS[next]?.title} →` });
}

async function showStep() {
  const visit = ++latestVisit;
  const leaving = leave;
  leave = null;
  await Promise.all([leaving?.().catch(warn), formsSaved()]);
  const study = await get("study");
  if (visit !== latestVisit) return;
  if (!NAMES.includes(addressed()[0])) {
    const remembered = NAMES.includes(study.step.split("/")[0]) && study.step;
    history.replaceState(null, "", `#${remembered || (study.has_report ? "report" : "preview")}`);
  }
  const [name, detail] = addressed();
  showState(study);
  showHeading(name);
  post("step", { step: location.hash.slice(1) }).catch(warn);
  // Each visit has an element of its own, so that a slow answer cannot fill a later screen.
  const hadFocus = $("screen").contains(document.activeElement) || document.activeElement === $("next");
  const screen = make("div", { id: "screen", className: `${name}-screen` });
  $("screen").replaceWith(screen);
  if (hadFocus) $("title").focus();
  screen.addEventListener("saved", refreshState);
  if (name in RESULTS && !study.has_report) {
    return screen.append(notice("note", "There are no results yet. ", link("#run", "Run the study"), " first."));
  }
  try {
    const onLeaving = await STEPS[name].show(screen, study, detail);
    if (visit === latestVisit) leave = onLeaving;
    else await onLeaving?.();
  } catch (error) {
    screen.append(notice("error", error.message));
  }
}

function showStepOrError() {
  showStep().catch((error) => $("screen").replaceChildren(notice("error", error.message)));
}

buildSteps();
await Promise.all([poll(), post("search").catch(warn)]);
addEventListener("hashchange", showStepOrError);
onOutcome(document.body, (command, task) => {
  const [name] = addressed();
  const awaitsResults = name in RESULTS && command === "run" && task.outcome !== "running";
  if (STEPS[name]?.follows === command || awaitsResults) showStepOrError();
  else refreshState();
});
showStepOrError();
