"""Attention and its masks, lowered with no samples."""

import numpy as np
import pytest

import tessera
from tests.quantizer.canonical import BOOL, FLOAT, Net, normal, relative

EXACT = 1e-3  # what the finest plan leaves
LEAST = float(np.finfo(np.float32).min)
KEPT = np.array([[1, 1, 1, 1, 1, 1], [1, 1, 1, 0, 0, 0]])
OPEN = range(1, 5), range(1, 13)


def inverted(net, mask):
    return net("Sub", 1.0, net("Cast", mask, to=FLOAT))


def refilled(net, mask):
    rest = inverted(net, mask)
    return net("Where", net("Cast", rest, to=BOOL), LEAST, rest)


MASKS = {
    "least": lambda net, m: net("Mul", inverted(net, m), LEAST),
    "ten thousand": lambda net, m: net("Mul", inverted(net, m), -1e4),
    "less one": lambda net, m: net("Mul", net("Sub", net("Cast", m, to=FLOAT), 1.0), 1e9),
    "infinite": lambda net, m: net("Where", net("Cast", m, to=BOOL), 0.0, -np.inf),
    "refilled": refilled,
    "logarithm": lambda net, m: net("Log", net("Cast", m, to=FLOAT)),
    "with a bias": lambda net, m: net("Add", MASKS["least"](net, m), normal(1, 2, 1, 1) * 3.0),
}


def encoder(form):
    net = Net(x=normal(2, 6, 32), mask=KEPT)
    return net, net.block("x", 32, MASKS[form](net, net("Unsqueeze", "mask", [1, 2])))


def pooled(net, x):
    kept = net("Cast", net("Unsqueeze", "mask", [2]), to=FLOAT)
    total = net("ReduceSum", net("Mul", x, kept), [1], keepdims=0)
    return net("Div", total, net("Clip", net("ReduceSum", kept, [1], keepdims=0), 1e-9))


@pytest.mark.parametrize("form", MASKS)
def test_an_items_bytes_depend_on_neither_batch_nor_padding(form):
    net, y = encoder(form)
    model, x = (
        net.lowered(y, net.finest(y), x=(*OPEN, 32), mask=OPEN).graph.build(),
        net.inputs["x"],
    )
    (together,) = model.run(x, KEPT)
    assert relative(together, net.floats(y)) < EXACT
    assert model.run(x[1:, :3], KEPT[1:, :3])[0].tobytes() == together[1, :3].tobytes()
    loud = np.concatenate([x[1:, :3], 100 * normal(1, 9, 32)], 1)
    (padded,) = model.run(loud, (np.arange(12) < 3)[None].astype(np.int64))
    assert padded[0, :3].tobytes() == together[1, :3].tobytes()


def test_a_masked_mean_depends_on_neither_batch_nor_padding():
    net, tokens = encoder("least")
    y = pooled(net, net.norm(tokens, 32, 1 + normal(32) / 4, normal(32)))
    model, x = (
        net.lowered(y, net.finest(y), x=(*OPEN, 32), mask=OPEN).graph.build(),
        net.inputs["x"],
    )
    (together,) = model.run(x, KEPT)
    assert relative(together, net.floats(y)) < EXACT
    assert model.run(x[1:, :3], KEPT[1:, :3])[0].tobytes() == together[1].tobytes()
    assert not model.run(x, 0 * KEPT)[0].any()


def test_a_mask_holds_only_0_and_1():
    net, y = encoder("least")
    with pytest.raises(tessera.Refusal, match="mask") as refusal:
        net.lowered(y).graph.build().run(net.inputs["x"], 2 * KEPT)
    assert refusal.value.code == "field_range"


def test_ids_that_also_make_the_mask_keep_their_range():
    net = Net(ids=np.array([[7, 3, 9, 0, 0]]))
    mask = net("Where", net("Cast", net("Unsqueeze", "ids", [1, 2]), to=BOOL), 0.0, -np.inf)
    y = net.block(net("Gather", normal(10, 32), "ids"), 32, mask)
    assert net.error(y, net.finest(y)) < EXACT


