// The screens that show a run's results: the report, the way to the viewer, and the tables.

import { counted, formatNumber, make } from "./viewer/dom.js";
import { get, post } from "./viewer/server.js";
import { button, commandBox, download, framed, line, quiet } from "./parts.js";

const TABLES = {
  "features.csv": "Every measurement, in a row for each plate or well",
  "comparisons.csv": "The test of each group against the control, for each measurement",
  "hits.csv": "The groups that differ from the control",
  "events.csv": "Each reversal, turn and pause",
  "evidence.csv": "How much was seen of each plate or well",
  "status.csv": "What became of each recording",
};

export function showReport(screen, _, section) {
  screen.append(
    framed("report.html", "Report", section ? `#${section}` : ""),
    quiet(download("report.html", "Download the report"), ", as one file that opens in any browser."),
  );
}

async function openViewer() {
  await post("viewer");
  location.assign("viewer/");
}

export async function showReview(screen) {
  const edits = await get("edits");
  const about =
    "The viewer plays each recording with its midlines, and lists the moments that are worth checking. " +
    "Your corrections are saved at once, beside the tracks, and can be undone.";
  screen.append(make("p", {}, about), line(button("Open the viewer", openViewer, "primary")));
  if (edits.edited) screen.append(make("p", {}, `${counted(edits.edited, "recording")} edited.`));
  screen.append(commandBox(edits.shown));
}

function sizeOf(bytes) {
  return bytes < 1e6 ? `${Math.ceil(bytes / 1e3)} kB` : `${formatNumber(bytes / 1e6, 2)} MB`;
}

/** A list of the results' files, each of which can be downloaded. */
export function fileList(files, describe = () => "") {
  const rows = files.map(({ name, bytes }) => {
    const inFolder = name.slice(name.indexOf("/") + 1);
    const details = [describe(inFolder), sizeOf(bytes)].map((text) => make("span", { className: "quiet" }, text));
    return make("li", {}, download(name, inFolder), ...details);
  });
  return make("ul", { className: "list files" }, ...rows);
}

function describeTable(name) {
  if (name.startsWith("outdated/")) return "Out of date: the study has changed since";
  return name.endsWith("_glossary.csv") ? "The meaning and the unit of each column" : (TABLES[name] ?? "");
}

export async function showTables(screen, study) {
  const files = await get("tables");
  const described = Object.keys(TABLES).map((name) => `tables/${name}`);
  const rank = ({ name }) => (described.includes(name) ? described.indexOf(name) : described.length);
  screen.append(
    quiet(`Choose a table to download it. They are all in the folder tables, in ${study.results}.`),
    fileList(files.sort((first, second) => rank(first) - rank(second)), describeTable),
  );
}
