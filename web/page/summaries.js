// An output as something to look at: its best classes, a picture, or its first values.
import { geometryOf, placeOf } from "./pictures.js";

const CLASSES_SHOWN = 5;
const VALUES_SHOWN = 16;
const MOST_LISTED = 100;
const LEAST_SIDE = 16; // of what is worth drawing
const MOST_MAP_CLASSES = 256;

function bestClasses(data, realOf) {
  const best = [];
  data.forEach((value, index) => {
    const rank = best.findIndex((other) => value > data[other]);
    best.splice(rank < 0 ? best.length : rank, 0, index);
    best.length = Math.min(best.length, CLASSES_SHOWN);
  });
  return best.map((index) => ({ index, score: realOf(data[index]) }));
}

function drawn({ width, height }, channels, shadeOf) {
  const pixels = new Uint8ClampedArray(width * height * channels);
  for (let at = 0; at < width * height; at++)
    for (let c = 0; c < channels; c++) pixels[at * channels + c] = shadeOf(at, c);
  return { width, height, channels, pixels };
}

function stretched(data, geometry) {
  const low = Number(data.reduce((a, b) => (b < a ? b : a)));
  const span = Number(data.reduce((a, b) => (b > a ? b : a))) - low || 1;
  const shadeOf = (at, c) => ((Number(data[placeOf(geometry, at, c)]) - low) * 255) / span;
  return drawn(geometry, geometry.channels, shadeOf);
}

function classMap(data, geometry) {
  const winners = Array.from({ length: geometry.width * geometry.height }, (_, at) => {
    let best = 0;
    for (let c = 1; c < geometry.channels; c++)
      if (data[placeOf(geometry, at, c)] > data[placeOf(geometry, at, best)]) best = c;
    return best;
  });
  return drawn(geometry, 3, (at, c) => (winners[at] * [97, 157, 211][c]) % 256);
}

function pictureOf({ shape, data }) {
  const isLarge = (it) => it && Math.min(it.width, it.height) >= LEAST_SIDE;
  const plain = geometryOf(shape);
  if (isLarge(plain))
    return { picture: stretched(data, plain), caption: "Its least value is black, and its greatest white." };
  const fewest = Math.min(...shape.slice(-3));
  const map = geometryOf(shape, (channels) => channels === fewest && channels <= MOST_MAP_CLASSES);
  if (isLarge(map))
    return { picture: classMap(data, map), caption: "Each colour is the channel that is greatest there." };
  return null;
}

/** A short vector beside other outputs, such as a detector's classes, holds no scores. */
export function summarise(port, tensor, isOnlyOutput) {
  const { data, shape } = tensor;
  const isQuantised = port.scale !== null && !port.edge;
  const realOf = (value) => (isQuantised ? (Number(value) - port.zeroPoint) * port.scale : value);
  const isVector = shape.filter((size) => size > 1).length === 1;
  if (isVector && data.length > (isOnlyOutput ? 0 : MOST_LISTED))
    return { classes: bestClasses(data, realOf), count: data.length };
  const values = Array.from(data.subarray(0, VALUES_SHOWN), realOf);
  return pictureOf(tensor) ?? { values, count: data.length };
}
