import time
from contextlib import closing, nullcontext
from typing import Annotated

import typer

from neurocli.api import timer as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.desktop import speech
from neurocli.desktop.notifications import notify
from neurocli.records.practice import Timer

app = opt.new_app()


@app.command()
def timer(
    pattern: Annotated[
        str,
        typer.Argument(metavar="[WORK/BREAK]", help="Minutes, like 25/5, 50/10 or 15/5; or 90s/30s; or 40."),
    ] = "25/5",
    rounds: Annotated[
        int | None, typer.Option(metavar="N", help="How many. The default is 4, or 1 if there is no break.")
    ] = None,
    speak: Annotated[bool, typer.Option("--speak", help="Also say each change aloud.")] = False,
    subject: opt.Subject = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Time rounds of work and break. Each block is announced, and labelled if a session is running.

    Time that the computer spends suspended does not count. Ctrl-C adds the label 'timer stopped', which
    ends the block in the history.

    Examples:
      neuro timer 1s/1s --rounds 1
      neuro timer 50/10 --rounds 2
    """
    output, blocks = Output(json, text), api.plan(pattern, rounds)
    if speak:
        speech.require()

    def announce(title: str, body: str) -> None:
        if speak:
            speech.say(title)
        if notify(title, body, fallback=not output.drawn)["delivered"] == "none":
            output.terminal.console.bell()

    def tick(block: api.Block, elapsed: float) -> None:
        if draw:
            draw(feedback.countdown(block.text, elapsed, block.seconds, output.terminal.console.width))

    if output.drawn:
        from neurocli.views import feedback
    with (
        feedback.live_line(output.terminal.console) if output.drawn else nullcontext() as draw,
        closing(api.run(blocks, session, subject=subject, announce=announce, on_tick=tick)) as records,
    ):
        try:
            output.emit_all(records)
        except KeyboardInterrupt:
            output.emit(Timer(type="timer", t=time.time(), text="stopped"))
            raise
    speech.wait()
