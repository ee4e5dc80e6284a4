// Small elements that several screens share.

import { make, notify, warn } from "./viewer/dom.js";

/** A button whose failure is shown to the user. */
export function button(label, action, className = "") {
  const onclick = () => Promise.resolve().then(action).catch(warn);
  return make("button", { type: "button", className, onclick }, label);
}

export const line = (...children) => make("div", { className: "line" }, ...children);

export const quiet = (...children) => make("p", { className: "quiet" }, ...children);

/** A message in a box. Its kind is `note`, `warning` or `error`. */
export const notice = (kind, ...children) => make("p", { className: `notice ${kind}` }, ...children);

export const link = (href, label, className = "") => make("a", { href, className }, label);

export const folded = (summary, ...children) => make("details", {}, make("summary", {}, summary), ...children);

export const fileAddress = (name) => `file?${new URLSearchParams({ name })}`;

export const download = (name, label = "Download", className = "") =>
  make("a", { href: fileAddress(name), download: name.split("/").at(-1), className }, label);

/** One of Undula's own pages. The server sandboxes it, so that it cannot use the app. */
export const framed = (name, title, hash = "") => make("iframe", { src: fileAddress(name) + hash, title });

/** Shows the command that does the same in a terminal. Its `show` replaces the text. */
export function commandBox(text) {
  const [folder, command] = [make("span", { className: "folder" }), make("span")];
  const copy = async () => {
    await navigator.clipboard.writeText(`${folder.textContent}\n${command.textContent}`);
    notify("The command is copied.");
  };
  const box = make(
    "div",
    { className: "command" },
    make("span", { className: "quiet" }, "The same in a terminal"),
    make("code", {}, folder, command),
    button("Copy", copy),
  );
  box.show = (lines) => {
    const [first, ...rest] = lines.split("\n");
    folder.textContent = folder.title = first;
    command.textContent = rest.join("\n");
  };
  box.show(text);
  return box;
}

/** Lets the up and down arrows move between a list's buttons or links, which are then one stop for Tab. */
export function useArrowKeys(list) {
  const items = () => [...list.querySelectorAll("button, a")];
  for (const [index, item] of items().entries()) item.tabIndex = index ? -1 : 0;
  list.onkeydown = (event) => {
    const all = items();
    const at = all.indexOf(event.target);
    const next = all[{ ArrowDown: at + 1, ArrowUp: at - 1, Home: 0, End: all.length - 1 }[event.key]];
    if (!next) return;
    event.preventDefault();
    [event.target.tabIndex, next.tabIndex] = [-1, 0];
    next.focus();
  };
}
