"""The rules of sampling in docs/text.md, one token at a time."""

import hashlib
import math
from collections.abc import Sequence
from fractions import Fraction

_FIRST_BIT = [2**40]
while len(_FIRST_BIT) < 1024:
    _FIRST_BIT.append(_FIRST_BIT[-1] * 4_292_061_010 // 2**32)


def weight(level: int) -> int:
    """SAMPLE-3."""
    return _FIRST_BIT[level % 1024] >> (8 + level // 1024)


def pick(
    logits: Sequence[int],
    scale: float,
    step: int,
    temperature: float = 0,
    top_k: int | None = None,
    top_p: float = 1,
    seed: int = 0,
) -> int:
    ranked = sorted(range(len(logits)), key=lambda token: (-logits[token], token))
    if temperature == 0:
        return ranked[0]
    rate = math.floor(4 * 6_196_328_019 * Fraction(scale) / Fraction(temperature))
    weights = [weight((logits[ranked[0]] - logit) * rate // 2**24) for logit in logits]
    ranked = ranked[: top_k or None]
    needed, kept, mass = Fraction(top_p) * sum(weights[token] for token in ranked), [], 0
    for token in ranked:
        kept.append(token)
        mass += weights[token]
        if mass >= needed:
            break
    digest = hashlib.sha256(seed.to_bytes(8, "little") + step.to_bytes(8, "little")).digest()
    target = int.from_bytes(digest[:16], "little") * mass // 2**128
    for token in sorted(kept):
        target -= weights[token]
        if target < 0:
            return token
    raise AssertionError("the target is less than the sum of the weights")
