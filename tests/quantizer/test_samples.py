"""Samples, their refusals, and the random inputs that stand in for them."""

import itertools
import re

import numpy as np
import pytest

from tessera import Refusal
from tessera._quantizer.comparison import compared
from tessera._quantizer.driver import quantized
from tessera._quantizer.random_inputs import RandomInputs
from tessera.importers import options_of
from tessera.importers.onnx.extension import Declared
from tessera.ops import PoorQuality
from tests.quantizer.canonical import FLOAT, Net, normal, relative

GOOD = {"x": normal(1, 2, 5), "ids": np.int64([[1, 2, 3, 4, 5]])}


def two_inputs(last="Relu"):
    net = Net(**GOOD)
    rows = net("Transpose", net("Gather", net.weights(9, 2), "ids"), perm=[0, 2, 1])
    body = net.body(net(last, net("Conv", net("Add", "x", rows), net.weights(3, 2, 1))))
    body.declared["x"] = Declared("float32", ("batch", 2, "length"))
    body.declared["ids"] = Declared("int64", ("batch", "length"))
    return body


def quantize(samples, body=None, **shapes):
    body = body or two_inputs()
    return quantized(body, body, samples, options_of(shapes=shapes))


def with_x(at, value):
    x = GOOD["x"].astype(float)
    x[at] = value
    return GOOD | {"x": x}


@pytest.mark.parametrize(
    ("samples", "code", "words"),
    [
        (None, "invalid_argument", 'needs samples.*Conv "Conv3".*"x", "ids"'),
        ([], "invalid_argument", "samples is empty"),
        (3, "invalid_argument", "iterable .* not int"),
        ([GOOD["x"]], "invalid_argument", "sample 0 is a ndarray, not a mapping"),
        ([GOOD, {"x": GOOD["x"]}], "invalid_argument", 'sample 1 has no input "ids"'),
        ([GOOD | {"y": 1}], "invalid_argument", 'sample 0 has the unknown input "y"'),
        ([GOOD | {"x": "text"}], "invalid_argument", '"x" of sample 0 holds <U4'),
        ([GOOD | {"x": [[1], []]}], "invalid_argument", '"x" of sample 0 is no array'),
        ([GOOD, with_x((0, 1, 3), np.nan)], "field_range", r'"x" of sample 1 has NaN at \[0, 1, 3'),
        ([with_x((0, 0, 2), 1e300)], "field_range", r'"x" of sample 0 has 1e\+300 at \[0, 0, 2\]'),
        ([with_x((0, 0, 2), -np.inf)], "field_range", r'"x" of sample 0 has -inf at \[0, 0, 2\]'),
        ([GOOD | {"ids": [[1, 2.5, 3, 4, 5]]}], "field_range", r'"ids" .* has 2.5 at \[0, 1\]'),
        ([GOOD | {"ids": [[1, 2, 3, 4, 9]]}], "shape_mismatch", 'on sample 0, Gather "Gather0"'),
        (
            [GOOD | {"x": normal(2, 5)}],
            "shape_mismatch",
            r'"x" of sample 0 is \[2, 5\].*\[batch, 2,',
        ),
        ([GOOD | {"x": normal(1, 3, 5)}], "shape_mismatch", r'"x" of sample 0 is \[1, 3, 5\]'),
        ([GOOD | {"x": normal(1, 2, 4)}], "shape_mismatch", r'"ids" of sample 0 is \[1, 5\]'),
    ],
)
def test_a_bad_sample_is_refused_with_its_place(samples, code, words):
    with pytest.raises(Refusal, match=words) as refused:
        quantize(samples)
    assert refused.value.code == code


def test_a_sample_outside_the_range_of_shapes_is_refused():
    with pytest.raises(Refusal, match=r'"x" of sample 0 is \[1, 2, 5\].*\[1, 2, 1\.\.4\]'):
        quantize([GOOD], x=(1, 2, range(1, 5)))


def test_nan_from_the_model_is_refused_with_the_node_that_makes_it():
    with pytest.raises(Refusal, match=r'on sample 0, .* NaN .* from Sqrt "Sqrt4"'):
        quantize([GOOD], two_inputs("Sqrt"))


