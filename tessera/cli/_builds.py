"""Which build of TFLite Micro gives a device's bytes, and where every build leaves Tessera's."""

import importlib
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tessera
from tessera import _files, importers
from tessera._arrays import Array

VERSIONS = {
    "float32": "TFLite Micro up to 0.dev20261012203412, which combines scales in float32",
    "float64": "TFLite Micro from 0.dev20261017155528, which combines scales in float64",
}


@dataclass(frozen=True)
class TfliteSource:
    """A .tflite file, and the arguments with which the command has loaded it."""

    data: bytes
    arguments: Mapping[str, Any]

    @classmethod
    def at(cls, path: Path, arguments: Mapping[str, Any]) -> "TfliteSource | None":
        is_tflite = _files.first_bytes(path, 8)[4:] == b"TFL3"  # a pipe has been read already
        return cls(_files.read_bytes(path), arguments) if is_tflite else None

    def departures(self) -> dict[str, list[str]]:
        importer = importlib.import_module("tessera.importers.tflite")
        options = importers.options_of(**self.arguments)
        found: dict[str, list[str]] = importer.departures(self.data, options)
        return found

    def _builds(self) -> Iterator[dict[str, str | None]]:
        """Those that change less come first."""
        own = self.arguments["rounding"] or "double", self.arguments["scales"]
        roundings = dict.fromkeys([own[0], "double", "single"])
        for rounding, scales in itertools.product(roundings, dict.fromkeys([own[1], *VERSIONS])):
            if (rounding, scales) != own:
                yield {"rounding": rounding, "scales": scales}

    def matching_build(
        self, inputs: Sequence[Array], theirs: Mapping[str, Array], first: str
    ) -> dict[str, Any] | None:
        """The build that gives the tensors up to `first`, and differs in the fewest after it.

        `theirs` is in the model's order.
        """
        names, matches = list(theirs), []
        for build in self._builds():
            arguments = {**self.arguments, **build}
            trace = tessera.load(self.data, kernels="reference", **arguments).trace(*inputs)
            unequal = [name for name in names if not np.array_equal(trace[name], theirs[name])]
            if not unequal:
                return build | {"diverging": 0}
            if names.index(unequal[0]) > names.index(first):
                matches.append(build | {"diverging": len(unequal)})
        return min(matches, key=lambda match: match["diverging"] or 0, default=None)


def describe(build: Mapping[str, Any]) -> str:
    causes = [VERSIONS[build["scales"]]] if build["scales"] else []
    flags = [f"--scales {build['scales']}"] if build["scales"] else []
    if build["rounding"] != "double" or not flags:
        causes.append(f"a build with {build['rounding']} rounding")
        flags.append(f"--rounding {build['rounding']}")
    rest = f"{build['diverging']} later tensors still differ"
    outcome = rest if build["diverging"] else "every compared tensor is identical"
    return f"explained exactly by {', in '.join(causes)}: with {' '.join(flags)}, {outcome}"
