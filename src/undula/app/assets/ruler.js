// A frame with a line on it, whose ends are dragged or moved by keys, under a magnifier.

import { contextOf, make } from "./viewer/dom.js";
import { notice } from "./parts.js";

const COLOUR = "#f0e442";
const MAGNIFIER_PX = 120;
const MAGNIFICATION = 5;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

export class Ruler {
  #image = new Image();
  #canvas = make("canvas", { ariaLabel: "The first frame" });
  #message = notice("error");
  #handles = ["Start of the line", "End of the line"].map((name) => make("button", { className: "handle", ariaLabel: name }));
  /** The ends in the frame's pixels. They measure nothing until the user has moved one. */
  #ends = null;
  #isPlaced = false;
  #dragged = null;
  #onChange;

  constructor(onChange) {
    this.#onChange = onChange;
    this.element = make("div", { className: "ruler" }, this.#canvas, ...this.#handles, this.#message);
    this.#image.onload = () => this.#reset();
    this.#image.onerror = () => this.showMessage("This recording's first frame cannot be read. Choose another.");
    this.element.onpointerdown = (event) => this.#press(event);
    this.element.onpointermove = (event) => this.#dragged !== null && this.#move(this.#dragged, this.#inFrame(event));
    this.element.onlostpointercapture = () => this.#release();
    for (const [index, handle] of this.#handles.entries()) {
      handle.onkeydown = (event) => this.#step(index, event);
      handle.onfocus = handle.onblur = () => this.#draw();
    }
    new ResizeObserver(() => this.#draw()).observe(this.element);
    this.showMessage("");
  }

  get lengthPx() {
    if (!this.#isPlaced) return 0;
    const [[x0, y0], [x1, y1]] = this.#ends;
    return Math.hypot(x1 - x0, y1 - y0);
  }

  show(address) {
    this.#image.src = address;
  }

  /** Shows a message in place of the frame. */
  showMessage(text) {
    Object.assign(this.#message, { textContent: text, hidden: !text });
    [this.#ends, this.#isPlaced] = [null, false];
    this.#draw();
    if (text) this.#onChange();
  }

  #reset() {
    const { width, height } = this.#image;
    this.showMessage("");
    this.#ends = [0.25, 0.75].map((share) => [Math.round(share * width), Math.round(height / 2)]);
    this.#draw();
    this.#onChange();
  }

  /** The screen's pixels per pixel of the frame, and the frame's corner in the element. */
  #fit() {
    const { clientWidth, clientHeight } = this.element;
    const { width, height } = this.#image;
    const zoom = Math.min(clientWidth / width, clientHeight / height);
    return { zoom, left: (clientWidth - zoom * width) / 2, top: (clientHeight - zoom * height) / 2 };
  }

  #inFrame(event) {
    const { zoom, left, top } = this.#fit();
    const box = this.#canvas.getBoundingClientRect();
    return [(event.clientX - box.left - left) / zoom, (event.clientY - box.top - top) / zoom];
  }

  #press(event) {
    if (!this.#ends || event.button) return;
    this.element.setPointerCapture(event.pointerId);
    const handle = this.#handles.indexOf(event.target);
    this.#dragged = handle < 0 ? 1 : handle;
    if (handle < 0) for (const index of [0, 1]) this.#move(index, this.#inFrame(event));
  }

  #release() {
    this.#dragged = null;
    this.#draw();
  }

  #step(index, event) {
    if (!(event.key in ARROWS)) return;
    event.preventDefault();
    const distance = event.shiftKey ? Math.max(Math.round(this.#image.width / 50), 10) : 1;
    this.#move(index, this.#ends[index].map((value, axis) => value + distance * ARROWS[event.key][axis]));
  }

  #move(index, [x, y]) {
    const within = (value, limit) => Math.min(Math.max(value, 0), limit);
    this.#ends[index] = [within(x, this.#image.width), within(y, this.#image.height)];
    this.#isPlaced = true;
    this.#draw();
    this.#onChange();
  }

  #draw() {
    const context = contextOf(this.#canvas);
    for (const handle of this.#handles) handle.hidden = !this.#ends;
    if (!this.#ends) return;
    const { zoom, left, top } = this.#fit();
    context.drawImage(this.#image, left, top, zoom * this.#image.width, zoom * this.#image.height);
    const points = this.#ends.map(([x, y]) => [left + zoom * x, top + zoom * y]);
    for (const [index, [x, y]] of points.entries()) Object.assign(this.#handles[index].style, { left: `${x}px`, top: `${y}px` });
    context.setLineDash(this.#isPlaced ? [] : [6, 6]);
    strokeLine(context, ...points);
    context.setLineDash([]);
    const active = this.#dragged ?? this.#handles.indexOf(document.activeElement);
    if (active >= 0) this.#drawMagnifier(context, this.#ends[active], points[active], zoom);
  }

  #drawMagnifier(context, [x, y], [screenX], zoom) {
    const side = MAGNIFIER_PX / (MAGNIFICATION * zoom);
    const left = screenX < this.element.clientWidth / 2 ? this.element.clientWidth - MAGNIFIER_PX : 0;
    const half = MAGNIFIER_PX / 2;
    context.fillRect(left, 0, MAGNIFIER_PX, MAGNIFIER_PX);
    context.drawImage(this.#image, x - side / 2, y - side / 2, side, side, left, 0, MAGNIFIER_PX, MAGNIFIER_PX);
    strokeLine(context, [left + half - 8, half], [left + half + 8, half]);
    strokeLine(context, [left + half, half - 8], [left + half, half + 8]);
    context.strokeRect(left, 0, MAGNIFIER_PX, MAGNIFIER_PX);
  }
}

/** Draws a line with a dark edge, which shows on any background. */
function strokeLine(context, from, to) {
  for (const [strokeStyle, lineWidth] of [["black", 3], [COLOUR, 1.5]]) {
    Object.assign(context, { strokeStyle, lineWidth });
    context.beginPath();
    context.moveTo(...from);
    context.lineTo(...to);
    context.stroke();
  }
}
