"""A kernel's operations as plain data. xDSL parses their text."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tessera._extras import require
from tessera._native import Refusal
from tessera._report import Where
from tessera.schedule._triton._compiler import unreadable
from tessera.schedule._triton._passes import FILLER, Facts, Lowered, unsupported
from tessera.schedule._triton._places import Frame, own_frames, place_of, variable_of


@dataclass(eq=False, slots=True)
class Value:
    bits: int  # of a scalar integer; 0 for anything else
    is_view: bool  # a memory descriptor
    is_pointer: bool
    producer: "Operation | BasicBlock"
    name: str = ""


@dataclass(eq=False)
class BasicBlock:
    arguments: list[Value] = field(default_factory=list)
    operations: list["Operation"] = field(default_factory=list)

    @property
    def successors(self) -> list["BasicBlock"]:
        return self.operations[-1].successors


@dataclass(eq=False, repr=False)
class Operation:
    name: str
    attributes: dict[str, Any]
    location: Any
    block: BasicBlock
    result_types: tuple[Any, ...]
    facts: Facts = field(init=False)
    operands: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)
    regions: list[list[BasicBlock]] = field(default_factory=list)
    successors: list[BasicBlock] = field(default_factory=list)

    @cached_property
    def frames(self) -> tuple[Frame, ...]:
        return own_frames(self.location)

    @cached_property
    def where(self) -> Where:
        return place_of(self.frames)

    @cached_property
    def variable(self) -> str:
        return variable_of(self.frames)

    @cached_property
    def views(self) -> list[Value]:
        return [it for it in self.operands if it.is_view]

    @cached_property
    def predicates(self) -> list[Value]:
        return [it for it in self.operands if it.bits == 1]

    @cached_property
    def groups(self) -> list[list[Value]]:
        """The operands of an operation that has several of varying number."""
        rest = iter(self.operands)
        sizes = self.attributes["operandSegmentSizes"]
        return [[next(rest) for _ in range(size)] for size in sizes]

    @cached_property
    def edges(self) -> list[tuple[BasicBlock, list[Value]]]:
        """Of a branch: each successor, with the values of its arguments."""
        passed = self.groups[1:] if self.name == "cf.cond_br" else [self.operands]
        return list(zip(self.successors, passed, strict=False))

    def refusal(self, problem: str) -> Refusal:
        place = f"{self.where}: " if str(self.where) else ""
        return unsupported(f"{place}{self.name} {problem}")


def operations_in(region: list[BasicBlock]) -> Iterator[Operation]:
    for block in region:
        for op in block.operations:
            yield op
            for inner in op.regions:
                yield from operations_in(inner)


@dataclass
class Kernel:
    function: Operation
    attributes: dict[str, Any]  # of the module
    capability: int
    is_gluon: bool

    @property
    def name(self) -> str:
        return str(self.function.attributes["sym_name"])

    @property
    def body(self) -> list[BasicBlock]:
        return self.function.regions[0]

    @property
    def parameters(self) -> list[Value]:
        return self.body[0].arguments


def _plain(attribute: Any) -> Any:
    match type(attribute).__name__:
        case "IntegerAttr":
            return attribute.value.data
        case "StringAttr":
            return attribute.data
        case "DenseArrayBase":
            return tuple(attribute.get_values())
        case "UnitAttr":
            return True
        case "DenseIntOrFPElementsAttr":
            return attribute.data.data
    return str(attribute)


class _Reader:
    def __init__(self, facts: list[Facts]) -> None:
        self._facts = iter(facts)
        self._values: dict[Any, Value] = {}
        self._uses: list[tuple[Operation, Any]] = []  # a value may be defined after its use

    def _define(self, source: Any, producer: Operation | BasicBlock) -> Value:
        kind = source.type
        bits = kind.width.data if type(kind).__name__ == "IntegerType" else 0
        name = kind.attr_name.data if hasattr(kind, "attr_name") else ""
        self._values[source] = Value(bits, name == "ttg.memdesc", name == "tt.ptr", producer)
        return self._values[source]

    def _region(self, source: Any) -> list[BasicBlock]:
        blocks = {it: BasicBlock() for it in source.blocks}
        for own, block in blocks.items():
            for argument in own.args:
                block.arguments.append(self._define(argument, block))
                named = getattr(argument.location, "desc", None)
                block.arguments[-1].name = named.data if named else f"arg{argument.index}"
            block.operations = [self.operation(it, block, blocks) for it in own.ops]
        return list(blocks.values())

    def operation(self, source: Any, block: BasicBlock, blocks: dict[Any, BasicBlock]) -> Operation:
        attributes = {
            key: _plain(it) for key, it in (source.attributes | source.properties).items()
        }
        name = attributes.pop("op_name__", source.name)
        op = Operation(name, attributes, source.location, block, tuple(source.result_types))
        op.results = [self._define(it, op) for it in source.results]
        op.successors = [blocks[it] for it in source.successors]
        op.regions = [self._region(it) for it in source.regions]
        op.facts = next(self._facts)
        assert op.facts.name == op.name, "the bindings and the text list the same operations"
        self._uses.append((op, source))
        return op

    def link(self) -> None:
        for op, source in self._uses:
            op.operands = [self._values[it] for it in source.operands]


def _parsed(text: str) -> Any:
    """xDSL wants an alias before its first use, and MLIR prints those of locations last."""
    parser, errors = require("xdsl.parser", "triton"), require("xdsl.utils.exceptions", "triton")
    context = require("xdsl.context", "triton").Context(allow_unregistered=True)
    context.load_dialect(require("xdsl.dialects.builtin", "triton").Builtin)
    lines = sorted(text.split("\n"), key=lambda it: not re.match("[#!]", it))
    try:
        return parser.Parser(context, "\n".join(lines)).parse_module()
    except errors.ParseError as error:
        raise unreadable(f"the kernel's IR cannot be parsed: {error}") from None


def read_kernel(lowered: Lowered) -> Kernel:
    module, reader = _parsed(lowered.text), _Reader(lowered.facts)
    real = (it for it in module.ops if _plain(it.properties.get("sym_name")) != FILLER)
    functions = [reader.operation(it, BasicBlock(), {}) for it in real]
    reader.link()
    entry = next(it for it in functions if it.attributes.get("sym_visibility") == "public")
    attributes = {key: _plain(it) for key, it in module.attributes.items()}
    return Kernel(entry, attributes, lowered.capability, lowered.is_gluon)
