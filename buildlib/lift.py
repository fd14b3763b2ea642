"""Lifts an engine module out of Cython's output, as plain C that knows nothing of Python.

python buildlib/lift.py TRANSLATED.c PLAIN.c

Only what the module's external functions reach is kept, so a change to a .pxd recompiles only the
modules that use what changed. The result is paragraphs between blank lines: the includes, then
one declaration or function each. A paragraph reads the same in every module that has it.
"""

import re
import sys
from pathlib import Path

LITERAL = r""""(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'"""
_WORD = re.compile(rf"{LITERAL}|\b[A-Za-z_]\w*")
_PYTHON = re.compile(r"_{0,2}(Py[A-Z_x]|PYX?_|pyx_|CYTHON_)")
_SPELLINGS = {
    "CYTHON_INLINE": "inline",
    "CYTHON_UNUSED": "__attribute__((unused))",
    "CYTHON_FALLTHROUGH": "__attribute__((fallthrough))",
    "PY_LONG_LONG": "long long",
    "Py_ssize_t": "ptrdiff_t",
    "__PYX_EXTERN_C": "extern",
    "__pyx_r": "_result",
}
# What Cython allows as a variable's name, and C, its compilers or its headers do not.
_RESERVED = re.compile(
    "alignas|alignof|asm|auto|bool|case|char|const|constexpr|default|do|double|enum|errno|extern"
    "|false|far|float|goto|i386|inline|int|linux|long|mips|near|nullptr|pascal|register|restrict"
    "|short|signed|sizeof|static|stderr|stdin|stdout|struct|sun|switch|true|typedef|typeof|union"
    "|unix|unsigned|vector|pixel|void|volatile|_.*|[A-Z].*"
)


class Unliftable(Exception):
    """The module needs something of Python's."""


def words(text: str) -> set[str]:
    return {word for word in _WORD.findall(text) if word[0] not in "\"'"}


def is_function(paragraph: str) -> bool:
    return paragraph.endswith("\n}")


def declared(paragraph: str) -> list[str]:
    """The names that a paragraph declares."""
    head = paragraph.partition("\n")[0]
    if re.fullmatch(r"(typedef )?(enum|struct|union) +\w* *\{", head):
        members = re.findall(r"^  (\w+)", paragraph, re.M) if "enum" in head.split() else []
        alias = re.findall(r"\} (\w+);$", paragraph)
        return re.findall(r"(?:enum|struct|union) (\w+) \{", head) + members + alias
    head = head.replace("__attribute__((unused))", "")
    return re.findall(r"(\w+)(?:\)?\((?!\*)|\[|;| =)", head)[:1]


def _between(text: str, start: str, end: str) -> str:
    return text[text.index(start) + len(start) : text.index(end)]


def _section(text: str, name: str) -> str:
    return text.split(f"/* #### Code section: {name} ### */")[1].split("/* #### Code section")[0]


def _paragraphs(code: str) -> list[str]:
    """Cython starts each declaration in the first column, and indents all inside it."""
    code = re.sub(rf"({LITERAL})|/\*.*?\*/", r"\1", code, flags=re.S)
    code = "\n".join(line.rstrip() for line in code.splitlines() if line.strip())
    code = re.sub(r"DL_IMPORT\((.*?)\)", r"\1", code).replace("enum  {", "enum {")
    return re.split(r"\n(?=[^\s}])", code) if code else []


def _reached(paragraphs: list[str]) -> list[str]:
    """The external functions, and all that they name."""
    declaring: dict[str, list[str]] = {}
    for paragraph in paragraphs:
        for name in declared(paragraph):
            declaring.setdefault(name, []).append(paragraph)
    waiting = [it for it in paragraphs if is_function(it) and not it.startswith("static ")]
    kept = set(waiting)
    while waiting:
        for name in words(waiting.pop()):
            waiting += [it for it in declaring.get(name, ()) if it not in kept]
            kept.update(declaring.get(name, ()))
    return [it for it in dict.fromkeys(paragraphs) if it in kept]


def _qualified(mangled: str) -> str:
    """7tessera_7_engine_4base_5arena_Arena is base_arena__Arena."""
    path = []
    while length := re.match(r"\d+", mangled):
        end = length.end() + int(length[0])
        path.append(mangled[length.end() : end])
        mangled = mangled[end + 1 :]
    return f"{'_'.join(path[-2:])}__{mangled}"


