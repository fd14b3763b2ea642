"""Random contractions. A family's name and a seed replay each one."""

from dataclasses import dataclass

import numpy as np

from tessera.ops import Graph

ROUNDINGS = ["floor", "half_up", "half_away", "half_even", "double", "trunc"]
CHANNELS = [1, 2, 3, 4, 5, 8, 12, 16, 17, 24, 31, 32, 40, 48, 64, 65, 80]

# Activations and weights: a type, and the range that it really holds.
NUMBERS = {
    "int8": (("int8", -128, 127), ("int8", -128, 127)),
    "uint8": (("uint8", 0, 255), ("uint8", 0, 255)),
    "mixed": (("uint8", 0, 255), ("int8", -127, 127)),
    "bool": (("bool", 0, 1), ("int16", -200, 255)),
    "16x8": (("int16", -32768, 32767), ("int8", -127, 127)),
    "uint16": (("uint16", 0, 65535), ("int16", -300, 300)),
    "16x16": (("int16", -32768, 32767), ("int16", -32768, 32767)),
    "8x32": (("int8", -128, 127), ("int32", -(2**31), 2**31 - 1)),
    "32x16": (("int32", -(2**31), 2**31 - 1), ("int16", -32768, 32767)),
    "24x16": (("int32", -(2**23), 2**23), ("int16", -32768, 32767)),
    "uint32": (("uint32", 0, 2**32 - 1), ("int8", -128, 127)),
    "bytes in int16": (("int16", 1000, 1255), ("int32", -100, 100)),
    "bytes in int32": (("int32", -70100, -70000), ("int64", -100, 100)),
    "bytes in int64": (("int64", 0, 255), ("int8", -128, 127)),
    "pairs in int32": (("int32", 0, 40000), ("int8", -128, 127)),
    "pairs in int64": (("int64", -3000, 3000), ("int8", -128, 127)),
    "words in int64": (("int64", 2**32, 2**32 + 2**20), ("int16", -3000, 3000)),
}
WINOGRAD_EDGES = {
    "14x8": (("int16", -8191, 8191), ("int8", -127, 127)),
    "past 14x8": (("int16", -8191, 8193), ("int8", -127, 127)),
    "8x13": (("int8", -128, 127), ("int16", -3640, 3640)),
    "past 8x13": (("int8", -128, 127), ("int16", -3640, 3641)),
    "14x10": (("int16", -8191, 8191), ("int16", -450, 450)),
}
USUAL = ["int8"] * 8 + ["uint8"] * 4 + ["16x8"] * 2 + list(NUMBERS)
# What each run can pack as the right operand of a matmul
PACKABLE = ["int8", "int8", "uint8", "mixed", "16x8", "16x16", "24x16", "pairs in int32"]


@dataclass
class Case:
    sealed: bytes
    inputs: list  # several sets of arrays


