// Speech presence, SNR, latency and load.

import { byId, element, setFill, setText, setTone } from "./dom.js";

const READINGS = [
  { id: "speech", unit: "%", range: [0, 100], read: ({ engine }) => 100 * engine.speech_presence },
  { id: "snr", unit: "dB", range: [-10, 30], read: ({ engine }) => engine.snr_db },
  { id: "latency", unit: "ms", range: [0, 200], read: ({ engine }) => engine.latency_ms },
  { id: "load", unit: "%", range: [0, 100], read: ({ load }) => 100 * load, warnAbove: 80 },
].map((reading) => {
  const value = element("span", { class: "value" }, "–");
  const bar = element("span", { class: "bar" });
  byId(reading.id).append(element("dd", {}, value, element("span", { class: "unit" }, reading.unit), bar));
  return { ...reading, value, bar };
});

export function showReadings(status) {
  for (const { range: [low, high], read, warnAbove, value, bar } of READINGS) {
    const number = status.engine ? read(status) : null;
    setText(value, number === null ? "–" : `${Math.round(number)}`);
    setFill(bar, ((number ?? low) - low) / (high - low));
    setTone(bar, number > warnAbove ? "warning" : "good");
  }
}
