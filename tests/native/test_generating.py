"""The two readers behind tessera.c: of Cython's output, and of csrc/'s own C."""

import subprocess
import sys

import pytest

from buildlib import c_text, generate, lift


def translated(folder, source):
    (folder / "m.pyx").write_text(source)
    command = [sys.executable, "-m", "cython", "-3", "-X", generate.DIRECTIVES, "m.pyx"]
    subprocess.run(command, cwd=folder, check=True)
    return (folder / "m.c").read_text()


def test_a_module_keeps_what_it_reaches_and_computes_in_64_bits(tmp_path):
    pytest.importorskip("Cython")
    plain = lift.lift(
        translated(
            tmp_path,
            "cdef int unused() noexcept nogil:\n    return 1\n"
            "cdef const char *word(long register) noexcept nogil:\n"
            '    if register > -1:\n        return "long /* 1L */"\n    return NULL\n'
            "cdef public const char *kept(long n) noexcept nogil:\n    return word(n)\n",
        )
    )
    assert "unused" not in plain
    assert "m__word(int64_t _v_register) {" in plain
    assert '"long /* 1L */"' in plain
    assert "-1LL" in plain


def test_a_function_that_can_raise_is_refused_by_name(tmp_path):
    pytest.importorskip("Cython")
    source = "cdef int inner() nogil:\n    return 1\n"
    source += "cdef public int outer() noexcept nogil:\n    return inner()\n"
    with pytest.raises(lift.Unliftable, match="outer needs Python"):
        lift.lift(translated(tmp_path, source))


@pytest.mark.parametrize(
    ("text", "names", "is_external"),
    [
        ("static const _Alignas(32) int A[2] = {1, 2}, *b = A;", ["A", "b"], False),
        ("typedef void (*Run)(int count);", ["Run"], False),
        ("typedef int Four __attribute__((vector_size(16)));", ["Four"], False),
        ("typedef enum Tag { A = f(1, 2), B, } Kind;", ["Kind", "Tag", "A", "B"], False),
        ("struct Pair { int a, b; };", ["Pair"], False),
        ("extern const struct Table TABLE;", ["TABLE"], True),
        ('char *f(void) { return "}"; /* { */ }', ["f"], True),
        ("#define INLINE static inline\nINLINE int f(void) { return 0; }", ["f"], False),
        ("#define ROW(n, name) static int name(void) { return n; }\nROW(k, f)", ["f"], False),
    ],
)
def test_a_declaration_gives_its_names_and_linkage(text, names, is_external):
    (found,) = c_text.declarations(text, c_text.macros(text))
    assert (found.names, found.is_external) == (names, is_external)


def test_renaming_spares_members_strings_and_comments():
    text = 'struct S { int n[NAME], (*n)(void); } s = {.n = NAME}; /* n */ f(p->n, "n");\n'
    text += "#define M NAME"
    renamed = c_text.renamed(text.replace("NAME", "n"), lambda it: "n_1" if it == "n" else it)
    assert renamed == text.replace("NAME", "n_1")
