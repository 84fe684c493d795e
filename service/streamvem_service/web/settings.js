// The settings as controls. The service alone judges values, and the controls show what it holds.

import { getJson, sendJson } from "./api.js";
import { byId, element, reportingTo, setText } from "./dom.js";
import { inputFor } from "./inputs.js";
import { fieldsIn } from "./schema.js";

const MAIN_SETTINGS = ["output", "max_attenuation_db", "lag", "prior"];
// Facts about the hardware, which are tedious to type again.
const ARRAY_SETTINGS = ["array", "microphones", "geometry", "rotation_deg", "mirror"];
const isLive = ({ name, description }) => name !== "mode" && !description?.startsWith("Batch only");

let schemaText = "";
let controls = [];
let settings = {};
let placed = { by: "", geometry: null };
let changes = Promise.resolve();
const watchers = [];

export const currentSettings = () => settings;
export const currentGeometry = () => placed.geometry;
export const watchSettings = (watcher) => watchers.push(watcher);

export function loadSettings() {
  return reportingTo(byId("settings-error"), async () => {
    const schema = await getJson("v1/params/schema");
    if (JSON.stringify(schema) !== schemaText) build(schema);
    const before = settings;
    const fetched = await getJson("v1/params");
    // The socket may have brought newer ones while this reply was on its way.
    showSettings(settings === before ? fetched : settings);
  });
}

export function showSettings(latest) {
  settings = latest;
  for (const control of controls) {
    // Only what changed is shown again, so that a value being typed survives other people's changes.
    const value = JSON.stringify(settings[control.field.name]);
    if (control.pending || value === control.shown) continue;
    control.shown = value;
    control.show(settings[control.field.name]);
  }
  placeMicrophones();
  notify();
}

const notify = () => watchers.forEach((watcher) => watcher());

/** Only the service knows a preset's positions, and how to turn and mirror them. */
function placeMicrophones() {
  const by = JSON.stringify(ARRAY_SETTINGS.map((name) => settings[name]));
  if (by === placed.by) return;
  const wanted = (placed = { by, geometry: settings.geometry });
  if (!settings.array && !settings.rotation_deg && !settings.mirror) return;
  reportingTo(byId("settings-error"), async () => {
    wanted.by = ""; // so that a failure is tried again
    wanted.geometry = await getJson("v1/geometry");
    wanted.by = by;
    notify();
  });
}

function build(schema) {
  schemaText = JSON.stringify(schema);
  controls = fieldsIn(schema).filter(isLive).map(makeControl);
  const main = MAIN_SETTINGS.flatMap((name) => controls.filter(({ field }) => field.name === name));
  const advanced = controls.filter((control) => !main.includes(control));
  byId("main-settings").replaceChildren(...main.map(({ node }) => node));
  byId("advanced-settings").replaceChildren(...advanced.map(({ node }) => node));
}

function makeControl(field) {
  const id = `setting-${field.name}`;
  const label = element("label", { id: `${id}-label`, class: "name", for: id }, field.label);
  const hint = element("p", { id: `${id}-hint`, class: "hint" }, ...withCode(field.description ?? ""));
  const error = element("p", { id: `${id}-error`, class: "error", role: "alert" });
  const attributes = { id, "aria-labelledby": label.id, "aria-describedby": `${error.id} ${hint.id}` };
  const input = inputFor(field, attributes, async (value) => {
    control.pending += 1;
    await change({ [field.name]: value }, error);
    control.pending -= 1;
    control.shown = undefined;
    showSettings(settings);
  });
  const node = element("div", { class: "field" }, label, input.node, error, hint);
  const control = { field, node, error, show: input.show, pending: 0 };
  return control;
}

/** One at a time, so that the last change made is the one that stays. */
export function change(values, errorNode) {
  const send = async () => showSettings(await sendJson("PATCH", "v1/params", values));
  changes = changes.then(() => reportingTo(errorNode, send));
  return changes;
}

const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? element("code", {}, part) : part));

byId("reset").addEventListener("click", () => {
  for (const { error } of controls) setText(error, "");
  const chosen = controls.filter(({ field }) => !ARRAY_SETTINGS.includes(field.name));
  change(Object.fromEntries(chosen.map(({ field }) => [field.name, field.default])), byId("settings-error"));
});
