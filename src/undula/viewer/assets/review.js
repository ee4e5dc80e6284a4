// The Check tab: the items that may be wrong, the advice for each, and which have been checked.

import { addCommand } from "./commands.js";
import { $, VirtualList, askWhether, counted, make, notify, span, warn } from "./dom.js";
import { editTracks, enqueue, markChecked } from "./edits.js";
import { loadReview } from "./loader.js";
import { nextUncheckedRecording } from "./recordings.js";
import { zoomToWorm } from "./scene.js";
import { colourOf, on, set, state } from "./state.js";

const FLIP = {
  advice: "If the yellow dot is on the tail in these frames, flip them.",
  fix: ["flip", "Flip (F)"],
  hasRange: true,
};
const KINDS = {
  turn: { title: "Head and tail switch ends", ...FLIP },
  head: { title: "The head is uncertain", ...FLIP },
  backward: { title: "It travels tail first", ...FLIP },
  contact: {
    title: "Worms touch",
    advice: "Play until they part. If they have exchanged numbers, swap them.",
    fix: ["swap", "Swap (W)"],
  },
  touch: {
    title: "It touches something untracked",
    advice: "Play until they part. If its number has passed to the other, split it.",
    fix: ["split", "Split (S)"],
  },
  jump: {
    title: "The track jumps",
    advice: "Step forward. If it is then another worm, split it.",
    fix: ["split", "Split (S)"],
  },
  broken: {
    title: "A track ends, another starts",
    advice: "Step forward. If they are one worm, join them.",
    fix: ["join", "Join (J)"],
  },
  end: {
    title: "A track ends inside the image",
    advice: "Step forward to see where the worm went.",
  },
  untraced: {
    title: "No midline",
    advice:
      "Posture is not measured in these frames. To mend that, draw the midline in one of them with D.",
  },
  fit: {
    title: "The midline fits poorly",
    advice: "If it is off the body, redraw it in one frame with D, or drop these postures.",
    fix: ["drop", "Drop (E)"],
    hasRange: true,
  },
  still: {
    title: "It never moves",
    advice: "If it is not a worm, exclude it.",
    fix: ["exclude", "Exclude (X)"],
  },
};

const tracksOf = ({ track, other }) => (other === null ? [track] : [track, other]);
const nameOf = (item) => [item.kind, item.first, item.last, ...tracksOf(item).sort()].join();
const detailOf = (item) =>
  `${item.other === null ? "Track" : "Tracks"} ${tracksOf(item).join(" and ")}, ${span(item.first, item.last)}`;

/** The item in hand as it is now, or undefined if an edit has removed it. */
const current = () =>
  state.reviewItem && state.review?.items.find((item) => nameOf(item) === nameOf(state.reviewItem));

// Where the last visited item stands in the server's order. N goes on from there, even if the item
// is gone.
let place = null;
const placeOf = ({ priority, first, last, track, other }) => [
  -priority,
  first,
  last,
  track,
  other ?? 0,
];
const sideOf = (item) =>
  Math.sign(
    placeOf(item)
      .map((value, index) => value - place[index])
      .find(Boolean) ?? 0,
  );

const list = new VirtualList(
  $("review-list"),
  (item) => {
    const fraction = `${100 * item.priority}%`;
    const background = `linear-gradient(90deg, var(--warm) ${fraction}, var(--line) ${fraction})`;
    return {
      title: KINDS[item.kind].title,
      detail: detailOf(item),
      dot: colourOf(item.track),
      end: item.is_checked ? "checked" : make("div", { className: "meter", style: { background } }),
      className: item.is_checked ? "faded" : "",
      isSelected: state.reviewItem && nameOf(item) === nameOf(state.reviewItem),
    };
  },
  visit,
);

function visit(item) {
  const selected = tracksOf(item).filter((id) => state.recording.byId.has(id));
  const range = KINDS[item.kind].hasRange ? [item.first, item.last] : null;
  const frame = item.kind === "jump" ? item.first - 1 : item.first;
  place = placeOf(item);
  sessionStorage.setItem(`place in ${state.recording.id}`, JSON.stringify(place));
  set({
    reviewItem: item,
    selected,
    range,
    boundRange: range,
    frame,
    playing: false,
    panel: "check",
    tool: null,
  });
  zoomToWorm();
  list.reveal(item);
}

function visitNext() {
  const open = list.items.filter(({ is_checked }) => !is_checked);
  const next = open.find((item) => !place || sideOf(item) > 0);
  if (!open.length) return set({ reviewItem: null, range: null, panel: "check" });
  if (!next) notify("That was the last item. These are the ones that you passed over.");
  visit(next ?? open[0]);
}

