"""What a model costs besides its run: loading, importing, memory, scaling and sharing the cores.

python -m benchmarks.footprint MODEL.tflite
python -m benchmarks.footprint --large    (synthetic models of 135 MB and of ten times that)
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import TypeAlias

import numpy as np

import tessera
from benchmarks._probes import command_of, probe
from benchmarks._timing import hardware, interleaved
from tessera.ops import Graph

# What, its figure, the most that is wanted, and the unit.
Row: TypeAlias = tuple[str, float, float, str]

# Milliseconds to load, and memory over the file. A matmul's weights are bounded and packed too.
_LARGE_TARGETS = {"linear": (300, 1.1), "matmul": (600, 1.25)}
_RUN = "model.run(*[np.zeros(port.shape, port.dtype) for port in model.inputs])"
_PEER = """
interpreter = Interpreter(model_path=path, num_threads=1)
interpreter.allocate_tensors()
interpreter.invoke()
"""
_LOOP = f"""
sys.stdout.write("\\n"); sys.stdout.flush(); sys.stdin.readline()
runs, end = 0, time.perf_counter() + 1.5
while time.perf_counter() < end:
    {_RUN}
    runs += 1
print(runs); sys.exit()
"""


def _runs(sealed: Path, processes: int, threads: int) -> int:
    """How many runs these processes finish together in the same while."""
    command = command_of(f"import tessera; model = tessera.load(path, {threads})", _LOOP, sealed)
    pipe = subprocess.PIPE
    children = [subprocess.Popen(command, stdin=pipe, stdout=pipe) for _ in range(processes)]
    for child in children:
        assert child.stdout is not None
        child.stdout.readline()
    for child in children:
        assert child.stdin is not None
        child.stdin.close()
    counts = [int(child.stdout.read()) for child in children if child.stdout]
    assert not any(child.wait() for child in children)
    return sum(counts)


def _residual_network(height: int) -> Graph:
    random, g = np.random.default_rng(0), Graph()
    x = g.input("x", (1, height, 224, 16), "int8")
    for _ in range(3):
        y = x
        for shape, groups in (((64, 1, 1, 16), 1), ((64, 3, 3, 1), 64), ((16, 1, 1, 64), 1)):
            sums = g.conv(
                y, random.integers(-127, 128, shape, np.int8), padding="same", groups=groups
            )
            y = g.rescale(sums, 2**30 + 1, 38, rounding="double", clamp=(-128, 127), dtype="int8")
        x = g.rescale(g.add(x, y), 1, 1, clamp=(-128, 127), dtype="int8")
    g.output("y", x)
    return g


def _scaling(folder: Path) -> tuple[float, float]:
    """The time and the memory of ten times the pixels, over those of 224 x 224."""
    sides, memory = {}, []
    for height in (224, 2240):
        model = _residual_network(height).build(threads=1)
        model.save(folder / "scaled.tsr")
        x = np.random.default_rng(0).integers(-128, 128, model.inputs[0].shape, np.int8)
        sides[str(height)] = lambda model=model, x=x: model.run(x)
        run = f"model = tessera.load(path, 1); {_RUN}"
        memory.append(probe("import tessera", run, folder / "scaled.tsr")[1])
    seconds = interleaved(sides)
    return seconds["2240"] / seconds["224"], memory[1] / memory[0]


def measure(source: Path, folder: Path) -> list[Row]:
    sealed = folder / "model.tsr"
    tessera.load(source).save(sealed)
    load = "model = tessera.load(path, 1)"
    ours = probe("import tessera", f"{load}; {_RUN}", sealed)
    converted = probe("import tessera", f"{load}; {_RUN}", source)
    peer = probe("from ai_edge_litert.interpreter import Interpreter", _PEER, source)
    time_ratio, memory_ratio = _scaling(folder)
    return [
        ("`import tessera`, after numpy", probe("", "import tessera", source)[0] * 1e3, 50, "ms"),
        ("Loading from .tsr", probe("import tessera", load, sealed)[0] * 1e3, 50, "ms"),
        ("Loading from .tflite", probe("import tessera", load, source)[0] * 1e3, 500, "ms"),
        ("Peak memory of the process, from .tsr, over the peer's", ours[2] / peer[2], 1, "x"),
        ("The same from .tflite", converted[2] / peer[2], 1, "x"),
        (
            "Memory that loading and running add, from .tsr, over the peer's",
            ours[1] / peer[1],
            1,
            "x",
        ),
        ("Time of ten times the pixels", time_ratio, 11, "x"),
        ("Memory of ten times the pixels", memory_ratio, 11, "x"),
        (
            "Time a run, for two processes of two threads, over two of one",
            _runs(sealed, 2, 1) / _runs(sealed, 2, 2),
            1.25,
            "x",
        ),
    ]


def _large_costs(op: str, scale: int, path: Path) -> dict[str, float]:
    prepare = "import tessera; from benchmarks._synthetic import synthetic"
    prepare += (
        "; import os; os.path.exists(path) and os.remove(path)"  # replacing waits for the disk
    )
    built = probe(prepare, f"synthetic({op!r}, {scale}).save(path)", path)
    load = "model = tessera.load(path)"
    return {
        "time to build and save": built[0],
        "memory to build and save": built[1],
        "time to load": probe("import tessera", load, path)[0],
        "memory to load and run": probe("import tessera", f"{load}; {_RUN}", path)[1],
        "file": path.stat().st_size,
    }


def measure_large(op: str, folder: Path) -> list[Row]:
    one, ten = (_large_costs(op, scale, folder / "large.tsr") for scale in (1, 10))
    size, (milliseconds, memory) = one.pop("file"), _LARGE_TARGETS[op]
    rows = [
        (f"loading {size / 1e6:.0f} MB", one["time to load"] * 1e3, milliseconds, "ms"),
        (
            "memory to load and run, over the file",
            one["memory to load and run"] / size,
            memory,
            "x",
        ),
        (
            "memory to build and save, over the file",
            one["memory to build and save"] / size,
            1.25,
            "x",
        ),
        *((f"ten times the weights, {what}", ten[what] / one[what], 11, "x") for what in one),
    ]
    return [(f"`{op}`: {what}", figure, most, unit) for what, figure, most, unit in rows]


def main() -> None:
    if len(sys.argv) != 2:
        raise SystemExit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        if sys.argv[1] == "--large":
            rows = [row for op in _LARGE_TARGETS for row in measure_large(op, Path(folder))]
        else:
            rows = measure(Path(sys.argv[1]), Path(folder))
    print(f"{hardware()}\n\n| Measure | Figure | At most |\n|---|---|---|")
    for what, figure, most, unit in rows:
        print(f"| {what} | {figure:.3g} {unit} | {most} {unit} |")
    sys.exit(any(figure > most for _, figure, most, _ in rows))


if __name__ == "__main__":
    main()
