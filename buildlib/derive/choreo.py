"""From tessera/choreo/_vocabulary.py: the choreography engine's codes, fields and dispatch.

A row is served by functions that carry its name, in any .pxd of _engine/choreo/operations/ or
_engine/choreo/nodes/. The build stops if one that the row needs is missing.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from buildlib import abi
from buildlib.abi import ROOT
from buildlib.derive import load, markdown_table

VOCABULARY = load("tessera/choreo/_vocabulary.py")
CAUSES = load("tessera/choreo/_faults.py").CAUSES
ENGINE = "tessera._engine.choreo"
PAGE = "docs/choreography.md"

Table = Mapping[str, Any]

_NOTICE = "Derived by buildlib/derive/choreo.py. Edit tessera/choreo/_vocabulary.py instead."
_OWN_CODES = {"kind": "KIND_", "fill": "FILL_", "fold": "FOLD_"}
_HEADER_CODES = {"role": "TSR_ROLE_", "scheduler": "TSR_"}  # the C ABI has these too
_OP_HEAD = (
    "int code, section",
    "int nesting  # the loops around it",
    "int read_number  # of a read, among the program's",
    "Op *partner  # a loop's end, or an end's loop",
    "const char *place",
)
_NODE_HEAD = (
    "int code",
    "int arguments[3]  # earlier nodes, or -1",
    "bint by_col, by_k  # what its value depends on",
)


def _refuse(message: str) -> SystemExit:
    return SystemExit(f"tessera/choreo/_vocabulary.py: {message}")


def _tables() -> dict[str, Table]:
    return {"operation": VOCABULARY.OPERATIONS, "node": VOCABULARY.NODES, **VOCABULARY.CHOICES}


def _header_number(name: str) -> int | None:
    found = re.search(rf"\b{name} = (\d+)", abi.declarations())
    return int(found[1]) if found else None


def _check_codes() -> None:
    for what, table in _tables().items():
        if sorted(row.code for row in table.values()) != list(range(len(table))):
            raise _refuse(f"each {what} needs a name of its own, and the next free code")
    for what, prefix in _HEADER_CODES.items():
        for row in VOCABULARY.CHOICES[what].values():
            if _header_number(prefix + row.name.upper()) != row.code:
                raise _refuse(f'include/tessera.h gives the {what} "{row.name}" another code')
    for table, families in (
        (VOCABULARY.OPERATIONS, VOCABULARY.FAMILIES),
        (VOCABULARY.NODES, VOCABULARY.NODE_FAMILIES),
    ):
        for row in table.values():
            if row.family not in families:
                raise _refuse(f'"{row.name}" is of none of the families {", ".join(families)}')


def _limits() -> dict[str, int]:
    """The most of any target, held to what the engine's packed numbers have room for."""
    targets = VOCABULARY.TARGETS.values()
    sites = max(it.grid[0] * it.grid[1] for it in targets)
    rings = max(it.buffers for it in targets)
    engines = max(it.engines for it in targets)
    if sites > 255 or sites * rings > 2**14 or engines > 8:
        raise _refuse("the engine has room for 255 sites, 2^14 rings and 8 engines a site")
    if max(it.memory for it in targets) > 2**21:
        raise _refuse("the engine has room for 2 MiB of memory a site")
    return {
        "TARGET_COUNT": len(targets),
        "MAX_SITES": sites,
        "MAX_RINGS": rings,
        "MAX_SEMAPHORES": max(it.semaphores for it in targets),
        "MAX_ACCUMULATOR_TILES": max(it.accumulator_tiles for it in targets),
    }


def _module(imports: Mapping[str, Iterable[str]], *parts: str) -> str:
    """Takes of `imports` the names that the parts use."""
    text = "\n\n".join(parts)
    words = set(re.findall(r"\w+", text))
    used = {module: sorted(words.intersection(names)) for module, names in imports.items()}
    lines = [f"from {module} cimport {', '.join(names)}" for module, names in used.items() if names]
    return "\n".join([f"# {_NOTICE}", *lines, "", "", text])


def _block(head: str, lines: Iterable[str]) -> str:
    return "".join(f"{line}\n" for line in (f"{head}:", *(f"    {line}" for line in lines)))


