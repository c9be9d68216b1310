"""The arguments that name a stretch of data, spelt and explained once."""

from typing import Annotated

import typer

from neurocli.history.references import FORMS

Reference = Annotated[str, typer.Argument(metavar="[REF]", help=f"The stretch: {FORMS}.")]
First = Annotated[str, typer.Argument(metavar="[A]", help=f"The stretch to start from: {FORMS}.")]
Second = Annotated[str, typer.Argument(metavar="[B]", help="The stretch to compare it with.")]
