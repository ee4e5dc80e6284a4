// The phenotype network. It reads the distances from the heat map that follows it.

WIDGETS.network = (() => {
  const HEIGHT = 600;
  const MAX_ZOOM = 40;
  const SHADES = 10;
  const figures = (value) => String(Number(value.toPrecision(3)));
  const percent = (fraction) => `${Math.round(100 * fraction)}%`;

  function drawNetwork(container, data) {
    const { names, sets } = data;
    const heatMap = container.closest("figure").nextElementSibling.querySelector("script");
    const distances = unpacked(JSON.parse(heatMap.textContent).traces[0].z);
    const packed = new Uint16Array(bytes(data.links).buffer);
    const links = Array.from({ length: packed.length / 3 }, (_, at) => packed.subarray(3 * at, 3 * at + 3));
    const neighbours = names.map(() => new Map());
    for (const [a, b, count] of links) {
      neighbours[a].set(b, count / data.bootstraps);
      neighbours[b].set(a, count / data.bootstraps);
    }
    const few = names.length <= 40;
    const height = names.length <= 12 ? 400 : HEIGHT;

    const line = (a, b) => `M${data.x[a]} ${data.y[a]}L${data.x[b]} ${data.y[b]}`;
    const stroke = { fill: "none", "vector-effect": "non-scaling-stroke" };
    // One path for each shade: thousands of elements would be slow.
    const outlines = Array(SHADES).fill("");
    for (const [a, b, count] of links) outlines[Math.ceil((SHADES * count) / data.bootstraps) - 1] += line(a, b);
    const shades = shape("g", { stroke: GREY }, ...outlines.map((d, shade) => shape("path", {
      ...stroke, d, "stroke-width": few ? 1 + 0.3 * shade : 0.6, opacity: ((shade + 1) / SHADES) * (few ? 0.9 : 0.35),
    })));
    const focusLinks = shape("path", { ...stroke, stroke: INK, "stroke-width": few ? 2 : 1, opacity: 0.7 });
    const linkLayer = shape("g", {}, shades, focusLinks);
    const radius = few ? 9 : 5;
    const dots = names.map((_, group) => shape("circle", {
      r: radius,
      fill: data.colours[group],
      stroke: group === data.control ? INK : "white",
      "stroke-width": group === data.control ? 3 : 1,
    }));
    const labels = names.map((name) => shape("text", {}, name.length > 30 ? `${name.slice(0, 29)}…` : name));
    const textStyle = { "font-size": few ? 13 : 11, fill: INK, stroke: "white", "stroke-width": 3, "paint-order": "stroke", "text-anchor": "middle" };
    const canvas = shape(
      "svg",
      { height, role: "img", "aria-label": container.dataset.title, style: "flex: 1 1 420px; min-width: 0; cursor: grab; touch-action: pan-y; user-select: none" },
      linkLayer, ...dots, shape("g", textStyle, ...labels),
    );
    const panel = element("div", { class: "details", style: `flex: 0 0 280px; max-height: ${height}px; overflow: auto; font-size: 13px; overflow-wrap: anywhere` });
    const search = element("input", { type: "search", placeholder: "Find a group", "aria-label": "Find a group" });
    const menu = element("select", { "aria-label": "Set of genes" },
      ...["Sets of genes", ...sets.map((set) => set.name)].map((name) => element("option", {}, name)));
    const button = (text, action) => Object.assign(element("button", { type: "button" }, text), { onclick: action });

    let view = { x: 0, y: 0, zoom: 1 };
    let [hovered, pinned, found, positions] = [null, null, null, []];
    const [xs, ys] = [data.x, data.y].map((values) => [Math.min(...values), Math.max(...values)]);
    const scale = () => view.zoom * Math.min((canvas.clientWidth - 120) / (xs[1] - xs[0] || 1e-9), (height - 70) / (ys[1] - ys[0] || 1e-9));

    function draw() {
      const [size, width] = [scale(), canvas.clientWidth];
      const [left, top] = [width / 2 - size * view.x, height / 2 - size * view.y];
      linkLayer.setAttribute("transform", `translate(${left} ${top}) scale(${size})`);
      positions = names.map((_, group) => [left + size * data.x[group], top + size * data.y[group]]);
      const focus = hovered ?? pinned;
      const highlighted = focus === null ? found : [focus, ...neighbours[focus].keys()];
      const opaque = new Set(highlighted ?? names.keys());
      shades.setAttribute("opacity", highlighted ? 0.3 : 1);
      focusLinks.setAttribute("d", focus === null ? "" : highlighted.map((other) => line(focus, other)).join(""));
      dots.forEach((dot, group) => {
        filled(dot, { cx: positions[group][0], cy: positions[group][1], opacity: opaque.has(group) ? 1 : 0.2 });
        labels[group].setAttribute("display", "none");
      });
      // Names are shown in order of importance, wherever there is still room.
      const taken = [];
      for (const group of new Set([...(highlighted ?? []), ...(highlighted && !few ? [] : data.priority)])) {
        const [x, y] = positions[group];
        const half = labels[group].textContent.length * 3.4 + (few ? 2 : 10);
        if (x < 0 || x > width || y < 0 || y > height) continue;
        const free = (at) => taken.every(([otherX, otherY, other]) => Math.abs(otherX - x) > other + half || Math.abs(otherY - at) > (few || highlighted ? 13 : 34));
        const at = [y - radius - 4, ...(few ? [y + radius + 13] : [])].find(free);
        if (at === undefined) continue;
        taken.push([x, at, half]);
        filled(labels[group], { x, y: at, display: "inline" });
      }
    }

    const link = (group) => Object.assign(element("a", { role: "button", tabindex: 0, style: "cursor: pointer" }, names[group]), {
      onclick: () => pin(group),
      onkeydown: ({ key }) => key === "Enter" && pin(group),
    });

    function describe() {
      const focus = hovered ?? pinned;
      if (focus === null) {
        const hint = found ? `${found.length} of ${names.length} groups match.` : "Point at a group to see its nearest neighbours, and click to keep it.";
        return panel.replaceChildren(element("p", { class: "quiet" }, hint), ...(found ?? []).map((group) => element("div", {}, link(group))));
      }
      const others = [...names.keys()].filter((group) => group !== focus).sort((a, b) => distances[focus][a] - distances[focus][b]);
      const number = (tag, text) => element(tag, { class: "n" }, text);
      const rows = others.slice(0, 12).map((group) => element("tr", {},
        element("td", {}, link(group)),
        number("td", figures(distances[focus][group])),
        number("td", neighbours[focus].has(group) ? percent(neighbours[focus].get(group)) : "–")));
      panel.replaceChildren(
        element("b", {}, names[focus]),
        element("p", { class: "quiet" }, data.about[focus]),
        element("table", {}, element("tr", {}, element("th", {}, "Nearest"), number("th", "Distance"), number("th", "Link")), ...rows),
      );
    }

    const refresh = () => (draw(), describe());
    function pin(group) {
      pinned = group;
      if (group !== null && view.zoom > 1) view = { ...view, x: data.x[group], y: data.y[group] };
      refresh();
    }
    function fit() {
      view = { x: (xs[0] + xs[1]) / 2, y: (ys[0] + ys[1]) / 2, zoom: 1 };
      draw();
    }
    function zoom(factor, [x, y] = [canvas.clientWidth / 2, height / 2]) {
      const before = scale();
      view.zoom = Math.min(MAX_ZOOM, Math.max(1, view.zoom * factor));
      view.x += (x - canvas.clientWidth / 2) * (1 / before - 1 / scale());
      view.y += (y - height / 2) * (1 / before - 1 / scale());
      draw();
    }
    function show(groups) {
      found = groups;
      if (groups?.length > 1) fit();
      pin(groups?.length === 1 ? groups[0] : null);
    }
    function pointer(event) {
      const box = canvas.getBoundingClientRect();
      return [event.clientX - box.left, event.clientY - box.top];
    }
    function groupAt([x, y]) {
      const gaps = positions.map((position) => Math.hypot(position[0] - x, position[1] - y));
      const least = Math.min(...gaps);
      return least < radius + 6 ? gaps.indexOf(least) : null;
    }

    search.oninput = () => {
      const wanted = search.value.trim().toLowerCase();
      menu.selectedIndex = 0;
      show(wanted ? [...names.keys()].filter((group) => names[group].toLowerCase().includes(wanted)) : null);
    };
    menu.onchange = () => {
      search.value = "";
      show(sets[menu.selectedIndex - 1]?.members ?? null);
    };
    let drag = null;
    canvas.onpointerdown = (event) => {
      drag = { from: pointer(event), view: { ...view }, moved: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const [x, y] = pointer(event);
      if (drag) {
        const [right, down] = [x - drag.from[0], y - drag.from[1]];
        drag.moved ||= Math.hypot(right, down) > 4;
        if (drag.moved) view = { ...view, x: drag.view.x - right / scale(), y: drag.view.y - down / scale() };
        return draw();
      }
      const group = groupAt([x, y]);
      if (group === hovered) return;
      hovered = group;
      refresh();
    };
    canvas.onpointerup = (event) => {
      if (drag && !drag.moved) pinned = groupAt(pointer(event));
      drag = null;
      refresh();
    };
    canvas.onpointerleave = () => {
      hovered = drag = null;
      refresh();
    };
    canvas.ondblclick = (event) => zoom(2, pointer(event));
    // A plain wheel scrolls the page. A pinch on a touchpad arrives with ctrlKey set.
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      zoom(Math.exp(-Math.max(-40, Math.min(40, event.deltaY)) / 100), pointer(event));
    }, { passive: false });

    const tools = [button("Zoom in", () => zoom(1.6)), button("Zoom out", () => zoom(1 / 1.6)), button("Fit", fit)];
    container.append(
      element("div", { class: "toolbar", style: "margin-top: 8px" }, search, ...(sets.length ? [menu] : []), ...tools),
      element("div", { style: "display: flex; flex-wrap: wrap; gap: 12px" }, canvas, panel),
    );
    fit();
    describe();
    new ResizeObserver(draw).observe(canvas);
    container.addEventListener("refit", fit);
  }

  return drawNetwork;
})();
