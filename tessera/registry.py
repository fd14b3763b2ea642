"""What this installation can lower, read from the tables that the lowerings run on."""

import importlib.util
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from tessera import codecs
from tessera._native import Refusal, lib, text
from tessera.importers import FORMATS, Format
from tessera.ops import OPERATOR_SETS, OPSET, PROFILES

__all__ = ["describe", "schema"]


class Capability(msgspec.Struct, forbid_unknown_fields=True):
    """A source format that lowers to an operator set."""

    name: str
    kind: Literal["decoder", "importer"]
    operator_set: Annotated[str, Meta(description="What it lowers to: a key of operator_sets.")]
    profiles: Annotated[
        list[str], Meta(description="Each model gets the first of these that is proved for it.")
    ]
    lowering: Annotated[
        str | None, Meta(description="The name sealed into its models; null if unavailable.")
    ]
    subset: Annotated[
        dict[str, str], Meta(description="The source operators that it takes, each with a note.")
    ]
    unavailable: Annotated[
        str | None, Meta(description="Why it cannot be used here, and the way out; or null.")
    ]


class Registry(msgspec.Struct, forbid_unknown_fields=True):
    """The capabilities of one installation of Tessera."""

    registry: Literal["tessera-registry/1"]
    version: Annotated[str, Meta(description="Tessera's version.")]
    operator_sets: Annotated[
        dict[str, list[str]], Meta(description="Each set's operators, in the order of their codes.")
    ]
    capabilities: list[Capability]


def _importer(source: Format) -> Capability:
    lowering, subset, unavailable = None, {}, None
    try:
        importer = source.importer()
        lowering, subset = importer.LOWERING, dict(sorted(importer.operators().items()))
    except Refusal as refusal:
        unavailable = refusal.message
    profiles = list(PROFILES)
    return Capability(source.name, "importer", OPSET, profiles, lowering, subset, unavailable)


def describe() -> dict[str, Any]:
    """The registry, as JSON values."""
    profiles, subset = list(PROFILES), codecs.LAYER_TYPES
    decoder = Capability("decoder", "decoder", OPSET, profiles, codecs.LOWERINGS[-1], subset, None)
    built = [it for it in FORMATS if importlib.util.find_spec(f"tessera.importers.{it.name}")]
    operator_sets = {name: list(operators) for name, operators in OPERATOR_SETS.items()}
    capabilities = [decoder, *map(_importer, built)]
    version = text(lib.tsr_version())
    registry = Registry("tessera-registry/1", version, operator_sets, capabilities)
    described: dict[str, Any] = msgspec.to_builtins(registry)
    return described


def schema() -> dict[str, Any]:
    """The JSON Schema of what `describe` gives."""
    dialect = "https://json-schema.org/draft/2020-12/schema"
    return {"$schema": dialect, **msgspec.json.schema(Registry)}
