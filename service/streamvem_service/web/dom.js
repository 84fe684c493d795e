// Building and changing the page. Strings only ever become text, never markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

/** Leaves equal text alone, which saves a layout and keeps screen readers from repeating it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function setTone(node, tone) {
  if (node.dataset.tone !== tone) node.dataset.tone = tone;
}

export function setFill(bar, fraction) {
  bar.style.setProperty("--fill", Math.min(Math.max(fraction, 0), 1).toFixed(2));
}

export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Runs an action, and shows in `node` why it failed, if it does. */
export async function reportingTo(node, action) {
  setText(node, "");
  try {
    await action();
  } catch (error) {
    if (error.name !== "AbortError") setText(node, error.message);
  }
}
