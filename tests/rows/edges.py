"""Graphs at the edges of the rules of attention, norm, activate and rotary, and at the sizes where
their kernels change course. Each maker yields a name, a sealed graph and the inputs of its runs."""

import itertools

import numpy as np

from tessera.ops import Graph

HEAD = 2**26
WORD = 2**31


def sealed(build, *operands):
    """Each operand is an input's values and range. `build` gives the graph's results."""
    g = Graph()
    inputs = [
        g.input(f"x{i}", values.shape, values.dtype.name, range=bounds)
        for i, (values, bounds) in enumerate(operands)
    ]
    for i, result in enumerate(build(g, *inputs)):
        g.output(f"y{i}", result)
    return g.build().to_bytes(), [values for values, _ in operands]


def uneven_rows(rng, shape, bits, dtype=np.int32, spread=3):
    """Rows of several magnitudes, up to 2^bits."""
    values = rng.integers(-(2**bits), 2**bits, shape)
    return (values >> rng.integers(0, spread + 1, (*shape[:-1], 1))).astype(dtype)


def decoder(heads=6, groups=3, width=10, most=300, context=600, also=None, bias=None):
    """Causal attention over a cache. `also` is "shown" or "shared", for keys that others read."""
    g = Graph()
    tokens = g.extent("tokens", range(most + 1))
    total = g.total("context", tokens, most=context)
    q, k, v = (
        g.input(name, (tokens, count, width), "int32", (-HEAD, HEAD))
        for name, count in zip("qkv", (heads, groups, groups), strict=True)
    )
    keys = g.append(k, total)
    values = keys if also == "shared" else g.append(v, total)
    end = g.add(g.positions(tokens, total), 1)
    g.output("y", g.attention(q, keys, values, 0, end, bias, shift=27))
    if also == "shown":
        g.output("keys", keys)
    return g.build().to_bytes()


def token_rows(count, seed=0, heads=6, groups=3, width=10, bits=20):
    rng = np.random.default_rng(seed)
    return [uneven_rows(rng, (count, size, width), bits) for size in (heads, groups, groups)]


def attention_of(q, k, v, first, end, shifts, bias=None):
    def build(g, *operands):
        return [g.attention(*operands, bias, shift=shift) for shift in shifts]

    heads = [(np.asarray(x, np.int32), (-HEAD, HEAD)) for x in (q, k, v)]
    return sealed(build, *heads, *((np.asarray(x, np.int32), None) for x in (first, end)))


def attention_spans():
    """Spans that start and end at every place in a vector, a pair of keys and a block."""
    rng = np.random.default_rng(1)
    cuts = np.array([0, 1, 2, 17, 48, 49, 180, 211])
    text = np.searchsorted(cuts, np.arange(0, 211, 3), "right")
    ends = [0, 1, 7, 8, 9, 15, 16, 17, 31, 32, 33, 127, 128, 129, 255, 256, 257, 300, 2, 140, 0]
    spans = {
        "causal": (0, np.arange(241, 271)),
        "texts": (cuts[text - 1], cuts[text]),
        "window": (np.arange(-2, 34), np.arange(-2, 34) + 129),
        "lengths": (0, ends),
        "odd_start": (13, np.add(ends, 13)),
        "one_token": ([5], [-1]),
    }
    for name, (first, end) in spans.items():
        heads, groups = (3, 1) if name == "window" else (2, 2)
        q = uneven_rows(rng, (len(end), heads, 6), 20)
        k, v = uneven_rows(rng, (2, 270, groups, 6), 20)
        yield name, *attention_of(q, k, v, first, end, [26])


def attention_shapes():
    """Every size of tile, and widths on both sides of each set's vectors."""
    rng = np.random.default_rng(2)
    widths = [(1, 512), (512, 1), (7, 9), (16, 17), (31, 33), (32, 32), (33, 15), (64, 64)]
    for heads, (depth, width) in zip([1, 2, 3, 4, 5, 7, 8, 29], widths, strict=True):
        q, k = uneven_rows(rng, (1, heads, depth), 20), uneven_rows(rng, (37, 1, depth), 20)
        v = uneven_rows(rng, (37, 1, width), 26)
        yield f"{heads}x{depth}x{width}", *attention_of(q, k, v, 0, 37, [28])


