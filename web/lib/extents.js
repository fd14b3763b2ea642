// The open extents that the shapes of a run's inputs show.
import { product } from "./tensors.js";

/**
 * The value of each extent, by name. `standing` has each total so far, and the value of an open
 * extent that no input shows. Inputs that disagree give values that some of them do not fit.
 */
export function inferExtents(ports, shapes, extents, standing) {
  const byName = new Map(extents.map((extent) => [extent.name, extent]));
  const values = new Map();
  const settle = (name, value) => {
    values.set(name, value);
    for (const total of extents)
      if (total.totalOf === name) values.set(total.name, standing.get(total.name) + value);
  };
  const learn = (names, most, given) => {
    const unknown = names.filter((name) => !values.has(name));
    const factor = most / product(names.map((name) => byName.get(name).most));
    const rest = factor * product(names.map((name) => values.get(name) ?? 1));
    if (new Set(unknown).size !== 1 || !rest) return;
    const { name, totalOf } = byName.get(unknown[0]);
    const found = Math.round(Math.floor(given / rest) ** (1 / unknown.length));
    settle(totalOf ?? name, totalOf ? found - standing.get(name) : found);
  };
  // A product shows an extent once its others are known.
  for (let pass = 0; pass < extents.length; pass++)
    ports.forEach((port, index) =>
      port.extents.forEach((names, axis) => learn(names, port.shape[axis], shapes[index][axis])),
    );
  for (const { name, totalOf } of extents)
    if (!totalOf && !values.has(name)) settle(name, standing.get(name));
  return values;
}
