"""Random checkpoints of each family: however the work is cut, the bytes are the interpreter's."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

import tessera
from conformance import Array, Case, Dice, Skip, Tape, missing, same, scratch
from conformance._kernels import absent_sets as gaps
from conformance.text_models import checkpoints, oracle
from tessera import text

__all__ = ["check", "gaps", "generate", "record", "required", "shrink", "skip"]

_IDS = 100  # every drawn vocabulary has so many
_LONGEST, _LONGEST_ON_TAPE = 300, 24
_NEW_TOKENS = 4
_WORDS = (
    "the",
    "a",
    "thing",
    "In",
    "42",
    "é",
    "犬",
    "🙂",
    ",",
    "  ",
    "\n",
    "<s>",
    "[SEP]",
    "<pad>",
)
# Sizes at which a step is worth sharing between threads.
_WIDE = {"hidden_size": 192, "intermediate_size": 320, "num_attention_heads": 6}


def skip() -> Skip | None:
    return missing("tokenizers", "safetensors", "ml_dtypes", "filelock")


def _length(dice: Dice) -> int:
    """Sometimes past a block of keys, and past the longest run."""
    return dice.between(1, dice.choice((3, 20, 20, 20, 70, _LONGEST)))


def _decoder_work(dice: Dice) -> Case:
    length = dice.choice((_length(dice), _length(dice), _length(dice), dice.between(257, _LONGEST)))
    cuts = {dice.between(0, length) for _ in range(dice.choice((0, 1, 2, 5, 30)))}
    return {
        "ids": [dice.between(0, _IDS - 1) for _ in range(length)],
        "cuts": sorted(cuts),
        "detour": [dice.between(0, _IDS - 1) for _ in range(dice.between(0, 9))],
        "sampling": {
            "temperature": dice.choice((0, 0.05, 0.7, 1, 1, 30)),
            "top_k": dice.choice((None, None, 1, 5, 40)),
            "top_p": dice.choice((1, 1, 0.95, 0.5, 0)),
            "seed": dice.edgy(0, 2**63 - 1),
        },
    }


def _encoder_work(dice: Dice) -> Case:
    lengths = [_length(dice) // 2 for _ in range(dice.between(1, 6))]
    return {
        "texts": [" ".join(dice.choices(_WORDS, k=length)) for length in lengths],
        "order": dice.sample(range(len(lengths)), len(lengths)),
        "batch_size": dice.choice((2, 3, 32)),
        "padding": [dice.choice((0, 1, 7)) for _ in range(len(lengths) + 1)],
    }


def generate(dice: Dice, profile: str) -> Case:
    family = checkpoints.FAMILIES[dice.index % len(checkpoints.FAMILIES)]
    case = {"family": family, "seed": dice.between(0, 2**31), "threads": dice.between(2, 4)}
    case["wide"] = family not in ("gpt2", "distilbert") and dice.chance(0.15)
    if family in checkpoints.DECODERS:
        return case | _decoder_work(dice)
    pooling = dice.choice(("mean_tokens", "mean_tokens", "cls_token", "max_tokens", "lasttoken"))
    return case | {"pooling": pooling, "normalize": dice.chance(0.5)} | _encoder_work(dice)


def _reference(case: Case) -> Any:
    family, sizes = case["family"], _WIDE if case["wide"] else {}
    if sizes and family in checkpoints.DECODERS:
        sizes = sizes | {"num_key_value_heads": 2}
    drawn = checkpoints.draw(family, Dice(family, case["seed"]), **sizes)
    if "pooling" in case:
        modes = {"pooling_mode_mean_tokens": False, f"pooling_mode_{case['pooling']}": True}
        drawn.add_module("Pooling", **modes)
        if case["normalize"]:
            drawn.add_module("Normalize")
    with scratch("checkpoint") as folder:
        return text.load(drawn.write(folder), 1, "reference", cache=folder.parent)


def _feeds(case: Case) -> list[tuple[int, int]]:
    length = len(case["ids"])
    edges = sorted({0, length, *(cut for cut in case["cuts"] if cut < length)})
    return list(itertools.pairwise(edges))


def _sampled(case: Case, lm: text.LanguageModel) -> list[int]:
    """The oracle's tokens after the first few, from the graph's own integers."""
    session, scale = lm.model.session(), lm.model.outputs[0].scale or 1
    ids, tokens = case["ids"][:5], list[int]()
    for step in range(_NEW_TOKENS):
        (logits,) = session.run(ids, [len(ids) - 1])
        ids = [oracle.pick(logits[0].tolist(), scale, step, **case["sampling"])]
        tokens += ids
    return tokens


def _check_decoder(case: Case, reference: Any, models: dict[str, Any]) -> Iterator[str]:
    ids, sampled = case["ids"], _sampled(case, reference)
    want = reference.logits(ids)
    for name, lm in models.items():
        if lm is not reference:
            same(f"{name} logits", lm.logits(ids), want)
            same(f"{name} in one feed", lm.session().feed(ids), want[-1])
        session = lm.session()
        for start, end in _feeds(case):
            if case["detour"]:
                session.feed(case["detour"])
                session.rewind(start)
            same(f"{name} fed {start}:{end}", session.feed(ids[start:end]), want[end - 1])
        tokens = lm.stream_ids(ids[:5], _NEW_TOKENS, stop_tokens=[], **case["sampling"])
        same(f"{name} sampled", list(tokens), sampled)
    yield from {"feed:one" if end - start == 1 else "feed:many" for start, end in _feeds(case)}
    if len(ids) > reference.model.extents["tokens"].most:
        yield "feed:several runs"


def _laid_out(texts: list[list[int]], padding: list[int]) -> list[Array]:
    """An encoder's inputs, with rows that are in no text before each text and after the last."""
    rows, spans = list[tuple[int, ...]](), []
    for ids, gap in zip([*texts, []], padding, strict=False):
        rows += [(7 + row, row, 0, 0) for row in range(gap)]
        first, end = len(rows), len(rows) + len(ids)
        rows += [(token, position, first, end) for position, token in enumerate(ids)]
        spans.append((first, end))
    columns = (*zip(*rows, strict=True), *zip(*spans[: len(texts)], strict=True))
    return [np.array(column, np.int32) for column in columns]


