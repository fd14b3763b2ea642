"""The evidence for "the same bytes everywhere". Run it as `python -m conformance`.

The modules here are the harness, and c/ is its replayer and its fuzz targets. Every other folder is
a subject, whose files are found by their place. lane.py, vectors.py, refusals.py and faults.toml
take the folder's name; lane_NAME.py and the like take NAME, so a folder may have several. Any other
file is the subject's own, such as its generator. Everything uses Tessera's public API only.

A *case* is a dict of JSON values, numpy arrays and bytes. It is stored as JSON, so a tuple comes
back as a list, and an array comes back dense.

A `Skip` names something that is missing here; `missing` gives one for a module. A file that imports
an absent package is skipped under that package's name.

oracle.py, oracles.py or oracle/
    What the docs say, in plain Python and numpy, or a peer. It imports nothing from `tessera`.

lane.py, one lane of `differential`. Several threads may be in it at once.
    generate(dice: Dice, profile: str) -> Case
        The dice are seeded by lane, profile, seed and index. Use no other source of chance.
    check(case) -> Iterable[str]
        Raises `Mismatch`, or gives the keys that the case covered, such as "op:conv". It may be a
        generator. Any other exception, a crash and a hang are failures too.
    and optionally:
    PROFILES = ("acc32", "acc64")       without it the lane runs in any profile, and gets "any"
    shrink(case) -> Iterable[Case]      smaller cases, boldest first; the first to fail is kept
    required() -> Iterable[str]         the keys that --require-coverage demands
    skip() -> Skip | None               why the lane cannot run here
    gaps() -> Iterable[Skip]            the parts that cannot run here, such as an absent ISA
    answered(case) -> Case              the case with the oracle's answers, for a saved failure
    record(case, tape: Tape) -> None    the case as commands for the C replayer

vectors.py, golden vectors. `vectors --write NAME` stores them in NAME.jsonl beside it.
    build() -> Iterable[Vector]         expected values come from the oracle; see `Dice` for chance
    check(case) -> object               raises `Mismatch`; an iterable result is drained
    and optionally skip, record, and
    PEERS = ("tflite_micro",)           what `build` needs and `check` does not; import them late
    PAGES = ("docs/NAME.md",)           each bold rule of these, like **ROUND-3**, needs a vector

refusals.py, refusal fixtures.
    build() -> Iterable[Fixture]        one for each place that refuses, and twins that just pass
    and optionally skip, and
    SOURCES = ("tessera/NAME/*.py",)    each refusal that these files spell out must be reached
    UNREACHED = {"words": "reason"}     but for the ones with these words, which are reported

faults.toml, the faults that `falsify` plants. Files of several folders may share a NAME.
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
