"""How `skills` and `recipes` print what is installed with neuro."""

from collections.abc import Callable

from neurocli.cli.output import Output, write_text
from neurocli.records.types import Record


def print_path(kind: str, path: str, as_json: bool) -> None:
    """Bare even in a pipe, so that `$(...)` can use it."""
    if as_json:
        Output(as_json).emit({"type": kind, "path": path})
    else:
        write_text(f"{path}\n")


def print_page(page: Record, output: Output, as_json: bool, draw: Callable[[str], object]) -> None:
    """A pipe gets the text itself, so that it can be saved."""
    if as_json or output.drawn:
        output.emit_table([page], lambda _: draw(page["text"]))
    else:
        write_text(page["text"].rstrip("\n") + "\n")
