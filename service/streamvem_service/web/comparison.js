// Turns the live audio into the before and after spectrograms, on one colour scale so that they can be compared.

import { byId } from "./dom.js";
import { COLUMNS, ROWS, Spectrogram, TOP_HZ } from "./spectrogram.js";
import { Spectrum } from "./spectrum.js";

const HOP_S = 0.016;
const RANGE_DB = 60;
const LOWEST_CEILING_DB = -60;
const CEILING_FALL_DB = 0.01;
// Hum and rumble lie below this row, and must not set the brightness.
const FIRST_SPEECH_ROW = 5;

const sides = Object.entries({ raw: "before", enhanced: "after" }).map(([name, id]) => ({
  name,
  picture: new Spectrogram(byId(id)),
  decibels: new Float32Array(ROWS),
}));
const SILENCE = new Float32Array(ROWS).fill(-Infinity);
const freeze = byId("freeze");

let format = null;
let filled = 0;
let ceiling = LOWEST_CEILING_DB;

export function draw(block) {
  if (document.hidden || freeze.checked) return;
  if (block.sampleRate !== format?.sampleRate) prepare(block.sampleRate);
  for (let start = 0; start < block.raw.length; ) {
    const count = Math.min(format.size - filled, block.raw.length - start);
    for (const side of sides) side.frame.set(block[side.name].subarray(start, start + count), filled);
    start += count;
    filled += count;
    if (filled === format.size) addColumn();
  }
}

/** Leaves missing audio blank. */
export function drawGap(samples) {
  if (!format || freeze.checked) return;
  for (let column = 0; column < Math.min(samples / format.hop, COLUMNS); column++) {
    for (const { picture } of sides) picture.add(SILENCE, 0, 1);
  }
  filled = 0;
}

export function clearSpectrograms() {
  for (const { picture } of sides) picture.clear();
}

function prepare(sampleRate) {
  const hop = Math.round(HOP_S * sampleRate);
  const size = 2 ** Math.round(Math.log2(2 * hop));
  format = { sampleRate, hop, size, spectrum: new Spectrum(size), power: new Float32Array(size / 2) };
  for (const side of sides) side.frame = new Float32Array(size);
  filled = 0;
}

function addColumn() {
  const { sampleRate, hop, size, spectrum, power } = format;
  const binsPerRow = (TOP_HZ / ROWS) * (size / sampleRate);
  ceiling = Math.max(ceiling - CEILING_FALL_DB, LOWEST_CEILING_DB);
  for (const { frame, decibels } of sides) {
    spectrum.measure(frame, power);
    frame.copyWithin(0, hop);
    for (let row = 0; row < ROWS; row++) {
      const bin = Math.round(row * binsPerRow);
      decibels[row] = bin < power.length ? 10 * Math.log10(power[bin]) : -Infinity;
      if (row >= FIRST_SPEECH_ROW) ceiling = Math.max(ceiling, decibels[row]);
    }
  }
  for (const { picture, decibels } of sides) picture.add(decibels, ceiling - RANGE_DB, ceiling);
  filled -= hop;
}
