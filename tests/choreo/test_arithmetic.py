import math

import ml_dtypes
import numpy as np
import pytest

import tessera
from tessera import choreo
from tessera.choreo import expr
from tessera.choreo.expr import COL, ROW, K

RANDOM = np.random.default_rng(7)


def computed(work, *arrays, out="int64", shape=None, tile=4, policy="fp32", **settings):
    """Runs work(e, *pages) between an acquire and a pack, with each array in one page."""
    p = choreo.Program(tile=tile)
    y = p.tensor("y", shape or (tile, tile), out, "output")
    result = p.buffer("y", (0, 0), 1, out, tiles=y.tiles)
    pages = []
    with p.engine((0, 0), "compute") as e:
        for number, array in enumerate(arrays):
            x = p.tensor(f"x{number}", array.shape, array.dtype, "param", data=array)
            pages.append(p.buffer(x.name, (0, 0), 1, x.dtype, tiles=x.tiles))
            e.reserve(pages[-1]), e.read(x, 0, pages[-1]), e.read_barrier()
            e.push(pages[-1]), e.wait(pages[-1])
        e.acquire(policy), e.reserve(result)
        work(e, *pages)
        e.pack(result), e.release(), e.push(result), e.wait(result)
        e.write(result, y, 0), e.write_barrier()
        for page in [*pages, result]:
            e.pop(page)
    return p.run(**settings)


def generic(body, *arrays, out="int64", shape=None, **axes):
    run = computed(lambda e, *it: e.generic(body(*it), **axes), *arrays, out=out, shape=shape)
    return run.outputs["y"]


def integers(*shape, dtype=np.int32):
    return RANDOM.integers(-100, 100, shape).astype(dtype)


@pytest.mark.parametrize("kernels", tessera.kernel_sets())
def test_a_float_matmul_rounds_each_multiply_and_add_with_k_ascending(kernels):
    a, b = RANDOM.normal(size=(40, 70)).astype("f"), RANDOM.normal(size=(70, 50)).astype("f")
    want = np.zeros((40, 50), "f")
    for k in range(70):
        want += a[:, k, None] * b[k]
    settings = {"out": "fp32", "shape": (40, 50), "tile": 32, "kernels": kernels}
    run = computed(lambda e, a, b: e.matmul(a, b), a, b, **settings)
    assert run.outputs["y"].tobytes() == want.tobytes()
    ran = {"avxvnni": "avx2", "avx512vnni": "avx512", "neon": "portable", "neondot": "portable"}
    assert run.trace.kernel == ran.get(kernels, kernels)


def test_an_integer_matmul_wraps_in_64_bits_and_the_int32_policy_truncates():
    a, b = integers(4, 8, dtype=np.int64) << 50, integers(4, 8, dtype=np.int64) * 12345 + 1
    a += 77
    for policy, want in (("int64", a @ b.T), ("int32", (a @ b.T).astype(np.int32))):
        run = computed(lambda e, a, b: e.matmul(a, b, transpose=True), a, b, policy=policy)
        assert np.array_equal(run.outputs["y"], want)


def test_bias_requantize_relu_and_a_saturating_pack():
    def work(e, x, bias):
        e.copy(x, transpose=True), e.bias(bias), e.requantize(77, 4), e.relu()

    x, bias = integers(4, 4), integers(1, 4)
    run = computed(work, x, bias, out="int8")
    assert np.array_equal(run.outputs["y"], np.clip((x.T + bias) * 77 >> 4, 0, 127))
    wide = np.concatenate([x, x.T + bias, (x.T + bias) * 77 >> 4])
    assert run.trace.accumulator_ranges == {((0, 0), "compute"): (wide.min(), wide.max())}
    assert run.trace.buffer_ranges[(0, 0), "x0"] == (x.min(), x.max())


def test_a_pack_can_add_into_its_slot():
    def work(e, x):
        result = choreo.Buffer("y", 1, "int64", (1, 1), e._program)
        e.copy(x), e.pack(result), e.pack(result, accumulate=True), e.copy(result.reserved)

    x = integers(4, 4)
    assert np.array_equal(computed(work, x).outputs["y"], 2 * x)


@pytest.mark.parametrize(("name", "dtype"), [("bf16", ml_dtypes.bfloat16), ("fp16", np.float16)])
@np.errstate(invalid="ignore")
def test_narrow_floats_round_to_nearest_even_and_widen_exactly(name, dtype):
    every = np.arange(65536, dtype=np.uint16).view(dtype).reshape(256, 256)
    wide = every.astype("f")
    middles = ((wide[:, 1:].astype("d") + wide[:, :-1]) / 2).astype("f")[:, ::2]
    for part in (middles, np.nextafter(middles, 0), np.nextafter(middles, np.inf), wide[:, :128]):
        part = np.nan_to_num(part, nan=1e30, posinf=np.inf, neginf=-np.inf)
        settings = {"out": name, "shape": part.shape, "tile": 128}
        got = computed(lambda e, x: e.copy(x), part, **settings).outputs["y"]
        with np.errstate(over="ignore"):
            assert got.tobytes() == part.astype(dtype).tobytes()
    got = computed(lambda e, x: e.copy(x), every, out="fp32", shape=(256, 256), tile=128)
    assert np.array_equal(got.outputs["y"], wide, equal_nan=True)