def _check_encoder(case: Case, reference: Any, models: dict[str, Any]) -> Iterator[str]:
    texts = case["texts"]
    order = [place for place in case["order"] if place < len(texts)]
    want = reference.embed(texts, batch_size=1)
    padded = _laid_out([reference.tokenize(one) for one in texts], case["padding"])
    for name, encoder in models.items():
        if encoder is not reference:
            same(f"{name} alone", encoder.embed(texts, batch_size=1), want)
        shuffled = encoder.embed([texts[place] for place in order], case["batch_size"])
        same(f"{name} in batches", shuffled, want[order])
        same(f"{name} padded", encoder.model.run(*padded)[0], want)
    yield f"pooling:{case['pooling']}"


def check(case: Case) -> Iterator[str]:
    reference = _reference(case)
    sealed, models = reference.model.to_bytes(), {"reference": reference}
    for kernels, threads in itertools.product(tessera.kernel_sets()[1:], (1, case["threads"])):
        model = models[f"{kernels} on {threads}"] = text.load(sealed, threads, kernels)
        nodes = model.model.explain()
        yield from {f"kernel:{node.kernel}" for node in nodes}
        slow = [node.name for node in nodes if node.multiply_adds and node.kernel == "reference"]
        same(f"the products that {kernels} leaves to the interpreter", slow, [])
    yield from (_check_decoder if "ids" in case else _check_encoder)(case, reference, models)
    yield f"family:{case['family']}"


def required() -> list[str]:
    families = [f"family:{family}" for family in checkpoints.FAMILIES]
    return [*families, "feed:one", "feed:many", "feed:several runs"]


def shrink(case: Case) -> Iterator[Case]:
    if case["wide"]:
        yield case | {"wide": False}
    for key in ("ids", "texts"):
        if len(items := case.get(key, [])) > 1:
            yield from (case | {key: items[:count]} for count in (len(items) // 2, len(items) - 1))
    for key in ("cuts", "detour"):
        if case.get(key):
            yield case | {key: []}


def record(case: Case, tape: Tape) -> None:
    """Another machine must give, from pieces, what this one's interpreter gives of the whole."""
    reference = _reference(case | {"wide": False})
    tape.load(reference.model.to_bytes(), digest=reference.digest)
    if "texts" in case:
        texts = [reference.tokenize(one)[:_LONGEST_ON_TAPE] for one in case["texts"][:3]]
        alone = [reference.model.run(*_laid_out([ids], [0]))[0] for ids in texts]
        inputs = _laid_out(texts, case["padding"])
        tape.extents([len(inputs[0]), len(texts)])
        tape.run(inputs, [np.concatenate(alone)])
        return
    ids = np.array(case["ids"][:_LONGEST_ON_TAPE], np.int32)
    (want,) = reference.model.session().run(ids, np.arange(len(ids), dtype=np.int32))
    for start, end in _feeds(case | {"ids": ids}):
        tape.extents([end - start, end - start])
        tape.run([ids[start:end], np.arange(end - start, dtype=np.int32)], [want[start:end]])
    tape.rewind(list(reference.model.extents).index("context"), len(ids) - 1)
    tape.extents([1, 1])
    tape.run([ids[-1:], np.zeros(1, np.int32)], [want[-1:]])
