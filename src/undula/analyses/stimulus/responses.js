// Menus that choose a group's mean time series around a pulse, with histograms of it and its control.
WIDGETS.responses = (container, { menus, start, curves, histograms, pairs }) => {
  const selects = menus.map(([, names], index) =>
    Object.assign(element("select", {}, ...names.map((name) => new Option(name))), { selectedIndex: start[index], onchange: draw }));
  const labels = menus.map(([title, names], index) => element("label", names.length < 2 ? { hidden: "" } : {}, `${title} `, selects[index]));
  const charts = Array.from({ length: 1 + Math.max(...pairs.map((pair) => pair.length)) }, () => element("div"));
  const panels = charts.map((chart) => element("div", {}, element("p", { class: "quiet" }), chart));
  container.append(element("div", { class: "menus" }, ...labels), element("div", { class: "panels" }, ...panels));

  function draw() {
    const [group, kind, series] = selects.map((select) => select.selectedIndex);
    const shown = [curves[group], ...pairs[group].map((index) => histograms[index])].map((all) => all[kind][series]);
    panels.forEach((panel, index) => {
      panel.style.visibility = shown[index] ? "" : "hidden";
      if (!shown[index]) return;
      panel.firstChild.textContent = shown[index].title;
      WIDGETS.chart(charts[index], shown[index]);
    });
  }
  draw();
};
