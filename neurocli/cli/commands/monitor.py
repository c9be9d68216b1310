from typing import Annotated

import typer

from neurocli import config
from neurocli.bridges import monitor as monitors
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.records.notices import tell
from neurocli.records.types import Record

app = opt.new_app("Watch and control a session in a browser. With no command: start.", default="start")


@app.command()
def start(
    port: Annotated[
        int, typer.Option(metavar="N", help="The port, if not any free one.", show_default=False)
    ] = 0,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every control, and chat.")] = False,
    background: Annotated[
        bool, typer.Option("--background", help="Return at once, and keep it running.")
    ] = False,
    no_open: Annotated[bool, typer.Option("--no-open", help="Do not open a browser.")] = False,
    model: opt.Model = None,
    base_url: opt.BaseUrl = None,
    session: opt.Session = None,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Serve the dashboard to this machine, and print its link. It waits for a session if there is none.

    If a sandboxed browser does not open the page, paste the link. Up to 32 pages may be open. The scope shows
    up to 64 channels at once, of the first 256. An open page keeps alive a session that neuro stream began,
    and starts one that waits at --speed max.

    A program can send the page's controls to the WebSocket at /ws?token=TOKEN, as JSON of up to 64 KiB, like
    {"type": "mark", "text": "eyes closed"}. The types are play, pause, restart, skip (with seconds), speed
    (with factor), stop, mark and chat (with text), cancel, report and disarm. Each gets a done or an error.

    Examples:
      neuro monitor start --background
      neuro monitor --read-only --background
    """
    output = Output(json, text)

    def announce(monitor: Record) -> None:
        output.emit(monitor)
        if output.drawn:
            tell(f"End it with {'neuro monitor stop' if background else 'Ctrl-C'}.")
        if monitors.has_desktop() and not no_open:
            monitors.open_in_browser(monitor)

    if background:
        announce(
            monitors.start(
                session, port=port, read_only=read_only, subject=subject, model=model, base_url=base_url
            )
        )
        return
    from neurocli.bridges.monitor.server import serve

    serve(
        monitors.Settings(
            config.session_name(session), port, read_only, config.subject(subject), model, base_url
        ),
        announce,
    )


@app.command("list")
def list_(json: opt.Json = False, text: opt.Text = False) -> None:
    """Show the running monitors, with their links.

    Examples:
      neuro monitor list
    """
    _show(monitors.list_monitors(), Output(json, text))


@app.command()
def stop(
    port: Annotated[int | None, typer.Argument(metavar="[PORT]", help="Only the one on this port.")] = None,
    session: Annotated[
        str | None, typer.Option("--session", "-s", metavar="NAME", help="Only those of this session.")
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """End every monitor, or some. The session goes on.

    Examples:
      neuro monitor stop
    """
    output = Output(json, text)
    _show(monitors.stop(port, session), output)


def _show(found: list[Record], output: Output) -> None:
    output.emit_all(found)
    if output.drawn and not found:
        tell("No monitor is running. Start one with: neuro monitor")
