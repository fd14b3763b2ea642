"""Softmax along rows, with a band of 32 rows on each of two sites.

A fold repeats its result along the folded axis, so the later bodies read each row's maximum and
sum from any column of an accumulator tile.
"""

from tessera import choreo
from tessera.choreo import expr

ROWS, COLS = 64, 100  # the last tile of each band is ragged
sites = [(0, 0), (0, 1)]

program = choreo.Program()
x = program.tensor("x", (ROWS, COLS), "fp32", "input", fill={"seed": 1, "low": -8, "high": 8})
y = program.tensor("y", (ROWS, COLS), "fp32", "output")
across = x.tiles[1]
scores = program.buffer("scores", sites, pages=1, dtype="fp32", tiles=across)
weights = program.buffer("weights", sites, pages=1, dtype="fp32", tiles=across)

with program.engine(sites, "reader") as e:
    e.reserve(scores)
    e.read(x, e.y * across, into=scores)
    e.read_barrier()
    e.push(scores)

with program.engine(sites, "compute") as e:
    e.wait(scores)
    e.acquire()
    e.generic(scores, acc=0, cols=COLS, fold_cols="max")
    power = expr.exp(scores - e.acc(0).at(expr.ROW, 0))
    e.generic(power, acc=1, cols=COLS, fold_cols="sum")
    e.generic(power / e.acc(1).at(expr.ROW, 0), acc=2, cols=COLS)
    e.pop(scores)
    e.reserve(weights)
    e.pack(weights, acc=2)
    e.push(weights)
    e.release()

with program.engine(sites, "writer") as e:
    e.wait(weights)
    e.write(weights, y, e.y * across)
    e.write_barrier()
    e.pop(weights)
