// One scrolling picture, with its frequency scale.

import { element } from "./dom.js";

export const ROWS = 256;
export const TOP_HZ = 8000;
export const COLUMNS = 500;
// Painting costs more than the FFTs do, so it is done in strips.
const STRIP = 4;
const TICKS = 5;
const COLOUR_STOPS = [[8, 10, 24], [28, 32, 84], [38, 84, 140], [28, 150, 156], [110, 212, 140], [252, 246, 170]];

const PALETTE = Array.from({ length: 256 }, (_, level) => {
  const position = (level / 256) * (COLOUR_STOPS.length - 1);
  const [low, high] = COLOUR_STOPS.slice(Math.floor(position));
  return [...low.map((value, i) => value + (high[i] - value) * (position % 1)), 255];
});
const PIXELS = new Uint32Array(Uint8ClampedArray.from(PALETTE.flat()).buffer);

export class Spectrogram {
  #context;
  #strip = new ImageData(STRIP, ROWS);
  #pixels = new Uint32Array(this.#strip.data.buffer);
  #filled = 0;

  constructor(canvas) {
    Object.assign(canvas, { width: COLUMNS, height: ROWS });
    this.#context = canvas.getContext("2d");
    const ticks = Array.from({ length: TICKS }, (_, i) => {
      const kilohertz = (TOP_HZ / 1000) * (1 - i / (TICKS - 1));
      return element("span", {}, i ? `${kilohertz}` : `${kilohertz} kHz`);
    });
    canvas.after(element("div", { class: "scale", "aria-hidden": true }, ...ticks));
  }

  /** `decibels` has a value for each row, lowest frequency first. */
  add(decibels, floor, ceiling) {
    for (let row = 0; row < ROWS; row++) {
      const level = Math.min(Math.max((255 * (decibels[row] - floor)) / (ceiling - floor), 0), 255);
      this.#pixels[(ROWS - 1 - row) * STRIP + this.#filled] = PIXELS[Math.floor(level)];
    }
    if (++this.#filled < STRIP) return;
    this.#filled = 0;
    this.#context.drawImage(this.#context.canvas, -STRIP, 0);
    this.#context.putImageData(this.#strip, COLUMNS - STRIP, 0);
  }

  clear() {
    this.#context.clearRect(0, 0, COLUMNS, ROWS);
  }
}
