// A session: the scratch memory and state of one stream of runs.
import { inferExtents } from "./extents.js";
import { Refusal } from "./refusal.js";
import { MAX_EXTENTS, MAX_RANK, STRUCTS } from "./structs.js";
import { ARRAYS, arrange, bytesOf, product } from "./tensors.js";

const BUFFER_BYTES = STRUCTS.tsr_buffer.bytes;

function release({ engine, handle, blocks }) {
  if (engine.isStopped) return;
  engine.exports.tsr_session_free(handle);
  for (const { pointer } of blocks.values()) engine.exports.free(pointer);
}

const abandoned = new FinalizationRegistry(release);

export class Session {
  #held;
  #slots;
  #extents;

  constructor(engine, model, slots, extents) {
    const handle = engine.create("tsr_session_create", model, 0);
    this.#held = { engine, handle, blocks: new Map() };
    this.#slots = slots;
    this.#extents = extents;
    abandoned.register(this, this.#held, this);
  }

  run(...given) {
    const { engine, handle } = this.#open;
    const { inputs, outputs } = this.#slots;
    const tensors = arrange(inputs.map((slot) => slot.port), given);
    this.#fit(tensors.map((tensor) => tensor.shape));
    const shapes = outputs.map((slot) => this.#shapeOf(slot) ?? [0]);
    const buffers = this.#block("buffers", BUFFER_BYTES * (inputs.length + outputs.length));
    const lend = (slot, place, count) => {
      const bytes = count * ARRAYS[slot.port.dtype].BYTES_PER_ELEMENT;
      const data = this.#block(slot, bytes);
      engine.write("tsr_buffer", buffers + place * BUFFER_BYTES, { data, bytes, dtype: slot.code });
      return [data, bytes];
    };
    tensors.forEach(({ data }, index) =>
      engine.bytes(...lend(inputs[index], index, data.length)).set(bytesOf(data)),
    );
    const results = outputs.map((slot, i) => lend(slot, inputs.length + i, product(shapes[i])));
    const outputBuffers = buffers + inputs.length * BUFFER_BYTES;
    engine.call("tsr_session_run", handle, buffers, inputs.length, outputBuffers, outputs.length);
    return outputs.map(({ port: { name, dtype } }, index) => {
      const data = new ARRAYS[dtype](engine.bytes(...results[index]).slice().buffer);
      return { name, dtype, shape: shapes[index], data };
    });
  }

  reset() {
    const { engine, handle } = this.#open;
    engine.exports.tsr_session_reset(handle);
  }

  get extents() {
    return Object.fromEntries(this.#standing());
  }

  setExtents(values) {
    this.#set(new Map([...this.#standing(), ...this.#named(values, "open extents")]));
  }

  rewind(totals) {
    const { engine, handle } = this.#open;
    const standing = this.#standing();
    const named = this.#named(totals, "totals");
    // A refusal must come before any change, so a value out of range goes first.
    const isInRange = ([name, value]) => Number(value >= 0 && value <= standing.get(name));
    for (const [name, value] of named.sort((a, b) => isInRange(a) - isInRange(b)))
      engine.call("tsr_session_rewind", handle, [...standing.keys()].indexOf(name), BigInt(value));
  }

  close() {
    if (abandoned.unregister(this)) release(this.#held);
    this.#held = null;
  }

  get #open() {
    if (!this.#held) throw new Refusal("invalid_argument", "the session is closed");
    return this.#held;
  }

  /** The engine's memory that is kept under `key`, with room for `bytes`. */
  #block(key, bytes) {
    const { engine, blocks } = this.#open;
    const kept = blocks.get(key);
    if (kept && kept.bytes >= bytes) return kept.pointer;
    if (blocks.delete(key)) engine.exports.free(kept.pointer);
    blocks.set(key, { pointer: engine.allocate(bytes), bytes });
    return blocks.get(key).pointer;
  }

  #standing() {
    const { engine, handle } = this.#open;
    const valueOf = (index) => Number(engine.exports.tsr_session_extent(handle, index));
    return new Map(this.#extents.map(({ name }, index) => [name, valueOf(index)]));
  }

  #named(values, kind) {
    const isOfKind = (extent) => kind === (extent.totalOf ? "totals" : "open extents");
    const known = this.#extents.filter(isOfKind).map((extent) => extent.name);
    const named = Object.entries(values);
    for (const [name, value] of named) {
      if (!known.includes(name)) {
        const message = `the ${kind} are ${JSON.stringify(known)}, and not "${name}"`;
        throw new Refusal("invalid_argument", message);
      }
      if (!Number.isSafeInteger(value))
        throw new Refusal("invalid_argument", `"${name}" must be a count, not ${value}`);
    }
    return named;
  }

  #set(values) {
    const { engine, handle } = this.#open;
    const open = this.#extents.filter((extent) => !extent.totalOf);
    const pointer = this.#block("extents", 8 * MAX_EXTENTS);
    const { view } = engine;
    open.forEach(({ name }, i) => view.setBigInt64(pointer + 8 * i, BigInt(values.get(name)), true));
    engine.call("tsr_session_set_extents", handle, pointer, open.length);
  }

  /** In the next run. It is null if that run takes a total past its most, which the engine refuses. */
  #shapeOf({ node, port }) {
    const { engine, handle } = this.#open;
    const pointer = this.#block("shape", 8 * MAX_RANK);
    const count = engine.exports.tsr_session_shape(handle, node, pointer);
    return count < 0 ? null : engine.sizes(pointer, port.shape.length);
  }

  /** Sets the extents that these shapes of the inputs show, and refuses shapes that disagree. */
  #fit(shapes) {
    const { inputs } = this.#slots;
    if (this.#extents.length)
      this.#set(inferExtents(inputs.map((it) => it.port), shapes, this.#extents, this.#standing()));
    inputs.forEach((slot, index) => {
      const wanted = this.#shapeOf(slot)?.join(", ");
      const given = shapes[index].join(", ");
      if (wanted === undefined || wanted === given) return;
      const message = `input "${slot.port.name}" must have shape [${wanted}], not [${given}]`;
      throw new Refusal("shape_mismatch", message);
    });
  }
}