function visitPrevious() {
  const previous = place && list.items.findLast((item) => sideOf(item) < 0);
  if (previous) visit(previous);
  else notify("There is no earlier item.");
}

/** Runs `action` once the edits made so far are saved and the items are those that they leave. */
const whenCurrent = (action) => enqueue(() => loadReview().then(action));

function total(status, kind = "") {
  const counts = Object.entries(state.review.counts).filter(([name]) => !kind || name === kind);
  return counts.reduce((sum, [, count]) => sum + count[status], 0);
}

function accept() {
  const seen = state.reviewItem;
  return whenCurrent(async () => {
    if (seen !== state.reviewItem) return; // a second press must not pass an item that was never seen
    if (seen) await markChecked(current() ? [current()] : []);
    if (seen || total("left")) return visitNext();
    await markChecked([]);
    await nextUncheckedRecording();
  });
}

async function markAll() {
  const kind = $("kind").value;
  const left = total("left", kind);
  const question = left
    ? `Mark ${counted(left, "item")} as checked, and any further guesses at the same places?`
    : `Mark ${counted(total("checked", kind), "item")} as not checked?`;
  if (!(await askWhether(question, "Mark them"))) return;
  await enqueue(() => markChecked(kind, left > 0));
  set({ reviewItem: null });
}

function showAdvice() {
  const button = (text, run, className = "") =>
    make("button", { className, onclick: ({ detail }) => detail > 1 || run().catch(warn) }, text);
  const show = (title, text, ...buttons) => {
    const hadFocus = $("advice").contains(document.activeElement);
    $("advice").replaceChildren(
      make("b", {}, title),
      make("p", {}, text),
      make("div", {}, ...buttons),
    );
    if (hadFocus) $("advice").querySelector(".primary")?.focus();
  };
  const item = current();
  const next = (text) => button(`${text} (Y)`, accept, "primary");
  if (!state.review) show("Checking the tracks…", "");
  else if (item?.is_checked) {
    const reopen = button("Not checked", () => enqueue(() => markChecked([item], false)));
    show(KINDS[item.kind].title, "This is checked.", reopen, next("Next"));
  } else if (item) {
    const { title, advice, fix } = KINDS[item.kind];
    show(title, advice, fix && button(fix[1], () => editTracks(fix[0])), next("It is right"));
  } else if (state.reviewItem)
    show(KINDS[state.reviewItem.kind].title, "Your edit has settled this.", next("Next"));
  else if (!total("left"))
    show(
      "The review is finished",
      "Nothing is left to check in this recording.",
      next("Next recording"),
    );
  else if (!total("left", $("kind").value))
    show("None of this kind is left", "Choose another kind below.");
  else
    show(
      "The likeliest errors come first",
      "N goes to the next item, and Y marks it as checked.",
      next("Next"),
    );
}

function showItems() {
  const { items, counts } = state.review ?? { items: [], counts: {} };
  const chosen = $("kind").value in counts ? $("kind").value : "";
  const [left, checked] = ["left", "checked"].map((status) => (state.review ? total(status) : 0));
  const option = (value, text) => make("option", { value, selected: value === chosen }, text);
  const kinds = Object.entries(counts).map(([kind, count]) =>
    option(kind, `${KINDS[kind].title} (${count.left})`),
  );
  $("kind").replaceChildren(option("", "All kinds"), ...kinds);
  $("check-count").textContent = left || (state.review ? "✓" : "");
  $("progress-text").textContent =
    `${checked.toLocaleString("en")} checked, ${left.toLocaleString("en")} left`;
  $("progress").value = state.review && !left ? 1 : checked / (left + checked || 1);
  list.show(items.filter(({ kind }) => !chosen || kind === chosen));
  const isDone = list.items.length && !total("left", chosen);
  $("mark-all").textContent = isDone ? "Unmark all" : "Mark all";
  $("mark-all").disabled = !list.items.length;
  showAdvice();
}

export function startReview() {
  addCommand("review", {
    group: "Find",
    keys: ["N", "P"],
    help: "Next item to check, or the previous one",
    once: true,
    run: (which) => whenCurrent(which ? visitPrevious : visitNext),
  });
  addCommand("accept", {
    group: "Find",
    keys: ["Y"],
    help: "Mark the item as checked, and go on",
    run: accept,
    once: true,
  });
  $("kind").onchange = showItems;
  $("mark-all").onclick = () => markAll().catch(warn);
  on("recording", ({ recording }) => {
    if (recording?.id !== state.recording.id)
      place = JSON.parse(sessionStorage.getItem(`place in ${state.recording.id}`));
  });
  on("review", showItems);
  on("reviewItem", showAdvice);
  on("reviewItem", () => list.draw());
  showItems();
}
