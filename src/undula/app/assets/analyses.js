// The list of analyses, and the form and the findings of one.

import { make, warn } from "./viewer/dom.js";
import { get } from "./viewer/server.js";
import { CommandForm } from "./forms.js";
import { button, line, link, notice, quiet } from "./parts.js";
import { failuresOf, lastTask, onOutcome, outcomeOf } from "./tasks.js";

const titleOf = (command) => command[0].toUpperCase() + command.slice(1).replaceAll("_", " ");

export async function showAnalyses(screen, _, command) {
  const summaries = await get("analyses");
  if (Object.hasOwn(summaries, command ?? "")) return showAnalysis(screen, command, summaries[command]);
  const cards = Object.entries(summaries).map(([name, summary]) =>
    make("a", { href: `#analyses/${name}`, className: "card" }, make("b", {}, titleOf(name)), quiet(summary)),
  );
  screen.append(make("div", { className: "cards" }, ...cards));
}

async function showAnalysis(screen, command, summary) {
  const form = await CommandForm.load(command);
  const main = form.mainFields();
  form.element.append(...form.elementsOf(main), form.moreOptions(main));
  const findings = make("div", { className: "column findings" });
  const outcome = outcomeOf(command, failuresOf);
  screen.append(
    line(link("#analyses", "← All analyses"), make("h3", {}, titleOf(command)), quiet(summary)),
    form.element,
    line(button(`Run ${command}`, () => form.start(), "primary"), quiet("Empty fields take their defaults.")),
    outcome,
    findings,
    form.commandBox,
  );
  onOutcome(screen, async (changed, task) => {
    if (changed !== command) return;
    await showFindings(findings, command).catch(warn);
    if (task.outcome !== "running") outcome.previousSibling.scrollIntoView({ block: "start" });
  });
  await showFindings(findings, command);
}

async function showFindings(container, command) {
  const found = await get("findings", { command });
  const outcome = lastTask(command)?.outcome ?? "finished";
  if (!found || outcome === "running") return container.replaceChildren();
  if (found.is_outdated) {
    return container.replaceChildren(notice("warning", "The study has changed since this analysis. Run it again."));
  }
  container.replaceChildren(
    make("h3", {}, outcome === "finished" ? "Findings" : "Findings of its last complete run"),
    ...found.findings.map((text) => notice("note", text)),
    ...found.warnings.map((text) => notice("warning", text)),
    line(link(`#report/${command}`, "See its figures in the report"), link("#tables", "Get its tables")),
  );
}
