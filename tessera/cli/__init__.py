"""The command line. Each command is a module here with a typer `app`, imported when it is used."""

import importlib
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

import tessera
from tessera.cli._common import EXIT_REFUSED, complain

__all__ = ["main"]

_COMMANDS = (
    *("demo", "run", "convert", "inspect", "bench", "diff", "decode", "registry", "config"),
    *("choreo", "schedule", "pipeline"),
)


class _LazyGroup(TyperGroup):
    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        command = typer.main.get_command(importlib.import_module(f"tessera.cli.{cmd_name}").app)
        command.name = cmd_name
        return command


_app = typer.Typer(
    cls=_LazyGroup, add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"tessera {tessera.__version__}")
        raise typer.Exit


@_app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """A tensor runtime with one answer.

    Exit status: 0 on success, 1 for a finding or a mismatch, 2 for refused input.
    """


def main() -> None:
    try:
        _app(prog_name="tessera")
    except tessera.Refusal as refusal:
        complain(refusal, as_json="--json" in sys.argv)
        sys.exit(EXIT_REFUSED)
    except MemoryError:
        complain(tessera.Refusal("out_of_memory", "this needs more memory than there is"))
        sys.exit(EXIT_REFUSED)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
