// The labelling screen: a table or a plate map, beside a summary of the groups.

import { SavedTable } from "./labels_saving.js";
import { hasCommandKey } from "./labels_selection.js";
import { LabelTable } from "./labels_table.js";
import { PlateMap } from "./plate_map.js";
import { counted, make } from "./viewer/dom.js";

const TABLE_KEYS = "Type or paste. F2 edits, Ctrl+D fills down. Esc, then Tab, leaves the table.";
const MAP_KEYS = "Drag over wells or headers, or paste a grid. Enter paints, F2 changes the value, X marks bad.";

const hasStyle = new Promise((resolve) => {
  document.head.append(make("link", { rel: "stylesheet", href: "labels.css", onload: resolve, onerror: resolve }));
});

const button = (text, onclick, properties = {}) => make("button", { onclick, ...properties }, text);

/** Shows the screen, and resolves to a function to await before leaving it. */
export async function showLabels(container) {
  const screen = new LabelScreen();
  const listening = new AbortController();
  const listen = (target, type, listener) => target.addEventListener(type, listener, { signal: listening.signal });
  // The sheet may have been changed in another tab or program meanwhile.
  listen(window, "focus", () => screen.element.isConnected && screen.saved.load());
  listen(window, "beforeunload", (event) => {
    screen.table.field.blur();
    if (screen.saved.isSaving) event.preventDefault();
  });
  listen(document, "copy", (event) => screen.map.onClipboard(event));
  listen(document, "paste", (event) => screen.map.onClipboard(event));
  screen.saved.onSaved = () => container.dispatchEvent(new Event("saved"));
  container.append(screen.element);
  await Promise.all([hasStyle, screen.saved.load()]);
  return async () => {
    screen.table.field.blur();
    await screen.saved.settled();
    listening.abort();
  };
}

class LabelScreen {
  saved = new SavedTable(() => this.draw());
  table = new LabelTable(this.saved);
  map = new PlateMap(this.saved, this.table);
  #drawn = null;

