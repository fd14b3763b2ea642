"""The evidence for "the same bytes everywhere". Run it as `python -m conformance`.

A subject joins by adding files, which are found by their place. Names that start with an underscore
are helpers and are passed over. Everything here uses Tessera's public API only.

A *case* is a dict of JSON values, numpy arrays and bytes. It is stored as JSON, so a tuple comes
back as a list, and an array comes back dense.

oracles/NAME.py
    What the docs say, in plain Python and numpy. It imports nothing from `tessera`.

lanes/NAME.py, one lane of `differential`. Import a peer inside a function, not at the top.
    generate(dice: Dice, profile: str) -> Case
        The dice are seeded by lane, profile, seed and index. Use no other source of chance.
    check(case) -> Iterable[str]
        Raises `Mismatch`, or gives the keys that the case covered, such as "op:conv". It may be a
        generator. Any other exception, a crash and a hang are failures too.
    and optionally:
    PROFILES = ("acc32", "acc64")       without it the lane runs in any profile, and gets "any"
    shrink(case) -> Iterable[Case]      smaller cases, boldest first; the first to fail is kept
    required() -> Iterable[str]         the keys that --require-coverage demands
    skip() -> str | None                why the lane cannot run here; see `missing`
    gaps() -> Iterable[str]             the parts that cannot run here, such as an absent ISA
    answered(case) -> Case              the case with the oracle's answers, for a saved failure
    record(case, tape: Tape) -> None    the case as commands for the C replayer

vectors/NAME.py, golden vectors. `vectors --write NAME` stores them in NAME.jsonl beside it.
    build() -> Iterable[Vector]         expected values come from the oracle; see `Dice` for chance
    check(case) -> object               raises `Mismatch`; an iterable result is drained
    and optionally skip, record, and
    PAGES = ("docs/NAME.md",)           each bold rule of these, like **ROUND-3**, needs a vector

refusals/NAME.py, refusal fixtures.
    build() -> Iterable[Fixture]        one for each place that refuses, and twins that just pass
    and optionally skip, and
    SOURCES = ("tessera/NAME/*.py",)    each refusal that these files spell out must be reached
    UNREACHED = {"words": "reason"}     but for the ones with these words, which are reported

faults/NAME.toml, the faults that `falsify` plants.
    [[fault]] with name, file, old (text that occurs once), new, and caught_by (arguments of
    `python -m conformance`, as one string, that must then fail).
"""

from conformance._case import Array, Case, Fixture, Mismatch, Vector, same, scratch
from conformance._dice import Dice
from conformance._skips import Skip, missing
from conformance._tape import Tape

__all__ = [
    "Array",
    "Case",
    "Dice",
    "Fixture",
    "Mismatch",
    "Skip",
    "Tape",
    "Vector",
    "missing",
    "same",
    "scratch",
]