def attention_digits():
    """ATTEND-2 at each side of an exponent, with the digits that it clamps, under every kind of
    shift. A query with one key shows that key's value, and one with all shows the dot products."""
    sizes = [0, 1, 32767, 32768, 32769, 65535, 65536, 65537, HEAD - 1, HEAD]
    rows = [[sign * size, extra] for size in sizes for sign in (1, -1) for extra in (0, 1)]
    rows += [[23170, 23170], [-23170, -23171], [HEAD, HEAD], [-HEAD, -HEAD]]
    x, own = np.array(rows)[:, None], np.arange(len(rows))
    shifts = [0, 1, 11, 12, 17, 24, 31, 32, 33, 44, 55, 62]
    yield "alone", *attention_of(x, x, x, own, own + 1, [0])
    yield "pairs", *attention_of(x, x, x, own, own + 3, shifts)
    yield "all", *attention_of(x, x, x[::-1], 0, len(rows), shifts)
    for giant in (3, 8, 16, 21):  # it must not count in the spans that end before it
        x = np.linspace(-30000, 30000, giant + 1).astype(int)[:, None, None]
        x[giant], ends = HEAD, [giant, giant + 1, giant - 1]
        yield f"giant_{giant}", *attention_of(np.full((3, 1, 1), -1), x, x, 0, ends, [3])
    widest = np.full((2, 1, 512), HEAD) * np.array([1, -1])[:, None, None]
    yield "widest", *attention_of(widest, widest, widest, 0, 2, [0, 49, 62])


def attention_weights():
    """ATTEND-5 at every fraction and down to a weight of 0; and blocks of very different sums."""
    gaps = np.concatenate([np.arange(4096), np.arange(0, 25 * 4096, 1021)])
    k = np.array([0, -1])[:, None, None]
    v = np.array([0, HEAD])[:, None, None]
    yield "fractions", *attention_of(gaps[:, None, None], k, v, 0, 2, [0])
    rng = np.random.default_rng(3)
    k = -np.repeat([20, 0, 9, 23], 128)[:, None, None] * 1024
    v = uneven_rows(rng, (512, 1, 3), 26, spread=14)
    yield "blocks", *attention_of(np.arange(-2, 6)[:, None, None], k, v, 0, 512, [0])
    k, v = np.zeros((700, 1, 1)), np.full((700, 1, 2), [HEAD, -HEAD])
    yield "level", *attention_of(k[:4], k, v, 0, [1, 128, 511, 700], [0])
    yield "small_values", *attention_of(k[:4], k, v >> 24, 0, [1, 128, 511, 700], [0])


def attention_biases():
    rng = np.random.default_rng(4)
    for reach, size in [(0, 2**20), (3, 2**20), (20, 2**14), (200, 2**14)]:
        q = uneven_rows(rng, (9, 4, 4), 18)
        k, v = uneven_rows(rng, (2, 150, 2, 4), 18)
        bias = rng.integers(-size, size, (4, 2 * reach + 1), np.int32, endpoint=True)
        yield f"{reach}", *attention_of(q, k, v, 3, np.arange(142, 151), [2, 23], bias)
    q, k = uneven_rows(rng, (60, 1, 4), 18), uneven_rows(rng, (41, 1, 4), 18)
    yield "more_queries", *attention_of(q, k, k, 0, 41, [23], bias[:1, 190:211])


