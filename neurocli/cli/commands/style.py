from typing import Annotated

import typer

from neurocli.agent import style
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.records.notices import tell
from neurocli.views.style import style_page

app = opt.new_app()


@app.callback(invoke_without_command=True)
def main(
    context: typer.Context,
    simulated: Annotated[
        bool, typer.Option("--simulated", help="Show the simulator's replies, which are never adopted.")
    ] = False,
    subject: opt.Subject = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show how your signal changes after replies of each length, tone and structure.

    Each row is the difference between two styles in how focus or stress changed, from the 10 s before a turn
    to the 2 s after its reply. It needs eight replies in each style, and only live sessions count. The
    intervals allow for looking after every reply, so they are wider than ordinary ones.

    While stress averages 0.7 or more, replies are brief, and their length is not varied.

    Examples:
      neuro style
      neuro style --simulated
    """
    context.obj = subject
    if not context.invoked_subcommand:
        Output(json, text).emit_table(style.report(subject, simulated), style_page)


@app.command()
def reset(context: typer.Context, subject: opt.Subject = None) -> None:
    """Forget what has been learnt of your style.

    Examples:
      neuro style reset
    """
    tell(f"neuro: the fit is reset; it had {style.reset(subject or context.obj)} reply(s)")


@app.command()
def off(context: typer.Context, subject: opt.Subject = None) -> None:
    """Stop varying, learning and using a style. What was learnt is kept.

    Examples:
      neuro style off
    """
    style.switch(subject or context.obj, on=False)
    tell("neuro: the fit is off")


@app.command()
def on(context: typer.Context, subject: opt.Subject = None) -> None:
    """Vary the style a little, and adopt what the evidence supports.

    Examples:
      neuro style on
    """
    style.switch(subject or context.obj, on=True)
    tell("neuro: the fit is on")
