import ml_dtypes
import numpy as np
import pytest

from tessera import Refusal, choreo

FLOATS = {"bf16": ml_dtypes.bfloat16, "fp16": np.float16, "fp32": np.float32}


def operands(m, k, n, dtype):
    rng = np.random.default_rng(m * k + n)
    return {
        name: rng.standard_normal(shape).astype(np.float32).astype(FLOATS[dtype])
        for name, shape in (("a", (m, k)), ("b", (k, n)))
    }


def ascending(a, b):
    total = np.zeros((a.shape[0], b.shape[1]), np.float32)
    for column, row in zip(a.astype(np.float32).T, b.astype(np.float32), strict=True):
        total += np.outer(column, row)
    return total


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("grid", [(1, 1), (4, 4), (3, 2), (8, 1)])
def test_every_grid_sums_in_fp32_with_k_ascending(grid, dtype):
    given = operands(150, 300, 170, dtype)
    c = choreo.matmul(150, 300, 170, dtype, grid).run(given, scheduler="all").outputs["c"]
    assert c.dtype == np.float32
    assert c.tobytes() == ascending(**given).tobytes()


def test_any_shape_grid_and_block_give_the_same_bits():
    rng = np.random.default_rng(0)
    for _ in range(30):
        m, k, n = rng.integers(0, 45, 3)
        grid, block = tuple(rng.integers(1, 5, 2)), tuple(rng.integers(1, 10, 3))
        given = operands(m, k, n, "fp32")
        program = choreo.matmul(m, k, n, "fp32", grid, tile=2, block=block)
        run = program.run(given, scheduler="seeded")
        assert run.outputs["c"].tobytes() == ascending(**given).tobytes(), (m, k, n, grid, block)
        assert not run.notes
        assert program.check().verdict == "proved"


@pytest.mark.parametrize(("dtype", "total"), [("int8", np.int32), ("int16", np.int64)])
def test_integers_sum_exactly(dtype, total):
    rng, limits = np.random.default_rng(1), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, 200, 200), dtype)
    c = choreo.matmul(200, 200, 200, dtype, (2, 2)).run({"a": a, "b": b}).outputs["c"]
    assert c.dtype == total
    assert np.array_equal(c, a.astype(np.int64) @ b)


@pytest.mark.parametrize("target", ["wormhole", "blackhole"])
def test_a_multicast_matmul_on_the_whole_grid_is_proved(target):
    assert choreo.matmul(1024, 1024, 1024, grid=(8, 8), target=target).check().verdict == "proved"


def test_the_largest_blocks_leave_the_firmware_its_memory():
    program = choreo.matmul(1024, 1024, 1024, "int8", (1, 1), block=(32, 32, 32))
    assert program.check().verdict == "proved"


def test_a_multicast_reads_each_tile_once_and_sums_spill():
    trace = choreo.matmul(512, 512, 512).run(dry=True).trace
    assert trace.tiles_read == {("a", "main"): 256, ("b", "main"): 256}
    assert trace.high_water[(3, 3), "partial"] == 2
    assert trace.depths[(3, 3), "a"] == 2


@pytest.mark.parametrize(("dtype", "tile"), [("int64", 32), ("fp32", 128)])
def test_blocks_shrink_to_fit_local_memory(dtype, tile):
    assert choreo.matmul(2048, 2048, 2048, dtype, (1, 2), tile=tile).run(dry=True).trace.steps


@pytest.mark.parametrize(
    ("code", "arguments"),
    [
        ("invalid_argument", {"m": -1}),
        ("invalid_argument", {"k": 2.5}),
        ("invalid_argument", {"grid": (0, 1)}),
        ("invalid_argument", {"grid": 4}),
        ("invalid_argument", {"block": (1, 1)}),
        ("target_limit", {"grid": (9, 8)}),
        ("program_malformed", {"dtype": "fp8"}),
        ("limit_exceeded", {"m": 2**20, "k": 2**20}),
    ],
)
def test_bad_arguments_are_refused(code, arguments):
    with pytest.raises(Refusal) as refusal:
        choreo.matmul(**{"m": 64, "k": 64, "n": 64} | arguments)
    assert refusal.value.code == code