def test_samples_give_the_sizes_that_shapes_leaves_out():
    short = {name: array[..., :3] for name, array in GOOD.items()}
    assert not quantize([GOOD, GOOD]).extents
    model = quantize([GOOD, short])
    assert [model.run(case)[0].shape for case in (GOOD, short)] == [(1, 3, 5), (1, 3, 3)]


def test_an_endless_source_that_refills_one_buffer_is_read_as_it_was():
    net = Net(x=normal(1, 4))
    body, buffer = net.body(net.linear("x", 4, 3)), np.empty((1, 4), np.float32)

    def refilled():
        for seed in itertools.count():
            buffer[...] = normal(1, 4, seed=seed)
            yield buffer

    listed = [normal(1, 4, seed=seed) for seed in range(1024)]
    assert quantize(refilled(), body).digest == quantize(listed, body).digest


def test_random_inputs_are_ids_of_the_table_and_masks_that_end_in_padding():
    net = Net(tokens=GOOD["ids"], attention_mask=GOOD["ids"])
    table = net.weights(500, 8)
    table[77] = np.eye(8)[0]
    kept = net("Unsqueeze", net("Cast", "attention_mask", to=FLOAT), [2])
    body = net.body(net("Mul", net("Gather", table, net("Reshape", "tokens", [0, -1])), kept))
    shape = range(1, 9), range(1, 513)
    random = RandomInputs(body, dict.fromkeys(body.inputs, shape))
    assert str(random) == "ids for tokens, masks for attention_mask"
    cases = [random.case(number) for number in range(8)]
    ids = np.concatenate([case["tokens"] for case in cases], 1)
    assert ids.min() >= 0 and 480 < ids.max() < 500 and np.count_nonzero(ids == 77) > 2
    masks = [case["attention_mask"][0].tolist() for case in cases]
    assert all(mask == sorted(mask, reverse=True) and mask[0] for mask in masks)
    assert {mask[-1] for mask in masks} >= {0} and len({*map(len, masks)}) > 2


def test_random_inputs_suit_a_model_that_standardises_its_own():
    sizes = np.geomspace(1e-3, 1e5, 8)
    real = np.float32((normal(9, 8) + 3) * sizes)
    net = Net(x=real)
    output = net.linear(net("Div", net("Sub", "x", 3 * sizes), sizes), 8, 16)
    model = quantize(None, net.body(output), x=real.shape)
    assert relative(model.run(real)[0], net.floats(output)) < 0.02
    assert re.search(r"; x saturates past \d\.\d+e\+0[78] in size", model.quality.inputs)


def test_copies_of_a_sample_are_not_held_out():
    assert not quantize([GOOD] * 8).quality.is_held_out


def test_samples_of_one_value_are_not_what_the_model_is_measured_on():
    net = Net(x=np.zeros((1, 2, 9), np.float32))
    hidden = net("Conv", "x", net.weights(4, 2, 3), np.full(4, 0.01))
    with pytest.warns(PoorQuality):
        model = quantize([net.inputs] * 8, net.body(net("Conv", hidden, net.weights(4, 4, 3))))
    assert "random inputs" in model.quality.inputs


@pytest.mark.parametrize("fill", [-1e4, -1e9, -np.inf])
def test_a_mask_s_fill_does_not_hide_the_error_of_the_rest(fill):
    wanted = np.float32([3, 4, fill])
    assert compared("y", [wanted], [np.float32([3, 5, -9999])]).error == pytest.approx(0.2)
    assert compared("y", [wanted], [np.float32([3, 4, 0])]).is_poor


def test_a_text_model_with_no_shapes_and_no_samples_takes_up_to_512_tokens():
    net = Net(tokens=GOOD["ids"])
    body = net.body(net("Gather", net.weights(500, 8), "tokens"))
    body.declared["tokens"] = Declared("int64", ("batch", "length"))
    model = quantize(None, body)
    assert [model.run(np.ones((1, n), np.int64))[0].shape[1] for n in (1, 512)] == [1, 512]
