"""An embedding gather: row i of "y" is row tokens[i] of a table that stays off the site.

It gathers twice. The reader's indirect address picks the band of tiles that holds the row, and the
body picks the row within that band. A token outside the vocabulary is a fault, and never wraps.
"""

from tessera import choreo
from tessera.choreo import expr

VOCABULARY, WIDTH, TOKENS = 1000, 64, 8
site = (0, 0)

program = choreo.Program()
words = {"seed": 1, "low": 0, "high": VOCABULARY - 1}
tokens = program.tensor("tokens", (TOKENS,), "int32", "input", fill=words)
table = program.tensor("table", (VOCABULARY, WIDTH), "int32", "param", fill="iota")
y = program.tensor("y", (TOKENS, WIDTH), "int32", "output")
across = table.tiles[1]
addresses = program.buffer("addresses", site, pages=1, dtype="int32")
indices = program.buffer("indices", site, pages=1, dtype="int32")
bands = program.buffer("bands", site, pages=2, dtype="int32", tiles=across)
rows = program.buffer("rows", site, pages=1, dtype="int32", tiles=across)

with program.engine(site, "reader") as e:
    for copy in (addresses, indices):  # one for each engine that looks at the tokens
        e.reserve(copy)
        e.read(tokens, 0, into=copy)
        e.read_barrier()
        e.push(copy)
    e.wait(addresses)
    with e.loop(TOKENS) as i:
        band = e.index(addresses, i, bound=VOCABULARY, per_tile=program.tile)
        e.reserve(bands)
        e.read(table, band * across, into=bands)
        e.read_barrier()
        e.push(bands)
    e.pop(addresses)

with program.engine(site, "compute") as e:
    e.wait(indices)
    e.acquire("int32")
    with e.loop(TOKENS) as i:
        e.wait(bands)
        row = bands.at(indices.at(0, i) % program.tile, expr.COL)
        e.generic(expr.select(i == expr.ROW, row, 0), rows=TOKENS, cols=WIDTH, accumulate=True)
        e.pop(bands)
    e.pop(indices)
    e.reserve(rows)
    e.pack(rows)
    e.push(rows)
    e.release()

with program.engine(site, "writer") as e:
    e.wait(rows)
    e.write(rows, y, 0)
    e.write_barrier()
    e.pop(rows)
