// The side panels: moments to check, tracks and edits.

import { camera, closeZoom, look } from "./camera.js";
import { setUndone } from "./editing.js";
import { $, LongList, counted, make, span, tell, warn } from "./page.js";
import { closeIn } from "./stage.js";
import { clamp, colourOf, on, seek, select, set, state } from "./state.js";

const MOMENTS = {
  head: ["The head is uncertain", "If the yellow dot is on the tail, press F."],
  turn: ["Head and tail trade places", "If the yellow dot is now on the tail, press F."],
  contact: ["Worms touch", "Play through it. If they part under each other's number, press W."],
  jump: ["The track jumps", "If it is another worm from here on, press S."],
  broken: ["A track ends, another starts", "If they are one worm, press J."],
  end: ["A track ends in mid-picture", "Step on to see where the worm went."],
  untraced: ["No midline", "Posture is not measured in these frames."],
  fit: ["The midline fits poorly", "To leave these frames out, press X."],
  still: ["It never moves", "If it is no worm, press X."],
};
const WITH_RANGE = new Set(["head", "turn", "fit"]);

const FATES = {
  lost: "Not applied: its worm is not found",
  needless: "The tracks already agree",
  replaced: "Replaced by a later scale",
  undone: "Undone",
};

const sameMoment = (a, b) => a.kind === b?.kind && a.track === b.track && a.first === b.first;

const moments = new LongList(
  $("moment-list"),
  (moment) => {
    const share = `${100 * moment.doubt}%`;
    const background = `linear-gradient(90deg, var(--warm) ${share}, var(--line) ${share})`;
    const tracks = moment.other === null ? `Track ${moment.track}` : `Tracks ${moment.track} and ${moment.other}`;
    return {
      title: MOMENTS[moment.kind][0],
      detail: `${tracks}, ${span(moment.first, moment.last)}`,
      dot: colourOf(moment.track),
      end: make("div", { className: "meter", style: { background } }),
      isSelected: sameMoment(moment, state.moment),
    };
  },
  visit,
);

function visit(moment) {
  const { kind, track, other, first, last } = moment;
  const selected = [track, other].filter((id) => state.recording.byId.has(id));
  const range = WITH_RANGE.has(kind) ? [first, last] : null;
  set({ moment, selected, range, frame: first, playing: false, panel: "check" });
  closeIn();
  moments.reveal(moment);
  tell(`${MOMENTS[kind][0]}. ${MOMENTS[kind][1]}`);
}

export function nextMoment(step) {
  const [all, last] = [moments.items, state.moment];
  let at = all.findIndex((moment) => sameMoment(moment, last));
  // An edit may have settled the last one; then go on from where it stood.
  if (at < 0) at = (last ? all.filter(({ doubt }) => doubt > last.doubt).length : 0) - (step > 0);
  if (all[at + step]) visit(all[at + step]);
  else tell(all.length ? "There are no more moments in that direction." : "Nothing in this recording needs checking.");
}

const tracks = new LongList(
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

const edits = new LongList(
  $("edit-list"),
  (edit) => {
    const isUndone = edit.fate === "undone";
    const onclick = () => setUndone(edit, !isUndone).catch(warn);
    const made = new Date(edit.made).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
    return {
      title: edit.text[0].toUpperCase() + edit.text.slice(1),
      detail: FATES[edit.fate] ?? made,
      end: make("button", { onclick }, isUndone ? "Redo" : "Undo"),
      className: edit.fate === "lost" ? "warning" : isUndone ? "faded" : "",
    };
  },
  ({ place, first }) => {
    if (!place) return;
    set({ follow: false, playing: false });
    seek(first);
    look(...place, Math.max(camera.zoom, closeZoom()));
  },
);

const paragraphs = (texts) => texts.map((text) => make("p", {}, text));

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
    const active = all.filter(({ fate }) => fate !== "undone").length;
    const lost = all.filter(({ fate }) => fate === "lost").length;
    $("notes").replaceChildren(...paragraphs(state.recording.notes));
    Object.assign($("edits-count"), { textContent: lost ? `${active} ⚠` : active || "", className: lost ? "warning" : "" });
    $("edits-intro").textContent = lost
      ? `${counted(lost, "edit")} found no worm. They are kept, and apply again if it comes back.`
      : "Edits are saved at once, apart from the tracks, and hold when you track again.";
    edits.show(all.toReversed());
    tracks.show(state.recording.tracks);
  });
  on("recording review", () => {
    const found = state.review?.moments;
    $("check-count").textContent = found?.length || "";
    $("check-intro").textContent = !found ? "Looking through the tracks…"
      : found.length ? "The least certain moments first. N goes to the next." : "No moment stands out as doubtful.";
    moments.show(found ?? []);
    tracks.draw();
  });
  on("selected", () => tracks.reveal(state.recording.byId.get(state.selected[0])));
  on("tables", ({ tables }) => {
    const { running, failed, messages } = state.tables;
    $("update-notes").replaceChildren(...paragraphs(messages ?? []));
    if (!tables?.running || running) return;
    if (failed || messages.length) set({ panel: "edits" });
    tell(failed ? (messages[0] ?? "The update failed; see the terminal.") : "The tables and the report are up to date.", failed);
  });
}
