// A rectangle of cells that is moved and extended as in a spreadsheet, and its text for copying.

const clamp = (value, count) => Math.max(Math.min(value, count - 1), 0);
const range = (first, last) => Array.from({ length: last - first + 1 }, (_, index) => first + index);
const STEPS = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] };

export const hasCommandKey = (event) => (event.ctrlKey || event.metaKey) && !event.altKey;

export class Selection {
  /** The cell that typing goes to, and the opposite corner, each as [row, column]. */
  active = [0, 0];
  corner = [0, 0];
  size = [0, 0];

  resize(size) {
    this.size = size;
    this.select(this.active, this.corner);
  }

  select(active, corner = active) {
    [this.active, this.corner] = [active, corner].map((cell) => cell.map((at, axis) => clamp(at, this.size[axis])));
  }

  get rows() {
    return this.#indices(0);
  }

  get columns() {
    return this.#indices(1);
  }

  #indices(axis) {
    const ends = [this.active[axis], this.corner[axis]];
    return this.size[axis] ? range(Math.min(...ends), Math.max(...ends)) : [];
  }

  has(...cell) {
    return cell.every((at, axis) => (at - this.active[axis]) * (at - this.corner[axis]) <= 0);
  }

  /** Selects up to a cell. A row or column of -1 is a header, and stands for all under it. */
  point(cell, isExtended) {
    const start = cell.map((at, axis) => (at < 0 ? 0 : isExtended ? this.active[axis] : at));
    this.select(start, cell.map((at) => (at < 0 ? Infinity : at)));
  }

  step(down, across) {
    this.select([this.active[0] + down, this.active[1] + across]);
  }

  /** Follows a key that moves or extends the selection, and returns whether it was one. */
  follow(event, pageRows) {
    const isFar = hasCommandKey(event);
    const [row, column] = event.shiftKey ? this.corner : this.active;
    const far = (step) => (isFar && step ? step * Infinity : step);
    const [down, across] = STEPS[event.key] ?? [];
    const target = {
      [event.key]: down === undefined ? null : [row + far(down), column + far(across)],
      PageUp: [row - pageRows, column],
      PageDown: [row + pageRows, column],
      Home: [isFar ? 0 : row, 0],
      End: [isFar ? Infinity : row, Infinity],
    }[event.key];
    if (target) this.select(event.shiftKey ? this.active : target, target);
    else if (isFar && event.key === "a") this.point([-1, -1]);
    else if (isFar && event.key === " ") this.select([0, this.active[1]], [Infinity, this.corner[1]]);
    else if (event.shiftKey && event.key === " ") this.select([this.active[0], 0], [this.corner[0], Infinity]);
    else return false;
    return true;
  }

  /** Lets the pointer select among the `data-cell` elements of a container. */
  followPointer(container, { press, move, release }) {
    const cellAt = ({ clientX, clientY }) => {
      const element = document.elementFromPoint(clientX, clientY)?.closest("[data-cell]");
      return element && container.contains(element) ? element.dataset.cell.split(",").map(Number) : null;
    };
    let first = null;
    container.onpointerdown = (event) => {
      if (event.button || !(first = cellAt(event))) return;
      event.preventDefault();
      press();
      // Cells are drawn again during a drag, so the container follows the pointer.
      container.setPointerCapture(event.pointerId);
      this.point(first, event.shiftKey);
      move();
    };
    container.onpointermove = (event) => {
      const cell = first && cellAt(event);
      if (!cell) return;
      this.point(cell.map((at, axis) => (first[axis] < 0 ? -1 : Math.max(at, 0))), true);
      move();
    };
    container.onpointerup = () => {
      if (first) release?.();
      first = null;
    };
    container.onpointercancel = () => (first = null);
  }
}

/** Returns rows of cells as a spreadsheet pastes them, with none that it would run as a formula. */
export function clipboardText(rows) {
  const guarded = (text) => (/^(?!-[0-9.]+(e[-+][0-9]+)?$)['\s]*[=+\-@]/.test(text) ? `'${text}` : text);
  const quoted = (text) => (/["\t\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text);
  return rows.map((row) => `${row.map(guarded).map(quoted).join("\t")}\n`).join("");
}
