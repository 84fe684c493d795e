// The talker's direction, seen from above, around the array's microphones.

import { byId, setText } from "./dom.js";
import { currentGeometry } from "./settings.js";

const HOLD_MS = 700; // bridges the pauses between words
const ARRAY_RADIUS = 17;
const SVG = "http://www.w3.org/2000/svg";

let drawn = "";
let turned = 0;
let held = { direction: null, until: 0 };

export function showDirection(engine) {
  const geometry = currentGeometry();
  if (JSON.stringify(geometry) !== drawn) drawArray(geometry);
  const now = performance.now();
  if (!engine || engine.direction || now > held.until) held = { direction: engine?.direction, until: now + HOLD_MS };
  const azimuth = held.direction?.azimuth_deg ?? null;
  byId("dial").classList.toggle("pointing", azimuth !== null);
  if (azimuth !== null) {
    turned += ((((azimuth - turned) % 360) + 540) % 360) - 180; // the short way round
    byId("needle").style.setProperty("rotate", `${-turned}deg`);
  }
  setText(byId("azimuth"), describe(held.direction, azimuth));
  byId("dial-hint").hidden = Boolean(geometry);
}

function describe(direction, azimuth) {
  if (!direction) return "No talker";
  if (azimuth !== null) return `Talker at ${Math.round(azimuth) % 360}°`;
  return `Delays span ${(1000 * (Math.max(...direction.delays_s) - Math.min(...direction.delays_s))).toFixed(2)} ms`;
}

function drawArray(geometry) {
  drawn = JSON.stringify(geometry);
  const positions = geometry ?? [];
  const centre = [0, 1].map((axis) => positions.reduce((sum, position) => sum + position[axis], 0) / positions.length);
  const offsets = positions.map(([x, y]) => [x - centre[0], y - centre[1]]);
  const scale = ARRAY_RADIUS / Math.max(1e-6, ...offsets.map((offset) => Math.hypot(...offset)));
  const dots = offsets.map(([x, y], index) => {
    const dot = document.createElementNS(SVG, "circle");
    for (const [name, value] of Object.entries({ cx: scale * x, cy: -scale * y, r: 2.4 })) dot.setAttribute(name, value);
    dot.appendChild(document.createElementNS(SVG, "title")).append(`Mic ${index}`);
    return dot;
  });
  byId("dial-array").replaceChildren(...dots);
}
