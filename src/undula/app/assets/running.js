// The screens that lead to a run: the preview, the control and the run itself.

import { counted, make } from "./viewer/dom.js";
import { get } from "./viewer/server.js";
import { CommandForm, formsSaved } from "./forms.js";
import { button, folded, framed, line, link, notice, quiet } from "./parts.js";
import { failuresOf, lastTask, outcomeOf } from "./tasks.js";

const MAX_LISTED = 300;

const isRunning = (command) => lastTask(command)?.outcome === "running";

function startButton(form, label, className = "primary") {
  return Object.assign(button(label, () => form.start(), className), { disabled: isRunning(form.command) });
}

const searchButton = () => button("Look for recordings again", () => location.reload());

export async function showPreview(screen, study) {
  const [form, { names, errors }] = await Promise.all([CommandForm.load("preview"), get("recordings")]);
  const problems = errors.map((text) => notice("error", text));
  if (!names.length) {
    const advice = quiet("Copy your recordings into it, or choose another folder.");
    return screen.append(...problems, advice, line(searchButton()));
  }
  form.element.append(form.moreOptions());
  const outcome = outcomeOf("preview", failuresOf);
  if (study.has_preview && !isRunning("preview")) {
    const again = line(startButton(form, "Preview again", ""), searchButton());
    const settings = folded("Preview again, or change the settings", again, form.element, form.commandBox);
    settings.open = study.preview_changes.length > 0;
    form.element.oninput = () => formsSaved().then(() => screen.dispatchEvent(new Event("saved")));
    return screen.append(outcome, settings, framed("preview.html", "Preview"));
  }
  const listed = names.slice(0, MAX_LISTED).map((name) => make("li", {}, name));
  const more = names.length > MAX_LISTED && make("li", { className: "quiet" }, `and ${counted(names.length - MAX_LISTED, "other")}`);
  screen.append(
    make("p", {}, `This folder has ${counted(names.length, "recording")}. The preview opens every file, and tracks a few seconds of some.`),
    make("ul", { className: "list names", tabIndex: 0, ariaLabel: "Recordings" }, ...listed, more),
    ...problems,
    line(startButton(form, "Show the preview"), searchButton()),
    outcome,
    form.element,
    form.commandBox,
  );
}

export async function showControl(screen, study) {
  const [form, columns] = await Promise.all([CommandForm.load("run"), get("groups")]);
  const groups = columns.map(([column, counts]) => [column, Object.entries(counts)]).filter(([, labels]) => labels.length > 1);
  if (!groups.length) {
    const advice = ["There are no groups to compare yet. ", link("#labels", "Label the recordings"), ", or go on without a control."];
    screen.append(notice("note", ...advice));
    if (!study.control) return;
  }
  const choice = (value, label, detail) => {
    const radio = make("input", { type: "radio", name: "control", value, checked: value === (study.control ?? "") });
    return make("label", { className: "choice" }, radio, make("span", {}, label), make("span", { className: "quiet" }, detail));
  };
  for (const [column, labels] of groups) {
    const choices = labels.map(([label, count]) => choice(`${column}=${label}`, label, counted(count, "replicate")));
    form.element.append(make("fieldset", {}, make("legend", {}, column), ...choices));
  }
  // A results folder keeps its control until it is given another.
  if (!study.has_stored_control) form.element.append(choice("", "No control", "only measure"));
  form.element.onchange = async ({ target }) => {
    await form.change({ control: target.value });
    screen.dispatchEvent(new Event("saved"));
  };
  screen.append(form.element, form.commandBox);
}

function summaryOf(study) {
  const unscaled = study.recordings - study.scaled;
  const rows = [
    ["Recordings", study.recordings.toLocaleString("en"), "preview"],
    ["Scale", unscaled ? `not set for ${counted(unscaled, "recording")}` : "set", "scale"],
    ["Labels", study.columns.join(", ") || "none", "labels"],
    ["Control", study.control?.replace("=", ": ") || "none, so no groups are compared", "control"],
  ];
  const cells = rows.flatMap(([name, text, step]) => [make("dt", {}, link(`#${step}`, name)), make("dd", {}, text)]);
  const results = [make("dt", {}, "Results go to"), make("dd", { className: "folder" }, study.results)];
  return make("dl", { className: "card" }, ...cells, ...results);
}

function standingOf(study) {
  if (isRunning("run")) return notice("note", "Undula is at work. You can close this tab; the run goes on.");
  if (study.changes.length) return notice("warning", `Since the last run: ${study.changes.join("; ")}. Only what is needed is redone.`);
  if (!study.has_report || (lastTask("run")?.outcome ?? "finished") !== "finished") return "";
  const failed = study.failed ? `, and ${study.failed.toLocaleString("en")} failed` : "";
  return notice("note", `Finished: ${counted(study.tracked, "recording")} tracked${failed}. `, link("#report", "Read the report"), ".");
}

export async function showRun(screen, study) {
  const form = await CommandForm.load("run");
  form.element.append(form.moreOptions(form.fields.filter((field) => field.name === "control")));
  const isCutShort = ["stopped", "interrupted"].includes(lastTask("run")?.outcome);
  const isCurrent = study.has_report && !study.changes.length && !isCutShort;
  const mixed = "Earlier runs tracked these recordings with different options. This run tracks them all with the options below.";
  screen.append(
    summaryOf(study),
    study.sheet_error ? notice("error", study.sheet_error) : "",
    study.has_mixed_options ? notice("warning", mixed) : "",
    line(isCurrent ? startButton(form, "Run again", "") : startButton(form, isCutShort ? "Continue the run" : "Start the run")),
    standingOf(study),
    outcomeOf("run"),
    form.element,
    form.commandBox,
  );
}
