// The side panels: items to check, tracks and edits.

import { camera, closeZoom, moveCamera } from "./camera.js";
import { setUndone } from "./edits.js";
import { $, VirtualList, counted, make, paragraphs, span, notify, warn } from "./dom.js";
import { zoomToWorm } from "./scene.js";
import { clamp, colourOf, on, seek, select, set, state } from "./state.js";

const REVIEW_KINDS = {
  head: ["The head is uncertain", "If the yellow dot is on the tail, press F."],
  turn: ["Head and tail switch ends", "If the yellow dot is now on the tail, press F."],
  contact: ["Worms touch", "Play through it. If their numbers are exchanged afterwards, press W."],
  jump: ["The track jumps", "If it is another worm from here on, press S."],
  broken: ["A track ends, another starts", "If they are one worm, press J."],
  end: ["A track ends inside the image", "Step forward to see where the worm went."],
  untraced: ["No midline", "Posture is not measured in these frames."],
  fit: ["The midline fits poorly", "To leave these frames out, press X."],
  still: ["It never moves", "If it is not a worm, press X."],
};
const WITH_RANGE = new Set(["head", "turn", "fit"]);

const EDIT_STATUSES = {
  lost: "Not applied: its worm is not found",
  needless: "The tracks already agree",
  replaced: "Replaced by a later scale",
  undone: "Undone",
};

const sameItem = (a, b) => a.kind === b?.kind && a.track === b.track && a.first === b.first;

const reviewList = new VirtualList(
  $("review-list"),
  (item) => {
    const fraction = `${100 * item.priority}%`;
    const background = `linear-gradient(90deg, var(--warm) ${fraction}, var(--line) ${fraction})`;
    const tracks = item.other === null ? `Track ${item.track}` : `Tracks ${item.track} and ${item.other}`;
    return {
      title: REVIEW_KINDS[item.kind][0],
      detail: `${tracks}, ${span(item.first, item.last)}`,
      dot: colourOf(item.track),
      end: make("div", { className: "meter", style: { background } }),
      isSelected: sameItem(item, state.reviewItem),
    };
  },
  visit,
);

function visit(item) {
  const { kind, track, other, first, last } = item;
  const selected = [track, other].filter((id) => state.recording.byId.has(id));
  const range = WITH_RANGE.has(kind) ? [first, last] : null;
  set({ reviewItem: item, selected, range, frame: first, playing: false, panel: "check" });
  zoomToWorm();
  reviewList.reveal(item);
  notify(`${REVIEW_KINDS[kind][0]}. ${REVIEW_KINDS[kind][1]}`);
}

export function nextReviewItem(step) {
  const [all, last] = [reviewList.items, state.reviewItem];
  let index = all.findIndex((item) => sameItem(item, last));
  // An edit may have removed the last item; then continue from its priority.
  if (index < 0) index = (last ? all.filter(({ priority }) => priority > last.priority).length : 0) - (step > 0);
  if (all[index + step]) visit(all[index + step]);
  else notify(all.length ? "There are no more items in that direction." : "Nothing in this recording needs checking.");
}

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
  if (all.length) visitTrack(all.at((all.findIndex(({ id }) => id === state.selected[0]) + step) % all.length));
}

const edits = new VirtualList(
  $("edit-list"),
  (edit) => {
    const isUndone = edit.status === "undone";
    const onclick = () => setUndone(edit, !isUndone).catch(warn);
    const made = new Date(edit.made).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    return {
      title: edit.text[0].toUpperCase() + edit.text.slice(1),
      detail: EDIT_STATUSES[edit.status] ?? made,
      end: make("button", { onclick }, isUndone ? "Redo" : "Undo"),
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
    tab.onclick = () => set({ panel });
    $(panel).hidden = panel !== state.panel;
  }
}

export function startPanels() {
  showPanel();
  on("panel", showPanel);
  on("recording", () => {
    const all = state.recording.edits;
    const active = all.filter(({ status }) => status !== "undone").length;
    const lost = all.filter(({ status }) => status === "lost").length;
    $("notes").replaceChildren(...paragraphs(state.recording.notes));
    Object.assign($("edits-count"), { textContent: lost ? `${active} ⚠` : active || "", className: lost ? "warning" : "" });
    $("edits-intro").textContent = lost
      ? `${counted(lost, "edit")} could not be applied, as the worm is not found. Such edits are kept, and apply again if it is.`
      : "Edits are saved at once, in their own file, and still apply when you track again.";
    edits.show(all.toReversed());
    tracks.show(state.recording.tracks);
  });
  on("recording review", () => {
    const found = state.review?.items;
    $("check-count").textContent = found?.length || "";
    $("check-intro").textContent = !found ? "Checking the tracks…"
      : found.length ? "The likeliest errors come first. N goes to the next." : "No likely errors were found.";
    reviewList.show(found ?? []);
    tracks.draw();
  });
  on("selected", () => tracks.reveal(state.recording.byId.get(state.selected[0])));
}
