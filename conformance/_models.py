"""What the importers' subjects share: a source model, held to its peer's outputs."""

from collections.abc import Sequence
from typing import Any

import tessera
from conformance._case import Array, same

Steps = Sequence[Sequence[Array]]  # the tensors of each run, from a fresh state


def check_everywhere(
    title: str, source: bytes, inputs: Steps, outputs: Steps, **options: Any
) -> None:
    sealed = tessera.load(source, kernels="reference", **options).to_bytes()
    for kernels in tessera.kernel_sets():
        model = tessera.load(sealed, threads=1, kernels=kernels)
        for step, (given, wanted) in enumerate(zip(inputs, outputs, strict=True)):
            for at, (got, want) in enumerate(zip(model.run(*given), wanted, strict=True)):
                same(f"{title} {kernels} step {step} out{at}", got, want)
