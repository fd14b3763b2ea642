"""Builds in place, or a standalone libtessera for another compiler, machine or sanitizer."""

import argparse

from buildlib import derive, native, package, sources
from buildlib.abi import ROOT


def main() -> None:
    tools = native.Toolchain()
    parser = argparse.ArgumentParser(prog="python -m buildlib", description=__doc__)
    parser.add_argument("--out", help="build libtessera.a alone, in this folder of the source tree")
    parser.add_argument("--shared", action="store_true", help="with --out: the shared one too")
    parser.add_argument("--single", action="store_true", help="with --out: compile tessera.c")
    parser.add_argument("--source", action="store_true", help="make tessera.c, and print its path")
    parser.add_argument("--cc", default=tools.cc, help="with --out: the C compiler")
    parser.add_argument("--cflags", default=tools.cflags, help="with --out: as --cflags='-O1 -g'")
    parser.add_argument("--docs", action="store_true", help="rewrite the manual's derived tables")
    args = parser.parse_args()
    if args.docs:
        for path, text in derive.pages().items():
            sources.write_if_changed(path, text)
    elif args.source:
        print(native.source())
    elif args.out is None:
        package.build_into(ROOT)
    else:
        targets = ("static", "shared") if args.shared else ("static",)
        native.build(args.out, native.Toolchain(args.cc, args.cflags), targets, single=args.single)


main()
