from typing import Annotated

import typer

from neurocli import config
from neurocli.bridges import loopback
from neurocli.bridges.neuroskill import USUAL_PORT
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.records.notices import tell
from neurocli.records.sessions import Serving

app = opt.new_app()


@app.command()
def serve(
    port: Annotated[int, typer.Option(metavar="N", help="On 127.0.0.1. With 0, any free one.")] = USUAL_PORT,
    session: opt.Session = None,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Serve NeuroSkill's WebSocket and HTTP API, so that its clients work with any headset.

    It follows the session as it starts and stops, and never starts one. Your own programs need no
    credentials. Other users of this machine need the token in serve.token, in the home.

    For its commands and events, see: neuro help neuroskill-api

    Examples:
      neuro serve
      neuro serve --port 0
    """
    output, name = Output(json, text), config.session_name(session)
    config.subject(subject)  # a bad one is refused now, not at each request
    with loopback.listen(port) as listener:
        from neurocli.bridges.neuroskill import server
        from neurocli.bridges.neuroskill.request import Scope

        port = listener.getsockname()[1]
        address = f"{loopback.HOST}:{port}"

        def announce() -> None:
            tell(f"neuro: serving NeuroSkill's API on {address} (WebSocket and HTTP), until Ctrl-C")
            tell(f"neuro: only your own programs need no token. Try: neuroskill status --port {port}")
            if not output.drawn:
                serving: Serving = {
                    "type": "serving",
                    "session": name,
                    "port": port,
                    "url": f"http://{address}/",
                    "ws": f"ws://{address}/",
                }
                output.emit({**serving, "token_file": str(server.token_path())})

        server.serve(listener, Scope(session, subject), announce)
