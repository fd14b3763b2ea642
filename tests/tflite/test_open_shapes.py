"""A range in `shapes` gives, at each size, the bytes of an import at that size."""

import numpy as np
import pytest

import tessera
from conformance import Dice, _opening
from conformance.tflite_models import FAMILIES, lane_open_tflite
from conformance.tflite_models.writer import Operator, Tensor, chain, constant, write


def test_each_builtin_has_its_fixed_bytes_on_open_axes_or_refuses_them():
    keys = set()
    for index in range(0, len(FAMILIES), 4):
        keys.update(lane_open_tflite.check(lane_open_tflite.generate(Dice("open", index), "any")))
    assert len(keys) > 35


def ints(*shape):
    return Tensor(shape, "int32")


def image(channels=2):
    return Tensor((1, 4, 4, channels), "int8", 0.05, 3)


def size_of(x, axis):
    """The operators by which Keras reads a size."""
    shape, size = ints(len(x.shape)), ints()
    limits = [constant([value]) for value in (axis, axis + 1, 1)]
    pick = Operator(
        "STRIDED_SLICE", [shape, *limits], [size], "StridedSlice", {"ShrinkAxisMask": 1}
    )
    return size, [Operator("SHAPE", [x], [shape]), pick]


def packed(*sizes):
    return Operator("PACK", sizes, [ints(len(sizes))], "Pack", {"ValuesCount": len(sizes)})


def flatten(x):
    batch, reading = size_of(x, 0)
    shape = packed(batch, constant(-1))
    return (
        *reading,
        shape,
        Operator("RESHAPE", [x, *shape.outputs], [Tensor((1, 32), "int8", 0.05, 3)]),
    )


def upsample(kind):
    def build(x):
        (height, first), (width, second) = size_of(x, 1), size_of(x, 2)
        sides, doubled = packed(height, width), ints(2)
        scaling = Operator("MUL", [*sides.outputs, constant([2, 3])], [doubled])
        return *first, *second, sides, scaling, Operator(kind, [x, doubled], [image()])

    return build


def widen(x):
    """Conv2DTranspose."""
    (batch, first), (height, second) = size_of(x, 0), size_of(x, 1)
    doubling = Operator("MUL", [height, constant(2)], [ints()])
    shape = packed(batch, *doubling.outputs, constant(4), constant(2))
    weights = constant(np.arange(-18, 18).reshape(2, 3, 3, 2), "int8", 0.01)
    options = "TransposeConv", {"StrideH": 2, "StrideW": 1}
    last = Operator("TRANSPOSE_CONV", [*shape.outputs, weights, x], [image()], *options)
    return *first, *second, doubling, shape, last


def places(x):
    height, reading = size_of(x, 1)
    counting = Operator("RANGE", [constant(1), height, constant(2)], [ints(2)])
    return *reading, counting, Operator("SUB", [height, *counting.outputs], [ints(2)])


def pool(kind):
    options = {"FilterHeight": 3, "FilterWidth": 4, "StrideH": 2, "StrideW": 3}
    return lambda x: [Operator(kind, [x], [image()], "Pool2D", options)]


def convolve(x):
    weights = constant(np.arange(-18, 18).reshape(2, 3, 3, 2), "int8", 0.01)
    return [Operator("CONV_2D", [x, weights], [image()], "Conv2D", {"StrideH": 2, "StrideW": 2})]


def mean(x):
    return [Operator("MEAN", [x, constant([1, 2])], [Tensor((1, 2), "int8", 0.013, -7)])]


BUILDS = [flatten, places, convolve, mean, widen]
BUILDS += [upsample(f"RESIZE_{mode}") for mode in ("BILINEAR", "NEAREST_NEIGHBOR")]
BUILDS += [pool(f"{kind}_POOL_2D") for kind in ("MAX", "AVERAGE")]


@pytest.mark.parametrize("build", BUILDS)
def test_a_layer_of_keras_takes_an_open_batch_and_open_sides(build):
    model = write(chain(*build(image())))
    shapes = {"t0": ["batch", "height", 4 if build is widen else "width", 2]}
    ranges = {"batch": [1, 4], "height": [2, 10], "width": [1, 8]}
    runs = [{"batch": 1 + n % 3, "height": 2 + n, "width": max(n, 1)} for n in range(8)]
    inputs = {"t0": Dice().array((3, 9, 7 - 3 * (build is widen), 2), "int8")}
    case = {"model": model, "shapes": shapes, "ranges": ranges, "runs": runs, "inputs": inputs}
    assert _opening.hold_to_fixed(case | {"must_load": True})


def test_an_item_of_a_corpus_model_keeps_its_bytes_in_any_batch(corpus):
    path = corpus / "core" / "kws_ref_model.tflite"
    cases, (port,) = np.load(path.with_suffix(".npz")), tessera.load(path).inputs
    model = tessera.load(path, shapes={port.name: (range(1, 33), *port.shape[1:])})
    for count in (1, 3):
        batch = np.concatenate(cases["in0"][:count])
        assert np.array_equal(model.run(batch)[0], np.concatenate(cases["out0"][:count]))