class Maker:
    def __init__(self, seed, numbers=USUAL):
        self.rng = np.random.default_rng(seed)
        self.graph = Graph()
        self.x_numbers, self.w_numbers = (NUMBERS | WINOGRAD_EDGES)[self.pick(numbers)]
        self.inputs = [[], []]
        self.x_zero = self.zero_point(*self.x_numbers[1:])
        self.w_zero = self.zero_point(0, 255) if self.w_numbers[0] == "uint8" else 0

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def between(self, low, high):
        return int(self.rng.integers(low, high, endpoint=True))

    def pair(self, options):
        first = self.pick(options)
        return first, self.pick([first, self.pick(options)])

    def zero_point(self, low, high):
        return self.pick([low, high, (low + high + 1) // 2, self.between(low, high)])

    def values(self, shape, numbers, extreme):
        dtype, low, high = numbers
        if extreme:
            return self.rng.choice([low, high], shape).astype(dtype)
        return self.rng.integers(low, high, shape, endpoint=True).astype(dtype)

    def input(self, name, shape, numbers):
        for extreme, arrays in enumerate(self.inputs):
            arrays.append(self.values(shape, numbers, extreme))
        return self.graph.input(name, shape, numbers[0], numbers[1:])

    def weights(self, shape):
        weights = self.values(shape, self.w_numbers, self.between(0, 4) == 0)
        if self.between(0, 3) == 0:  # pruned
            weights[self.rng.random(shape) < self.pick([0.9, 0.99])] = self.w_zero
        return weights

    def spread(self, terms):
        """About the size of a sum of this many terms."""
        sizes = [high - low for _, low, high in (self.x_numbers, self.w_numbers)]
        return max(int(sizes[0] * sizes[1] * terms**0.5 / 6), 4)

    def bias(self, outputs, terms):
        most = self.pick([0, 1, 1, 1, 1]) * self.spread(terms)
        bias = self.rng.integers(-most, most, outputs, endpoint=True)
        if self.between(0, 5) == 0:
            bias[self.between(0, outputs - 1)] = self.pick([2**30, -(2**30) - 9, 2**31 + 5])
        return bias if most else None

    def finish(self, sums, terms):
        """Ends with the raw sums, or with a rescale that spreads them over its type."""
        if self.between(0, 7):
            sums = self.rescale(sums, terms)
        self.graph.output("y", sums)
        return Case(self.graph.seal(), self.inputs)

    def rescale(self, sums, terms):
        dtype = self.pick(["int8"] * 5 + ["uint8"] * 2 + ["int16", "uint16", "int32", "int64"])
        limits = np.iinfo("int32" if dtype == "int64" else dtype)
        shape = self.pick([(), sums.shape[-1:], sums.shape[-1:]])
        most = max(self.spread(terms) * int(terms**0.5 + 1) * 8, 2**32)
        room = 61 - most.bit_length()
        bits = self.pick([1, 2, 15, 31, 31, 31])
        bits = min(bits, room + 3 if self.spread(terms) < 2**22 else max(room, 1))
        multiplier = self.rng.integers(2 ** (bits - 1), 2**bits, shape)
        if self.between(0, 3) == 0:  # ties are common
            multiplier = multiplier >> max(bits - 2, 0) << max(bits - 2, 0)
        multiplier = multiplier * self.pick([1] * 9 + [-1])
        shift = bits + self.spread(terms).bit_length() - limits.bits + self.pick([0, 0, 2, -6, 20])
        shift = np.clip(shift + self.rng.integers(-1, 2, shape), 0, 62)
        zero = self.zero_point(int(limits.min), int(limits.max))
        low = self.pick([int(limits.min), zero, self.between(limits.min, zero)])
        high = self.pick([int(limits.max), self.between(zero, limits.max)])
        return self.graph.rescale(
            sums,
            multiplier,
            shift,
            rounding=self.pick(ROUNDINGS + ["double"] * 3),
            x_zero=self.pick([0, 0, 0, self.between(-99, 99)]),
            y_zero=zero,
            clamp=(low, high),
            dtype=dtype,
        )

    def conv(self, sides, channels, outputs, kernel, groups=1, transposed=False, **geometry):
        x = self.input("x", (self.pick([1, 1, 1, 2]), *sides, channels), self.x_numbers)
        if not transposed and self.between(0, 4) == 0:
            border = [[self.between(0, 2), self.between(0, 2)] for _ in range(2)]
            value = self.x_zero if np.any(geometry.get("padding")) else self.x_numbers[2]
            x = self.graph.pad(x, [(0, 0), *border, (0, 0)], value)
        terms = kernel[0] * kernel[1] * channels // groups
        weights = self.weights((outputs, *kernel, channels // groups))
        operator = self.graph.conv_transpose if transposed else self.graph.conv
        zeros = {"x_zero": self.x_zero, "w_zero": self.w_zero}
        sums = operator(x, weights, self.bias(outputs, terms), groups=groups, **zeros, **geometry)
        return self.finish(sums, terms)

    def window(self, largest=11):
        """Sides, a kernel and a geometry with at least one output."""
        kernel, dilation = self.pair([1, 2, 3, 3, 3, 4, 5, 7]), self.pair([1, 1, 1, 1, 2, 3])
        padding = [[self.pick([0, k // 2, k // 2, k + 1]) for _ in range(2)] for k in kernel]
        sides = [
            max(self.between(1, largest), (k - 1) * d + 1 - sum(pads))
            for k, d, pads in zip(kernel, dilation, padding, strict=True)
        ]
        stride = self.pair([1, 1, 1, 2, 2, 3])
        return sides, kernel, {"stride": stride, "dilation": dilation, "padding": padding}


def pointwise(seed):
    m = Maker(seed)
    sides = m.between(1, 14), m.between(1, 14)
    return m.conv(sides, m.pick(CHANNELS), m.pick(CHANNELS), (1, 1), stride=m.pick([1, 1, 2]))


def general(seed):
    m = Maker(seed)
    sides, kernel, geometry = m.window()
    return m.conv(sides, m.pick(CHANNELS[:9]), m.pick(CHANNELS), kernel, **geometry)


def grouped(seed):
    m = Maker(seed)
    sides, kernel, geometry = m.window()
    groups, depth, multiplier = m.pick([2, 3, 8]), m.pick([1, 1, 3, 8]), m.pick([2, 3, 16])
    return m.conv(sides, groups * depth, groups * multiplier, kernel, groups, **geometry)


def depthwise(seed):
    m = Maker(seed)
    sides, kernel, geometry = m.window(16)
    channels = m.pick([*CHANNELS[1:], 128, 144, 201])
    return m.conv(sides, channels, channels, kernel, channels, **geometry)


def line(seed):
    m = Maker(seed)
    channels, taps, turn = m.pick([4, 16, 40]), m.between(1, 9), m.pick([1, -1])
    padding = [(0, 0), (m.between(0, 9), m.between(0, 1))][::turn]
    geometry = {"padding": padding, "dilation": m.pick([1, 4]), "stride": m.pick([1, 1, 2])}
    sides, groups = (1, m.between(33, 99))[::turn], m.pick([1, channels])
    return m.conv(sides, channels, channels, (1, taps)[::turn], groups, **geometry)


def large(seed):
    """Several bands and segments, and enough work for threads."""
    m = Maker(seed, ["int8", "int8", "uint8", "16x8"])
    sides = m.pick([(3, 1301), (61, 37), (9, 290)])
    channels, outputs, groups = m.pick([(3, 8, 1), (24, 24, 24), (136, 136, 136), (8, 19, 1)])
    geometry = {"stride": m.pick([1, 2]), "padding": m.pick([0, 1])}
    transposed = groups == 1 and m.between(0, 2) == 0
    return m.conv(sides, channels, outputs, m.pair([1, 3, 3]), groups, transposed, **geometry)


def winograd(seed):
    """Windows of 3 x 3 on enough channels, with ranges on both sides of what its terms hold."""
    m = Maker(seed, ["int8", "uint8", "bytes in int32", *WINOGRAD_EDGES])
    sides = m.pick([(m.between(8, 15), m.between(8, 15))] * 4 + [(4, 141), (50, 4)])
    padding = [[m.pick([0, 1, 1, 3]) for _ in range(2)] for _ in range(2)]
    channels, outputs = m.pick([16, 17, 31, 32, 50]), m.pick([30, 32, 61, 64])
    return m.conv(sides, channels, outputs, (3, 3), padding=padding)


def transposed(seed):
    m = Maker(seed)
    sides = m.between(1, 8), m.between(1, 8)
    kernel, stride, dilation = m.pair([1, 2, 3, 4, 5]), m.pair([1, 2, 2, 3, 4]), m.pair([1, 1, 2])
    full = [
        (n - 1) * s + (k - 1) * d
        for n, s, k, d in zip(sides, stride, kernel, dilation, strict=True)
    ]
    padding = [[m.between(0, min(n // 2, m.pick([2, 99]))) for _ in range(2)] for n in full]
    groups = m.pick([1, 1, 1, 2, 5])
    channels, outputs = (groups * m.pick(CHANNELS[: 12 // groups + 1]) for _ in range(2))
    geometry = {"stride": stride, "dilation": dilation, "padding": padding}
    extra = m.pair([0, 0, 1, 5])
    return m.conv(sides, channels, outputs, kernel, groups, True, output_padding=extra, **geometry)


def chain(seed):
    """Convolutions that run as one step, by rows."""
    m = Maker(seed, ["int8", "int8", "uint8", "16x8"])
    channels = m.pick([3, 8, 16])
    shape = (m.pick([1, 1, 2]), m.between(68, 90), m.pick([16, 32, 48]), channels)
    x, zero = m.input("x", shape, m.x_numbers), m.x_zero
    kinds = m.pick(["pdp", "cdp", "dp", "dpdp", "cc", "pp", "pd"])
    strided = m.between(0, 2 * len(kinds))
    for index, kind in enumerate(kinds):
        outputs = channels if kind == "d" else m.pick([8, 16, 24, 128] if "d" in kinds else [8, 16])
        kernel = (1, 1) if kind == "p" else m.pair([2, 3, 3, 3, 5])
        stride = m.pair([1, 2]) if kind != "p" and index == strided else 1
        padding = [(m.pick([0, k // 2, k + 2]), k // 2) for k in kernel] if kind != "p" else 0
        depth = 1 if kind == "d" else channels
        weights, terms = m.weights((outputs, *kernel, depth)), kernel[0] * kernel[1] * depth
        geometry = {
            "stride": stride if np.ndim(stride) == 0 else (stride[0], 1),
            "padding": padding,
        }
        zeros = {"x_zero": zero, "w_zero": m.w_zero}
        x = m.graph.conv(x, weights, groups=channels // depth, **geometry, **zeros)
        dtype, low, high = m.x_numbers
        shift = 31 + m.spread(terms).bit_length() - (high - low).bit_length()
        zero, channels = (low + high) // 2, outputs
        options = {"rounding": "double", "y_zero": zero, "clamp": (low, high), "dtype": dtype}
        x = m.graph.rescale(x, m.between(2**29, 2**30), shift, **options)
    m.graph.output("y", x)
    return Case(m.graph.seal(), m.inputs)


def matmul(seed):
    m = Maker(seed)
    rows, depth, outputs = (
        m.pick([1, 1, 2, 7, 49]),
        m.pick([*CHANNELS, 700]),
        m.pick([*CHANNELS, 257]),
    )
    a = m.input("a", (*m.pick([(), (2,), (2, 1)]), rows, depth), m.x_numbers)
    b, bias = m.weights((depth, outputs)), m.bias(outputs, depth)
    return m.finish(m.graph.matmul(a, b, bias, a_zero=m.x_zero, b_zero=m.w_zero), depth)


def product(seed):
    """A matmul whose right operand is computed, or has a batch of its own."""
    m = Maker(seed, PACKABLE)
    rows, depth, outputs = m.between(1, 20), m.pick(CHANNELS), m.pick(CHANNELS)
    left, right = m.pick([((), ()), ((3,), (3,)), ((2, 1), (3,)), ((), (2,)), ((2,), (1,))])
    left, right, constant = (*left, rows, depth), (*right, depth, outputs), m.pick("ab---")
    a = m.values(left, m.x_numbers, False) if constant == "a" else m.input("a", left, m.x_numbers)
    b = m.weights(right) if constant == "b" else m.input("b", right, m.w_numbers)
    zeros = {"a_zero": m.x_zero, "b_zero": m.pick([m.w_zero, m.between(-9, 9)])}
    return m.finish(m.graph.matmul(a, b, m.bias(outputs, depth), **zeros), depth)


# Each family, and how many of its seeds the test suite runs.
FAMILIES = {
    pointwise: 100,
    general: 100,
    grouped: 50,
    depthwise: 150,
    line: 50,
    large: 24,
    winograd: 40,
    transposed: 100,
    chain: 24,
    matmul: 100,
    product: 100,
}
