"""The engine's codes, attribute structs and dispatch, from tessera/ops/_operators.py."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from buildlib.derive import load, markdown_table

_TABLE = load("tessera/ops/_operators.py")
_NOTICE = "Derived from tessera/ops/_operators.py."


def _enum(prefix: str, codes: Iterable[tuple[int, str]]) -> str:
    members = [f"    {prefix}_{name.upper()} = {code}\n" for code, name in codes]
    return "cdef enum:\n" + "".join(members)


def _records(records: Iterable[Any]) -> Iterator[Any]:
    """Each after those that it holds."""
    for record in records:
        yield from _records(field.record for field in record.fields if field.record)
        yield record


def _struct_name(record: Any) -> str:
    return f"{record.name.title().replace('_', '')}Attrs"


def _struct(record: Any) -> str:
    lines = [f"cdef struct {_struct_name(record)}:"]
    for field in record.fields:
        kind = _struct_name(field.record) if field.record else "int64_t"
        count = "TSR_MAX_RANK" if field.length == _TABLE.RANK else field.length
        lines.append(f"    {kind} {field.name}" + (f"[{count}]" if count else ""))
    return "\n".join(lines) + "\n"


def _declarations() -> str:
    rows = _TABLE.TABLE
    stored = dict.fromkeys(row.attributes for row in rows if row.attributes.fields)
    members = "".join(f"    {_struct_name(record)} {record.name}\n" for record in stored)
    parts = [
        f"# {_NOTICE}\nfrom libc.stdint cimport int64_t\n",
        "from tessera._engine.base.abi cimport TSR_MAX_RANK\n",
        f"cdef enum:\n    OPSET_VERSIONS = {sum(1 << version for version in _TABLE.VERSIONS)}\n",
        _enum("OP", ((row.code, row.name) for row in rows)),
        _enum("FAMILY", enumerate(dict.fromkeys(row.family for row in rows))),
        _enum("FOLD", enumerate(_TABLE.FOLDS)),
        _enum("RESIZE", enumerate(_TABLE.RESIZE_MODES)),
        *map(_struct, dict.fromkeys(_records(stored))),
        f"cdef union Attributes:\n{members}",
    ]
    return "\n".join(parts)


def _row(row: Any) -> str:
    operands = row.operands.split()
    least = sum(not name.startswith("[") for name in operands)
    most = "TSR_MAX_OPERANDS" if row.operands.endswith("...") else len(operands)
    fixed = _TABLE.word_count(row.attributes, 0)
    per_axis = _TABLE.word_count(row.attributes, 1) - fixed
    facts = f"{row.since}, FAMILY_{row.family.upper()}, {least}, {most}, {fixed}, {per_axis}"
    return f'code == {row.code}:\n        it = Operator("{row.name}", {facts}, define_{row.name}())'


def _dispatch() -> str:
    rows = _TABLE.TABLE
    families = ", ".join(dict.fromkeys(f"FAMILY_{row.family.upper()}" for row in rows))
    pieces = "".join(f"cdef extern Definition define_{it.name}() noexcept nogil\n" for it in rows)
    branches = "\n    elif ".join(map(_row, rows))
    return f"""# {_NOTICE}
from libc.string cimport memset

from derived.operators cimport {families}
from tessera._engine.base.abi cimport TSR_MAX_OPERANDS
from tessera._engine.ops.operators.operator cimport Definition

{pieces}

cdef Operator operator_of(int64_t code) noexcept nogil:
    cdef Operator it
    memset(&it, 0, sizeof(it))
    if {branches}
    return it
"""


_DISPATCH_INTERFACE = """from libc.stdint cimport int64_t

from tessera._engine.ops.operators.operator cimport Operator


# The row of this code. Its name is NULL if there is none.
cdef extern Operator operator_of(int64_t code) noexcept nogil
"""


def files() -> dict[str, str]:
    keys = Counter(key for row in _TABLE.TABLE for key in (row.code, row.name))
    if repeated := [key for key, count in keys.items() if count > 1]:
        raise SystemExit(f"the table of operators has {repeated[0]!r} twice")
    roundings = [f"ROUND_{name.upper()}" for name in _TABLE.ROUNDINGS] + ["ROUNDING_COUNT"]
    return {
        "operators.pxd": _declarations(),
        "operator_table.pxd": _DISPATCH_INTERFACE,
        "operator_table.pyx": _dispatch(),
        "roundings.pxd": f"# {_NOTICE}\ncdef enum:\n    {', '.join(roundings)}\n",
        "roundings.h": f"/* {_NOTICE} */\nenum {{ {', '.join(roundings)} }};\n",
    }


def _spelt(record: Any) -> str:
    words = []
    for field in record.fields:
        count = "rank" if field.length == _TABLE.RANK else field.length
        inner = f" ({_spelt(field.record)})" if field.record else ""
        words.append(f"{field.name}[{count}]{inner}" if count else field.name + inner)
    return ", ".join(words)


def sections() -> dict[tuple[str, str], str]:
    rows = [
        (
            f"`{it.name}`",
            it.code,
            it.since,
            it.family,
            ", ".join(it.operands.split()),
            _spelt(it.attributes),
        )
        for it in _TABLE.TABLE
    ]
    head = "Operator", "Code", "Since", "Family", "Operands", "Attributes"
    values = {"rounding": _TABLE.ROUNDINGS, "kind": _TABLE.FOLDS, "mode": _TABLE.RESIZE_MODES}
    codes = [
        (name, ", ".join(f"`{value}` {code}" for code, value in enumerate(listed)))
        for name, listed in values.items()
    ]
    tables = markdown_table(head, rows), markdown_table(("Attribute", "Codes"), codes)
    return {("docs/operators.md", "operators"): "\n".join(tables)}
