// The side panel's tabs, with the lists of tracks and of edits.

import { camera, closeZoom, moveCamera } from "./camera.js";
import { setUndone } from "./edits.js";
import { $, VirtualList, counted, make, paragraphs, span, warn } from "./dom.js";
import { selectedWorm } from "./scene.js";
import { clamp, colourOf, neighbour, on, seek, select, set, state } from "./state.js";

const EDIT_STATUSES = {
  lost: "Not applied: its worm is not found",
  needless: "The tracks already agree",
  replaced: "Replaced by a later scale",
  undone: "Undone",
};

const tracks = new VirtualList(
  $("track-list"),
  ({ id, first, last, well }) => {
    const { seen, midlines } = state.review?.byId.get(id) ?? {};
    return {
      title: `Track ${id}${well ? `, well ${well}` : ""}`,
      detail: span(first, last),
      dot: colourOf(id),
      end: seen ? `${Math.floor((100 * midlines) / seen)}% midlines` : "",
      isSelected: state.selected.includes(id),
    };
  },
  (track, event) => (event.shiftKey ? select(track.id, true) : visitTrack(track)),
);

function visitTrack({ id, first, last }) {
  seek(clamp(state.frame, first, last));
  select(id);
  if (!camera.isFitted) set({ follow: true });
}

export function nextTrack(step) {
  const all = state.recording.tracks;
  const index = all.findIndex(({ id }) => id === state.selected[0]);
  if (all.length) visitTrack(neighbour(all, index, step));
}

/**
 * Makes another worm in this frame the second track: first the nearest, then those farther away.
 */
export function nextSecondTrack(step) {
  const first = selectedWorm();
  if (!first) throw new Error("First select a worm that is in this frame.");
  const distance = ({ x, y }) => Math.hypot(x - first.x, y - first.y);
  const others = state.shown.worms
    .filter((worm) => worm !== first)
    .sort((a, b) => distance(a) - distance(b));
  const index = others.findIndex(({ id }) => id === state.selected[1]);
  if (others.length) select(neighbour(others, index, step).id, true);
}

function subjectOf({ tracks, well }) {
  const ids = tracks.length && `${tracks.length > 1 ? "Tracks" : "Track"} ${tracks.join(" and ")}`;
  return [ids, well && `well ${well}`].filter(Boolean).join(", ");
}

const edits = new VirtualList(
  $("edit-list"),
  (edit) => {
    const isUndone = edit.status === "undone";
    const onclick = ({ detail }) => detail > 1 || setUndone(edit, !isUndone).catch(warn);
    const made = new Date(edit.made).toLocaleString(undefined, {
      month: "short",
      day: "numeric",
      hour: "numeric",
      minute: "2-digit",
    });
    return {
      title: edit.text[0].toUpperCase() + edit.text.slice(1),
      detail: [subjectOf(edit), EDIT_STATUSES[edit.status] ?? made].filter(Boolean).join(" · "),
      end: make("button", { onclick, tabIndex: -1 }, isUndone ? "Redo" : "Undo"),
      className: edit.status === "lost" ? "warning" : isUndone ? "faded" : "",
    };
  },
  ({ position, first }) => {
    if (!position) return;
    set({ follow: false, playing: false });
    seek(first);
    moveCamera(...position, Math.max(camera.zoom, closeZoom()));
  },
);

function showPanel() {
  for (const tab of document.querySelectorAll("[data-panel]")) {
    const { panel } = tab.dataset;
    tab.ariaSelected = panel === state.panel;
    tab.tabIndex = panel === state.panel ? 0 : -1;
    tab.onclick = () => set({ panel });
    $(panel).hidden = panel !== state.panel;
  }
}

function onTabKey(event) {
  const step = { ArrowRight: 1, ArrowLeft: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  const tabs = [...document.querySelectorAll("[data-panel]:not([hidden])")];
  const tab = neighbour(tabs, tabs.indexOf(event.target), step);
  set({ panel: tab.dataset.panel });
  tab.focus();
}

export function startPanels() {
  document.querySelector("[role=tablist]").onkeydown = onTabKey;
  showPanel();
  on("panel", showPanel);
  on("recording", () => {
    const all = state.recording.edits;
    const active = all.filter(({ status }) => status !== "undone").length;
    const lost = all.filter(({ status }) => status === "lost").length;
    $("notes").replaceChildren(...paragraphs(state.recording.notes));
    Object.assign($("edits-count"), {
      textContent: lost ? `${active} ⚠` : active || "",
      className: lost ? "warning" : "",
    });
    $("edits-intro").textContent = lost
      ? `${counted(lost, "edit")} could not be applied, as the worm is not found. Such edits are kept, and apply again if it is.`
      : "Edits are saved at once, in their own file, and still apply when you track again.";
    edits.show(all.toReversed());
    tracks.show(state.recording.tracks);
  });
  on("review", () => tracks.draw());
  on("selected", () => tracks.reveal(state.recording.byId.get(state.selected[0])));
}
