// The device picker. Nothing is captured until the button is pressed.

import { getJson, sendJson } from "./api.js";
import { byId, reportingTo } from "./dom.js";

const menu = byId("device");
const attempt = (action) => reportingTo(byId("device-error"), action);
const numberIn = (id) => (byId(id).value === "" ? null : byId(id).valueAsNumber);

let capturedName = null;

export function loadDevices() {
  return attempt(async () => {
    let inputs = [];
    try {
      inputs = (await getJson("v1/devices")).filter((device) => device.input_channels > 0);
    } finally {
      list(inputs);
    }
  });
}

export function showCapture(capture) {
  byId("stop-capture").disabled = capture.state === "idle";
  if (capture.name === capturedName) return;
  capturedName = capture.name;
  selectFirstOf(capturedName);
}

function list(inputs) {
  const chosen = menu.value;
  menu.replaceChildren(...inputs.map(({ name }) => new Option(name, name)));
  if (!inputs.length) menu.append(new Option("No inputs found", ""));
  menu.disabled = byId("capture").disabled = !inputs.length;
  selectFirstOf(chosen, capturedName, inputs.find((device) => device.default_input)?.name);
}

function selectFirstOf(...names) {
  const listed = names.find((name) => [...menu.options].some(({ value }) => value === name));
  if (listed) menu.value = listed;
}

byId("refresh-devices").addEventListener("click", loadDevices);
byId("stop-capture").addEventListener("click", () => attempt(() => getJson("v1/capture", { method: "DELETE" })));
byId("device-form").addEventListener("submit", (event) => {
  event.preventDefault();
  const choice = { device: menu.value, channels: numberIn("device-channels"), sample_rate: numberIn("device-rate") };
  attempt(() => sendJson("PUT", "v1/capture", choice));
});
list([]);
