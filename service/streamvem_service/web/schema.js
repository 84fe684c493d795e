// Reads the settings' JSON Schema into a flat list of fields.

const UNITS = { db: "dB", ms: "ms", s: "s", hz: "Hz", deg: "°" };

export function fieldsIn(schema) {
  const resolved = (part) => ({ ...schema.$defs?.[part.$ref?.split("/").pop()], ...part });
  return Object.entries(schema.properties).map(([name, property]) => {
    const choices = (property.anyOf ?? [property]).map(resolved);
    const kinds = choices.filter(({ type }) => type !== "null");
    const nullable = kinds.length < choices.length;
    return { ...(kinds.length === 1 && kinds[0]), ...property, name, nullable, label: labelFor(name) };
  });
}

/** "window_ms" becomes "Window (ms)". */
function labelFor(name) {
  const words = name.split("_");
  const unit = words.length > 1 && UNITS[words.at(-1)];
  const label = unit ? `${words.slice(0, -1).join(" ")} (${unit})` : words.join(" ");
  return label[0].toUpperCase() + label.slice(1);
}
