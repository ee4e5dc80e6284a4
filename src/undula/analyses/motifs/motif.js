// A motif and its matches as moving worms, over the traces of their amplitudes.
WIDGETS.motif = (container, { step_s, eigenworms, worms }) => {
  const add = (parent, ...rest) => parent.appendChild(shape(...rest));
  const [width, left, right, cellHeight, lane] = [600, 58, 588, 92, 40];
  const perRow = Math.min(worms.length, worms.length === 4 || worms.length > 6 ? 4 : 3);
  const top = cellHeight * Math.ceil(worms.length / perRow) + 6;
  const bottom = top + lane * eigenworms.length;
  const svg = add(container, "svg", { viewBox: `0 0 ${width} ${bottom + 36}`, "font-size": 11, fill: INK, role: "img" });
  svg.setAttribute("aria-label", container.dataset.title);
  const last = worms[0].amplitudes.length - 1;
  const xOf = (sample) => left + ((right - left) * sample) / last;

  const limit = Math.ceil(Math.max(1, ...worms.flatMap((worm) => worm.amplitudes.flat().map(Math.abs))));
  eigenworms.forEach((_, mode) => {
    const yOf = (value) => top + lane * (mode + 0.5 - (0.48 * value) / limit);
    add(svg, "line", { x1: left, x2: right, y1: yOf(0), y2: yOf(0), stroke: "#dfe4e9" });
    add(svg, "text", { x: left - 8, y: yOf(0) + 4, "text-anchor": "end" }, mode + 1);
    for (const worm of worms.toReversed()) {
      const points = worm.amplitudes.map((row, sample) => `${xOf(sample)},${yOf(row[mode])}`).join(" ");
      add(svg, "polyline", { points, fill: "none", stroke: worm.colour, "stroke-width": worm === worms[0] ? 2 : 1.1 });
    }
  });
  const middle = { "text-anchor": "middle" };
  add(svg, "text", { transform: `translate(24 ${(top + bottom) / 2}) rotate(-90)`, ...middle }, `Eigenworm (±${limit} rad each)`);
  const tick_s = [0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50].find((step) => step * 8 > last * step_s);
  for (let tick = 0; tick * tick_s <= last * step_s; tick++) {
    add(svg, "text", { x: xOf((tick * tick_s) / step_s), y: bottom + 14, ...middle }, +(tick * tick_s).toFixed(1));
  }
  add(svg, "text", { x: (left + right) / 2, y: bottom + 31, ...middle }, "Time (s)");
  const cursor = add(svg, "line", { y1: top, y2: bottom, stroke: GREY });

  const bodies = worms.map((worm, index) => {
    const x = (width * ((index % perRow) + 0.5)) / perRow;
    const y = cellHeight * Math.floor(index / perRow);
    const group = add(svg, "g", { transform: `translate(${x} ${y + 40})`, fill: worm.colour });
    const name = worm.name.length > 24 ? `${worm.name.slice(0, 11)}…${worm.name.slice(-12)}` : worm.name;
    add(group, "text", { y: 47, fill: INK, ...middle }, name);
    return [add(group, "polygon", { class: "worm" }), add(group, "circle", { r: 1.8, fill: "white" })];
  });

  function draw(sample) {
    const before = Math.min(Math.floor(sample), last - 1);
    worms.forEach(({ amplitudes }, index) => {
      const now = amplitudes[before].map((value, mode) => value + (sample - before) * (amplitudes[before + 1][mode] - value));
      const angles = eigenworms[0].map((_, segment) => now.reduce((sum, value, mode) => sum + value * eigenworms[mode][segment], 0));
      let [x, y] = [0, 0];
      const points = angles.map((angle) => [(x -= 2.9 * Math.cos(angle)), (y += 2.9 * Math.sin(angle))]);
      const centre = [0, 1].map((axis) => points.reduce((sum, point) => sum + point[axis], 0) / points.length);
      const side = (sign) =>
        points.map(([x, y], point) => {
          const half = sign * 4.6 * Math.sin(Math.PI * (0.04 + (0.96 * point) / points.length) ** 0.85) ** 0.55;
          return [x - centre[0] + half * Math.sin(angles[point]), y - centre[1] + half * Math.cos(angles[point])];
        });
      const [outline, head] = bodies[index];
      outline.setAttribute("points", [...side(1), ...side(-1).reverse()].join(" "));
      head.setAttribute("cx", points[2][0] - centre[0]);
      head.setAttribute("cy", points[2][1] - centre[1]);
    });
    cursor.setAttribute("transform", `translate(${xOf(sample)})`);
  }

  let [isPaused, request] = [false, 0];
  function play(time_ms) {
    // A short pause at the end shows where the motif starts again.
    if (!isPaused) draw(Math.min((time_ms / 1000 / step_s) % (last + 3), last));
    request = requestAnimationFrame(play);
  }
  svg.addEventListener("pointermove", ({ clientX }) => {
    const box = svg.getBoundingClientRect();
    const fraction = (((clientX - box.left) * width) / box.width - left) / (right - left);
    isPaused = true;
    draw(last * Math.min(Math.max(fraction, 0), 1));
  });
  svg.addEventListener("pointerleave", () => (isPaused = false));
  draw(0);
  if (matchMedia("(prefers-reduced-motion: reduce)").matches) return;
  new IntersectionObserver((entries) => {
    cancelAnimationFrame(request);
    if (entries.at(-1).isIntersecting) request = requestAnimationFrame(play);
  }).observe(container);
};
