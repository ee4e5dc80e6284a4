// Drawing on the scene. Paths are in the recording's coordinates; labels and widths in screen
// pixels.

import { camera, toScreen } from "./camera.js";

/**
 * Starts a path through `points`, which are x, y, x, y and so on. Points on the plate need the
 * frame's `viewOffset`.
 */
export function trace(context, points, [dx, dy] = [0, 0]) {
  const [left, top] = toScreen(-dx, -dy);
  context.beginPath();
  for (let index = 0; index < points.length; index += 2) {
    context.lineTo(left + points[index] * camera.zoom, top + points[index + 1] * camera.zoom);
  }
}

export function stroke(context, colour, width, dashes = []) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.setLineDash(dashes);
  context.stroke();
  context.setLineDash([]);
}

/** Strokes the path so that it shows on both a light and a dark picture. */
export function strokeWithEdge(context, colour = "white", width = 1.5) {
  stroke(context, "#000a", width + 2.5);
  stroke(context, colour, width);
}

export function label(context, text, x, y, colour) {
  Object.assign(context, { strokeStyle: "#000c", lineWidth: 3, fillStyle: colour });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}
