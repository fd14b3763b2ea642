// Loading, and a loaded model. Each has an engine of its own, so its memory goes when it does.
import { extentsOf, slotsOf } from "./describe.js";
import { Engine, bodyOf } from "./engine.js";
import { Refusal } from "./refusal.js";
import { Session } from "./session.js";
import { STRUCTS } from "./structs.js";
import { bytesOf, kindOf } from "./tensors.js";

const OPTIONS = ["digest", "kernels", "maxWorkspace", "wasm"];

/** A blob comes piece by piece, so that no second copy of a large file is held. */
async function copyFile(engine, file) {
  if (file instanceof Blob) {
    const pointer = engine.allocate(file.size);
    const reader = file.stream().getReader();
    for (let at = pointer, piece; (piece = (await reader.read()).value); at += piece.length)
      engine.bytes(at, piece.length).set(piece);
    return [pointer, file.size];
  }
  const data = kindOf(file) === "Response" ? await bodyOf(file) : file;
  if (!ArrayBuffer.isView(data) && kindOf(data) !== "ArrayBuffer") {
    const message = `a model is a .tsr file's bytes, a Blob or a Response, not ${kindOf(file)}`;
    throw new Refusal("invalid_argument", message);
  }
  return [engine.copyIn(bytesOf(data)), data.byteLength];
}

function copyText(engine, value, what) {
  if (value === undefined) return 0;
  if (typeof value !== "string" || value.includes("\0"))
    throw new Refusal("invalid_argument", `${what} must be text without NUL`);
  return engine.copyIn(new TextEncoder().encode(`${value}\0`));
}

function copyOptions(engine, { digest, kernels, maxWorkspace }) {
  if (maxWorkspace !== undefined && !(Number.isSafeInteger(maxWorkspace) && maxWorkspace > 0))
    throw new Refusal("invalid_argument", "maxWorkspace must be a count of bytes above 0");
  const size = STRUCTS.tsr_model_options.bytes;
  const pointer = engine.allocate(size);
  engine.write("tsr_model_options", pointer, {
    size,
    kernels: copyText(engine, kernels, "kernels"),
    digest: copyText(engine, digest, "digest"),
    max_workspace: BigInt(maxWorkspace ?? 0),
    borrow: 1,
  });
  return pointer;
}

export async function load(file, options = {}) {
  // A misspelt or misplaced digest would otherwise pin nothing.
  if (kindOf(options) !== "Object" || !Object.keys(options).every((it) => OPTIONS.includes(it)))
    throw new Refusal("invalid_argument", `options are an object with any of ${OPTIONS.join(", ")}`);
  const engine = await Engine.start(options.wasm);
  const settings = copyOptions(engine, options);
  const [pointer, size] = await copyFile(engine, file);
  return new Model(engine, engine.create("tsr_model_load", pointer, size, settings));
}

class Model {
  #engine;
  #handle;
  #slots;
  #attachments;
  #own = null;

  constructor(engine, handle) {
    const info = engine.read("tsr_model_info", engine.exports.tsr_model_describe(handle));
    const extents = extentsOf(engine, handle);
    this.#engine = engine;
    this.#handle = handle;
    this.#slots = {
      inputs: slotsOf(engine, handle, "tsr_model_input", extents),
      outputs: slotsOf(engine, handle, "tsr_model_output", extents),
    };
    this.#attachments = engine.readAll("tsr_attachment", "tsr_model_attachment", handle);
    this.digest = info.digest;
    this.lowering = info.lowering;
    this.kernels = info.kernels;
    this.stateful = info.state_count > 0;
    this.inputs = Object.freeze(this.#slots.inputs.map((it) => it.port));
    this.outputs = Object.freeze(this.#slots.outputs.map((it) => it.port));
    this.extents = Object.freeze(extents);
    this.attachments = Object.freeze(this.#attachments.map((it) => it.name));
  }

  run(...inputs) {
    this.#own ??= this.session();
    return this.#own.run(...inputs);
  }

  reset() {
    this.#own?.reset();
  }

  session() {
    return new Session(this.#engine, this.#handle, this.#slots, this.extents);
  }

  attachment(name) {
    const found = this.#attachments.find((it) => it.name === name);
    if (found) return this.#engine.bytes(found.data, found.bytes).slice();
    const held = this.attachments.join(", ") || "none";
    throw new Refusal("invalid_argument", `the model has no attachment '${name}'; it has ${held}`);
  }

  explain() {
    const nodes = this.#engine.readAll("tsr_node_info", "tsr_model_node", this.#handle);
    return nodes.filter((node) => node.kernel);
  }

  close() {
    this.#engine.stop();
  }
}
