"""The choreography evaluator and `check`, beside tt-lang-sim.

python -m benchmarks.choreo [with_data] [dry] [proofs]
"""

import importlib
import importlib.util
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import ml_dtypes
import numpy as np

from benchmarks._timing import hardware, interleaved
from tessera import choreo

SIDE = 512

# ru_maxrss would give the parent's peak, which a child inherits.
_PEAK = """
import sys
from benchmarks.choreo import stream
stream(int(sys.argv[1])).run(dry=True)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def stream(turns: int) -> choreo.Program:
    """A reader, a compute engine and a writer that pass one tile along, `turns` times."""
    p, site = choreo.Program(), (0, 0)
    x = p.tensor("x", (32, 32), "bf16", "input")
    before, after = (p.buffer(name, site, 2, "bf16") for name in ("before", "after"))
    with p.engine(site, "reader") as e, e.loop(turns):
        e.reserve(before)
        e.read(x, 0, before)
        e.read_barrier()
        e.push(before)
    with p.engine(site, "compute") as e, e.loop(turns):
        e.wait(before)
        e.acquire()
        e.copy(before)
        e.pop(before)
        e.reserve(after)
        e.pack(after)
        e.push(after)
        e.release()
    with p.engine(site, "writer") as e, e.loop(turns):
        e.wait(after)
        e.pop(after)
    return p


def peer(a: Any, b: Any, block: int) -> Callable[[], Any]:
    """The same product in tt-lang, on one core, in square blocks of tiles.

    It hands each block to torch's matmul, so larger blocks leave it less to simulate.
    """
    simulator, torch = importlib.import_module("ttl.sim"), importlib.import_module("torch")
    ttl, ttnn = simulator.ttl, simulator.ttnn
    torch.set_num_threads(1)
    cuts = [slice(at, at + block) for at in range(0, SIDE // 32, block)]
    corners = [(rows, cols) for rows in cuts for cols in cuts]

    def product(left: Any, right: Any, result: Any) -> None:
        lefts, rights, results = (
            ttl.make_dataflow_buffer_like(it, shape=(block, block), block_count=2)
            for it in (left, right, result)
        )

        def read() -> None:
            for rows, cols in corners:
                for depth in cuts:
                    with lefts.reserve() as one, rights.reserve() as other:
                        ttl.copy(left[rows, depth], one).wait()
                        ttl.copy(right[depth, cols], other).wait()

        def compute() -> None:
            for _ in corners:
                with results.reserve() as page:
                    total = ttl.block.fill(0, shape=page.shape)
                    for _ in cuts:
                        with lefts.wait() as one, rights.wait() as other:
                            total = total + one @ other
                    page.store(total)

        def write() -> None:
            for rows, cols in corners:
                with results.wait() as page:
                    ttl.copy(page, result[rows, cols]).wait()

        ttl.compute()(compute)
        ttl.datamovement()(read)
        ttl.datamovement()(write)

    def call() -> Any:
        arrays = (torch.from_numpy(it.astype(np.float32)).bfloat16() for it in (a, b, 0 * a))
        tensors = [
            ttnn.from_torch(it, dtype=ttnn.bfloat16, layout=ttnn.TILE_LAYOUT) for it in arrays
        ]
        ttl.operation(grid=(1, 1))(product)(*tensors)
        return ttnn.to_torch(tensors[2]).float().numpy()

    return call


def verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def with_data() -> None:
    a, b = np.random.default_rng(0).standard_normal((2, SIDE, SIDE)).astype(ml_dtypes.bfloat16)
    programs = {f"{n} x {n}": choreo.matmul(SIDE, SIDE, SIDE, grid=(n, n)) for n in (1, 4)}
    sides: dict[str, Callable[[], object]] = {
        name: partial(program.run, {"a": a, "b": b}) for name, program in programs.items()
    }
    ours = programs["1 x 1"].run({"a": a, "b": b})
    peers = {}
    if importlib.util.find_spec("ttl"):
        peers = {f"tt-lang-sim, blocks of {n} x {n} tiles": peer(a, b, n) for n in (1, 4, 8)}
    for call in peers.values():
        np.testing.assert_allclose(call(), ours.outputs["c"], rtol=0.02, atol=1)
    times = interleaved(sides | peers, rounds=3)
    print(f"{SIDE}^3 bf16 matmul with data, kernel {ours.trace.kernel}")
    for name, seconds in times.items():
        ratio = seconds / times["1 x 1"]
        against = f"{ratio:6.1f} times our 1 x 1 (target 30: {verdict(ratio >= 30)})"
        print(f"  {name:36} {seconds * 1e3:8.1f} ms  {against if name in peers else ''}")
    if not peers:
        print("  tt-lang-sim is skipped: it is not installed (pip install tt-lang-sim)")


def dry() -> None:
    programs = {f"stream of {n:,} tiles": stream(n) for n in (10**4, 10**5, 10**6)}
    programs["4096^3 matmul on 8 x 8"] = choreo.matmul(4096, 4096, 4096, grid=(8, 8))
    times = interleaved({name: partial(it.run, dry=True) for name, it in programs.items()}, 3)
    print("dry runs (target for the streams: 50 M steps a second)")
    for name, seconds in times.items():
        steps = programs[name].run(dry=True).trace.steps
        print(f"  {name:36} {seconds * 1e3:8.1f} ms  {steps / seconds / 1e6:6.1f} M steps a second")
    for turns in (10, 10**7):
        peak = int(subprocess.check_output([sys.executable, "-c", _PEAK, str(turns)]))
        print(f"  {f'peak memory, {turns:,} tiles':36} {peak / 1024:8.1f} MiB")


def proofs() -> None:
    print("check of a multicast matmul on 8 x 8 (target for 1024^3: 5 s)")
    for k in (1024, 2048, 4096):
        program, start = choreo.matmul(1024, k, 1024, grid=(8, 8)), time.perf_counter()
        report = program.check()
        seconds = time.perf_counter() - start
        print(f"  {f'1024 x {k} x 1024':36} {seconds * 1e3:8.1f} ms  {report.verdict}")


def main() -> None:
    print(f"{hardware()}; one thread")
    for part in (with_data, dry, proofs):
        if len(sys.argv) == 1 or part.__name__ in sys.argv[1:]:
            part()


if __name__ == "__main__":
    main()