def _enum(numbers: Mapping[str, int]) -> str:
    return _block("cdef enum", (f"{name} = {number}" for name, number in numbers.items()))


def _codes(prefix: str, table: Table) -> dict[str, int]:
    return {prefix + row.name.upper(): row.code for row in table.values()}


def _predicate(name: str, rows: Iterable[Any]) -> str:
    test = " or ".join(f"code == {row.code}" for row in rows) or "False"
    return _block(f"cdef inline bint {name}(int code) noexcept nogil", [f"return {test}"])


def _predicates() -> list[str]:
    operations, nodes = VOCABULARY.OPERATIONS.values(), VOCABULARY.NODES.values()
    members: dict[str, list[Any]] = {}
    for family in VOCABULARY.FAMILIES:
        members[f"is_{family}_op"] = [row for row in operations if row.family == family]
    for family in VOCABULARY.NODE_FAMILIES:
        members[f"is_{family}_node"] = [row for row in nodes if row.family == family]
    for table in _tables().values():
        for row in table.values():
            for trait in row.traits:
                members.setdefault(trait, []).append(row)
    return [_predicate(name, rows) for name, rows in members.items()]


def _codes_pxd() -> str:
    first = {"X": "x", "Y": "y", "ITEM": "w0", "LOOP": "i0", "ROW": "row", "COL": "col", "K": "k"}
    variables = {f"VAR_{name}": VOCABULARY.VARIABLES[key] for name, key in first.items()}
    counts = {
        "VAR_COUNT": len(VOCABULARY.VARIABLES),
        "ITEM_RANK": VOCABULARY.ITEM_RANK,
        "SCHEDULER_COUNT": len(VOCABULARY.SCHEDULERS),
        "CHOREO_VERSIONS": sum(1 << version for version in VOCABULARY.FORMATS),
    }
    enums = [
        _limits() | variables | counts,
        _codes("CHOREO_", VOCABULARY.OPERATIONS),
        _codes("NODE_", VOCABULARY.NODES),
        *(_codes(prefix, VOCABULARY.CHOICES[what]) for what, prefix in _OWN_CODES.items()),
    ]
    return _module({}, *map(_enum, enums), *_predicates())


def _faults_pxd() -> str:
    # `unsupported` is a fault of a program that is loaded. A run that meets it has no finding.
    names = [f"TSR_{it.upper()}" for names in CAUSES for it in names if it != "unsupported"]
    declared = _block('cdef extern from "tessera.h"', ["enum:", *(f"    {it}" for it in names)])
    test = f"return status in ({', '.join(names)})"
    return _module(
        {}, declared, _block("cdef inline bint is_fault(int status) noexcept nogil", [test])
    )


def _tables_c() -> str:
    lines = [f"/* {_NOTICE} */", '#include "choreo_tables.h"', ""]
    for what, table in _tables().items():
        rows = ", ".join(f'[{it.code}] = {{"{it.name}", {it.since}}}' for it in table.values())
        lines.append(f"static const ChoreoRow {what}_rows[] = {{{rows}}};")
        lines.append(f"const ChoreoTable choreo_{what}s = {{{what}_rows, {len(table)}}};")
    lines.append("const ChoreoTarget choreo_targets[] = {")
    for it in VOCABULARY.TARGETS.values():
        numbers = *it.grid, it.buffers, it.semaphores, it.engines, it.accumulator_tiles, it.since
        rules = it.firmware, it.alignment, int(it.separate_queues)
        lines.append(f'    {{"{it.name}", {it.memory}, {", ".join(map(str, numbers + rules))}}},')
    return "\n".join([*lines, "};", ""])


_TARGET_NUMBERS = (
    "width, height, rings, semaphores, engines, accumulator_tiles, since, "
    "firmware, alignment, separate_queues"
)


