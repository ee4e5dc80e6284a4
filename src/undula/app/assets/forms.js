// Forms that are made from a command's declared options. Every change is saved.

import { make, warn } from "./viewer/dom.js";
import { get, post } from "./viewer/server.js";
import { commandBox, folded } from "./parts.js";
import { start } from "./tasks.js";

const MAX_MAIN_FIELDS = 4;
const UNITS = { s: "seconds", px: "pixels", um: "µm", mm: "mm" };
const TITLES = { by: "Group by", jobs: "Cores", feature: "Measurement" };

let fieldCount = 0;
let saving = Promise.resolve();

/** Resolves once every change to a form has been sent. */
export const formsSaved = () => saving;

function titleOf({ name }) {
  const words = name.split("_");
  if (words.length > 1 && words.at(-1) in UNITS) words.push(`(${UNITS[words.pop()]})`);
  return TITLES[name] ?? words.join(" ").replace(/^./, (letter) => letter.toUpperCase());
}

function inputFor(field, value, id) {
  if (field.kind === "flag") return make("input", { type: "checkbox", checked: Boolean(value) });
  if (field.choices.length) {
    const options = field.choices.map(([choice, label]) => new Option(label, choice));
    const select = make("select", {}, !field.default && new Option("", ""), ...options);
    return Object.assign(select, { value: value ?? field.default });
  }
  const input = make("input", { value: value ?? "", placeholder: field.default, autocomplete: "off", spellcheck: false });
  if (field.kind === "integer" || field.kind === "number") {
    const step = field.kind === "integer" ? 1 : "any";
    Object.assign(input, { type: "number", step, min: field.low ?? "", max: field.high ?? "" });
  }
  if (field.kind === "path") input.placeholder = "The path of a file";
  if (field.suggestions?.length) {
    input.setAttribute("list", `${id}-suggestions`);
    input.placeholder ||= "Choose or type";
  }
  return input;
}

/** A field's label, inputs and help. A list always ends with an empty input, for one more value. */
function fieldElement(field, value, onChange) {
  const id = `field-${++fieldCount}`;
  const inputs = make("div", { className: "inputs" });
  const add = (text) => {
    const input = inputFor(field, text, id);
    input.setAttribute("aria-describedby", `${id}-help`);
    if (inputs.firstChild) input.ariaLabel = `${titleOf(field)}, one more`;
    else Object.assign(input, { id, name: field.name, required: field.is_required });
    inputs.append(input);
  };
  for (const text of field.is_list ? [...(value ?? []), undefined] : [value]) add(text);
  inputs.oninput = () => {
    if (field.is_list && inputs.lastChild.value) add();
    const values = [...inputs.children].map((input) => (field.kind === "flag" ? input.checked : input.value.trim()));
    onChange({ [field.name]: field.is_list ? values : values[0] });
  };
  const suggestions = make("datalist", { id: `${id}-suggestions` }, ...(field.suggestions ?? []).map((text) => new Option("", text)));
  return make(
    "div",
    { className: "field" },
    make("label", { htmlFor: id }, titleOf(field), make("code", {}, field.flag)),
    inputs,
    make("small", { id: `${id}-help`, className: "quiet" }, field.help),
    suggestions,
  );
}

/** A command's form, with the values that it last had. */
export class CommandForm {
  #unsent = null;

  static async load(command) {
    return new CommandForm(command, await get("form", { command }));
  }

  constructor(command, { fields, values, shown }) {
    Object.assign(this, { command, fields, values, commandBox: commandBox(shown) });
    this.element = make("form", { onsubmit: (event) => event.preventDefault() });
  }

  /** Saves changed values. Those that come while others are on their way are sent together. */
  change(values) {
    Object.assign(this.values, values);
    if (!this.#unsent) saving = saving.then(() => this.#send()).catch(warn);
    this.#unsent = { ...this.#unsent, ...values };
    return saving;
  }

  async #send() {
    const values = this.#unsent;
    this.#unsent = null;
    this.commandBox.show(await post("draft", { command: this.command, values }));
  }

  async start(details) {
    const invalid = this.element.querySelector("input:invalid, select:invalid");
    invalid?.closest("details")?.setAttribute("open", "");
    if (!this.element.reportValidity()) return;
    await saving;
    await start(this.command, details);
  }

  elementsOf(fields) {
    return fields.map((field) => fieldElement(field, this.values[field.name], (values) => this.change(values)));
  }

  /** The first few options that have no heading of their own, and the control. */
  mainFields() {
    const own = this.fields.filter((field) => !field.group && !["jobs", "seed", "cluster"].includes(field.name));
    const first = own.slice(0, MAX_MAIN_FIELDS);
    return this.fields.filter((field) => first.includes(field) || field.is_required || field.name === "control");
  }

  /** Folds away all fields but `shown`, under the headings that --help gives them. */
  moreOptions(shown = []) {
    const rest = this.fields.filter((field) => !shown.includes(field));
    const groups = [...new Set(["", ...rest.map((field) => field.group)])];
    const parts = groups.flatMap((group) => {
      const elements = this.elementsOf(rest.filter((field) => field.group === group));
      return [group && make("h3", {}, group), ...elements];
    });
    const changed = rest.filter((field) => this.values[field.name]?.length || this.values[field.name] === true).length;
    return folded(changed ? `More options (${changed} set)` : "More options", ...parts);
  }
}
