// The plate map of one recording, painted with a label for it alone or for several.

import { clipboardText, hasCommandKey, Selection } from "./labels_selection.js";
import { counted, make, notify, warn } from "./viewer/dom.js";
import { get } from "./viewer/server.js";

// Okabe and Ito's colours, which people with colour blindness can tell apart, then paler ones.
const COLOURS = ["#56b4e9", "#e69f00", "#2fbf94", "#f0e442", "#cc79a7", "#f08040", "#8c9eff", "#c8cdd2"];
const PALE = ["#b5dff6", "#f7d999", "#a8e6cf", "#f9f5b8", "#ebc9dc", "#f9c7ab", "#d1d8ff", "#ffffff"];
const USUAL_SHAPE = [8, 12];

const rowName = (row) => String.fromCharCode(...(row < 26 ? [65 + row] : [65, 39 + row]));
const wellName = (row, column) => `${rowName(row)}${column + 1}`;
const labelled = (text, control) => make("label", {}, make("span", { className: "quiet" }, text), control);
const button = (text, onclick, title = "") => make("button", { onclick, title }, text);

function setOptions(select, options) {
  const key = JSON.stringify(options);
  if (select.dataset.options === key) return;
  const { value } = select;
  select.dataset.options = key;
  select.replaceChildren(...options.map(([own, text]) => new Option(text, own)));
  if (options.some(([own]) => String(own) === value)) select.value = value;
}

export class PlateMap {
  selection = new Selection();
  shape = USUAL_SHAPE;
  #plate = { wells: {}, bad: [], in_view: "" };
  #loaded = "";
  #shapeOf = null;
  #colours = new Map();
  #brush = "paint";

