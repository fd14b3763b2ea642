from typing import Annotated

import typer

from tessera import registry
from tessera.cli._common import new_app, print_json

app = new_app()


@app.command()
def main(
    schema: Annotated[bool, typer.Option("--schema", help="Print the JSON Schema.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="The report is always JSON.")] = True,
) -> None:
    """List what can be lowered, with each operator set, profile, subset and lowering."""
    print_json(registry.schema() if schema else registry.describe())
