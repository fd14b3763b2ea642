// What the page shows.
import { byId, canvasOf, element, fact, named } from "./dom.js";
import { commandFor } from "./native.js";

const ADVICE = {
  not_a_container: "The page takes .tsr files alone. The command “tessera convert” makes them.",
  CompileError: "This browser lacks WebAssembly's SIMD, or tessera.wasm is damaged.",
};

const number = (value) => (typeof value === "bigint" ? String(value) : String(+value.toPrecision(4)));
const duration = (ms) => (ms < 0.1 ? "under 0.1 ms" : `${ms.toFixed(ms < 100 ? 1 : 0)} ms`);
const code = (text, className = "") => element("code", { className }, text);

function titleOf({ name, dtype, shape }) {
  return [named(name), " ", element("span", { className: "kind" }, `${dtype}[${shape.join(", ")}]`)];
}

function figureOf(picture, description, caption) {
  return [canvasOf(picture, description), element("figcaption", {}, caption)];
}

function classTable({ classes, count }, labels) {
  const row = (tag, ...cells) => element("tr", {}, ...cells.map((it) => element(tag, {}, it)));
  const fits = labels.length === count;
  const nameOf = (index) => named(fits ? `${labels[index]} (${index})` : String(index));
  const rows = classes.map(({ index, score }) => row("td", nameOf(index), number(score)));
  const head = element("thead", {}, row("th", "Class", "Score"));
  const table = element("table", {}, head, element("tbody", {}, ...rows));
  if (fits || !labels.length) return [table];
  const note = `The ${labels.length} class names are not used, since there are ${count} classes.`;
  return [table, element("p", { className: "note" }, note)];
}

function contentOf(output, labels) {
  if (output.classes) return classTable(output, labels);
  if (output.picture) return figureOf(output.picture, "The output as a picture", output.caption);
  const more = output.count > output.values.length ? ", …" : "";
  return [element("p", {}, code(`[${output.values.map(number).join(", ")}${more}]`))];
}

function articleOf(output, labels) {
  const hash = element("dl", {}, ...fact("SHA-256", code(output.hash, "hash")));
  const title = element("h3", {}, ...titleOf(output));
  return element("article", {}, title, ...contentOf(output, labels), hash);
}

export function showStatus(text) {
  byId("status").textContent = text;
}

/** Takes away all that belongs to earlier files. */
export function clear() {
  for (const id of ["result", "native", "about"]) byId(id).hidden = true;
  byId("refusals").replaceChildren();
  byId("copy").textContent = "Copy the command";
  URL.revokeObjectURL(byId("save").href);
}

export function showRefusal({ code: kind, name, message }) {
  const what = typeof kind === "string" ? kind : name;
  const lines = [element("p", {}, code(what, "code"), ": ", element("bdi", { className: "message" }, message))];
  if (Object.hasOwn(ADVICE, what)) lines.push(element("p", { className: "note" }, ADVICE[what]));
  byId("refusals").replaceChildren(element("div", { className: "refusal" }, ...lines));
  showStatus("");
}

export function showModel(model) {
  const ports = (list) => list.map((port) => element("span", {}, ...titleOf(port)));
  byId("facts").replaceChildren(
    ...fact("Digest", code(model.digest)),
    ...fact("Inputs", ...ports(model.inputs)),
    ...fact("Outputs", ...ports(model.outputs)),
    ...fact("Loaded and certified in", duration(model.milliseconds)),
    ...fact("Kernels", `${model.kernels}, on one thread`),
  );
  byId("about").hidden = false;
}

export function showRun({ outputs, input, times }, modelName, digest, labels) {
  const { seen, from, convention } = input;
  const caption = `From ${from.join(" × ")} to ${seen.width} × ${seen.height}, with pixels as ${convention}.`;
  byId("seen").replaceChildren(...figureOf(seen, "The picture as the model sees it", caption));
  byId("outputs").replaceChildren(...outputs.map((output) => articleOf(output, labels)));
  const href = URL.createObjectURL(input.file);
  Object.assign(byId("save"), { href, download: input.name, textContent: `Save ${input.name}` });
  byId("command").textContent = commandFor(modelName, input.name, digest);
  byId("result").hidden = byId("native").hidden = false;
  const others = `, the best of ${times.length} runs. The first took ${duration(times[0])}`;
  showStatus(`Ran in ${duration(Math.min(...times))}${times.length > 1 ? others : ""}.`);
}
