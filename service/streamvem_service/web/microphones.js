// A meter and the health of each microphone.

import { byId, element, setFill, setText, setTone } from "./dom.js";

const FLOOR_DB = -80;
const TONES = { ok: "good", clipping: "danger" };

let meters = [];

export function showMicrophones(microphones) {
  if (microphones.length !== meters.length) {
    meters = microphones.map((_, index) => makeMeter(index));
    byId("microphones").replaceChildren(...meters.map(({ item }) => item));
  }
  microphones.forEach(({ level_db, health, in_use }, index) => {
    const meter = meters[index];
    const level = Math.round(level_db);
    setFill(meter.bar, 1 - level / FLOOR_DB);
    meter.bar.setAttribute("aria-valuenow", Math.min(Math.max(level, FLOOR_DB), 0));
    meter.bar.setAttribute("aria-valuetext", `${level} dBFS, ${health}${in_use ? "" : ", left out"}`);
    setText(meter.level, `${level} dB`);
    setText(meter.health, health);
    setTone(meter.item, TONES[health] ?? "warning");
  });
  const healthy = microphones.filter(({ health }) => health === "ok").length;
  const leftOut = microphones.filter(({ in_use }) => !in_use).length;
  const summary = `${healthy} of ${microphones.length} healthy${leftOut ? `, ${leftOut} left out` : ""}`;
  setText(byId("health"), microphones.length ? summary : "No audio");
}

function makeMeter(index) {
  const bar = element("span", {
    class: "bar",
    role: "meter",
    "aria-label": `Microphone ${index}`,
    "aria-valuemin": FLOOR_DB,
    "aria-valuemax": 0,
  });
  // The meter speaks for these three.
  const [name, level, health] = ["name", "level", "health"].map((kind) =>
    element("span", { class: kind, "aria-hidden": true }),
  );
  setText(name, `Mic ${index}`);
  return { item: element("li", {}, name, bar, level, health), bar, level, health };
}
