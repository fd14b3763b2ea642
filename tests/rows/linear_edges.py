"""Graphs at the edges of the rules of linear and embed, and at the sizes where their kernels change
course. Each maker yields a name, a sealed graph and its inputs."""

import itertools

import numpy as np

from tessera.ops import pack_weights

from .edges import sealed, uneven_rows

LONG = 2**61
LIMITS = (127, 2047, 32767)  # one for each form


def weights_of(rng, outputs, width, choices=range(-128, 128)):
    """With noise where the layout has room to spare."""
    shape = -(-outputs // 16) * 16, -(-width // 4) * 4
    weights = pack_weights(rng.choice(np.array(choices, np.int8), shape))
    return weights, rng.choice([1, 65535, *rng.integers(0, 65536, 9)], outputs).astype(np.uint16)


def layer(rng, outputs, width, **given):
    """The arguments of Graph.linear after `x`."""
    weights, scales = weights_of(rng, outputs, width, given.pop("choices", range(-128, 128)))
    bias = rng.integers(-999, 999, outputs, np.int32)
    usual = {"block": 1, "shift": 24, "clamp": (-(2**31), 2**31 - 1), "bias": bias}
    return {"weights": weights, "scales": scales, **usual, **given}


def linears_of(x, layers):
    bounds = (-LONG, LONG) if x.dtype == np.int64 else None
    return sealed(lambda g, x: [g.linear(x, **arguments) for arguments in layers], (x, bounds))


def linear_tiles():
    """Every number of rows in place, and after a tile that keeps the weights."""
    rng = np.random.default_rng(1)
    for rows in range(1, 14):
        layers = [layer(rng, 70, 20, block=4, limit=limit) for limit in LIMITS]
        yield f"{rows}", *linears_of(uneven_rows(rng, (rows, 20), 18), layers)


def linear_columns():
    rng = np.random.default_rng(2)
    counts = [1, 3, 4, 5, 8, 9, 15, 16, 17, 33, 48, 63, 64, 65, 128, 129, 200]
    for rows, dtype in itertools.product([1, 7], ["int32", "int64"]):
        layers = [layer(rng, n, 8, limit=limit, dtype=dtype) for limit in LIMITS for n in counts]
        yield f"{rows}_{dtype}", *linears_of(uneven_rows(rng, (rows, 8), 18), layers)


def linear_blocks():
    """Every block, in widths on both sides of a word, a vector and a group of vectors."""
    rng = np.random.default_rng(3)
    for width in [1, 2, 3, 5, 7, 12, 17, 31, 40, 66, 96, 129, 192, 272, 512]:
        blocks = [2**bits for bits in range(9) if width % 2**bits == 0]
        layers = [layer(rng, 3, width, block=b, limit=limit) for b in blocks for limit in LIMITS]
        for dtype in [np.int32, np.int64]:
            yield (
                f"{width}_{dtype.__name__}",
                *linears_of(uneven_rows(rng, (5, width), 18, dtype), layers),
            )


def linear_magnitudes():
    """Each side of each shift of LINEAR-2 and LINEAR-4, with the peak in every place."""
    rng = np.random.default_rng(4)
    for dtype, most in [(np.int32, 31), (np.int64, 61)]:
        peaks = [sign * 2**b + step for b in range(most + 1) for sign, step in [(1, -1), (-1, 0)]]
        peaks += [2**b for b in range(most)]
        x = np.array([rng.integers(-abs(p) // 2, abs(p) // 2 + 1, 36) for p in peaks], dtype)
        x[np.arange(len(x)), np.arange(len(x)) % 36] = peaks
        layers = [
            layer(rng, 2, 36, block=block, limit=limit, shift=shift, clamp=(-LONG, LONG))
            for block, limit in [(1, 1), (1, 127), (4, 128), (1, 32767)]
            for shift in (0, 30)
        ]
        yield dtype.__name__, *linears_of(x, layers)
    signs = np.array([(-1) ** (j & j >> 1).bit_count() for j in range(256)])
    x = np.array([signs * (2**22 - 1), signs * -(2**22 - 1), signs * (2**31 - 1)], np.int32)
    yield "one_peak", *linears_of(x, [layer(rng, 2, 256, block=256, limit=n) for n in LIMITS])


def linear_lanes():
    """Channels on both sides of what a 16-bit lane holds, with the weights that fill it. A peak of
    127 and a block of 1 leave them almost as they are."""
    rng = np.random.default_rng(5)
    sizes = [0, 0, 1, 2, 32, 33, 63, 64, 65, 126, 127]
    for rows, width in [(5, 516), (6, 260), (41, 264)]:
        x = rng.choice(sizes, (rows, width)) * rng.choice([-1, 1], (rows, width))
        x[:, :16], x[-1, 16:256] = np.repeat([127, -127], 8), 127
        layers = [layer(rng, 33, width, choices=w) for w in ([127], [-128], [-128, 127])]
        yield f"{rows}", *linears_of(x.astype(np.int32) << 8, layers)


def linear_crossing():
    """Each side of the limit up to which a channel fits two digits, or 16 bits with a weight."""
    rng = np.random.default_rng(12)
    x = rng.choice([-32768, -32767, 32767], (9, 24)).astype(np.int32) << 7
    limits = [32639, 32640, 32641, 32642, 32767]
    yield (
        "peaks",
        *linears_of(x, [layer(rng, 17, 24, choices=[-128, 127], limit=n) for n in limits]),
    )


def linear_sums():
    """The greatest that LINEAR-5 allows, at the greatest scale."""
    rng = np.random.default_rng(6)
    for limit, width in [(32767, 512), (127, 132104)]:
        x = np.repeat([[32767], [-32767]], width, 1).astype(np.int32)
        heavy = layer(rng, 2, width, choices=[-128], limit=limit, shift=0, clamp=(-LONG, LONG))
        yield f"{limit}", *linears_of(x, [heavy | {"scales": np.full(2, 65535, np.uint16)}])


def linear_results():
    """LINEAR-6 under every shift, with ties, and with biases that bring a result back in range."""
    rng = np.random.default_rng(7)
    x = uneven_rows(rng, (9, 4), 61, np.int64, spread=61)
    x[:3] = [[32767, 0, 0, 0], [LONG, -LONG, 0, 1], [0, 0, 0, 0]]
    for name, clamp in {
        "long": (-LONG, LONG),
        "word": (-(2**31), 2**31 - 1),
        "off": (5, 9),
    }.items():
        bias = rng.choice([0, 0, 7, *clamp, -LONG, LONG], 19)
        common = layer(rng, 19, 4, limit=64, clamp=clamp, bias=bias)
        yield name, *linears_of(x, [common | {"shift": shift} for shift in [*range(80), 126]])


def linear_types():
    rng = np.random.default_rng(8)
    for dtype in ["int8", "uint16", "uint32"]:
        info = np.iinfo(dtype)
        x = rng.integers(info.min, info.max, (7, 24), dtype, endpoint=True)
        ranged = {"dtype": dtype, "clamp": (info.min, info.max), "bias": x[0, :5]}
        yield dtype, *linears_of(x, [layer(rng, 5, 24, **ranged), layer(rng, 5, 24, bias=None)])


def linear_neighbours():
    """Neighbours run together, but only those that quantise the same rows in the same way."""
    rng = np.random.default_rng(9)

    def build(g, a, b):
        turns = [*[(a, 8, 127)] * 6, (b, 8, 127), (b, 4, 127), (b, 4, 100), (a, 4, 100)]
        results = [g.linear(x, **layer(rng, 9, 8, block=n, limit=limit)) for x, n, limit in turns]
        results.append(g.linear(results[0], **layer(rng, 9, 9)))
        return [*results, g.linear(a, **layer(rng, 9, 8, block=4, limit=100))]

    yield "turns", *sealed(build, *((x, None) for x in uneven_rows(rng, (2, 5, 8), 18)))


def linear_parts():
    """Threads that share panels, or rows; more rows than a band or a round; too wide to keep."""
    rng = np.random.default_rng(10)
    shapes = [
        (1, 256, 600),
        (8, 64, 1170),
        (77, 64, 130),
        (400, 4, 65),
        (53000, 1, 1),
        (7, 32772, 2),
    ]
    for rows, width, outputs in shapes:
        layers = [layer(rng, outputs, width, limit=limit) for limit in (127, 127, 255)]
        yield f"{rows}x{width}x{outputs}", *linears_of(uneven_rows(rng, (rows, width), 14), layers)


def embed_rows():
    rng = np.random.default_rng(11)
    indices = np.array([[0, 15, 16], [36, 7, 36]], np.int32)
    for width, choices in [
        (1, [5]),
        (7, range(9)),
        (40, range(-128, 128)),
        (768, [-128, -128, 127]),
    ]:
        weights, scales = weights_of(rng, 37, width, choices)
        blocks = [2**bits for bits in range(9) if width % 2**bits == 0]
        kinds = [(0, None), (0, "int64"), (1, None), (13, None), (33, "int8"), (62, None)]

        def build(g, indices, matrix=(weights, scales), width=width, blocks=blocks, kinds=kinds):
            return [
                g.embed(indices, *matrix, width=width, block=block, shift=shift, dtype=dtype)
                for block in blocks
                for shift, dtype in kinds
            ]

        yield f"{width}", *sealed(build, (indices, (0, 36)))


MAKERS = [
    *(linear_tiles, linear_columns, linear_blocks, linear_magnitudes, linear_lanes, linear_sums),
    *(linear_results, linear_types, linear_neighbours, linear_parts, linear_crossing, embed_rows),
]
