"""A program that hangs. It should add "a" and "b", tile by tile. Find the fault with

    tessera choreo check examples/choreographies/hang.py --picture hang.png

The report names the engines that wait for each other, and the line at which each one waits. One
mend is in the reader's order. Another changes one number, and costs memory.
"""

from tessera import choreo

TILES = 4
site = (0, 0)

program = choreo.Program()
a = program.tensor("a", (32 * TILES, 32), "int32", "input", fill="iota")
b = program.tensor("b", (32 * TILES, 32), "int32", "input", fill=1)
c = program.tensor("c", (32 * TILES, 32), "int32", "output")
left = program.buffer("left", site, pages=2, dtype="int32")
right = program.buffer("right", site, pages=2, dtype="int32")
sums = program.buffer("sums", site, pages=2, dtype="int32")

with program.engine(site, "reader") as e:
    for tensor, into in ((a, left), (b, right)):
        with e.loop(TILES) as i:
            e.reserve(into)
            e.read(tensor, i, into=into)
            e.read_barrier()
            e.push(into)

with program.engine(site, "compute") as e, e.loop(TILES):
    e.wait(left)
    e.wait(right)
    e.acquire("int32")
    e.generic(left + right)
    e.pop(left)
    e.pop(right)
    e.reserve(sums)
    e.pack(sums)
    e.push(sums)
    e.release()

with program.engine(site, "writer") as e, e.loop(TILES) as i:
    e.wait(sums)
    e.write(sums, c, i)
    e.write_barrier()
    e.pop(sums)
