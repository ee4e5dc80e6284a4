// A group's mean time series around a pulse beside its control's, with their histograms if given.
WIDGETS.responses = (container, { kinds, measures, groups, offered, start }) => {
  const add = (parent, tag, properties = {}) => parent.appendChild(Object.assign(document.createElement(tag), properties));
  const bar = add(container, "div", { style: "display: flex; flex-wrap: wrap; gap: 4px 16px; font-size: 13px" });
  const menus = [["Group", groups.slice(0, offered)], ["Pulse", kinds], ["Series", measures]].map(([title, items], index) => {
    const label = add(bar, "label", { textContent: `${title} `, hidden: items.length < 2 });
    const menu = add(label, "select", { onchange: draw, style: "max-width: 22em; margin: 6px 0" });
    menu.append(...items.map(({ name }) => new Option(name)));
    menu.selectedIndex = start[index];
    return menu;
  });
  const row = add(container, "div", { style: "display: grid; grid-template-columns: repeat(auto-fit, minmax(min(300px, 100%), 1fr))" });
  const count = !groups[0].shares ? 1 : groups.some((group) => group.control !== null) ? 3 : 2;
  const panels = Array.from({ length: count }, () => add(row, "div"));

  function draw() {
    const [g, k, m] = menus.map((menu) => menu.selectedIndex);
    const [{ edges_s, duration_s }, measure] = [kinds[k], measures[m]];
    const pair = [groups[g], groups[groups[g].control]].filter(Boolean);
    const x = edges_s.slice(1).map((end_s, index) => (edges_s[index] + end_s) / 2);
    const layout = () => ({
      height: 290,
      margin: { l: 56, r: 12, t: 28, b: 40 },
      xaxis: axis("Time from the start of the pulse (s)", { range: [edges_s[0], edges_s.at(-1)], zeroline: false }),
      yaxis: axis(measure.axis),
    });
    const line = (y, more) => ({ x, y, mode: "lines", connectgaps: true, showlegend: false, ...more });
    const traces = pair.flatMap((group, index) => {
      const [colour, mean, error] = [index ? GREY : BLUE, group.curve[k][m], group.error[k][m]];
      const edge = (sign) => mean.map((value, bin) => (value === null || error[bin] === null ? null : value + sign * error[bin]));
      const invisible = { line: { width: 0 }, hoverinfo: "skip" };
      return [
        ...group.replicates.map(({ name, curve }) =>
          line(curve[k][m], { line: { color: `${colour}66`, width: 0.8 }, text: literal(name), hoverinfo: "text" }),
        ),
        line(edge(-1), invisible),
        line(edge(1), { ...invisible, fill: "tonexty", fillcolor: `${colour}33` }),
        line(mean, { name: literal(`${group.name} (n = ${group.units[k][m]})`), showlegend: true, line: { color: colour, width: 2.5 } }),
      ];
    });
    const legend = { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" };
    panels.forEach((panel) => (panel.dataset.title = measure.name));
    plot(panels[0], traces, { ...layout(), showlegend: true, legend, shapes: stimulusBands([[0, duration_s]]) });

    const maps = pair.slice(0, count - 1).map((group) => {
      const cells = bytes(group.shares[k][m]);
      const level = (value) => x.map((_, bin) => cells[(bin * cells.length) / x.length + value] / 2);
      return Array.from({ length: cells.length / x.length }, (_, value) => level(value));
    });
    panels.slice(1).forEach((panel, index) => {
      panel.style.visibility = maps[index] ? "" : "hidden";
      if (!maps[index]) return;
      const [low, high] = measure.range;
      const y = Array.from({ length: maps[index].length + 1 }, (_, bin) => low + ((high - low) * bin) / maps[index].length);
      const colours = { colorscale: [[0, "#fff"], [0.25, "#8fc3e0"], [1, "#003654"]], zmin: 0, zmax: Math.max(1, ...maps.flat(2)) };
      const colorbar = { thickness: 10, title: { text: "% of frames", side: "right" } };
      const hovertemplate = "%{z}% of frames<extra></extra>";
      const shapes = [0, duration_s].map((x0) => ({ type: "line", yref: "paper", x0, x1: x0, y0: 0, y1: 1, line: { color: "#E69F00" } }));
      const title = { text: literal(pair[index].name), font: { size: 12 } };
      plot(panel, [{ type: "heatmap", x: edges_s, y, z: maps[index], ...colours, colorbar, hovertemplate }], { ...layout(), shapes, title });
    });
  }
  draw();
};
