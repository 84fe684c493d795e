// Enhances a chosen or dropped file, to hear before and after, and to download.

import { request } from "./api.js";
import { byId, reportingTo, setText } from "./dom.js";
import { currentSettings } from "./settings.js";

const audio = byId("file-audio");
const chosenSide = () => byId("file-side").querySelector(":checked").value;

let urls = {};
let job = null;

export function forgetFile() {
  job?.abort();
  job = null;
  audio.removeAttribute("src");
  audio.load();
  Object.values(urls).forEach((url) => URL.revokeObjectURL(url));
  urls = {};
  byId("file-result").hidden = byId("cancel-file").hidden = true;
  setText(byId("file-state"), "");
}

async function enhance(file) {
  forgetFile();
  const { signal } = (job = new AbortController());
  const processed = async (output) =>
    (await request(`v1/enhance?output=${output}`, { method: "POST", body: file, signal })).blob();
  setText(byId("file-state"), `Enhancing ${file.name}…`);
  byId("cancel-file").hidden = false;
  try {
    const after = await processed(currentSettings().output === "asr" ? "asr" : "listen");
    // A browser would mix the microphones down, or not decode them at all, so the service picks out the reference.
    const before = await processed("bypass");
    urls = { before: URL.createObjectURL(before), after: URL.createObjectURL(after) };
  } catch (error) {
    if (!signal.aborted) forgetFile();
    throw error;
  }
  Object.assign(byId("download"), { href: urls.after, download: `${file.name.replace(/\.[^.]*$/, "")}-enhanced.wav` });
  audio.src = urls[chosenSide()];
  setText(byId("file-state"), `${file.name} is ready.`);
  byId("cancel-file").hidden = true;
  byId("file-result").hidden = false;
}

function take(files) {
  reportingTo(byId("file-error"), async () => {
    if (files.length > 1) throw new Error("That is several files. Give one, with a channel for each microphone.");
    if (files.length) await enhance(files[0]);
  });
}

byId("file").addEventListener("change", ({ target }) => {
  take([...target.files]);
  // Lets the same file be chosen again, with other settings.
  target.value = "";
});
byId("cancel-file").addEventListener("click", forgetFile);
byId("file-side").addEventListener("change", () => {
  const { currentTime, paused } = audio;
  audio.src = urls[chosenSide()];
  audio.currentTime = currentTime;
  if (!paused) reportingTo(byId("file-error"), () => audio.play());
});

// The whole page takes a drop, since a browser leaves the page for a file that misses its target.
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    byId("drop").classList.toggle("dragging", type === "dragover");
    if (type !== "drop" || byId("console").hidden) return;
    byId("drop").scrollIntoView({ block: "center" });
    take(event.dataTransfer.files);
  });
}
