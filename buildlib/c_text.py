"""Reads csrc/'s C, before preprocessing, as far as it takes to join its files into one.

It finds what a file declares at file scope. A declaration that it misreads keeps its name and its
linkage, so the result is an error from the compiler and never another program.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from buildlib.lift import LITERAL

_COMMENT = r"/\*.*?\*/|//[^\n]*"
_DIRECTIVE = rf"^[ \t]*#(?:\\\n|{LITERAL}|{_COMMENT}|[^\n])*"
_TOKEN = rf"{LITERAL}|\.?\d[\w.]*|\w+|->|[^\s\\]"
_DEFINE = re.compile(r"^[ \t]*#\s*define (\w+)(?:\((.*?)\))?((?:\\\n|[^\n])*)", re.M)
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_QUALIFIERS = ("__attribute__", "_Alignas", "_Atomic")
_TAGS = ("struct", "union", "enum")


class Token(NamedTuple):
    text: str
    start: int


class Macro(NamedTuple):
    parameters: list[str] | None
    body: str


@dataclass
class Declaration:
    tokens: list[Token]
    names: list[str]  # of its functions, objects, types, tags and enumerators
    is_external: bool


def without_comments(text: str) -> str:
    text = re.sub(rf"({LITERAL})|{_COMMENT}", r"\1", text, flags=re.S)
    return re.sub(r"[ \t]+$", "", text, flags=re.M)


def macros(text: str) -> dict[str, Macro]:
    return {
        it[1]: Macro(None if it[2] is None else re.findall(r"\w+", it[2]), it[3])
        for it in _DEFINE.finditer(text)
    }


def _tokens(text: str, *, skip: str) -> list[Token]:
    found = re.finditer(rf"{skip}|(?P<token>{_TOKEN})", text, re.S | re.M)
    return [Token(it[0], it.start()) for it in found if it["token"]]


def _past_group(texts: list[str], at: int) -> int:
    """The place after the token at `at`, and after all that it opens."""
    closing = _CLOSING.get(texts[at])
    at += 1
    while closing and texts[at] != closing:
        at = _past_group(texts, at)
    return at + 1 if closing else at


def _groups(texts: list[str]) -> Iterator[list[str]]:
    """Each token alone, but a bracket with all that it encloses."""
    at = 0
    while at < len(texts):
        start, at = at, _past_group(texts, at)
        yield texts[start:at]


def _between_commas(texts: list[str]) -> list[list[list[str]]]:
    parts: list[list[list[str]]] = [[]]
    for group in _groups(texts):
        if group == [","]:
            parts.append([])
        else:
            parts[-1].append(group)
    return [part for part in parts if part]


def _declarator(groups: list[list[str]]) -> list[str]:
    """The name, if there is one, in the likes of `int (*name[2])(void) = {...}`."""
    name: list[str] = []
    previous = ""
    for group in groups:
        first = group[0]
        if first in ("=", ";", "["):
            break
        if first == "(" and previous not in _QUALIFIERS:
            return _declarator(list(_groups(group[1:-1]))) if group[1] == "*" else name
        if first == "{" or previous in _TAGS:
            name = []
        elif first.isidentifier() and first not in _QUALIFIERS:
            name = [first]
        previous = first
    return name


def _type_names(texts: list[str]) -> list[str]:
    """The tags and enumerators that a declaration defines."""
    names, before = [], ["", ""]
    for group in _groups(texts):
        if group[0] == "{" and before[0] in _TAGS:
            names.append(before[1])
        if group[0] == "{" and "enum" in before:
            names += [part[0][0] for part in _between_commas(group[1:-1])]
        before = [before[1], group[0]]
    return names


def _declared_by_macro(texts: list[str], known: dict[str, Macro]) -> list[str]:
    parameters, body = known[texts[0]]
    arguments = [part[0][0] for part in _between_commas(texts[2:-1])]
    given = dict(zip(parameters or (), arguments, strict=False))
    inner = declarations(re.sub(r"\w+##\w+", "_", body) + ";", known)
    return [given[name] for it in inner for name in it.names if name in given]


def _end(texts: list[str], start: int, is_macro_call: bool) -> int:
    if is_macro_call:
        return _past_group(texts, start + 1)
    at, is_initialised = start, False
    while texts[at] != ";":
        is_initialised |= texts[at] == "="
        if texts[at] == "{" and texts[at - 1] == ")" and not is_initialised:
            return _past_group(texts, at)
        at = _past_group(texts, at)
    return at + 1


def declarations(text: str, known: dict[str, Macro]) -> Iterator[Declaration]:
    """All at file scope, from every branch of a conditional."""
    tokens = _tokens(text, skip=f"{_COMMENT}|{_DIRECTIVE}")
    every, start = [it.text for it in tokens], 0
    while start < len(tokens):
        macro = known.get(every[start])
        is_macro_call = macro is not None and macro.parameters is not None
        end = _end(every, start, is_macro_call)
        texts = every[start:end]
        if is_macro_call:
            yield Declaration(tokens[start:end], _declared_by_macro(texts, known), False)
        elif texts[0] not in ("_Static_assert", "__asm__"):
            names = [name for part in _between_commas(texts) for name in _declarator(part)]
            words = {it[0] for it in _groups(texts)} | set(macro.body.split() if macro else ())
            is_external = bool(names) and not words & {"static", "typedef"}
            yield Declaration(tokens[start:end], names + _type_names(texts), is_external)
        start = end


def _members(tokens: list[Token]) -> set[int]:
    """Where the names of members are, as they are used and as they are declared."""
    texts = [it.text for it in tokens]
    places = {at + 1 for at, text in enumerate(texts) if text in (".", "->")}
    for at, text in enumerate(texts):
        if text == "{" and {"struct", "union"} & set(texts[at - 2 : at]):
            sizes = 0
            for inner in range(at + 1, _past_group(texts, at) - 1):
                sizes += (texts[inner] == "[") - (texts[inner] == "]")
                if not sizes and texts[inner + 1] in (";", ",", "[", ")", ":"):
                    places.add(inner)
    return places


def renamed(text: str, rename: Callable[[str], str]) -> str:
    """With `rename` applied to each word that does not name a member, in macros too."""
    tokens = _tokens(text, skip=rf"{_COMMENT}|^[ \t]*#\s*(?:include|pragma|error)[^\n]*")
    members = _members(tokens)
    pieces, done = [], 0
    for at, token in enumerate(tokens):
        if at not in members and (name := rename(token.text)) != token.text:
            pieces += [text[done : token.start], name]
            done = token.start + len(token.text)
    return "".join(pieces) + text[done:]