def attention_threads():
    """One token whose blocks the threads share, and a prompt whose bundles they do."""
    rng = np.random.default_rng(5)
    k, v = uneven_rows(rng, (2, 400, 5, 8), 20)
    q, bias = uneven_rows(rng, (1, 10, 8), 20), rng.integers(0, 2**14, (10, 9), np.int32)
    yield "blocks", *attention_of(q, k, v, 7, 400, [4, 27])
    yield "biased_blocks", *attention_of(q, k, v, 0, 399, [27], bias)
    q = uneven_rows(rng, (14, 10, 8), 20)
    yield "bundles", *attention_of(q, k, v, np.arange(14) // 9 * 300, np.arange(14) + 330, [27])


def attention_masks():
    """Masks of every rank of repetition, over several blocks, with items that threads share."""
    rng = np.random.default_rng(10)
    q, (k, v) = (
        uneven_rows(rng, (3, 9, 2, 6), 20),
        uneven_rows(rng, (2, 3, 270, 1, 6), 20, spread=9),
    )
    heads = [(x, (-HEAD, HEAD)) for x in (q, k, v)]
    for rows in itertools.product((1, 3), (1, 2), (1, 9)):
        first, end = np.sort(rng.integers(0, 300, (2, *rows, 1)), 0)
        kept = (first <= np.arange(270)) & (np.arange(270) < end)
        holes = rng.random(kept.shape) < 0.1
        masks = np.where(kept, 0, -WORD), np.where(kept & ~holes, rng.integers(0, 9999, 270), -WORD)

        def build(g, q, k, v, *masks):
            return [g.masked_attention(q, k, v, m, shift=s) for m in masks for s in (3, 26)]

        yield f"{rows}", *sealed(build, *heads, *((m.astype(np.int32), None) for m in masks))


def norm_edges():
    rng = np.random.default_rng(6)
    kinds = [(np.int32, -WORD, WORD - 1), (np.int64, -(2**47), 2**47)]
    for (dtype, low, high), width in itertools.product(kinds, [1, 3, 16, 45, 16384]):
        x = np.zeros((13, width), dtype)
        x[0], x[1], x[2, 0], x[3, -1], x[4, ::2] = low, high, low, 1, -1
        x[5], x[6], x[7] = low, high, rng.integers(low, high, width)
        x[5, -1], x[6, 0] = high, low
        x[8, 0], x[9, -1], x[10, ::2], x[10, 1::2] = 2**23 - 1, -(2**23), low, high
        x[11], x[12] = high - rng.integers(0, 2**24, width), rng.integers(-9, 9, width)
        gain, bias = rng.integers(-WORD, WORD, (2, width)).astype(np.int32)
        gain[0] = -WORD
        ways = [(0, 0, 31, None), (1, 0, 32, bias // 4), (1, 2**23, 33, None), (0, 5, 0, bias)]
        ways += [(1, 2**47, 7, bias), (1, 1, 62, bias)]

        def build(g, x, gain=gain, ways=ways if width < 100 else ways[1:2]):
            return [g.norm(x, gain, b, center=c, epsilon=e, shift=s) for c, e, s, b in ways]

        yield f"{dtype.__name__}_{width}", *sealed(build, (x, (low, high)))


def activate_edges():
    """Tables on both sides of what registers hold, at each place, past both ends and steepest."""
    rng = np.random.default_rng(7)
    for count in [2, 3, 33, 65, 66, 129, 130, 257, 258, 65537]:
        entries = rng.integers(0, 32768, count).astype(np.int16)
        entries[:3] = [32767, 0, 32767][:count]
        middle = 128 * (count - 1)
        ends = np.concatenate([np.arange(-3, 260) - middle, middle + np.arange(-3, 3)])
        inside = np.linspace(-middle, middle, 1030).astype(int)
        x = np.concatenate([ends * 64, inside * 64 + 5, [-WORD, WORD - 1]]).astype(np.int32)
        factor = rng.integers(-WORD, WORD, len(x)).astype(np.int32)
        factor[-2:] = -WORD

        def build(g, x, factor, entries=entries):
            ways = [(None, 6, 0), (None, 0, 3), (None, 31, 0), (factor, 6, 0), (factor, 24, 13)]
            ways += [(factor, 6, 32), (factor, 6, 33), (factor, 6, 62)]
            return [g.activate(x, entries, f, step=step, shift=shift) for f, step, shift in ways]

        yield f"{count}", *sealed(build, (x, None), (factor, None))


def rotary_edges():
    rng = np.random.default_rng(8)
    for pairs, width in [(1, 2), (3, 9), (8, 16), (19, 40), (32, 64)]:
        x = rng.integers(-(2**30), 2**30, (4, 3, width)).astype(np.int32)
        table = rng.integers(-(2**30), 2**30, (5, 2, pairs)).astype(np.int32)
        x[0], x[1], table[0], table[4] = 2**30, -(2**30), -(2**30), 2**30

        def build(g, x, positions, table=table):
            turned = [g.rotary(x, table, positions, shift=s) for s in (0, 30, 31, 33, 62)]
            return [*turned, g.rotary(x, (table >> 16).astype(np.int16), positions, shift=15)]

        positions = np.array([4, 0, 2, 2], np.int32)
        yield f"{pairs}", *sealed(build, (x, (-(2**30), 2**30)), (positions, (0, 4)))


def other_types():
    """Operands and results that are not int32, in tensors that threads share."""
    rng = np.random.default_rng(9)
    entries = np.linspace(0, 32767, 17).astype(np.int16)
    table = rng.integers(-8, 8, (1, 2, 4)).astype(np.int8)
    for dtype in ["int8", "uint16", "uint32", "int64"]:
        x = rng.integers(0, 128, (1500, 2, 8)).astype(dtype)

        def build(g, x, gain, end):
            return [
                g.norm(x, gain, gain, center=True, shift=30, dtype="int16"),
                g.activate(x, entries, x, step=0, dtype="uint16"),
                g.rotary(x, table, np.zeros(1500, np.uint8), shift=0, dtype="int16"),
                g.attention(x, x, x, np.int64(-(2**40)), end, shift=0, dtype="int64"),
            ]

        end = (np.arange(1500) % 3).astype(dtype)
        yield dtype, *sealed(build, (x, (0, 127)), (x[0, 0], (0, 127)), (end, (0, 2)))


MAKERS = [
    *(attention_spans, attention_shapes, attention_digits, attention_weights, attention_biases),
    *(attention_threads, attention_masks, norm_edges, activate_edges, rotary_edges, other_types),
]
