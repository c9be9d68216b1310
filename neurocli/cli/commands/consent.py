from typing import Annotated

import typer

from neurocli import config
from neurocli.agent import consent
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.records.notices import tell
from neurocli.records.types import Record
from neurocli.views.text import column_table, date

app = opt.new_app("Say which providers may be sent your brain data. Bare, it lists them.", default="list")
Recipient = Annotated[
    str, typer.Argument(metavar="PROVIDER", help="Like anthropic, a server's host or URL, or web-search.")
]


@app.command("list")
def list_answers(json: opt.Json = False, text: opt.Text = False) -> None:
    """Show every answer given so far.

    Examples:
      neuro consent
      neuro consent list --json
    """
    if not (found := consent.answers()):
        tell("neuro: no provider has consent, so only a model on this machine gets your data")
        return
    _show(found, Output(json, text))


@app.command()
def grant(
    provider: Recipient, subject: opt.Subject = None, json: opt.Json = False, text: opt.Text = False
) -> None:
    """Let a provider have brain data, labels, history and memory from now on.

    A server whose name is one word is given as a URL, like http://gpubox. Another user's server on this
    machine is user-NAME.localhost, a tunnel is tunnel-PORT.localhost, and a cloud model behind Ollama is
    the host that runs it, usually ollama.com.

    Examples:
      neuro consent grant anthropic
    """
    recipient = consent.recipient_named(provider)
    _show([consent.set_answer(recipient, config.subject(subject), True)], Output(json, text))


@app.command()
def revoke(
    provider: Recipient, subject: opt.Subject = None, json: opt.Json = False, text: opt.Text = False
) -> None:
    """Send a provider none of that from now on. What it already has cannot be called back.

    Examples:
      neuro consent revoke anthropic
    """
    recipient = consent.recipient_named(provider)
    _show([consent.set_answer(recipient, config.subject(subject), False)], Output(json, text))
    if left := [one for one in consent.answers() if one["granted"]]:
        names = (f"{one['recipient']} (for {one['subject'] or 'no subject'})" for one in left)
        tell(f"neuro: consent still holds for: {', '.join(names)}")


def _show(answers: list[dict[str, object]], output: Output) -> None:
    def row(answer: Record) -> tuple[object, ...]:
        return (
            answer["recipient"],
            answer["subject"],
            "yes" if answer["granted"] else "no",
            date(answer["time"]),
        )

    output.emit_table(
        ({"type": "consent", **answer} for answer in answers),
        lambda records: column_table(
            ("provider", "subject", "may have your data", "since"), map(row, records)
        ),
    )
