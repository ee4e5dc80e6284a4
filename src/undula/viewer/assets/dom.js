// Helpers for elements, lists and number formats. Users' text only ever becomes text nodes.

export const $ = (id) => document.getElementById(id);

export function make(tag, { style, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.style, style);
  element.append(...children.filter((child) => child || child === 0));
  return element;
}

/** Messages put commands and names between backticks, for the terminal. */
export const withCode = (text) =>
  String(text)
    .split(/`([^`]+)`/)
    .map((part, index) => (index % 2 ? make("code", {}, part) : part));

export const paragraphs = (texts) => texts.map((text) => make("p", {}, ...withCode(text)));

let toastTimer;

export function notify(text, isWarning = false) {
  $("toast").replaceChildren(...withCode(text));
  Object.assign($("toast"), { hidden: false, className: isWarning ? "warning" : "" });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => ($("toast").hidden = true), 2500 + 45 * text.length);
}

export const warn = (error) => notify(error.message ?? error, true);

/** Asks a question, and resolves to whether the button with the text `yes` was pressed. */
export function askWhether(question, yes) {
  const buttons = [
    make("button", {}, "Cancel"),
    make("button", { value: "yes", className: "primary" }, yes),
  ];
  const form = make(
    "form",
    { method: "dialog" },
    make("p", {}, question),
    make("footer", {}, ...buttons),
  );
  const dialog = document.body.appendChild(make("dialog", { className: "question" }, form));
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    };
  });
}

const ROW_PX = 42;

/**
 * A list that makes only the rows in view, so that its length costs nothing.
 * The arrow keys move through it, Enter chooses a row, and Space presses the row's button.
 */
export class VirtualList {
  items = [];
  active = 0; // the row that the keys are on

  constructor(container, describe, choose) {
    Object.assign(this, { container, describe, choose });
    Object.assign(container, { role: "listbox", tabIndex: 0 });
    container.onkeydown = (event) => this.onKey(event);
    container.onmousedown = (event) => event.preventDefault(); // a click leaves the keys with the page
    container.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(container);
  }

  show(items) {
    this.items = items;
    this.active = Math.max(Math.min(this.active, items.length - 1), 0);
    this.draw();
  }

  onKey(event) {
    const page = Math.floor(this.container.clientHeight / ROW_PX);
    const step = {
      ArrowDown: 1,
      ArrowUp: -1,
      PageDown: page,
      PageUp: -page,
      End: Infinity,
      Home: -Infinity,
    }[event.key];
    const button = this.container.querySelector(".active button");
    if (!this.items.length) return;
    if (step)
      this.reveal(this.items[Math.max(Math.min(this.active + step, this.items.length - 1), 0)]);
    else if (event.key === "Enter") this.choose(this.items[this.active], event);
    else if (event.key === " " && button) button.click();
    else return;
    event.preventDefault();
  }

  reveal(item) {
    const top = this.items.indexOf(item) * ROW_PX;
    if (top >= 0) this.active = top / ROW_PX;
    const { scrollTop, clientHeight } = this.container;
    if (top >= 0)
      this.container.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_PX - clientHeight));
    this.draw();
  }

  draw() {
    const { scrollTop, clientHeight } = this.container;
    const count = Math.ceil(clientHeight / ROW_PX) + 6;
    const first = Math.max(
      Math.min(Math.floor(scrollTop / ROW_PX) - 3, this.items.length - count),
      0,
    );
    const rows = this.items.slice(first, first + count).map((item, index) => {
      const { title, detail, end, dot, isSelected, className = "" } = this.describe(item);
      const row = make(
        "div",
        { className: `row ${className}`, role: "option", title: `${title}\n${detail}` },
        make("span", {}, dot && make("i", { className: "dot", style: { background: dot } }), title),
        make("small", {}, detail),
        make("span", { className: "end quiet" }, end),
      );
      if (first + index === this.active) {
        row.classList.add("active");
        row.id = `${this.container.id}-${this.active}`;
        this.container.setAttribute("aria-activedescendant", row.id);
      }
      row.ariaSelected = Boolean(isSelected);
      row.style.top = `${(first + index) * ROW_PX}px`;
      // Not a click: the row may be recreated between press and release.
      row.onpointerup = (event) => {
        if (event.button || event.target.closest("button")) return;
        document.activeElement.blur();
        this.choose(item, event);
      };
      return row;
    });
    const height = `${this.items.length * ROW_PX}px`;
    this.container.replaceChildren(make("div", { style: { height } }, ...rows));
  }
}

/** Returns a function that asks for `draw` to run once before the next paint. */
export function throttledDraw(draw) {
  let isAsked = false;
  return () => {
    if (isAsked) return;
    isAsked = true;
    requestAnimationFrame(() => {
      isAsked = false;
      draw();
    });
  };
}

/** Returns a canvas's cleared context, in CSS pixels, at the screen's resolution. */
export function contextOf(canvas, width = canvas.clientWidth, height = canvas.clientHeight) {
  const size = [width, height].map((side) => Math.max(Math.round(side * devicePixelRatio), 1));
  if (canvas.width !== size[0] || canvas.height !== size[1]) [canvas.width, canvas.height] = size;
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = "11px system-ui, sans-serif";
  return context;
}

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatNumber = (value, digits = 3) =>
  Number.isFinite(value)
    ? value.toLocaleString("en", { maximumSignificantDigits: digits })
    : "unknown";

export const span = (first, last) =>
  first === last ? `frame ${first}` : `frames ${first}–${last}`;

export function formatTime(seconds, decimals = 2) {
  const rounded = Number(seconds.toFixed(decimals));
  if (rounded < 60) return `${rounded.toFixed(decimals)} s`;
  const rest = (rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, "0");
  const minutes = Math.floor(rounded / 60);
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

/** The least of 1, 2 and 5 times a power of ten that is at least `value`. */
export function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 5, 10].find((step) => step * power >= value * 0.9999);
}