def _respelt(paragraph: str, strings: dict[str, str]) -> str:
    """With names as the .pyx has them, and each string where it is used."""
    taken = words(re.sub(r"(\.|->)\w+", "", paragraph))
    arrays: dict[str, str] = {}

    def spell(match: re.Match[str]) -> str:
        word = match[0]
        if not word.startswith("__pyx_") or word in _SPELLINGS:
            return _SPELLINGS.get(word, word)
        kind, _, name = word.removeprefix("__pyx_").partition("_")
        if kind == "t" and name.isdigit():
            return f"_t{name}"
        if kind in ("t", "e", "f", "v") and name[0].isdigit():
            return _qualified(name)
        if kind == "v":
            return f"_v_{name}" if name in taken or _RESERVED.fullmatch(name) else name
        if kind == "carray":
            return arrays.setdefault(word, f"_array{len(arrays)}")
        if re.fullmatch(r"L\d+", kind):
            return f"_l{kind[1:]}"
        return strings.get(word, word)

    return _WORD.sub(spell, paragraph)


def _with_wide_longs(code: str) -> str:
    """Cython takes `long` for 64 bits, and keeps sums of int64_t and literals in one. On Windows
    and on 32-bit machines it has 32."""

    def widen(match: re.Match[str]) -> str:
        if match["number"]:
            return f"{match['number']}LL"
        return {"long": "int64_t", "unsigned long": "uint64_t"}.get(match[0], match[0])

    number = r"(?P<number>(0x[0-9A-Fa-f]+|\d+)U?)L"
    return re.sub(rf"{LITERAL}|\b((unsigned )?long( long| double)?|{number})\b", widen, code)


def _with_returns(function: str) -> str:
    """Cython leaves a function through one label. Where nothing happens there, this returns."""
    function = re.sub(r"^( +)\{\n\1  (.*;)\n\1\}\n(?=\1goto )", r"\1\2\n", function, flags=re.M)
    if function.endswith("\n  _l0:;\n}"):
        return function.replace("\n  _l0:;", "").replace("goto _l0;", "return;")
    body = function.removesuffix("\n  _l0:;\n  return _result;\n}")
    body = re.sub(r"^( +)_result = (.*;)\n\1goto _l0;", r"\1return \2", body, flags=re.M)
    body = re.sub(r"\n  _result = (.*;)$", r"\n  return \1", body)
    body = re.sub(r"\n  [\w *]+[ *]_result;", "", body, count=1)
    return function if words(body) & {"_result", "_l0"} or is_function(body) else body + "\n}"


def _check(paragraph: str) -> None:
    name = declared(paragraph)[0]
    if left := sorted(filter(_PYTHON.match, words(paragraph))):
        raise Unliftable(
            f"{name} needs Python ({left[0]}): it and all that it calls must be `noexcept nogil`, "
            "and it must use nothing that can raise, such as an assignment to a slice"
        )
    if re.fullmatch(r"static [^(=]*;", paragraph):
        raise Unliftable(
            f"{name} is a module's variable, which nothing would initialise: "
            "use `cdef enum`, a `cdef const` scalar, or a table in C"
        )


def lift(translated: str) -> str:
    includes = _between(translated, "/* Early includes */\n", "#ifdef _OPENMP\n#include <omp.h>")
    if not re.fullmatch(r"(#include .*\n)*", includes):
        raise Unliftable("it has verbatim C, which belongs in a header of csrc/")
    declarations = _section(translated, "module_declarations")
    code = (
        _section(translated, "numeric_typedefs")
        + _section(translated, "type_declarations")
        + declarations[declarations.index("/* Module declarations from") :]
        + _section(translated, "module_code")
    )
    # tessera.h declares the public functions, with whatever exports them.
    code = re.sub(r"^__PYX_EXTERN_C .*\btsr_\w+\((?!\*).*$", "", code, flags=re.M)
    strings = re.findall(r" (\w+)\[\] = (.*);", _section(translated, "string_decls"))
    kept = [_respelt(_with_wide_longs(it), dict(strings)) for it in _reached(_paragraphs(code))]
    for paragraph in kept:
        _check(paragraph)
    kept = [_with_returns(it) if is_function(it) else it for it in kept]
    return "\n\n".join([f'#include "engine.h"\n{includes}'.strip(), *kept]) + "\n"


def main() -> None:
    source, target = map(Path, sys.argv[1:])
    try:
        text = lift(source.read_text("utf-8"))
    except Unliftable as reason:
        raise SystemExit(f"{source.with_suffix('.pyx').name}: {reason}") from None
    if not target.exists() or target.read_text("utf-8") != text:
        target.write_text(text, "utf-8", newline="\n")


if __name__ == "__main__":
    main()
