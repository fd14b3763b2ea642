// From what a caller passes to the dense arrays that a session reads.
import { Refusal } from "./refusal.js";

export const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  float32: Float32Array,
};

/** A value's built-in class. Unlike instanceof, it also knows those of another frame. */
export function kindOf(value) {
  return Object.prototype.toString.call(value).slice("[object ".length, -1);
}

export function bytesOf(data) {
  if (!ArrayBuffer.isView(data)) return new Uint8Array(data);
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

export function product(sizes) {
  return sizes.reduce((a, b) => a * b, 1);
}

export async function sha256(data) {
  if (!globalThis.crypto?.subtle)
    throw new Refusal("unsupported", "a browser gives SHA-256 only to pages on HTTPS or loopback");
  const hash = new Uint8Array(await crypto.subtle.digest("SHA-256", data));
  return Array.from(hash, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** Plain numbers have no type of their own, so they take the input's if they fit it. */
function typed(port, values) {
  const [low, high] = port.range;
  const convert = port.dtype === "int64" ? BigInt : Number;
  return ARRAYS[port.dtype].from(values, (value) => {
    const isExact = ["bigint", "boolean"].includes(typeof value) || Number.isSafeInteger(value);
    if (!isExact && !(port.edge && typeof value === "number")) {
      const given = typeof value === "number" ? value : kindOf(value);
      const message = `input "${port.name}" must be ${port.dtype}, and cannot take ${given}`;
      throw new Refusal("dtype_mismatch", message);
    }
    if (!port.edge && (value < low || value > high)) {
      const message = `input "${port.name}" leaves its declared range [${low}, ${high}]`;
      throw new Refusal("field_range", message);
    }
    return convert(value);
  });
}

function elementsFor(port, data) {
  if (Array.isArray(data)) return typed(port, data);
  const wanted = ARRAYS[port.dtype].name;
  if (kindOf(data).replace("Clamped", "") === wanted) return data;
  const message = `input "${port.name}" is ${port.dtype}, so it takes ${wanted}, not ${kindOf(data)}`;
  throw new Refusal("dtype_mismatch", message);
}

/** The shape in which an input holds `count` elements, if they fill any. */
function shapeFor(port, count) {
  const fixed = port.shape.filter((_, axis) => !port.extents[axis].length);
  if (fixed.length < port.shape.length - 1) {
    const message = `input "${port.name}" has several open axes, so give it as { data, shape }`;
    throw new Refusal("shape_mismatch", message);
  }
  const open = Math.floor(count / (product(fixed) || 1));
  return port.shape.map((size, axis) => (port.extents[axis].length ? open : size));
}

function checkedShape(port, shape) {
  const isCount = (size) => Number.isSafeInteger(size) && size >= 0;
  if (!Array.isArray(shape) || !shape.every(isCount))
    throw new Refusal("shape_mismatch", `the shape of input "${port.name}" is no list of counts`);
  const whole = shape.length === port.shape.length ? shape : [1, ...shape];
  if (whole.length === port.shape.length) return whole;
  const message = `input "${port.name}" must have ${port.shape.length} axes, not ${shape.length}`;
  throw new Refusal("shape_mismatch", message);
}

function isShaped(value) {
  return kindOf(value) === "Object" && "data" in value && "shape" in value;
}

function conform(port, value) {
  const data = elementsFor(port, isShaped(value) ? value.data : value);
  const shape = isShaped(value) ? checkedShape(port, value.shape) : shapeFor(port, data.length);
  if (product(shape) === data.length) return { data, shape };
  const message = `input "${port.name}" has ${data.length} elements`;
  throw new Refusal("shape_mismatch", `${message}, which do not fill [${shape.join(", ")}]`);
}

/** A `data` and a `shape` for each port, from values by position or in one object by name. */
export function arrange(ports, given) {
  const names = ports.map((port) => port.name);
  const keys = given.length === 1 && kindOf(given[0]) === "Object" ? Object.keys(given[0]) : null;
  if (keys?.length === names.length && keys.every((key) => names.includes(key)))
    return ports.map((port) => conform(port, given[0][port.name]));
  const isByName = keys && !isShaped(given[0]);
  if (!isByName && given.length === ports.length)
    return ports.map((port, index) => conform(port, given[index]));
  const got = isByName ? `${JSON.stringify(keys)} by name` : `${given.length} by position`;
  throw new Refusal("input_count", `the model takes ${JSON.stringify(names)}, but got ${got}`);
}