def _tables_h() -> str:
    return f"""/* {_NOTICE} */
#pragma once
#include <stdint.h>

typedef struct {{ const char *name; int since; }} ChoreoRow;
typedef struct {{ const ChoreoRow *rows; int count; }} ChoreoTable; /* by code */
typedef struct {{ const char *name; int64_t memory; int {_TARGET_NUMBERS}; }} ChoreoTarget;

extern const ChoreoTable {", ".join(f"choreo_{what}s" for what in _tables())};
extern const ChoreoTarget choreo_targets[{len(VOCABULARY.TARGETS)}];
#define CHOREO_FORMAT "{VOCABULARY.FORMAT}"
#define CHOREO_TARGET_NAMES "{" or ".join(VOCABULARY.TARGETS)}"
"""


def _tables_pxd() -> str:
    declarations = f"""cdef extern from "derived/choreo_tables.h" nogil:
    ctypedef struct ChoreoRow:
        const char *name
        int since

    ctypedef struct ChoreoTable:
        const ChoreoRow *rows
        int count

    ctypedef struct ChoreoTarget:
        const char *name
        int64_t memory
        int {_TARGET_NUMBERS}

    const ChoreoTable {", ".join(f"choreo_{what}s" for what in _tables())}
    const ChoreoTarget *choreo_targets
    const char *CHOREO_FORMAT
    const char *CHOREO_TARGET_NAMES
"""
    return _module({"libc.stdint": ["int64_t"]}, declarations)


def _members(table: Table) -> list[str]:
    """A declaration for each field's name, the small ones first so that they lie together."""
    types: dict[str, str] = {}
    for row in table.values():
        for field in row.fields:
            name, form = field.member or field.key, field.form
            if form.members and name not in form.members:
                raise _refuse(f'"{field.key}" of "{row.name}" must be {" or ".join(form.members)}')
            if types.setdefault(name, form.c_type) != form.c_type:
                raise _refuse(f'"{name}" has another form in "{row.name}"; give it a `member`')
    names = sorted(types, key=lambda name: types[name] not in ("int", "bint", "int64_t"))
    return [f"{types[name]} {name}" for name in names if not name.startswith("arguments[")]


def _struct(name: str, head: Sequence[str], table: Table, imports: Mapping[str, list[str]]) -> str:
    shared = {"libc.stdint": ["int64_t"], f"{ENGINE}.operands": _declared("operands.pxd")}
    return _module(shared | dict(imports), _block(f"cdef struct {name}", [*head, *_members(table)]))


def _declared(file: str) -> list[str]:
    """The functions and the structs of one of the engine's interfaces."""
    text = (ROOT / "tessera/_engine/choreo" / file).read_text()
    return re.findall(r"^cdef (?:struct |(?:inline|extern) [\w *]*?)(\w+)[(:]", text, re.MULTILINE)


def _pieces(folder: str) -> dict[str, list[str]]:
    paths = sorted((ROOT / "tessera/_engine/choreo" / folder).glob("*.pxd"))
    return {f"{ENGINE}.{folder}.{it.stem}": _declared(f"{folder}/{it.name}") for it in paths}


def _served(folder: str, verb: str, rows: Iterable[Any], needed: bool = True) -> list[Any]:
    """The rows that have the function `verb`_NAME in a piece."""
    offered = [name for names in _pieces(folder).values() for name in names]
    served = []
    for row in rows:
        count = offered.count(f"{verb}_{row.name}")
        if count > 1 or (needed and not count):
            place = f"tessera/_engine/choreo/{folder}/"
            raise _refuse(f'"{row.name}" needs exactly one {verb}_{row.name} in {place}')
        if count:
            served.append(row)
    return served


def _switch(
    head: str,
    code: str,
    cases: Mapping[int, Sequence[str]],
    default: str,
    first: Sequence[str] = (),
) -> str:
    lines = [*first]
    for number, (value, body) in enumerate(cases.items()):
        lines.append(f"{'elif' if number else 'if'} {code} == {value}:")
        lines += [f"    {line}" for line in body or ["pass"]]
    return _block(f"cdef inline {head} noexcept nogil", [*lines, "else:", f"    {default}"])


