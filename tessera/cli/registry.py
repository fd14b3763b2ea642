from collections import defaultdict
from typing import Annotated

import typer

from tessera import registry
from tessera.cli._common import new_app, print_json

app = new_app()


def _markdown() -> str:
    """docs/supported-operators.md. Operators with the same note share a row."""
    lines = ["# Supported operators", "", "`tessera registry --markdown` writes this page."]
    for capability in registry.describe()["capabilities"]:
        if capability["kind"] != "importer":
            continue
        rows = defaultdict(list)
        for name, note in capability["subset"].items():
            rows[note].append(f"`{name}`")
        lines += [
            "",
            f"## `.{capability['name']}`",
            "",
            "| Operators | Types and limits |",
            "|---|---|",
        ]
        lines += [f"| {', '.join(names)} | {note} |" for note, names in rows.items()]
        if capability["unavailable"]:
            lines.append(f"| | {capability['unavailable']} |")
    return "\n".join(lines) + "\n"


@app.command()
def main(
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema.")] = False,
    markdown: Annotated[
        bool, typer.Option("--markdown", help="Print the importers' operators as tables.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="The default.")] = True,
) -> None:
    """List what can be lowered, with each operator set, profile, subset and lowering."""
    if markdown:
        print(_markdown(), end="")
    else:
        print_json(registry.schema() if schema else registry.describe())
