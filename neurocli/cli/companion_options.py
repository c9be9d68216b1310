"""Options that `ask` and `chat` share."""

from typing import Annotated

import typer

Model = Annotated[
    str | None,
    typer.Option("--model", "-m", metavar="P/M", help="Provider and model, like ollama/gpt-oss:20b."),
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="The server, if not the provider's own.")]
Share = Annotated[
    bool | None,
    typer.Option(
        "--share/--no-share",
        help="Send, or withhold, brain data, labels, history and memory, this time only.",
        show_default=False,
    ),
]
Continue = Annotated[bool, typer.Option("--continue", "-c", help="Go on with the latest conversation.")]
Resume = Annotated[str | None, typer.Option(metavar="ID", help="Go on with this conversation.")]
