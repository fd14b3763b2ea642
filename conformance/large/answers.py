"""A case of `ops` whose graph may have attachments. `filler` adds one of that many bytes."""

from collections.abc import Iterator

import numpy as np

import tessera
from conformance import Case, Tape, same
from conformance.ops import answers
from conformance.ops.oracle.container import CHUNK


def _whole(case: Case) -> Case:
    """With its filler, which is too long to store. Byte i of that is i * i mod 65521 mod 256."""
    if "filler" not in case:
        return case
    filler = (np.arange(case["filler"], dtype=np.int64) ** 2 % 65521).astype(np.uint8).tobytes()
    attachments = {**case["graph"].get("attachments", {}), "filler": filler}
    return answers.answered({**case, "graph": {**case["graph"], "attachments": attachments}})


def answered(case: Case) -> Case:
    if "filler" not in case:
        return answers.answered(case)
    return {**case, "digest": _whole(case)["file"][32:64].hex()}


def check(case: Case) -> Iterator[str]:
    whole = _whole(case)
    whole = whole if "expect" in whole else answers.answered(whole)
    yield from answers.check(whole)
    if "refusal" in whole["expect"]:
        return
    attached = whole["graph"].get("attachments", {})
    model = tessera.load(whole["file"], kernels="reference", digest=case.get("digest"))
    same("the attachments' names", list(model.attachments), list(attached))
    for name, data in attached.items():
        same(f"attachment {name}", model.attachment(name), data)
        yield "attachment:chunks" if len(data) > CHUNK else "attachment:chunk"


def record(case: Case, tape: Tape) -> None:
    answers.record(_whole(case), tape)
