// Whether the tables, the report and the analyses include the edits, and the update of the tables.

import { $, notify, paragraphs } from "./dom.js";
import { post } from "./server.js";
import { on, set, state } from "./state.js";

const BEHIND = "The tables and the report lack the latest edits";

export async function updateTables() {
  await post("update");
  set({ tables: { ...state.tables, running: true, fraction: 0 } });
}

function statusText({ running, failed, behind, fraction, revision }) {
  if (running) return `Updating the tables… ${Math.round(100 * fraction)}%`;
  if (failed) return "The update failed in part";
  if (behind) return BEHIND;
  // A status from before the latest edit says nothing about that edit.
  const isCurrent = revision === state.recording.revision;
  return isCurrent && state.recording.edits.length ? "All edits are in the tables" : "";
}

function outdatedText({ outdated = [] }) {
  if (!outdated.length) return "";
  return `Out of date: ${outdated.join(", ")}. Run ${outdated.length > 1 ? "these analyses" : "this analysis"} again.`;
}

function showStatus() {
  const { tables } = state;
  if (!tables) return;
  $("tables-state").textContent = statusText(tables);
  $("update").hidden = tables.running || !(tables.behind || tables.failed);
  Object.assign($("outdated"), {
    textContent: outdatedText(tables),
    hidden: !outdatedText(tables),
  });
  $("update-notes").replaceChildren(...paragraphs(tables.messages ?? []));
}

function announceUpdate({ tables: before }) {
  const { running, failed, behind, messages } = state.tables;
  if (!before?.running || running) return;
  if (failed || messages.length) set({ panel: "edits" });
  const outdated = outdatedText(state.tables);
  if (failed) notify(messages[0] ?? "The update failed; see the terminal.", true);
  else if (behind) notify(`${BEHIND}. Update them again.`, true);
  else if (outdated) notify(`The feature tables have all edits. ${outdated}`, true);
  else notify("The tables and the report are up to date.");
}

export function startStatus() {
  on("tables recording", showStatus);
  on("tables", announceUpdate);
}
