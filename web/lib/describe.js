// What a loaded model says of its ports and extents.
import { EDGES } from "./structs.js";

export function extentsOf(engine, handle) {
  const infos = engine.readAll("tsr_extent_info", "tsr_model_extent", handle);
  return infos.map(({ name, least, most, total_of }) => {
    const totalOf = total_of < 0 ? null : infos[total_of].name;
    return Object.freeze({ name, least: Number(least), most: Number(most), totalOf });
  });
}

/** Each has its public `port`, and the `node` and type `code` by which the engine knows it. */
export function slotsOf(engine, handle, getter, extents) {
  const { tsr_dtype_name, tsr_model_extent_power } = engine.exports;
  return engine.readAll("tsr_port_info", getter, handle).map((info) => {
    const shape = engine.sizes(info.shape, info.rank);
    const productOf = (_, axis) =>
      extents.flatMap(({ name }, index) =>
        Array(tsr_model_extent_power(handle, info.node, axis, index)).fill(name),
      );
    const port = Object.freeze({
      name: info.name,
      dtype: engine.text(tsr_dtype_name(info.dtype)),
      shape: Object.freeze(shape),
      extents: Object.freeze(shape.map(productOf).map(Object.freeze)),
      range: Object.freeze([info.low, info.high]),
      scale: info.scale || null,
      zeroPoint: Number(info.zero_point),
      edge: EDGES[info.edge],
    });
    return { port, node: info.node, code: info.dtype };
  });
}
