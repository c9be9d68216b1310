"""How a command says that its piped output is not records, so that no error record is put into it."""

from typer.core import TyperCommand


class PlainCommand(TyperCommand):
    def writes_records(self, arguments: list[str]) -> bool:
        return "--json" in arguments and any("--json" in parameter.opts for parameter in self.params)
