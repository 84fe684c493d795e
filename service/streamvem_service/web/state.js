// Says in a word how the service is, and what to do when it is not live.

import { byId, counted, setText, setTone } from "./dom.js";

export function showService({ ready, reason, capture, outputs, version, dropped_samples }, refusal) {
  const lostOutput = outputs.find(({ state }) => state === "lost");
  if (!ready) show(capture.state === "lost" ? "Source lost" : "Not ready", "warning", reason);
  else if (refusal) show("No live audio", "danger", refusal);
  else if (capture.state === "idle") show("No source", "idle", "Nothing is being captured. Choose a device, or enhance a file.");
  else if (lostOutput) show("Live", "warning", `The output ${lostOutput.name} is lost. ${lostOutput.error ?? ""}`);
  else if (capture.advice) show("Live", "warning", capture.advice);
  else show("Live", "good");
  setText(byId("version"), `Version ${version}`);
  setText(byId("source"), describe(capture, dropped_samples));
}

export function showFailure({ status, message }) {
  if (status === 401) show("Signed out", "idle");
  else if (status) show("Unavailable", "danger", `${message} The console keeps trying.`);
  else show("Connection lost", "danger", "The service does not answer. The console will reconnect when it is back.");
}

function show(word, tone, notice = "") {
  for (const [id, text] of [["state", word], ["notice", notice]]) {
    setText(byId(id), text);
    setTone(byId(id), tone);
  }
  byId("notice").hidden = !notice;
  byId("console").classList.toggle("stale", word !== "Live");
}

function describe({ state, name, channels, sample_rate, recognised }, dropped) {
  if (state !== "running") return name ?? "No source";
  const parts = [name, counted(channels, "channel"), `${sample_rate / 1000} kHz`];
  if (recognised) parts.push(`recognised as ${recognised}`);
  if (dropped) parts.push(`${(dropped / sample_rate).toFixed(1)} s lost to stalls`);
  return parts.join(" · ");
}
