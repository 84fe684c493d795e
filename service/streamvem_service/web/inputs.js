// Chooses and builds the input for one field of a JSON Schema.
// Each builder takes the field, the attributes that name it, and `commit(value)`; and returns `{ node, show(value) }`.

import { element } from "./dom.js";

const MOST_SEGMENTS = 3;

export function inputFor(field, attributes, commit) {
  return builderFor(field)(field, attributes, commit);
}

function builderFor(field) {
  if (field.enum) return field.enum.length <= MOST_SEGMENTS && !field.nullable ? segments : menu;
  if (field.type === "boolean" && !field.nullable) return checkbox;
  if (field.items?.items?.type === "number") return table;
  return field.type === "number" || field.type === "integer" ? number : text;
}

function segments(field, attributes, commit) {
  const radios = field.enum.map(() => element("input", { type: "radio", name: attributes.id }));
  const labels = radios.map((radio, i) => element("label", {}, radio, element("span", {}, `${field.enum[i]}`)));
  const node = element("div", { ...attributes, class: "segments", role: "radiogroup" }, ...labels);
  node.onchange = ({ target }) => commit(field.enum[radios.indexOf(target)]);
  return { node, show: (value) => radios.forEach((radio, i) => (radio.checked = field.enum[i] === value)) };
}

function menu(field, attributes, commit) {
  const values = field.nullable ? [null, ...field.enum] : field.enum;
  const select = element("select", attributes, ...values.map((value) => new Option(value ?? "unset")));
  select.onchange = () => commit(values[select.selectedIndex]);
  return { node: row(select), show: (value) => (select.selectedIndex = values.indexOf(value)) };
}

function checkbox(field, attributes, commit) {
  const box = element("input", { ...attributes, type: "checkbox" });
  box.onchange = () => commit(box.checked);
  return { node: row(box), show: (value) => (box.checked = value) };
}

function number(field, attributes, commit) {
  const [min, max] = [field.minimum ?? field.exclusiveMinimum, field.maximum ?? field.exclusiveMaximum];
  const whole = field.type === "integer";
  const placeholder = field.nullable ? "unset" : undefined;
  const box = element("input", { ...attributes, type: "number", min, max, step: whole ? 1 : "any", placeholder });
  box.onchange = () => commit(box.value === "" ? null : box.valueAsNumber);
  const inputs = [box];
  if (max > min && !field.nullable) {
    const step = whole ? 1 : 10 ** Math.floor(Math.log10((max - min) / 100));
    const slider = element("input", { ...attributes, id: undefined, type: "range", min, max, step });
    slider.oninput = () => (box.value = slider.value);
    slider.onchange = () => commit(slider.valueAsNumber);
    inputs.unshift(slider);
  }
  return { node: row(...inputs), show: (value) => inputs.forEach((input) => (input.value = value ?? "")) };
}

/** Rows of numbers, one to a line. JSON can be pasted too. What is no number is sent as it is, for the service to explain. */
function table(field, attributes, commit) {
  const box = element("textarea", { ...attributes, rows: 4, spellcheck: false, placeholder: "0.032, 0\n0, 0.032\n…" });
  const cells = (line) => line.match(/[^\s,;()[\]]+/g) ?? [];
  const cell = (word) => (Number.isFinite(Number(word)) ? Number(word) : word);
  const apply = element("button", { type: "button", "aria-label": `Apply ${field.label}` }, "Apply");
  apply.onclick = () => {
    const rows = box.value.split(/\n|[\])]/).map(cells).filter((words) => words.length);
    commit(rows.length ? rows.map((words) => words.map(cell)) : null);
  };
  let shown;
  const show = (value) => {
    const lines = (value ?? []).map((numbers) => numbers.join(", "));
    // A refused table stays in the box, to be corrected.
    if (shown === lines.join("\n")) return;
    box.value = shown = lines.join("\n");
    box.rows = Math.min(Math.max(lines.length, 4), 8);
  };
  return { node: row(box, apply), show };
}

/** Also takes lists and objects, as JSON. What does not parse is sent as it is, for the service to explain. */
function text(field, attributes, commit) {
  const box = element("input", { ...attributes, type: "text", placeholder: field.nullable ? "unset" : undefined });
  box.onchange = () => {
    if (box.value === "" && field.nullable) commit(null);
    else commit(field.type === "string" ? box.value : parsed(box.value));
  };
  const written = (value) => (typeof value === "string" ? value : JSON.stringify(value));
  return { node: row(box), show: (value) => (box.value = value === null ? "" : written(value)) };
}

function parsed(json) {
  try {
    return JSON.parse(json);
  } catch {
    return json;
  }
}

const row = (...inputs) => element("div", { class: "row" }, ...inputs);
