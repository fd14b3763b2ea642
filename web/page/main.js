// The page: whenever a file or an option changes, it loads and runs what it has.
import { byId, element } from "./dom.js";
import { watchFiles } from "./files.js";
import { CONVENTIONS } from "./input.js";
import { Runner } from "./runner.js";
import * as view from "./view.js";

const files = {};
let loaded = null; // a runner, and the promise of its model's description
let latest = 0; // counts changes, so that the answer to an earlier one is dropped

function forgetModel() {
  loaded?.runner.stop();
  loaded = null;
}

function loadModel() {
  const runner = new Runner();
  const digest = byId("digest").value.trim() || undefined;
  return { runner, model: runner.ask("load", { file: files.model, digest }) };
}

async function labelsOf(file) {
  return file ? (await file.text()).trimEnd().split("\n").map((line) => line.trim()) : [];
}

async function update(isCurrent) {
  if (!files.model) return view.showStatus(files.picture ? "Now choose a model." : "");
  view.showStatus("Checking the model…");
  loaded ??= loadModel();
  const model = await loaded.model;
  if (!isCurrent()) return;
  view.showModel(model);
  if (!files.picture) return view.showStatus("The model is sound. Now choose a picture.");
  view.showStatus("Running…");
  const request = { file: files.picture, pixels: byId("pixels").value };
  const [run, labels] = await Promise.all([loaded.runner.ask("run", request), labelsOf(files.labels)]);
  if (isCurrent()) view.showRun(run, files.model.name, model.digest, labels);
}

async function refresh() {
  const change = ++latest;
  const isCurrent = () => change === latest;
  view.clear();
  try {
    await update(isCurrent);
  } catch (error) {
    if (!isCurrent()) return;
    forgetModel(); // whatever failed, the next change starts from a fresh engine
    view.showRefusal(error);
  }
}

async function copyCommand() {
  getSelection().selectAllChildren(byId("command"));
  await navigator.clipboard.writeText(byId("command").textContent);
  byId("copy").textContent = "Copied";
}

watchFiles((chosen) => {
  Object.assign(files, chosen);
  for (const role of ["model", "picture"]) byId(`${role}-name`).textContent = files[role]?.name ?? "";
  if (chosen.model) forgetModel();
  refresh();
});
byId("digest").addEventListener("change", () => {
  forgetModel();
  refresh();
});
byId("pixels").append(...["raw", ...Object.keys(CONVENTIONS)].map((it) => element("option", {}, it)));
byId("pixels").addEventListener("change", refresh);
byId("copy").addEventListener("click", copyCommand);
refresh();