def _reading(holder: str, field: Any) -> str:
    what = f', "{field.what}"' if field.what else ""
    if field.form.reader:
        call = f"{field.form.reader}(reader{what})"
    elif field.choices:
        (table,) = (name for name, it in VOCABULARY.CHOICES.items() if it is field.choices)
        call = f"choreo_read_code(reader, &choreo_{table}s{what})"
    elif field.limits and field.what:
        call = f"choreo_read(reader, {field.limits[0]}, {field.limits[1]}{what})"
    else:
        raise _refuse(f'the field "{field.key}" needs `what`, and `limits` or `choices`')
    guard = f"if reader.version >= {field.since}: " if field.since > 1 else ""
    return f"{guard}{holder}.{field.member or field.key} = {call}"


def _dispatch(folder: str, *functions: str) -> str:
    imports = {
        "libc.stdint": ["int64_t"],
        "tessera._engine.base.status": ["Text"],
        **{f"{ENGINE}.{it}": _declared(f"{it}.pxd") for it in ("lanes", "machine", "reader")},
        f"{ENGINE}.operands": ["Scalar"],
        f"{ENGINE}.translate": ["Translation"],
        "derived.choreo_node": ["BodyNode"],
        "derived.choreo_op": ["Op"],
        "derived.choreo_tables": [f"choreo_{what}s" for what in _tables()],
    }
    return _module(imports | _pieces(folder), *functions)


def _read_pxd() -> str:
    operations, nodes = VOCABULARY.OPERATIONS.values(), VOCABULARY.NODES.values()
    of_ops = {row.code: [_reading("op", it) for it in row.fields] for row in operations}
    rules: dict[int, list[str]] = {row.code: [] for row in operations}
    for row in _served("operations", "admit", operations, needed=False):
        rules[row.code] = [f"admit_{row.name}(reader, op)"]
    of_nodes = {row.code: [_reading("node", it) for it in row.fields] for row in nodes}
    unknown = 'malformed(reader, "the code is unknown")'
    return _dispatch(
        "operations",
        _switch("void read_op_fields(ProgramReader *reader, Op *op)", "op.code", of_ops, unknown),
        _switch("void admit(ProgramReader *reader, Op *op)", "op.code", rules, unknown),
        _switch(
            "void read_node_fields(ProgramReader *reader, BodyNode *node)",
            "node.code",
            of_nodes,
            unknown,
        ),
    )


def _calls(folder: str, verb: str, rows: Iterable[Any], arguments: str) -> dict[int, list[str]]:
    served = _served(folder, verb, rows)
    return {row.code: [f"return {verb}_{row.name}({arguments})"] for row in served}


def _steps() -> list[Any]:
    """Control operations are the scheduler's own, and it refuses one that it does not follow."""
    return [row for row in VOCABULARY.OPERATIONS.values() if row.family != "control"]


def _perform_pxd() -> str:
    head = "int perform(Machine *m, Engine *engine, const Op *op)"
    cases = _calls("operations", "perform", _steps(), "m, engine, op")
    default = 'return choreo_unhandled(m, op, "run")'
    return _dispatch("operations", _switch(head, "op.code", cases, default))


def _translate_pxd() -> str:
    head = "void translate_step(Translation *t, const Engine *engine, const Op *op)"
    served = _served("operations", "translate", _steps())
    cases = {row.code: [f"translate_{row.name}(t, engine, op)"] for row in served}
    default = 'choreo_unhandled(t.m, op, "checked")'
    return _dispatch("operations", _switch(head, "op.code", cases, default))


def _explain_pxd() -> str:
    waits = [row for row in _steps() if VOCABULARY.BLOCKS in row.traits]
    served = _served("operations", "explain", waits)
    default = 'choreo_unhandled(m, waiter.op, "waited at")'
    explain = _switch(
        "void explain_stop(Machine *m, const Engine *waiter, Text *out)",
        "waiter.op.code",
        {row.code: [f"explain_{row.name}(m, waiter, out)"] for row in served},
        default,
    )
    ends = _switch(
        "bint could_end_stop(Machine *m, const Engine *waiter, const Engine *other, const Op *op)",
        "waiter.op.code",
        _calls("operations", "could_end", waits, "m, waiter, other, op"),
        f"return not {default}",
    )
    return _dispatch("operations", explain, ends)


