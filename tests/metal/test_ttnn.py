"""Real kernels, from the wheels of ttnn. pip fetches them into the folder TESSERA_TTNN."""

import contextlib
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from conformance.launches import deletions
from tessera import choreo
from tessera.choreo.metal import census

pytestmark = pytest.mark.ttnn

LAUNCHES = Path(__file__).parents[2] / "examples/launches"
OPERATIONS = Path("ttnn/cpp/ttnn/operations")
OLD, NEW = "0.73.1", "0.81.1"
FINDINGS = {"matmul_multicast": "in_flight_at_exit", "sort": "pages_unconsumed"}


@pytest.fixture(scope="module")
def homes():
    if not (folder := os.environ.get("TESSERA_TTNN")):
        pytest.skip("ttnn: TESSERA_TTNN is not set")
    with contextlib.ExitStack() as stack:
        opened = {}
        for version in (OLD, NEW):
            if not list(Path(folder).glob(f"ttnn-{version}-*.whl")):
                only = "--no-deps --only-binary :all: --python-version 3.12"
                options = f"{only} --platform manylinux_2_34_x86_64 ttnn=={version}".split()
                pip = [sys.executable, "-m", "pip", "download", "-d", folder, *options]
                subprocess.run(pip, check=True)
            (wheel,) = Path(folder).glob(f"ttnn-{version}-*.whl")
            opened[version] = stack.enter_context(census.opened(wheel))
        yield opened


@pytest.fixture
def example(homes, monkeypatch):
    def load(name, version=NEW):
        monkeypatch.setenv("TT_METAL_HOME", str(homes[version]))
        return choreo.Launch.load(LAUNCHES / f"{name}.toml")

    return load


def found(report):
    return [(it.code, Path(it.where.file).name) for it in report.findings]


@pytest.mark.parametrize("name", sorted(it.stem for it in LAUNCHES.glob("*.toml")))
def test_each_operation_is_proved_or_has_its_one_finding(example, name):
    report = example(name).check()
    if name in FINDINGS:
        assert [it.code for it in report.findings] == [FINDINGS[name]]
        assert report.scope.startswith("no other fault in any interleaving")
    else:
        assert report.verdict == "proved"


def test_a_real_embedding_gives_its_rows(example):
    weights, tokens = np.arange(1280, dtype=np.uint16).reshape(10, 128), np.arange(16) % 10
    run = example("embedding").run({"weights": weights, "tokens": tokens.astype(np.uint32)})
    assert (run.outputs["y"].view(np.uint16) == weights[tokens]).all()


def test_the_bilinear_reader_lacked_a_barrier(example):
    (race,) = example("upsample_bilinear", OLD).check().findings
    assert race.code == "data_race" and "read_barrier" in race.message
    assert race.related[0].where.file.endswith("reader_bilinear_multi_core_sharded.cpp")


def test_the_sort_waited_for_a_value_that_passes(homes):
    """The old kernels take their arguments by position. The example has the new ones."""
    launch, pair = choreo.Launch(home=homes[OLD]), [(0, 0), (1, 0)]
    x, table = launch.tensor("x", 4, 2048), launch.tensor("table", 1, 16, data=[0, 0, 1, 0])
    values, indices = (launch.tensor(it, 4, 2048, "output") for it in ("values", "indices"))
    for index, pages in enumerate([4, 4, 2, 2, 4, 4, 2, 2, 2, 2, 1, 1]):
        launch.buffer(index, pair, pages, 16 if index == 10 else 2048)
    exchange, barrier = launch.semaphore(pair), launch.semaphore(pair)
    folder, shape = OPERATIONS / "data_movement/sort/device/kernels", [1, 4, 2, 2, 1]
    reader = [8, 8, 0, 5, 6, 7, 8, 9, 10, *shape, exchange, barrier, *[0] * 5]
    reader += [word for it in (x, indices, table) for word in launch.accessor_args(it)]
    writer = [8, 8, 1, 4, 8, 10, 4, 1, 2, 2, exchange, *[0] * 4, *launch.accessor_args(values)]
    for name, processor, fixed, given in (
        ("dataflow/reader", "reader", reader, [x, indices, table]),
        ("dataflow/writer", "writer", writer, [values]),
        ("compute/sort", "compute", [8, 8, *shape, *range(10), 11, *[0] * 5], []),
    ):
        launch.kernel(
            folder / f"{name}_cross_core_data_exchange.cpp", pair, processor, fixed, given
        )
    assert ("semaphore_protocol", "cross_core_data_exchange_common.hpp") in found(launch.check())


