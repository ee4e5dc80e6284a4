// The screen on which the scale is measured in a frame, or typed, with the frame rate.

import { counted, formatNumber, make, notify, warn } from "./viewer/dom.js";
import { get, post } from "./viewer/server.js";
import { line, notice, quiet } from "./parts.js";
import { Ruler } from "./ruler.js";

const MICROMETRES = { mm: 1000, µm: 1, cm: 10000 };
const SAVED = { um_per_px: "scale", fps: "frame rate" };
// The screen opens with the first of these many recordings that can be read.
const MAX_TRIED = 5;

const numberInput = (name) => make("input", { name, type: "number", step: "any", min: 1e-6, max: 1e6 });

const labelled = (text, input) => make("label", { className: "stacked" }, text, input);

export async function showScale(screen) {
  let recordings = await get("scale");
  if (!recordings.length) return screen.append(notice("note", "This study has no recordings."));

  const which = make("select", { ariaLabel: "Recording" }, ...recordings.map((each) => new Option(each.name)));
  const [length, scale, fps] = ["length", "um_per_px", "fps"].map(numberInput);
  const unit = make("select", { ariaLabel: "Unit" }, ...Object.entries(MICROMETRES).map(([name, um]) => new Option(name, um)));
  const scope = make("select");
  const [measured, stated, standing] = [quiet(), quiet(), make("p", { role: "status" })];
  const ruler = new Ruler(measure);
  let lacksFps = false;
  const shown = () => recordings[which.selectedIndex];
  const scopes = () => ({
    all: recordings,
    folder: recordings.filter((each) => each.folder === shown().folder),
    one: [shown()],
  });

  function measure() {
    measured.textContent = ruler.lengthPx ? `The line is ${formatNumber(ruler.lengthPx, 4)} pixels long.` : "";
    if (!ruler.lengthPx || !(length.valueAsNumber > 0)) return;
    scale.value = Number(((length.valueAsNumber * unit.value) / ruler.lengthPx).toPrecision(5));
  }

  function showStanding() {
    const scales = recordings.map((each) => each.um_per_px).filter(Boolean);
    const [low, high] = [Math.min(...scales), Math.max(...scales)].map((value) => formatNumber(value, 5));
    const range = low === high ? low : `${low} to ${high}`;
    const share = `${scales.length.toLocaleString("en")} of ${counted(recordings.length, "recording")}`;
    standing.textContent = scales.length ? `Saved: ${range} µm per pixel, for ${share}.` : "No scale is saved yet.";
  }

  function offerScopes() {
    const { all, folder } = scopes();
    const isInPart = folder.length > 1 && folder.length < all.length;
    // Scales that were set one by one are not all replaced by default.
    const hasSeveralScales = new Set(all.map((each) => each.um_per_px).filter(Boolean)).size > 1;
    const chosen = scope.value || (hasSeveralScales ? "one" : "all");
    scope.replaceChildren(
      new Option(`all ${counted(all.length, "recording")}`, "all"),
      isInPart ? new Option(`the ${folder.length} in its folder`, "folder", false, chosen === "folder") : "",
      new Option("only this recording", "one", false, chosen === "one" || (chosen === "folder" && !isInPart)),
    );
  }

  /** Resolves to whether the recording could be opened. */
  async function showRecording() {
    const { name, um_per_px, fps: savedFps } = shown();
    offerScopes();
    // Present values are only placeholders, so that saving one field never spreads the other.
    Object.assign(scale, { value: "", placeholder: um_per_px ?? "" });
    Object.assign(fps, { value: "", placeholder: savedFps ?? "" });
    stated.textContent = stated.className = "";
    try {
      const inFile = await get("scale/stated", { name });
      if (name !== shown().name) return true;
      ruler.show(`scale/image?${new URLSearchParams({ name })}`);
      lacksFps = !inFile.fps;
      const rate = savedFps ?? inFile.fps;
      fps.placeholder = rate ? formatNumber(rate, 5) : "unknown";
      scale.placeholder ||= inFile.um_per_px ? `${formatNumber(inFile.um_per_px, 5)}, from the file` : "";
      stated.textContent = rate ? "Change the frame rate only if it is wrong." : "The file has no frame rate. Type it, or speeds stay empty.";
      stated.className = rate ? "quiet" : "notice warning";
      return true;
    } catch (error) {
      if (name === shown().name) ruler.showMessage(error.message);
      return false;
    }
  }

  async function save() {
    const values = { um_per_px: scale.valueAsNumber || null, fps: fps.valueAsNumber || null };
    if (!values.um_per_px && !values.fps) throw new Error("Draw a line and give its true length, or type the scale.");
    const names = scopes()[scope.value].map((each) => each.name);
    // A rate that is typed for a file without one must not replace those that other files state.
    const counts = await post("scale", { names, ...values, only_missing_fps: lacksFps });
    recordings = await get("scale");
    showStanding();
    const saved = Object.entries(counts).map(([name, count]) => `the ${SAVED[name]} of ${counted(count, "recording")}`);
    notify(`Saved ${saved.join(" and ")} in study.csv.`);
    screen.dispatchEvent(new Event("saved"));
    await showRecording();
  }

  const form = make(
    "form",
    { onsubmit: (event) => (event.preventDefault(), save().catch(warn)) },
    make("p", {}, "Drag along something of known length, such as a ruler or the width of a well."),
    line(labelled("Its true length", length), unit),
    measured,
    labelled("Or type the scale, in µm per pixel", scale),
    labelled("Frames per second", fps),
    stated,
    line(labelled("Use for", scope), make("button", { className: "primary" }, "Save")),
    standing,
    quiet("In a terminal: ", make("code", {}, "--um-per-px"), " and ", make("code", {}, "--fps")),
  );
  length.oninput = unit.onchange = measure;
  which.onchange = showRecording;
  const keys = quiet("By keyboard: Tab to an end of the line, and move it with the arrows, or faster with Shift.");
  screen.append(make("div", { className: "column" }, which, ruler.element, keys), form);
  showStanding();
  const lastTried = Math.min(recordings.length, MAX_TRIED) - 1;
  while (!(await showRecording()) && which.selectedIndex < lastTried) which.selectedIndex++;
}
