// A picture as a model's input, by the rules of `tessera run`.
import { ARRAYS } from "../lib/tensors.js";
import { Refusal } from "../tessera.js";
import { geometryOf, placeOf, resize, withChannels } from "./pictures.js";

// real = (pixel / 255 - mean) / deviation, for red, green and blue.
export const CONVENTIONS = {
  "0..1": { mean: [0], deviation: [1] },
  "-1..1": { mean: [0.5], deviation: [0.5] },
  "0..255": { mean: [0], deviation: [1 / 255] },
  imagenet: { mean: [0.485, 0.456, 0.406], deviation: [0.229, 0.224, 0.225] },
};

function realOf(pixel, convention, channel, channels) {
  const { mean, deviation } = CONVENTIONS[convention];
  const own = (values) =>
    values.length === channels ? values[channel] : values.reduce((a, b) => a + b) / values.length;
  return (pixel / 255 - own(mean)) / own(deviation);
}

/** The convention whose black and white lie nearest the ends of the input's real range. */
function guess(port) {
  if (port.scale === null) return "raw";
  const [low, high] = port.range.map((end) => port.scale * (Number(end) - port.zeroPoint));
  const distance = (convention) => {
    const ends = [0, 255].flatMap((it) => [0, 1, 2].map((c) => realOf(it, convention, c, 3)));
    return (Math.abs(Math.min(...ends) - low) + Math.abs(Math.max(...ends) - high)) / (high - low || 1);
  };
  const best = Object.keys(CONVENTIONS).reduce((a, b) => (distance(b) < distance(a) ? b : a));
  return distance(best) > 0.2 && ARRAYS[port.dtype].BYTES_PER_ELEMENT === 1 ? "raw" : best;
}

function elementOf(port, pixel, convention, channel, channels) {
  if (convention === "raw") return port.dtype === "int8" ? pixel - 128 : pixel;
  const real = realOf(pixel, convention, channel, channels);
  if (port.edge) return real;
  const steps = real / (port.scale ?? 1);
  const nearest = Math.sign(steps) * Math.round(Math.abs(steps)) + port.zeroPoint;
  return Math.min(Math.max(nearest, Number(port.range[0])), Number(port.range[1]));
}

/** The model's one input, its shape for a batch of one, and how that holds a picture. */
export function pictureInput({ inputs }) {
  if (inputs.length !== 1) {
    const names = JSON.stringify(inputs.map((port) => port.name));
    throw new Refusal("input_count", `the model's inputs are ${names}, but the page gives one picture`);
  }
  const [port] = inputs;
  const shape = [...port.shape];
  if (shape.length > 2 && port.extents[0].length) shape[0] = 1;
  const geometry = geometryOf(shape);
  if (geometry) return { port, shape, geometry };
  const message = `input "${port.name}" has shape [${shape.join(", ")}], which is not one picture`;
  throw new Refusal("shape_mismatch", message);
}

/** The tensor, the picture that it holds, and the convention that it was made by. */
export function prepare(model, picture, wanted) {
  const { port, shape, geometry } = pictureInput(model);
  const { width, height, channels } = geometry;
  const convention = wanted === "auto" ? guess(port) : wanted;
  if (port.scale === null && !["raw", "0..255"].includes(convention)) {
    const message = `input "${port.name}" has no scale to quantise ${convention} by; take pixels as raw`;
    throw new Refusal("invalid_argument", message);
  }
  const seen = resize(withChannels(picture, channels), width, height);
  const data = new ARRAYS[port.dtype](width * height * channels);
  const convert = port.dtype === "int64" ? BigInt : Number;
  for (let channel = 0; channel < channels; channel++) {
    const table = Array.from({ length: 256 }, (_, pixel) =>
      convert(elementOf(port, pixel, convention, channel, channels)),
    );
    for (let at = 0; at < width * height; at++)
      data[placeOf(geometry, at, channel)] = table[seen.pixels[at * channels + channel]];
  }
  return { tensor: { dtype: port.dtype, shape, data }, seen, convention };
}
