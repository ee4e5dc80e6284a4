// The first page: choose a folder, continue a study, or try the demo.

import { $, make, warn } from "./viewer/dom.js";
import { get, post } from "./viewer/server.js";
import { button, commandBox, folded, useArrowKeys } from "./parts.js";
import { failuresOf, onOutcome, outcomeOf, poll, start } from "./tasks.js";

let latestPath;

async function openStudy(path, step = "") {
  location.assign((await post("open", { path })) + step);
}

function row(title, detail, action) {
  const item = button(make("span", {}, title), action);
  item.append(make("span", { className: "quiet", title: detail }, detail));
  return make("li", {}, item);
}

async function browse(path) {
  latestPath = path;
  const folder = await get("folder", { path });
  if (path !== latestPath) return;
  const hadFocus = $("folders").contains(document.activeElement);
  $("path").value = folder.path;
  $("up").disabled = !folder.parent;
  $("up").onclick = () => browse(folder.parent).catch(warn);
  $("holds").textContent = folder.holds ? `${folder.name}: ${folder.holds}` : `No videos or images lie directly in ${folder.name}.`;
  const rows = folder.folders.map((each) => row(each.name, each.holds, () => browse(each.path)));
  $("folders").replaceChildren(...rows);
  $("folders").scrollTop = 0;
  useArrowKeys($("folders"));
  if (hadFocus) ($("folders").querySelector("button") ?? $("open")).focus();
}

function offerDemo(home) {
  $("demo-about").textContent = `The demo simulates videos of three strains and analyses them, in ${home.demo}.`;
  $("start-demo").classList.toggle("primary", !home.recent.length);
  $("start-demo").onclick = () => start("demo").catch(warn);
  $("demo").append(outcomeOf("demo", failuresOf), folded("Its command", commandBox(home.shown)));
  onOutcome($("demo"), (_, task) => task.outcome === "finished" && openStudy(home.demo, "#report").catch(warn));
}

async function startHome() {
  const [home] = await Promise.all([get("home"), poll()]);
  $("places").append(...home.places.map((place) => button(place.name, () => browse(place.path))));
  $("recent-studies").hidden = !home.recent.length;
  $("recent").append(...home.recent.map((each) => row(each.name, each.path, () => openStudy(each.path))));
  $("address").onsubmit = (event) => {
    event.preventDefault();
    browse($("path").value).catch(warn);
  };
  $("open").onclick = () => openStudy($("path").value).catch(warn);
  offerDemo(home);
  await browse(home.start);
}

startHome().catch(warn);