def _over_lanes(verb: str, row: Any) -> list[str]:
    """Each node has a loop of its own, so that no lane pays for the choice between them."""
    keys = [it.key for it in row.fields if it.form is VOCABULARY.ARGUMENT]
    arguments = ", ".join(["lane", *(f"{key}[i].{verb}" for key in keys)])
    return [
        "for i in range(count):",
        f"    out[i].{verb} = {verb}_{row.name}({arguments})",
        "    if lane.failed:",
        "        return i",
        "return count",
    ]


def _lanes_pxd() -> str:
    """Each function gives the number of lanes that it has computed without a failure."""
    arrays = "const Scalar *a, const Scalar *b, const Scalar *c, Scalar *out"
    functions = []
    for verb, family in (("whole", "integer"), ("real", "float")):
        rows = [row for row in VOCABULARY.NODES.values() if row.family in ("any", family)]
        cases = {row.code: _over_lanes(verb, row) for row in _served("nodes", verb, rows)}
        head = f"int compute_{verb}s(Lane *lane, {arrays}, int count)"
        default = "return unhandled_node(lane)"
        functions.append(_switch(head, "lane.node.code", cases, default, ["cdef int i"]))
    return _dispatch("nodes", *functions)


def files() -> dict[str, str]:
    _check_codes()
    return {
        "choreo_codes.pxd": _codes_pxd(),
        "choreo_faults.pxd": _faults_pxd(),
        "choreo_tables.c": _tables_c(),
        "choreo_tables.h": _tables_h(),
        "choreo_tables.pxd": _tables_pxd(),
        "choreo_node.pxd": _struct("BodyNode", _NODE_HEAD, VOCABULARY.NODES, {}),
        "choreo_op.pxd": _struct(
            "Op", _OP_HEAD, VOCABULARY.OPERATIONS, {f"{ENGINE}.body": ["Body"]}
        ),
        "choreo_read.pxd": _read_pxd(),
        "choreo_perform.pxd": _perform_pxd(),
        "choreo_translate.pxd": _translate_pxd(),
        "choreo_explain.pxd": _explain_pxd(),
        "choreo_lanes.pxd": _lanes_pxd(),
    }


def _quoted(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def _targets_section() -> str:
    head = ("Target", "Grid", "Local memory", "Firmware", "Buffers", "Semaphores", "Engines")
    rows = [
        (
            f"`{it.name}`",
            "{} x {}".format(*it.grid),
            f"{it.memory // 1024} KiB",
            f"{it.firmware:,} bytes",
            *(it.buffers, it.semaphores, it.engines, it.accumulator_tiles),
        )
        for it in VOCABULARY.TARGETS.values()
    ]
    return markdown_table((*head, "Accumulator tiles"), rows)


def _meanings(rows: Iterable[Any]) -> str:
    return markdown_table(("Operation", "Meaning"), ((f"`{it.usage}`", it.meaning) for it in rows))


def _layout(row: Any) -> tuple[object, ...]:
    keys = [f"`{it.key}`" + (f" ({it.since})" if it.since > row.since else "") for it in row.fields]
    return row.code, f"`{row.name}`", row.family, ", ".join(keys), row.since


def _operations_section() -> str:
    head = ("Code", "Operation", "Family", "Fields", "Since")
    return markdown_table(head, map(_layout, VOCABULARY.OPERATIONS.values()))


def _nodes_section() -> str:
    rows = [
        (*_layout(it), f"`{it.usage}` {it.meaning}".rstrip().replace("|", "\\|"))
        for it in VOCABULARY.NODES.values()
    ]
    return markdown_table(("Code", "Node", "Family", "Fields", "Since", "In Python"), rows)


def sections() -> dict[tuple[str, str], str]:
    faults = [(_quoted(names), cause) for names, cause in CAUSES.items()]
    return {
        (PAGE, "targets"): _targets_section(),
        (PAGE, "operations"): _meanings(it for it in _steps() if it.family != "compute"),
        (PAGE, "compute"): _meanings(it for it in _steps() if it.family == "compute"),
        (PAGE, "faults"): markdown_table(("Code", "Cause"), faults),
        (PAGE, "operation-fields"): _operations_section(),
        (PAGE, "node-fields"): _nodes_section(),
    }
