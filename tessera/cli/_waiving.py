"""The flag that the three checkers share."""

from typing import Annotated

import typer

Waive = Annotated[
    list[str] | None,
    typer.Option(
        metavar="CODE[@PLACE]",
        help="Accept the findings of this code, everywhere or at a place. Repeatable.",
    ),
]
