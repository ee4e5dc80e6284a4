// Each command is declared once, and gets its keys, its button and its line in the help from that.

import { $, make, warn } from "./dom.js";
import { on, state } from "./state.js";

const KEY_NAMES = {
  " ": "Space",
  ArrowLeft: "←",
  ArrowRight: "→",
  ArrowUp: "↑",
  ArrowDown: "↓",
  Escape: "Esc",
  PageDown: "PgDn",
  PageUp: "PgUp",
  "=": "+",
};

const commands = [];
const keyHandlers = [];

/**
 * Adds a command. Call it before `startCommands`.
 *
 * group      Its heading in the toolbar and the help: Play, Find, Look, Correct, Mend or Draw.
 * label      The text of its button in the toolbar. Without one, it gets no button there.
 * keys       Such as ["N", "P"]. `run` is given the index of the key that was pressed.
 * help       What it does, in a line.
 * run        Does it. An error that it throws is shown as a warning.
 * isEnabled  Whether its button can be pressed.
 * isOn       Whether its button is lit.
 * once       Whether to ignore a held key and the second click of a double click.
 */
export function addCommand(name, command) {
  const taken = command.keys?.find((key) => commands.some(({ keys }) => keys?.includes(key)));
  if (taken) throw new Error(`The key ${taken} already has a command.`);
  commands.push({ name, ...command });
}

/** Offers each key to `handle` before the commands. It returns whether it has used the key. */
export const addKeyHandler = (handle) => keyHandlers.push(handle);

async function run(command, which = 0) {
  try {
    if (state.recording) await command.run(which);
  } catch (error) {
    warn(error);
  }
}

function keyOf({ key, shiftKey, ctrlKey, metaKey }) {
  const name = KEY_NAMES[key] ?? (key.length === 1 ? key.toUpperCase() : key);
  if (ctrlKey || metaKey) return name === "Z" && shiftKey ? "Ctrl Y" : `Ctrl ${name}`;
  return shiftKey && "←→↑↓".includes(name) ? `Shift ${name}` : name;
}

function onKey(event) {
  const key = keyOf(event);
  const { target } = event;
  if (document.querySelector("dialog[open]") || event.altKey || event.defaultPrevented) return;
  if (target.matches(":is(input, select):not(dialog *)"))
    return ["Esc", "Enter"].includes(key) && $("stage").focus();
  if (["Space", "Enter"].includes(key) && target.matches(":is(button, a):not(dialog *)")) return;
  if (keyHandlers.some((handle) => handle(key))) return event.preventDefault();
  const command = commands.find(({ keys }) => keys?.includes(key));
  if (!command) return;
  event.preventDefault();
  if (!(event.repeat && command.once)) run(command, command.keys.indexOf(key));
}

function groupsOf(wanted) {
  const names = new Set(wanted.map(({ group }) => group));
  return [...names].map((name) => [name, wanted.filter(({ group }) => group === name)]);
}

function makeToolbar() {
  for (const [group, members] of groupsOf(commands.filter(({ label }) => label))) {
    const buttons = members.map(({ name, label }) => {
      const button = make("button", {}, label);
      button.dataset.command = name;
      return button;
    });
    $("toolbar").append(make("section", {}, make("h2", {}, group), ...buttons));
  }
}

function makeHelp() {
  const line = ({ keys, help }) =>
    make("p", {}, make("span", {}, ...keys.map((key) => make("kbd", {}, key))), help);
  const groups = groupsOf(commands.filter(({ keys }) => keys));
  $("keys").prepend(
    ...groups.map(([group, members]) =>
      make("section", {}, make("h3", {}, group), ...members.map(line)),
    ),
  );
}

function connect(button) {
  const command = commands.find(({ name }) => name === button.dataset.command);
  button.title = command.help + (command.keys ? ` (${command.keys[0]})` : "");
  button.onclick = ({ detail }) => (detail > 1 && command.once) || run(command);
  on("recording review reviewItem shown selected range follow overlay boost tool", () => {
    if (command.isOn) button.ariaPressed = command.isOn();
    if (command.isEnabled) button.disabled = !command.isEnabled();
  });
}

export function startCommands() {
  makeToolbar();
  makeHelp();
  document.querySelectorAll("[data-command]").forEach(connect);
  // After a click, the keys must go on working, and Space must not press that button again.
  document.addEventListener(
    "click",
    ({ target, detail }) => detail && target.closest("button")?.blur(),
  );
  document.addEventListener(
    "change",
    ({ target }) => target.matches("select:not(dialog *):hover") && target.blur(),
  );
  document.addEventListener("keydown", onKey);
}
