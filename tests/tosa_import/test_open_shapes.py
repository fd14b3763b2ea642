"""A range in `shapes` gives, at each size, the bytes of an import at that size."""

import pytest

import tessera
from conformance import Dice, _opening

pytest.importorskip("tosa_tools")

from conformance.tosa_models import families
from conformance.tosa_models.writer import Ref, TosaGraph


class Unsized(TosaGraph):
    """Leaves every dimension of its inputs and results open."""

    def tensor(self, dtype, shape, data=None, **options):
        if dtype == "shape" or data is not None or options:
            return super().tensor(dtype, shape, data, **options)
        return Ref(super().tensor(dtype, [-1] * len(shape)).name, dtype, tuple(shape))


def case_of(kind, dice):
    graph = Unsized(dice)
    model = graph.to_bytes(families.FAMILIES[kind](graph, kind))
    names = [str(name) for name in graph._block.inputs]
    inputs = dict(zip(names, graph.examples, strict=True))
    return {"model": model, "inputs": inputs} | _opening.opened(dice, inputs)


def test_each_operator_has_its_fixed_bytes_on_open_axes_or_refuses_them():
    held = {kind for kind in families.FAMILIES if _opening.hold_to_fixed(case_of(kind, Dice(kind)))}
    assert held >= {"CONV2D", "AVG_POOL2D", "REVERSE", "GATHER", "REDUCE_SUM", "RESCALE"}


def test_a_size_that_the_file_fixes_cannot_be_opened():
    graph = TosaGraph()
    model = graph.to_bytes(graph.add("ABS", [graph.input("int32", [4])], "int32", [4]))
    with pytest.raises(tessera.Refusal, match=r"has \[4\], and not \[range\(1, 5\)\]"):
        tessera.load(model, shapes={"t1": [range(1, 5)]})
