// The table with a row per recording. Only the rows in view are made.

import { clipboardText, hasCommandKey, Selection } from "./labels_selection.js";
import { make, notify, throttledDraw } from "./viewer/dom.js";

const ROW_PX = 26;
const COLUMN_PX = [80, 260];
const LETTER_PX = 7.4;
const PADDING_PX = 26;

function widthFor(texts) {
  const longest = texts.reduce((most, text) => Math.max(most, text.length), 0);
  return Math.round(Math.min(Math.max(longest * LETTER_PX + PADDING_PX, COLUMN_PX[0]), COLUMN_PX[1]));
}

export class LabelTable {
  selection = new Selection();
  /** The numbers of the recordings that are shown. */
  shown = [];
  #widths = [];
  #search = "";
  #searched = null;
  #isEditing = false;
  #movesByArrows = false;
  #mayLeave = false;

  constructor(saved) {
    this.saved = saved;
    this.head = make("div", { className: "sheet-row sheet-head", role: "row" });
    this.body = make("div", { role: "rowgroup" });
    // The keyboard is always in this field, so that accents and the clipboard work as in any other.
    this.field = make("input", { id: "label-cell", autocomplete: "off", spellcheck: false });
    this.content = make("div", { className: "sheet-content" }, this.head, this.body, this.field);
    this.element = make("div", { className: "sheet", role: "grid", ariaLabel: "Labels", tabIndex: -1 }, this.content);
    this.element.onscroll = throttledDraw(() => this.#drawRows());
    new ResizeObserver(() => this.#drawRows()).observe(this.element);
    this.selection.followPointer(this.content, { press: () => this.#commit(), move: () => this.focus() });
    this.content.ondblclick = () => this.#isEditing || this.#edit(false);
    const listeners = {
      keydown: (event) => this.#onKey(event),
      input: () => this.#isEditing || this.#edit(true),
      focus: () => this.#placeField(),
      blur: () => this.#commit(),
      copy: (event) => this.#copy(event),
      cut: (event) => this.#copy(event) && this.#fill(() => ""),
      paste: (event) => this.#paste(event),
    };
    for (const [type, listener] of Object.entries(listeners)) this.field.addEventListener(type, listener);
  }

  get table() {
    return this.saved.table;
  }

  /** The column of the active cell; none if that is a file's name. */
  get column() {
    return this.table.columns[this.selection.active[1] - 1];
  }

  get activeRow() {
    return this.shown[this.selection.active[0]];
  }

  get selectedRows() {
    return this.selection.rows.map((row) => this.shown[row]);
  }

  search(text) {
    [this.#search, this.#searched] = [text.trim().toLowerCase(), null];
    this.selection.select([0, this.selection.active[1]]);
    this.element.scrollTop = 0;
    this.draw();
  }

  goTo(row, column = this.selection.active[1]) {
    this.selection.select([Math.max(this.shown.indexOf(row), 0), column]);
  }

  draw() {
    const { rows, columns } = this.table;
    // Rows stay in view while they are edited, also if they then no longer match the search.
    if (this.#searched !== rows.length) {
      const matches = ({ name, cells }) => [name, ...cells].join("\n").toLowerCase().includes(this.#search);
      this.shown = [...rows.keys()].filter((index) => matches(rows[index]));
      this.#searched = rows.length;
    }
    const isFirst = !this.selection.size[1];
    this.selection.resize([this.shown.length, columns.length + 1]);
    if (isFirst) this.selection.select([0, 1]);
    const texts = columns.map(({ name }, index) => [name, ...rows.map(({ cells }) => cells[index])]);
    this.#widths = [rows.map(({ name }) => name), ...texts].map(widthFor);
    this.element.ariaRowCount = this.shown.length + 1;
    this.content.style.setProperty("--widths", this.#widths.map((width) => `${width}px`).join(" "));
    this.content.style.width = `${this.#leftOf(this.#widths.length)}px`;
    this.content.style.height = `${(this.shown.length + 1) * ROW_PX}px`;
    this.#drawRows();
  }

  /** Puts the keyboard in the table, and scrolls to the corner that was moved last. */
  focus() {
    const [row, column] = this.selection.corner;
    const { scrollTop, scrollLeft, clientHeight, clientWidth } = this.element;
    const [top, left] = [row * ROW_PX, this.#leftOf(column) - this.#widths[0]];
    const isWhole = (axis) => this.selection[axis ? "columns" : "rows"].length === this.selection.size[axis];
    if (!isWhole(0)) this.element.scrollTop = Math.min(top, Math.max(scrollTop, top + 2 * ROW_PX - clientHeight));
    if (!isWhole(1)) this.element.scrollLeft = Math.min(left, Math.max(scrollLeft, this.#leftOf(column + 1) - clientWidth));
    this.field.focus({ preventScroll: true });
    this.#drawRows();
    this.onMove?.();
  }

  #leftOf(column) {
    return this.#widths.slice(0, column).reduce((sum, width) => sum + width, 0);
  }

  #text(row, column) {
    const { name, cells } = this.table.rows[this.shown[row]];
    return column ? cells[column - 1] : name;
  }

  #drawRows() {
    if (!this.#widths.length) return;
    const { scrollTop, clientHeight } = this.element;
    const columns = [{ name: "file" }, ...this.table.columns];
    const similar = new Set(
      this.table.similar.flatMap(({ column, spellings }) => spellings.map(([label]) => `${column}\t${label}`)),
    );
    const cellAt = (row, column, properties, ...children) => {
      const cell = make("div", properties, ...children);
      cell.dataset.cell = [row, column];
      return cell;
    };
    this.head.replaceChildren(
      ...columns.map(({ name, meaning }, column) => {
        const title = meaning ? `${name}, read as ${meaning}` : name;
        const className = this.selection.has(this.selection.active[0], column) ? "is-current" : "";
        return cellAt(-1, column, { role: "columnheader", title, className }, name);
      }),
    );
    const first = Math.max(Math.floor(scrollTop / ROW_PX) - 4, 0);
    const rows = this.shown.slice(first, first + Math.ceil(clientHeight / ROW_PX) + 8).map((index, offset) => {
      const row = first + offset;
      const cells = columns.map(({ name }, column) => {
        const text = this.#text(row, column);
        const isByWell = this.table.rows[index].by_well.includes(name);
        const className = isByWell ? "is-by-well" : similar.has(`${name}\t${text}`) ? "is-similar" : "";
        const ariaSelected = this.selection.has(row, column);
        const properties = { role: column ? "gridcell" : "rowheader", title: text, className, ariaSelected };
        return cellAt(row, column, properties, isByWell ? "by well" : make("bdi", {}, text));
      });
      const style = { top: `${(row + 1) * ROW_PX}px` };
      return make("div", { className: "sheet-row", role: "row", ariaRowIndex: row + 2, style }, ...cells);
    });
    this.body.replaceChildren(...rows);
    this.#placeField();
  }

  #placeField() {
    this.field.hidden = !this.shown.length;
    if (this.field.hidden || this.#isEditing) return;
    const [row, column] = this.selection.active;
    Object.assign(this.field.style, {
      top: `${(row + 1) * ROW_PX}px`,
      left: `${column ? this.#leftOf(column) : this.element.scrollLeft}px`,
      width: `${this.#widths[column]}px`,
      zIndex: column ? 0 : 2,
    });
    this.field.ariaLabel = `${this.column?.name ?? "file"} of ${this.#text(row, 0)}`;
    this.field.className = "";
    this.field.value = this.#text(row, column);
    if (document.activeElement === this.field) this.field.select();
  }

  #edit(isTyped) {
    if (!this.column) {
      notify("The files' names cannot be changed here.");
      return this.#placeField();
    }
    [this.#isEditing, this.#movesByArrows] = [true, isTyped];
    this.field.className = "is-editing";
    if (!isTyped) this.field.setSelectionRange(this.field.value.length, this.field.value.length);
  }

  #commit(isForSelection = false) {
    if (!this.#isEditing) return;
    this.#isEditing = false;
    const label = this.field.value.trim();
    const [row, column] = this.selection.active;
    if (isForSelection) this.#fill(() => label);
    else if (label !== this.#text(row, column)) this.set([[[this.activeRow], this.column.name, label]]);
    this.#placeField();
  }

  /** Saves labels, each given as [recordings, column, label], and shows them at once. */
  set(cells) {
    for (const [indices, name, label] of cells) {
      const column = this.table.columns.findIndex((each) => each.name === name);
      for (const row of indices.map((index) => this.table.rows[index])) {
        row.cells[column] = label;
        row.by_well = row.by_well.filter((each) => each !== name);
      }
    }
    if (cells.length) this.saved.change({ kind: "set", cells });
  }

  /** Gives each selected column the label that `labelOf` returns for it, if it returns one. */
  #fill(labelOf) {
    const columns = this.selection.columns.filter((column) => column);
    const cells = columns.map((column) => [this.selectedRows, this.table.columns[column - 1].name, labelOf(column)]);
    this.set(cells.filter(([, , label]) => label !== undefined));
  }

  fillDown() {
    const { rows } = this.selection;
    const source = rows.length > 1 ? rows[0] : rows[0] - 1;
    if (!(source >= 0)) return;
    const { by_well } = this.table.rows[this.shown[source]];
    const isByWell = (column) => by_well.includes(this.table.columns[column - 1].name);
    this.#fill((column) => (isByWell(column) ? undefined : this.#text(source, column)));
  }

  #onKey(event) {
    if (event.isComposing) return;
    const mayLeave = this.#mayLeave;
    if (event.key !== "Shift") this.#mayLeave = event.key === "Escape" && !this.#isEditing;
    if (event.key === "Tab" && mayLeave) return;
    if (!(this.#isEditing ? this.#onKeyInEdit(event) : this.#onKeyInTable(event))) return;
    event.preventDefault();
    event.stopPropagation();
    if (!this.#isEditing) this.focus();
  }

  #onKeyInEdit(event) {
    if (event.key === "Escape") {
      this.#isEditing = false;
      return true;
    }
    const isArrow = event.key.startsWith("Arrow") && (this.#movesByArrows || /Up|Down/.test(event.key));
    if (!isArrow && !["Enter", "Tab"].includes(event.key)) return false;
    const isForSelection = event.key === "Enter" && hasCommandKey(event);
    this.#commit(isForSelection);
    return isForSelection || this.#onKeyInTable(event);
  }

  #onKeyInTable(event) {
    const direction = event.shiftKey ? -1 : 1;
    const [height, width] = this.selection.size;
    if (event.key === "Tab") {
      const next = this.selection.active[0] * width + this.selection.active[1] + direction;
      if (next < 0 || next >= height * width) return false;
      this.selection.select([Math.floor(next / width), next % width]);
    } else if (event.key === "Enter") this.selection.step(direction, 0);
    else if (event.key === "F2") this.#edit(false);
    else if (["Delete", "Backspace"].includes(event.key)) this.#fill(() => "");
    else if (hasCommandKey(event) && event.key === "d") this.fillDown();
    else return this.selection.follow(event, Math.floor(this.element.clientHeight / ROW_PX) - 2);
    return true;
  }

  #copy(event) {
    if (this.#isEditing) return false;
    const { rows, columns, size } = this.selection;
    const block = rows.map((row) => columns.map((column) => this.#text(row, column)));
    const isAll = rows.length === size[0] && columns.length === size[1];
    if (isAll) block.unshift(["file", ...this.table.columns.map(({ name }) => name)]);
    event.clipboardData.setData("text/plain", clipboardText(block));
    event.preventDefault();
    return true;
  }

  #paste(event) {
    const text = event.clipboardData.getData("text/plain");
    if (this.#isEditing && !/[\t\n]/.test(text.trim())) return;
    event.preventDefault();
    this.#isEditing = false;
    if (!text) return;
    const { rows, columns } = this.selection;
    const column = this.table.columns[columns[0] - 1]?.name ?? "file";
    const [height, width] = [rows.length, columns.length];
    this.saved.change({ kind: "paste", text, rows: this.shown.slice(rows[0]), column, height, width });
  }
}