  constructor() {
    this.tableButton = button("Table", () => this.#show(false));
    this.mapButton = button("Plate map", () => this.#show(true));
    this.undoButton = button("Undo", () => this.saved.change({ kind: "undo" }), { title: "Ctrl+Z" });
    this.redoButton = button("Redo", () => this.saved.change({ kind: "redo" }), { title: "Ctrl+Y" });
    this.columnButtons = [
      button("Rename", () => this.#renameColumn(), { title: "Rename the selected column" }),
      button("Remove", () => this.#removeColumn(), { title: "Remove the selected column" }),
      button("Fill from names", () => this.#fillFromNames(), { title: "Fill it from the names of folders or files" }),
    ];
    this.search = make("input", { type: "search", placeholder: "Find", ariaLabel: "Find recordings" });
    this.search.oninput = () => this.table.search(this.search.value);
    this.bar = make(
      "div",
      { className: "labels-bar", hidden: true },
      make("span", { className: "labels-views" }, this.tableButton, this.mapButton),
      button("Add column", () => this.#addColumn()),
      ...this.columnButtons,
      make("span", { className: "labels-gap" }),
      this.undoButton,
      this.redoButton,
      this.search,
    );
    this.banner = make("div", { className: "labels-banner", role: "alert" });
    this.summary = make("section", { className: "labels-summary", ariaLabel: "Groups", tabIndex: 0 });
    this.keys = make("span", {});
    this.status = make("span", { id: "labels-status", role: "status" });
    this.body = make("div", { className: "labels-body", hidden: true }, this.table.element, this.map.element, this.summary);
    const footer = make("p", { className: "labels-footer quiet" }, this.keys, this.status);
    this.element = make("div", { className: "labels" }, this.bar, this.body, this.banner, footer);
    this.element.onkeydown = (event) => this.#onKey(event);
    this.table.onMove = () => this.#drawButtons();
  }

  get #isMap() {
    return !this.map.element.hidden;
  }

  draw() {
    const { table, isSaving, failure } = this.saved;
    this.#drawBanner();
    if (!table) return;
    this.bar.hidden = this.body.hidden = Boolean(table.error);
    this.table.draw();
    if (this.#isMap) this.map.draw();
    this.#drawButtons();
    this.keys.textContent = table.error ? "" : this.#isMap ? MAP_KEYS : TABLE_KEYS;
    const place = table.source === table.target ? "Saved in" : "Read from";
    const where = table.source ? `${place} ${table.source}` : "No labels yet";
    this.status.textContent = isSaving ? "Saving…" : failure ? "Not saved" : table.error ? "" : where;
    this.status.title = where;
    if (this.#drawn !== table) this.summary.replaceChildren(...this.#summary(table));
    this.#drawn = table;
  }

  #drawButtons() {
    const { can_undo, can_redo, rows } = this.saved.table;
    this.tableButton.ariaPressed = !this.#isMap;
    this.mapButton.ariaPressed = this.#isMap;
    this.mapButton.disabled = !rows.length;
    [this.undoButton.disabled, this.redoButton.disabled] = [!can_undo, !can_redo];
    for (const control of [...this.columnButtons, this.search]) control.hidden = this.#isMap;
    for (const control of this.columnButtons) control.disabled = !this.table.column;
  }

  #drawBanner() {
    const { table, failure, messages } = this.saved;
    const lines = [];
    if (failure) lines.push(make("p", { className: "warning" }, failure));
    if (messages.length) lines.push(make("p", {}, messages.join(" ")));
    if (table?.error) {
      const empty = button("Start an empty table", () => this.saved.change({ kind: "start_empty" }));
      lines.push(make("p", { className: "warning" }, table.error, " ", button("Read it again", () => this.saved.load()), empty));
    }
    const offered = table?.sheets.filter(({ is_newer }) => table.error || (is_newer && (!table.source || table.source === table.target)));
    for (const { name } of offered?.slice(0, 3) ?? []) {
      const news = table.source === table.target && !table.error ? "was changed after these labels" : "may hold labels";
      lines.push(make("p", {}, `${name} ${news}. `, this.#useButton(name)));
    }
    const text = lines.map((line) => line.textContent).join("");
    if (text !== this.banner.textContent) this.banner.replaceChildren(...lines);
  }

  #useButton(name) {
    const title = "Replace the table by that sheet's labels. The sheet itself is not changed.";
    return button(`Use ${name}`, () => this.saved.change({ kind: "use_sheet", name }), { title });
  }

  #summary({ summary, similar, notes, sheets }) {
    const { unit, groups, group_count, unlabelled, bad } = summary;
    const warning = (...children) => make("div", { className: "labels-note warning" }, ...children);
    const spellings = similar.map(({ column, spellings }) => {
      const labels = spellings.map(([label]) => label);
      const unite = (label) => this.saved.change({ kind: "respell", column, spellings: labels, label });
      const listed = spellings.map(([label, count]) => `“${label}” (${count})`).join(" and ");
      const choices = labels.map((label) => button(`All ${label}`, () => unite(label)));
      return warning(make("p", {}, `In ${column}, ${listed} look alike.`), ...choices);
    });
    const lines = groups.map(({ name, count, plates, days }) => {
      const counts = [counted(count, unit), plates && counted(plates, "plate"), days && counted(days, "day")];
      const className = count < 2 ? "warning" : "quiet";
      return make("li", {}, make("bdi", {}, name), make("small", { className }, counts.filter(Boolean).join(", ")));
    });
    return [
      make("h3", {}, counted(group_count, "group")),
      ...spellings,
      unlabelled && make("p", { className: "quiet" }, `${counted(unlabelled, unit)} with no strain, treatment, dose or age`),
      bad && make("p", { className: "quiet" }, `${counted(bad, unit)} left out as bad`),
      make("ul", {}, ...lines),
      group_count > groups.length && make("p", { className: "quiet" }, `and ${group_count - groups.length} more`),
      ...notes.map((text) => make("p", { className: "labels-note quiet" }, text)),
      ...sheets.map(({ name }) => this.#useButton(name)),
    ].filter(Boolean);
  }

  #show(isMap) {
    if (isMap && !this.#isMap) this.map.open();
    [this.table.element.hidden, this.map.element.hidden] = [isMap, !isMap];
    this.draw();
    if (!isMap) this.table.focus();
  }

  #onKey(event) {
    const { target } = event;
    const isTyping = target.matches("input") && (target !== this.table.field || target.className);
    const key = event.key.toLowerCase();
    if (isTyping || !hasCommandKey(event) || !["z", "y"].includes(key) || target.closest("dialog")) return;
    event.preventDefault();
    this.saved.change({ kind: key === "z" && !event.shiftKey ? "undo" : "redo" });
  }

  /** Asks for the value of a control. `save` resolves to whether the dialog may close. */
  #ask(title, control, save, ...extras) {
    const error = make("p", { className: "warning", role: "alert" });
    const cancel = button("Cancel", () => dialog.close(), { type: "button" });
    const footer = make("footer", {}, cancel, make("button", { className: "primary" }, "OK"));
    const form = make("form", {}, make("h2", {}, title), control, ...extras, error, footer);
    const dialog = make("dialog", { className: "labels-dialog", ariaLabel: title }, form);
    control.ariaLabel = title;
    form.onsubmit = async (event) => {
      event.preventDefault();
      if (await save(control.value)) return dialog.close();
      [error.textContent, this.saved.failure] = [this.saved.failure, ""];
      this.draw();
    };
    dialog.onclose = () => {
      dialog.remove();
      if (!this.#isMap) this.table.focus();
    };
    this.element.append(dialog);
    dialog.showModal();
  }

  #addColumn() {
    const input = make("input", { required: true, autocomplete: "off" });
    const choose = (name) => {
      input.value = name;
      input.form.requestSubmit();
    };
    const usual = this.saved.table.offered.map((name) => button(name, () => choose(name), { type: "button" }));
    const add = async (name) => {
      if (!(await this.saved.change({ kind: "add_column", name }))) return false;
      const { columns } = this.saved.table;
      this.table.goTo(this.table.activeRow, columns.length);
      this.map.chooseColumn(columns.at(-1).name);
      return true;
    };
    const offer = make("p", { className: "quiet" }, "Any name will do. Undula knows what these mean:");
    this.#ask("Name of the new column", input, add, offer, make("div", { className: "labels-choices" }, ...usual));
  }

  #renameColumn() {
    const column = this.table.column.name;
    const input = make("input", { required: true, autocomplete: "off", value: column });
    this.#ask(`New name for ${column}`, input, (name) => this.saved.change({ kind: "rename_column", column, name }));
    input.select();
  }

  async #removeColumn() {
    const column = this.table.column.name;
    if (await this.saved.change({ kind: "remove_column", column })) this.table.focus();
  }

  #fillFromNames() {
    const { column, selectedRows, shown } = this.table;
    const rows = selectedRows.length > 1 ? selectedRows : shown;
    const parts = rows.map((index) => partsOfName(this.saved.table.rows[index].name));
    const options = [...new Set(parts.flatMap((own) => [...own.keys()]))].map((part) => {
      const labels = [...new Set(parts.map((own) => own.get(part)).filter(Boolean))];
      return new Option(`${part}: ${labels.slice(0, 4).join(", ")}${labels.length > 4 ? ", …" : ""}`, part);
    });
    const select = make("select", { size: Math.min(Math.max(options.length, 2), 10) }, ...options);
    select.selectedIndex = 0;
    // Firefox does not submit a form from a list.
    select.onkeydown = (event) => {
      if (event.key !== "Enter") return;
      event.preventDefault();
      select.form.requestSubmit();
    };
    this.#ask(`Fill ${column.name} for ${counted(rows.length, "recording")} from`, select, (part) => {
      const cells = rows.map((index, at) => [[index], column.name, parts[at].get(part)]);
      this.table.set(cells.filter(([, , label]) => label));
      return true;
    });
  }
}

/** Returns the folders of a path and the words of its file's name. A hyphen may be in a strain. */
function partsOfName(path) {
  const folders = path.split("/");
  const name = folders.pop().replace(/\.\w+( \(.*\))?$/, "");
  const words = name.split(/[_\s]+/).filter(Boolean);
  return new Map([
    ...folders.map((folder, index) => [`Folder ${index + 1}`, folder]),
    ...words.map((word, index) => [`Word ${index + 1}`, word]),
    ["Last word", words.at(-1)],
    ["Name without its number", name.replace(/[-_ ]*\d+$/, "")],
  ]);
}
