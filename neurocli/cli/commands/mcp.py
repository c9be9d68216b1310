import os
from importlib.util import find_spec
from typing import Annotated

import typer

from neurocli.cli import options as opt
from neurocli.cli.tree import PlainCommand
from neurocli.errors import missing_extra
from neurocli.records.notices import tell

app = opt.new_app()


@app.command(cls=PlainCommand)
def mcp(
    allow_arm: Annotated[
        bool, typer.Option("--allow-arm", help="Let the agent arm targets that are marked unattended.")
    ] = False,
) -> None:
    """Serve neuro's tools to an MCP client, on stdin and stdout. The client's model sees what they return.

    A reply holds about 40 kB at most, and its field `cut` says what was left out. A failure has a code, a
    message and a hint. Relative paths count from where the client started the server.

    The effects of set_filters and clear_events end with the server. An agent cannot set Emotiv's url or ca,
    which decide where your credentials go.

    Examples:
      neuro mcp
      neuro mcp --allow-arm
    """
    if find_spec("mcp") is None:
        raise missing_extra("mcp", "the MCP server")
    from neurocli.bridges.mcp.server import serve
    from neurocli.bridges.mcp.state import State

    if os.isatty(0):
        tell(
            "neuro: waiting for an MCP client on stdin. A client starts this itself. See: neuro help integrations mcp"
        )
    serve(State(allow_arm))
