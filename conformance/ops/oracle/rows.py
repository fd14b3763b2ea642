"""What the operators of docs/row-operators.md compute, on unbounded integers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.ops.oracle.terms import Array, GraphNode, exact


def down(n: Any, s: Any) -> Any:
    return n // 2**s if np.all(s >= 0) else n * 2**-s


def near(n: Any, s: int) -> Any:
    return (2 * n + 2**s) // 2 ** (s + 1) if s >= 0 else n * 2**-s


def clamped(n: Any, low: int, high: int) -> Any:
    return np.minimum(np.maximum(exact(n), low), high)


def _bits(n: int) -> int:
    return int(n).bit_length()


def _rows(x: Array) -> Array:
    return x.reshape(-1, x.shape[-1])


def _dot(a: Array, b: Array) -> Array:
    """In 64 bits, for speed, where that provably holds every sum."""
    assert int(abs(a).max()) * int(abs(b).max()) * a.shape[-1] < 2**63
    return exact(a.astype(np.int64) @ b.astype(np.int64))


def unpacked(weights: Array, outputs: int, width: int) -> Array:
    """LINEAR-1's `w`."""
    n, k = np.ogrid[:outputs, :width]
    return np.asarray(weights[n // 16, k // 4, n % 16, k % 4], np.int64)


def rotation(block: int) -> Array:
    """LINEAR-3's `H[i, j] * sign[j]`."""
    sign_of = np.array([(-1) ** n.bit_count() for n in range(block)])
    i, j = np.ogrid[:block, :block]
    return np.asarray(sign_of[i & j] * sign_of[j & (j >> 1)])


def _linear(node: GraphNode, x: Array, weights: Array, scales: Array, bias: Any = 0) -> Any:
    block, limit, shift, low, high = node["attributes"]
    w, turn, results = unpacked(weights, len(scales), x.shape[-1]), rotation(block), []
    for row in _rows(x):
        s = max(0, _bits(abs(row).max()) - 22)
        h = _dot(down(row, s).reshape(-1, block), turn.T).ravel()
        peak = abs(h).max()
        t = max(0, _bits(peak) - 15)
        m = limit * 2**16 // (down(peak, t) + 1)
        sums = _dot(w, near(near(h, t) * m, 16))
        inverse = (2 * 2 ** (_bits(m) + 14) + m) // (2 * m)
        results.append(near(sums * scales * inverse, shift + _bits(m) - 2 - s - t) + bias)
    return clamped(np.stack(results), low, high)


def _embed(node: GraphNode, indices: Array, weights: Array, scales: Array) -> Any:
    block, shift = node["attributes"]
    chosen = indices.astype(np.int64).ravel()
    w = unpacked(weights, len(scales), node["shape"][-1])[chosen]
    turned = _dot(w.reshape(-1, block), rotation(block)).reshape(w.shape)
    return near(turned * scales[chosen, None], shift)


def _norm(node: GraphNode, x: Array, gain: Array, bias: Any = 0) -> Any:
    center, epsilon, shift = node["attributes"]
    width, results = x.shape[-1], []
    for row in _rows(x):
        d = row - (2 * row.sum() + width) // (2 * width) if center else row
        s = max(0, _bits(max(abs(d).max(), epsilon)) - 23)
        r = down(d, s)
        total = (r * r).sum() + width * down(epsilon, s) ** 2
        z = (62 - _bits(total)) // 2
        u = near(r * (2**60 // math.isqrt(total * 4**z)), 30 - z) if total else r
        results.append(near(u * gain, shift) + bias)
    return np.stack(results)


def _activate(node: GraphNode, x: Array, entries: Array, factor: Any = 1) -> Any:
    step, shift = node["attributes"]
    x, gaps = x.ravel(), len(entries) - 1
    p = clamped(down(x, step) + 128 * gaps, 0, 256 * gaps - 1)
    i, f = (p // 256).astype(np.int64), p % 256
    g = near(entries[i] * (256 - f) + entries[i + 1] * f, 8)
    return near(near(x * g, 15) * exact(factor).ravel(), shift)


def _rotary(node: GraphNode, x: Array, table: Array, positions: Array) -> Any:
    (shift,), pairs = node["attributes"], table.shape[2]
    cos, sin = (table[positions.astype(np.int64), None, which] for which in (0, 1))
    a, b, rest = np.split(x, [pairs, 2 * pairs], -1)
    turned = near(a * cos - b * sin, shift), near(b * cos + a * sin, shift)
    return np.concatenate([*turned, rest], -1)


def _digits(x: Array) -> tuple[Array, Array]:
    """ATTEND-2: each row's digits, and its exponent."""
    exponents = [next(e for e in range(64) if n <= 4 ** (15 + e)) for n in _rows(x * x).sum(-1)]
    digits = [
        clamped(near(row, e), -32767, 32767) for row, e in zip(_rows(x), exponents, strict=True)
    ]
    return np.array(digits, object).reshape(x.shape), exact(exponents).reshape(x.shape[:-1])


def _weights(scores: Array) -> Any:
    """ATTEND-5."""
    n = scores.max() - scores
    f = n % 4096
    m = 32768 - down(f * (22664 - down(f * (7576 - down(f * 1298, 12)), 12)), 12)
    return down(256 * m, n // 4096)


def _scores(query: Array, exponent: Any, keys: Array, exponents: Array, shift: int) -> Any:
    """ATTEND-3's gaps, negated."""
    greatest = exponents.max()
    d = down(_dot(keys, query), greatest - exponents)
    return -np.minimum(down(d.max() - d, shift - exponent - greatest), 2**24)


def _mean(w: Array, digits: Array, exponents: Array) -> Any:
    """ATTEND-6 and ATTEND-7."""
    greatest = exponents.max()
    u = down(w, greatest - exponents)
    common, total = max(0, _bits(u.sum()) - 15), 0
    for start in range(0, len(u), 128):
        block = slice(start, start + 128)
        b = max(0, _bits(u[block].sum()) - 15)
        total += down(_dot(np.minimum(near(u[block], b), 32767), digits[block]), common - b)
    z = _bits(w.sum())
    inverse = 2**53 // down(w.sum(), z - 24)
    return clamped(near(total * inverse, 29 + z - common - greatest), -(2**26), 2**26)


def _attention(
    node: GraphNode, q: Array, k: Array, v: Array, first: Array, end: Array, bias: Any = None
) -> Any:
    (shift,), (tokens, heads, _), (keys, groups, _) = node["attributes"], q.shape, k.shape
    y = np.zeros(node["shape"], object)
    (q, q_exponents), (k, k_exponents), (v, v_exponents) = map(_digits, (q, k, v))
    first, end = (np.broadcast_to(each, tokens) for each in (first, end))
    for i, h in np.ndindex(tokens, heads):
        j, g = np.array(range(max(first[i], 0), min(end[i], keys)), int), h // (heads // groups)
        if not j.size:
            continue
        scores = _scores(q[i, h], q_exponents[i, h], k[j, g], k_exponents[j, g], shift)
        if bias is not None:
            reach = bias.shape[1] // 2
            scores += bias[h, reach + np.clip(j - (i + keys - tokens), -reach, reach)]
        y[i, h] = _mean(_weights(scores), v[j, g], v_exponents[j, g])
    return y


def _masked_attention(node: GraphNode, q: Array, k: Array, v: Array, mask: Any = 0) -> Any:
    (shift,), (items, tokens, heads, _), (_, keys, groups, _) = node["attributes"], q.shape, k.shape
    y = np.zeros(node["shape"], object)
    (q, q_exponents), (k, k_exponents), (v, v_exponents) = map(_digits, (q, k, v))
    mask = np.broadcast_to(exact(mask), (items, heads, tokens, keys))
    for b, i, h in np.ndindex(items, tokens, heads):
        j, g = np.flatnonzero(mask[b, h, i] > -(2**20)), h // (heads // groups)
        if not j.size:
            continue
        scores = _scores(q[b, i, h], q_exponents[b, i, h], k[b, j, g], k_exponents[b, j, g], shift)
        w, exponents = np.zeros(keys, object), np.zeros(keys, object)
        w[j] = _weights(scores + np.minimum(mask[b, h, i, j], 2**20))
        exponents[j] = v_exponents[b, j, g]
        y[b, i, h] = _mean(w[j[0] :], v[b, j[0] :, g], exponents[j[0] :])
    return y


RULES: dict[str, Callable[..., Any]] = {
    "linear": _linear,
    "embed": _embed,
    "norm": _norm,
    "activate": _activate,
    "rotary": _rotary,
    "attention": _attention,
    "masked_attention": _masked_attention,
}
