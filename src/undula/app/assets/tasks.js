// Follows the commands that the app runs: their progress, their messages and their end.

import { $, counted, make } from "./viewer/dom.js";
import { get, post } from "./viewer/server.js";
import { button, folded, notice, quiet } from "./parts.js";

const BUSY_POLL_MS = 300;
const IDLE_POLL_MS = 2000;
const MAX_UNFOLDED = 3;
const ENDINGS = {
  stopped: "You stopped it. What was finished is kept, and it continues from there when you start it again.",
  interrupted: "Undula was closed while it was at work. What was finished is kept: start it again to continue.",
};

let tasks = {};
let timer;
let latestRequest = 0;
const listeners = new Set();

const [activity, bar, status] = [make("b"), make("progress"), make("span", { className: "quiet" })];
const stopButton = button("Stop", () => post("stop").then(poll));
bar.ariaLabel = "Progress";
activity.role = "status";
$("activity").append(activity, bar, status, stopButton);

export const lastTask = (command) => tasks[command];

const runningTask = () => Object.values(tasks).find((task) => task.outcome === "running");

/** Calls `listener(command, task)` whenever a task starts or ends, for as long as `element` is on the page. */
export function onOutcome(element, listener) {
  listeners.add({ element, listener });
}

export async function start(command, details = {}) {
  const started = await post("start", { command, ...details });
  latestRequest++;
  delete tasks[command]; // so that its start is announced, even if it has ended already
  take(started);
}

export async function poll() {
  const request = ++latestRequest;
  try {
    const answer = await get("tasks");
    if (request === latestRequest) take(answer);
  } catch (error) {
    showOffline(error.message);
    pollLater(IDLE_POLL_MS);
  }
}

function pollLater(delay) {
  clearTimeout(timer);
  timer = setTimeout(poll, delay);
}

function take(answer) {
  const changed = Object.keys(answer).filter((command) => answer[command].outcome !== tasks[command]?.outcome);
  tasks = answer;
  showProgress(runningTask());
  pollLater(runningTask() ? BUSY_POLL_MS : IDLE_POLL_MS);
  for (const each of changed.length ? [...listeners] : []) {
    if (each.element.isConnected) changed.forEach((command) => each.listener(command, tasks[command]));
    else listeners.delete(each);
  }
}

function showProgress(task) {
  Object.assign($("activity"), { hidden: !task, className: "" });
  bar.hidden = stopButton.hidden = false;
  if (!task) return;
  const { activity: name, fraction, status: text = "" } = task.progress;
  const isCompiling = task.notes.at(-1)?.startsWith("First run");
  const title = name || `Running ${task.arguments[0]}`;
  if (activity.textContent !== title) activity.textContent = title;
  status.textContent = isCompiling && !fraction ? "Compiling for this computer, only the first time" : text;
  if (fraction) bar.value = fraction;
  else bar.removeAttribute("value");
}

function showOffline(message) {
  Object.assign($("activity"), { hidden: false, className: "offline" });
  bar.hidden = stopButton.hidden = true;
  activity.textContent = "Not connected";
  status.textContent = message;
}

function messages(kind, texts, noun) {
  const boxes = texts.map((text) => notice(kind, text));
  return boxes.length > MAX_UNFOLDED ? [folded(counted(boxes.length, noun), ...boxes)] : boxes;
}

/** For `outcomeOf`: the files that could not be used, folded away. */
export function failuresOf({ errors }) {
  const boxes = errors.map((text) => notice("error", text));
  return errors.length ? [folded(`${counted(errors.length, "file")} could not be used in full`, ...boxes)] : [];
}

export const warningsOf = ({ warnings }) => messages("warning", warnings, "warning");

function messagesOf(task) {
  const leftOut = task.left_out ? quiet(`${counted(task.left_out, "more message")} can be read in undula.log.`) : "";
  // The last error says why a command failed, so it is never folded away.
  const errors = [...task.errors];
  const cause = task.outcome === "failed" && errors.pop();
  return [
    ...messages("error", errors, "error"),
    cause && notice("error", cause),
    ...warningsOf(task),
    task.notes.length ? folded("All that Undula said", ...task.notes.map((text) => quiet(text)), leftOut) : "",
  ];
}

/**
 * An element with the messages of a command's last task, which keeps itself up to date.
 * `onceFinished` chooses what a finished task shows, for screens whose results repeat its messages.
 */
export function outcomeOf(command, onceFinished = messagesOf) {
  const element = make("div", { className: "outcome", role: "status" });
  const show = () => {
    const task = tasks[command];
    if (!task || task.outcome === "running") return element.replaceChildren();
    const ending = task.outcome in ENDINGS && notice("warning", ENDINGS[task.outcome]);
    const parts = task.outcome === "finished" ? onceFinished(task) : [ending, ...messagesOf(task)];
    element.replaceChildren(...parts.filter(Boolean));
  };
  show();
  onOutcome(element, (changed) => changed === command && show());
  return element;
}
