// The screen on which a figure is drawn, looked at and saved.

import { make, notify, warn } from "./viewer/dom.js";
import { get } from "./viewer/server.js";
import { CommandForm } from "./forms.js";
import { button, fileAddress, line, quiet } from "./parts.js";
import { fileList } from "./results.js";
import { failuresOf, onOutcome, outcomeOf, warningsOf } from "./tasks.js";

// What a figure of each kind is made from. The options of the other kind are cleared.
const KINDS = {
  feature: { title: "A measurement by group", main: ["feature", "by"], others: ["split", "control", "axis_title"] },
  figure: { title: "A figure of the report", main: ["figure"], others: [] },
};
const DRAFT_NAME = ".preview.png";

async function showFields(form, container, kind) {
  const unused = Object.entries(KINDS).flatMap(([name, { main, others }]) => (name === kind ? [] : [...main, ...others]));
  const subject = form.fields.find((field) => field.name === kind);
  if (kind === "figure") subject.choices = (await get("figures/titles")).map((title) => [title, title]);
  const choices = subject.choices.map(([value]) => value);
  subject.default = choices.includes(form.values[kind]) ? form.values[kind] : choices[0];
  form.change({ ...Object.fromEntries(unused.map((name) => [name, ""])), [kind]: subject.default });
  const named = (names) => form.fields.filter((field) => names.includes(field.name));
  const main = named(KINDS[kind].main);
  container.replaceChildren(...form.elementsOf(main), form.moreOptions([...main, ...named(unused)]));
}

export async function showFigures(screen, study) {
  const form = await CommandForm.load("plot");
  const [fields, picture, saved] = ["", "picture", "column"].map((className) => make("div", { className }));
  const kinds = Object.entries(KINDS).map(([name, { title }]) => new Option(title, name));
  const kind = make("select", { ariaLabel: "Kind of figure" }, ...kinds);
  // The figures of a report that is out of date cannot be drawn.
  const isReportCurrent = !study.changes.length;
  kind.querySelector("[value=figure]").disabled = !isReportCurrent;
  kind.value = form.values.figure && isReportCurrent ? "figure" : "feature";
  kind.onchange = () => showFields(form, fields, kind.value).catch(warn);
  form.element.append(kind, fields);

  async function showSaved() {
    const files = await get("figures");
    const where = make("p", { className: "quiet", title: study.results }, "Saved in the results, under figures. Choose one to download it.");
    saved.replaceChildren(...(files.length ? [where, fileList(files)] : []));
  }

  function showResult(task) {
    const name = task.arguments.at(-1).split(/[/\\]/).at(-1);
    if (name !== DRAFT_NAME) notify(`Saved ${name}.`);
    // A browser cannot show a PDF as an image.
    const address = `${fileAddress(`figures/${name}`)}&drawn=${Date.now()}`;
    if (!name.endsWith(".pdf")) picture.replaceChildren(make("img", { src: address, alt: "The figure" }));
  }

  // The picture is never one of other choices than the form shows.
  const clearPicture = () => picture.replaceChildren(quiet("Choose what to draw, and press Draw."));
  form.element.oninput = clearPicture;
  clearPicture();
  const saveButtons = ["pdf", "svg", "png"].map((format) => button(format.toUpperCase(), () => form.start({ format })));
  const actions = line(button("Draw", () => form.start(), "primary"), make("span", { className: "wide" }), "Save as", ...saveButtons);
  const outcome = outcomeOf("plot", (task) => [...warningsOf(task), ...failuresOf(task)]);
  screen.append(
    make("div", { className: "column" }, form.element, actions, outcome),
    make("div", { className: "column" }, picture, saved),
    form.commandBox,
  );
  onOutcome(screen, (command, task) => {
    if (command !== "plot" || task.outcome !== "finished") return;
    showResult(task);
    showSaved().catch(warn);
    form.change({}); // the next figure gets another name
  });
  await Promise.all([showFields(form, fields, kind.value), showSaved()]);
}
