"""One step over a cache that is carried from run to run, as in attention.

The section "append" stores "x" as row "position" of the state. The section "attend" then gives
y = sum of (x . row) * row over the rows so far. Its trip count visits only the tiles in use, and
`check` covers every position.

    state = {}
    for position, x in enumerate(vectors):
        run = program.run({"x": x, "position": [position], **state})
        state = run.state
"""

from tessera import choreo
from tessera.choreo import expr
from tessera.choreo.expr import COL, ROW, K

LENGTH, WIDTH = 128, 32
site = (0, 0)

program = choreo.Program()
x = program.tensor("x", (WIDTH,), "int8", "input", fill="iota")
position = program.tensor("position", (1,), "int32", "input", fill=40)
cache = program.tensor("cache", (LENGTH, WIDTH), "int8", "state")
y = program.tensor("y", (WIDTH,), "int64", "output")
used = program.trip(position, 0, LENGTH - 1, bias=1, per=program.tile)
stored = program.group("stored")
vector, band, changed = (program.buffer(it, site, 2, "int8") for it in ("x", "band", "changed"))
result = program.buffer("result", site, 1, "int64")
# Each engine needs the position, and so has a copy to wait for and pop.
to_read, to_mark, to_write = (program.buffer(f"at{i}", site, 1, "int32") for i in range(3))


def load(e: choreo.Engine, tensor: choreo.Tensor, into: choreo.Buffer) -> None:
    e.reserve(into)
    e.read(tensor, 0, into)
    e.read_barrier()
    e.push(into)


def hand_over(e: choreo.Engine, into: choreo.Buffer) -> None:
    e.reserve(into)
    e.pack(into)
    e.push(into)
    e.release()


with program.section("append"):
    with program.engine(site, "reader") as e:
        load(e, x, vector)
        for copy in (to_read, to_mark, to_write):
            load(e, position, copy)
        e.wait(to_read)
        e.reserve(band)
        e.read(cache, e.index(to_read, bound=LENGTH, per_tile=program.tile), into=band)
        e.read_barrier()
        e.push(band)
        e.pop(to_read)
    with program.engine(site, "compute") as e:
        for page in (vector, to_mark, band):
            e.wait(page)
        e.acquire("int64")
        e.generic(expr.select(to_mark.at(0, 0) % program.tile == ROW, vector.at(0, COL), band))
        e.pop(to_mark)
        e.pop(band)
        hand_over(e, changed)
    with program.engine(site, "writer") as e:
        e.wait(to_write)
        e.wait(changed)
        e.write(changed, cache, e.index(to_write, bound=LENGTH, per_tile=program.tile))
        e.write_barrier()
        e.pop(changed)
        e.pop(to_write)
        e.barrier(stored)

with program.section("attend"):
    with program.engine(site, "reader") as e:
        e.barrier(stored)  # without it, this section could see the last step's cache
        with e.loop(used) as i:
            e.reserve(band)
            e.read(cache, i, into=band)
            e.read_barrier()
            e.push(band)
    with program.engine(site, "compute") as e:
        e.acquire("int64")
        with e.loop(used):
            e.wait(band)
            e.generic(vector.at(0, K) * band.at(COL, K), acc=1, rows=1, depth=WIDTH)
            weighted = e.acc(1).at(0, K) * band.at(K, COL)
            e.generic(weighted, rows=1, depth=program.tile, accumulate=True)
            e.pop(band)
        e.pop(vector)
        hand_over(e, result)
    with program.engine(site, "writer") as e:
        e.wait(result)
        e.write(result, y, 0)
        e.write_barrier()
        e.pop(result)