def test_floats_become_integers_by_nearest_even_and_saturate():
    x = np.array([[0.5, 1.5, -2.5, 2.6], [np.nan, np.inf, -1e30, -0.5]], "f")
    got = computed(lambda e, x: e.copy(x), x, out="int8", shape=(2, 4)).outputs["y"]
    assert got.tolist() == [[0, 2, -2, 3], [0, 127, -128, 0]]


def test_a_map_reads_zero_outside_the_plane_and_sums_over_k():
    x, w = integers(4, 8), integers(1, 3)
    got = generic(
        lambda x, w: x.at(ROW, COL + K - 1) * w.at(0, K), x, w, shape=(4, 8), cols=8, depth=3
    )
    padded = np.pad(x, ((0, 0), (1, 1)))
    assert np.array_equal(got, sum(padded[:, k : k + 8] * w[0, k] for k in range(3)))


def test_gathers_read_by_row_and_by_element():
    table, index = integers(8, 8), RANDOM.integers(0, 8, (4, 4)).astype(np.int8)
    assert np.array_equal(
        generic(lambda t, i: t.at(i.at(0, ROW)), table, index), table[index[0], :4]
    )
    got = generic(lambda t, i: t.flat(i * 7 + 3), table, index)
    assert np.array_equal(got, table.ravel()[index * 7 + 3])


@pytest.mark.parametrize("fold", ["sum", "max", "min", "argmax", "argmin"])
@pytest.mark.parametrize("dtype", [np.int32, np.float32])
def test_a_fold_keeps_the_first_extreme_and_is_broadcast(fold, dtype):
    x = (integers(70, 70) // 20).astype(dtype)
    across = generic(lambda x: x, x, cols=70, fold_cols=fold)
    down = generic(lambda x: x, x, rows=70, fold_rows=fold)
    assert (across == getattr(x, fold)(axis=1)[:4, None]).all()
    assert (down == getattr(x, fold)(axis=0)[:4]).all()


def test_integer_nodes_are_pythons_operators():
    a, b = integers(4, 4).astype(np.int64), integers(4, 4) | 1
    for body in (
        lambda a, b: a // b + a % b * 1000,
        lambda a, b: (a << (b & 7)) - (a >> 3) + abs(-a) + (a ^ b) * (a | 5),
        lambda a, b: (a < b) * 1 + (a >= b) * 2 + (a == a) * 4 + (a != b) * 8 + (a <= 0) * 16,
    ):
        assert np.array_equal(generic(body, a, b), body(a, b))
    got = generic(lambda a: expr.select(COL > ROW, expr.bit_length(a), expr.clamp(a, -5, 9)), a)
    lengths = np.vectorize(lambda it: int(it).bit_length())(a)
    assert np.array_equal(got, np.where(np.triu(np.ones((4, 4)), 1), lengths, np.clip(a, -5, 9)))


def test_double_rounding_is_the_operator_sets():
    x = np.array([[1, 2, -2, 5]], np.int32)
    got = generic(lambda x: expr.shift_right(x * 2**30, 32, "double"), x, shape=(1, 4))
    assert got.tolist() == [[1, 1, -1, 2]]


@pytest.mark.parametrize(
    ("ours", "theirs", "low", "high"),
    [
        (expr.exp, math.exp, -100, 88),
        (expr.ln, math.log, 1e-30, 3),
        (expr.rsqrt, lambda x: x**-0.5, 1e-3, 1e9),
        (expr.reciprocal, lambda x: 1 / x, 1, 99),
        (expr.silu, lambda x: x / (1 + math.exp(-x)), -30, 30),
    ],
)
def test_transcendentals_are_right_to_fp32(ours, theirs, low, high):
    x = RANDOM.uniform(low, high, (4, 32)).astype("f")
    got = generic(ours, x, out="fp32", shape=(4, 32), cols=32)
    assert np.array_equal(got, np.vectorize(theirs)(x.astype("d")).astype("f"))


def test_transcendentals_at_the_ends_of_their_domains():
    x = np.array([[-np.inf, np.inf, np.nan, 0], [-1, -800, 800, 1]], "f")
    with np.errstate(all="ignore"):
        for ours, theirs in ((expr.exp, np.exp), (expr.ln, np.log)):
            got = generic(ours, x, out="fp32", shape=(2, 4))
            assert np.array_equal(got, theirs(x.astype("d")).astype("f"), equal_nan=True)


def test_a_body_reads_the_accumulator_as_it_was_and_can_add_to_it():
    def work(e, x):
        e.copy(x), e.generic(e.acc().at(COL, ROW) * 3, rows=2, accumulate=True)

    x = integers(4, 4)
    run = computed(work, x)
    assert np.array_equal(run.outputs["y"], x + 3 * x.T * (np.arange(4) < 2)[:, None])
    last = run.trace.node_ranges[-1]
    assert (last.operation, last.low, last.high) == ("mul", 3 * x[:, :2].min(), 3 * x[:, :2].max())