def test_a_bias_by_position_survives_beside_a_deep_mask():
    net = Net(x=normal(2, 6, 32), mask=KEPT)
    deep = MASKS["least"](net, net("Unsqueeze", "mask", [1, 2]))
    y = net.attend(net.norm("x", 32), 32, net("Add", deep, 3 * normal(1, 2, 6, 6)))
    assert net.error(y, net.finest(y)) < EXACT


def test_a_bias_may_grow_far_with_the_position():
    net = Net(x=normal(1, 40, 32), mask=(np.arange(40) < 36)[None].astype(np.int64))
    places = net("Cast", net("Mul", net("CumSum", "mask", 1), "mask"), to=FLOAT)
    bias = net("Where", net("Equal", "mask", 0), -np.inf, net("Mul", places, 20.0))
    y = net.attend(net.norm("x", 32), 32, bias)
    assert net.error(y, net.finest(y)) < EXACT


@pytest.mark.parametrize("has_samples", [False, True])
def test_a_float_input_may_be_the_mask_itself(has_samples):
    mask = np.where(KEPT, normal(2, 6), np.float32(LEAST))[:, None, None]
    net = Net(x=normal(2, 6, 32), mask=mask)
    y = net.attend(net.norm("x", 32), 32, "mask")
    assert net.error(y, net.finest(y, has_samples)) < EXACT


def test_a_causal_result_does_not_depend_on_later_tokens():
    net = Net(x=normal(2, 6, 32))
    y = net.block("x", 32, causal=1)
    model, x = net.lowered(y, net.finest(y), x=(*OPEN, 32)).graph.build(), net.inputs["x"]
    (whole,) = model.run(x)
    assert relative(whole, net.floats(y)) < EXACT
    assert model.run(x[:, :4])[0].tobytes() == whole[:, :4].tobytes()


@pytest.mark.parametrize(
    ("queries", "keys", "mask", "depth"),
    [
        ((), (), (5, 7), 8),
        ((3,), (3,), (3, 1, 7), 8),
        ((2, 4), (2, 1), (4, 5, 7), 8),
        ((2, 4), (1, 4), (2, 1, 5, 1), 8),
        ((1, 4), (2, 4), (7,), 8),
        ((2, 3, 4), (2, 3, 4), (1, 3, 1, 5, 7), 8),
        ((2,), (2,), (5, 7), 520),
    ],
)
@pytest.mark.parametrize("causal", [0, 1])
def test_attention_takes_any_leading_axes_and_depth(queries, keys, mask, depth, causal):
    net = Net(q=normal(*queries, 5, depth), k=normal(*keys, 7, depth), v=normal(*keys, 7, 4))
    rank = len(keys) + 2
    k = net("Transpose", net.norm("k", depth), perm=[*range(rank - 2), rank - 1, rank - 2])
    q, scale = net.norm("q", depth), 0.9 * depth**-0.5
    y = net("tessera.Attention", q, k, "v", normal(*mask), scale=scale, causal=causal)
    assert net.error(y) < EXACT


def test_queries_and_keys_may_be_turned_by_constant_angles():
    net, angles = (
        Net(x=normal(1, 2, 6, 8)),
        np.outer(np.arange(6), np.tile([1, 0.1, 1e-2, 1e-3], 2)),
    )
    x = net.norm("x", 8)
    first, second = (net("Slice", x, [start], [start + 4], [3]) for start in (0, 4))
    turned = net("Mul", net("Concat", net("Neg", second), first, axis=3), np.sin(angles))
    q = net("Add", net("Mul", x, np.cos(angles)), turned)
    y = net("tessera.Attention", q, net("Transpose", q, perm=[0, 1, 3, 2]), x, scale=0.3, causal=0)
    assert net.error(y) < EXACT


def test_nothing_lies_between_the_linear_layers_and_attention():
    net = Net(x=normal(2, 6, 32))
    nodes = net.lowered(net.attend(net.norm("x", 32), 32)).graph.build().nodes
    ops = [node.op for node in nodes if node.op not in ("input", "constant", "reshape")]
    assert ops == ["norm", "linear", "linear", "linear", "masked_attention", "linear"]
