"""RMS norm, y = x / sqrt(mean(x * x) + epsilon) * gain, streamed one band of rows at a time."""

from tessera import choreo
from tessera.choreo import expr

ROWS, COLS, EPSILON = 96, 64, 1e-6
site = (0, 0)

program = choreo.Program()
x = program.tensor("x", (ROWS, COLS), "fp32", "input", fill={"seed": 1, "low": -4, "high": 4})
gain = program.tensor("gain", (COLS,), "fp32", "param", fill={"seed": 2, "low": 1, "high": 2})
y = program.tensor("y", (ROWS, COLS), "fp32", "output")
bands, across = x.tiles
gains = program.buffer("gains", site, pages=1, dtype="fp32", tiles=across)
before = program.buffer("before", site, pages=2, dtype="fp32", tiles=across)
after = program.buffer("after", site, pages=2, dtype="fp32", tiles=across)

with program.engine(site, "reader") as e:
    e.reserve(gains)
    e.read(gain, 0, into=gains)
    e.read_barrier()
    e.push(gains)
    with e.loop(bands) as band:
        e.reserve(before)
        e.read(x, band * across, into=before)
        e.read_barrier()
        e.push(before)

with program.engine(site, "compute") as e:
    e.wait(gains)  # once: the page stays for every band
    with e.loop(bands):
        e.wait(before)
        e.acquire()
        e.generic(before * before, acc=0, cols=COLS, fold_cols="sum")
        scale = expr.rsqrt(e.acc(0).at(expr.ROW, 0) / COLS + EPSILON)
        e.generic(before * scale * gains.at(0, expr.COL), acc=1, cols=COLS)
        e.pop(before)
        e.reserve(after)
        e.pack(after, acc=1)
        e.push(after)
        e.release()
    e.pop(gains)

with program.engine(site, "writer") as e, e.loop(bands) as band:
    e.wait(after)
    e.write(after, y, band * across)
    e.write_barrier()
    e.pop(after)