  constructor(saved, table) {
    Object.assign(this, { saved, labelTable: table });
    this.recording = make("select", { id: "map-recording", onchange: () => this.draw() });
    this.scope = make("select", { id: "map-scope", onchange: () => this.draw() });
    this.format = make("select", { id: "map-format", onchange: () => this.#changeFormat() });
    this.column = make("select", { id: "map-column", onchange: () => this.#changeColumn() });
    this.label = make("input", { id: "map-label", autocomplete: "off", placeholder: "type a value" });
    this.label.addEventListener("keydown", (event) => event.key === "Enter" && this.grid.focus());
    this.copyButton = button("Copy map", () => this.#copyMap(), "Give these recordings the map that is shown");
    this.legend = make("div", { className: "map-legend" });
    this.status = make("p", { className: "quiet map-status", role: "status" });
    this.grid = make("div", { id: "map-wells", role: "grid", ariaLabel: "Wells", tabIndex: 0 });
    this.grid.onkeydown = (event) => this.#onKey(event);
    this.selection.followPointer(this.grid, {
      press: () => this.grid.focus(),
      move: () => this.#drawSelection(),
      release: () => this.#applyBrush(),
    });
    this.label.onfocus = () => this.#chooseBrush("paint");
    this.brushes = {
      paint: button("Paint", () => this.#chooseBrush("paint"), "Give wells this value"),
      erase: button("Erase", () => this.#chooseBrush("erase"), "Take this label off wells (Delete)"),
      bad: button("Bad well", () => this.#chooseBrush("bad"), "Leave wells out of every test, or take them back (X)"),
    };
    this.#chooseBrush("paint");
    const bar = (...controls) => make("div", { className: "labels-bar" }, ...controls);
    this.element = make(
      "div",
      { className: "map", hidden: true },
      bar(labelled("Show", this.recording), labelled("Apply to", this.scope), this.copyButton),
      bar(
        labelled("Wells", this.format),
        labelled("Label", this.column),
        labelled("Value", this.label),
        make("span", { className: "labels-views" }, ...Object.values(this.brushes)),
      ),
      this.legend,
      make("div", { className: "map-frame" }, this.grid),
      this.status,
    );
  }

  get row() {
    return Number(this.recording.value);
  }

  get #targets() {
    const { selectedRows } = this.labelTable;
    return { one: [this.row], selected: selectedRows, all: [...this.saved.table.rows.keys()] }[this.scope.value];
  }

  get #selected() {
    return this.selection.rows.flatMap((row) => this.selection.columns.map((column) => wellName(row, column)));
  }

  get #lastWell() {
    return wellName(this.shape[0] - 1, this.shape[1] - 1);
  }

  /** Opens at the recordings that are selected in the table. */
  open() {
    this.#drawControls();
    this.recording.value = this.labelTable.activeRow ?? 0;
    this.scope.value = this.labelTable.selectedRows.length > 1 ? "selected" : "one";
  }

  draw() {
    const { rows, version } = this.saved.table;
    if (!rows.length) return;
    this.#drawControls();
    if (!this.saved.isSaving && this.#loaded !== `${version} ${this.row}`) this.#load(`${version} ${this.row}`);
    this.#drawWells();
  }

  async #load(key) {
    this.#loaded = key;
    const { row } = this;
    const plate = await get("labels/wells", { row }).catch(warn);
    if (!plate || this.#loaded !== key) return;
    // A format that was chosen for this recording stays, as long as its wells fit in it.
    const fits = plate.shape?.every((count, axis) => count <= this.shape[axis]);
    if (plate.shape && !(fits && this.#shapeOf === row)) this.shape = plate.shape;
    [this.#plate, this.#shapeOf] = [plate, row];
    this.draw();
  }

  #drawControls() {
    const { rows, columns, shapes } = this.saved.table;
    const selected = this.labelTable.selectedRows.length;
    setOptions(this.recording, rows.map(({ name }, index) => [index, name]));
    setOptions(this.scope, [
      ["one", "this recording"],
      ...(selected > 1 ? [["selected", `the ${selected.toLocaleString("en")} selected`]] : []),
      ["all", `all ${counted(rows.length, "recording")}`],
    ]);
    const formats = new Map([...shapes, this.shape].map((shape) => [String(shape), shape[0] * shape[1]]));
    setOptions(this.format, [...formats]);
    this.format.value = this.shape;
    setOptions(this.column, columns.filter(({ can_paint }) => can_paint).map(({ name }) => [name, name]));
    this.copyButton.disabled = this.scope.value === "one" || !this.#plate.in_view;
  }

  /** The cells of a well; none if it is not in view. Without a map, wells have the recording's. */
  #cellsOf(well) {
    if (this.#plate.in_view) return this.#plate.wells[well];
    const { columns, rows } = this.saved.table;
    return Object.fromEntries(columns.map(({ name }, index) => [name, rows[this.row].cells[index]]));
  }

  #labelOf(well) {
    const cells = this.#cellsOf(well) ?? {};
    return Object.hasOwn(cells, this.column.value) ? cells[this.column.value] : "";
  }

  #colourOf(label) {
    if (!this.#colours.has(label)) this.#colours.set(label, this.#colours.size);
    const colours = [...COLOURS, ...PALE];
    return colours[this.#colours.get(label) % colours.length];
  }

  #drawWells() {
    const [height, width] = this.shape;
    this.selection.resize(this.shape);
    const known = this.saved.table.columns.find(({ name }) => name === this.column.value)?.labels ?? [];
    const chips = known.slice(0, 48).map((label) => {
      const dot = make("i", { style: { background: this.#colourOf(label) } });
      const choose = () => {
        this.label.value = label;
        this.#chooseBrush("paint");
        this.grid.focus();
      };
      return make("button", { onclick: choose, title: `Paint with ${label}`, tabIndex: -1 }, dot, label);
    });
    this.legend.replaceChildren(...chips);
    const cellAt = (row, column) => {
      const element = row < 0 || column < 0 ? this.#header(row, column) : this.#well(wellName(row, column));
      element.dataset.cell = [row, column];
      return element;
    };
    const line = (row) => make("div", { role: "row" }, ...Array.from({ length: width + 1 }, (_, at) => cellAt(row, at - 1)));
    this.grid.style.setProperty("--rows", height);
    this.grid.style.setProperty("--columns", width);
    this.grid.replaceChildren(...Array.from({ length: height + 1 }, (_, at) => line(at - 1)));
    this.#drawSelection();
  }

  #header(row, column) {
    if (row >= 0) return make("div", { role: "rowheader" }, rowName(row));
    return make("div", { role: "columnheader", title: column < 0 ? "All wells" : "" }, column < 0 ? "◢" : column + 1);
  }

  #well(well) {
    const label = this.#labelOf(well);
    const className = !this.#cellsOf(well) ? "is-unseen" : this.#plate.bad.includes(well) ? "is-bad" : "";
    const style = label ? { backgroundColor: this.#colourOf(label) } : {};
    const title = this.#describe(well);
    const properties = { id: `well-${well}`, role: "gridcell", className, title, ariaLabel: title };
    return make("div", properties, make("span", { style }, make("bdi", {}, label)));
  }

  #describe(well) {
    const cells = this.#cellsOf(well);
    if (!cells) return `${well} is not in view. The table's column “well” lists those that are.`;
    const labels = Object.entries(cells).filter(([, label]) => label);
    return `${well}: ${labels.map((pair) => pair.join(" ")).join(", ") || "no labels"}`;
  }

  #drawSelection() {
    const active = wellName(...this.selection.active);
    for (const element of this.grid.querySelectorAll("[role=gridcell]")) {
      element.ariaSelected = this.selection.has(...element.dataset.cell.split(",").map(Number));
    }
    this.grid.setAttribute("aria-activedescendant", `well-${active}`);
    this.status.textContent = this.#describe(active);
  }

  #change(change) {
    const in_view = this.#plate.in_view || `A1-${this.#lastWell}`;
    // The wells are asked for again afterwards, also if the change is refused.
    this.#loaded = "";
    this.saved.change({ rows: this.#targets, wells: this.#selected, column: this.column.value, in_view, ...change });
  }

  #chooseBrush(brush) {
    this.#brush = brush;
    for (const [name, control] of Object.entries(this.brushes)) control.ariaPressed = name === brush;
  }

  /** Returns false if there is no value to paint with, so that the wells are only selected. */
  #applyBrush() {
    const label = this.label.value.trim();
    if (this.#brush === "paint" && !label) return false;
    if (this.#brush === "bad") this.#markBad();
    else this.#paint(this.#brush === "paint" ? label : "");
    return true;
  }

  #paint(label) {
    if (!this.column.value) return notify("Add a column to paint with.");
    for (const well of this.#selected) {
      if (this.#plate.wells[well]) this.#plate.wells[well][this.column.value] = label;
    }
    this.#change({ kind: "paint", label });
  }

  #markBad() {
    const wells = this.#selected.filter((well) => this.#cellsOf(well));
    this.#change({ kind: "mark_bad", is_bad: !wells.every((well) => this.#plate.bad.includes(well)) });
  }

  #copyMap() {
    this.#change({ kind: "copy_map", source: this.row });
  }

  #typeLabel() {
    this.label.focus();
    this.label.select();
  }

  chooseColumn(name) {
    if (![...this.column.options].some(({ value }) => value === name)) return;
    this.column.value = name;
    this.#changeColumn();
  }

  #changeColumn() {
    this.#colours.clear();
    this.label.value = "";
    this.draw();
  }

  #changeFormat() {
    const isWholePlate = this.#plate.in_view === `A1-${this.#lastWell}`;
    const shape = this.format.value.split(",").map(Number);
    const question = `Remove the wells beyond ${wellName(shape[0] - 1, shape[1] - 1)}, with their labels?`;
    if (isWholePlate && shape[0] < this.shape[0] && !confirm(question)) return this.draw();
    [this.shape, this.#shapeOf] = [shape, this.row];
    // A camera that sees only a part of the plate keeps its wells.
    if (isWholePlate) this.#change({ kind: "set_format", in_view: `A1-${this.#lastWell}`, before: this.#plate.in_view });
    else this.draw();
  }

  #onKey(event) {
    if (this.selection.follow(event, this.shape[0])) this.#drawSelection();
    else if (hasCommandKey(event)) return;
    else if (["Delete", "Backspace"].includes(event.key)) this.#paint("");
    else if (event.key.toLowerCase() === "x") this.#markBad();
    else if (event.key === "F2") this.#typeLabel();
    else if (!["Enter", " "].includes(event.key)) return;
    else if (!this.#applyBrush()) this.#typeLabel();
    event.preventDefault();
  }

  /** Handles the page's copy and paste events, which a browser gives only to fields and to the page. */
  onClipboard(event) {
    const text = event.clipboardData.getData("text/plain");
    const isBlockForField = document.activeElement === this.label && /[\t\n]/.test(text.trim());
    if (document.activeElement !== this.grid && !isBlockForField) return;
    event.preventDefault();
    if (event.type === "paste") return text && this.#change({ kind: "paste_wells", text, last_well: this.#lastWell });
    const { rows, columns } = this.selection;
    const block = rows.map((row) => columns.map((column) => this.#labelOf(wellName(row, column))));
    event.clipboardData.setData("text/plain", clipboardText(block));
  }
}