RECEIVER = """void kernel_main() {
    experimental::resize_remote_receiver_cb_interface<true>(31, 2048, noc_index);
    for (int block = 0; block < 8; block++) {
        experimental::remote_cb_wait_front(31, 1);
        experimental::remote_cb_pop_front(31, 1);
    }
    noc_async_atomic_barrier();
}"""


@pytest.mark.parametrize("version", [OLD, NEW])
def test_the_prefetcher_flushed_the_wrong_writes(homes, tmp_path, version):
    launch, sender = choreo.Launch(home=homes[version]), (0, 0)
    x = launch.tensor("x", 8, 2048)
    launch.global_buffer(31, sender, [(1, 0)], pages=4, page_bytes=2048)
    launch.buffer(0, sender, 2, 2048), launch.buffer(3, sender, 1, 16)
    reader = Path(__file__).parent / "kernels/reader.cpp"
    launch.kernel(reader, sender, "reader", [], [x, 8, 0])
    writer = OPERATIONS / "prefetcher/prefetcher/device/kernels/writer_l1.cpp"
    launch.kernel(writer, sender, "writer", [1, 1, 8, 1, 1, 0, 31, 3, 0], [2048, 1, 1, 2048, 1])
    (tmp_path / "receiver.cpp").write_text(RECEIVER)
    launch.kernel(tmp_path / "receiver.cpp", (1, 0), "reader")
    # Its real reader would take the last token, and it ends with its writes flushed but not landed.
    report = launch.check(waive=["pages_unconsumed", "in_flight_at_exit"])
    if version == OLD:
        assert report.findings[0].code == "data_race"
        assert any(it.where.file.endswith("writer_l1.cpp") for it in report.findings[0].related)
    else:
        assert report.verdict == "proved"


NEIGHBOUR = """void kernel_main() {
    for (int n = 0; n < 2; n++) noc_semaphore_inc(get_noc_addr(0, 0, get_semaphore(0)), 1);
    noc_async_atomic_barrier();
}"""


@pytest.mark.parametrize("version", [OLD, NEW])
def test_the_reduce_scatter_reset_what_its_neighbour_may_have_raised(homes, tmp_path, version):
    """Its neighbour is on another chip, so a core of this one plays that part."""
    launch, core = choreo.Launch(home=homes[version]), (0, 0)
    x, partial = launch.tensor("x", 4, 2048), launch.tensor("partial", 2, 2048)
    for index in range(3):
        launch.buffer(index, core, 2, 2048)
    ready = launch.semaphore_address(launch.semaphore(core))
    fixed = [0, 2, 0, 1, 2, 1, 2048, 2, 2, 2, 2, 1, 1, 3, *[1] * 8, 0, 1, *[0] * (version == NEW)]
    folder = OPERATIONS / "experimental/ccl/strided_reduce_scatter_async/device/kernels"
    reader = folder / "minimal_ring_strided_reduce_scatter_async_reader.cpp"
    launch.kernel(reader, core, "reader", [*fixed, 2, 2048, 2, 2048], [x, partial, ready, 0, 0, 1])
    (tmp_path / "neighbour.cpp").write_text(NEIGHBOUR)
    launch.kernel(tmp_path / "neighbour.cpp", (1, 0), "reader")
    report = launch.check(waive="pages_unconsumed")
    assert found(report) == ([("deadlock", reader.name)] if version == OLD else [])
    assert report.complete


def test_each_deletion_from_a_real_operation_is_caught(homes, tmp_path):
    deletions.prepare(homes[NEW], tmp_path)
    outcomes = [it.outcome for it in deletions.deletions(LAUNCHES / "unary.toml", tmp_path)]
    assert outcomes == ["caught"] * 15


def test_a_sample_of_the_census_loses_no_kernel(homes, cli):
    """It is too small to have the whole census's shares, so it is held to its own counts."""
    done = cli("choreo", "census", homes[NEW], "--every", 40, "--json")
    for kind, compiled, count in (("data movement", 17, 20), ("compute", 4, 8)):
        causes = [it["cause"] for it in json.loads(done.stdout) if it["kind"] == kind]
        assert causes.count(None) >= compiled and len(causes) == count
