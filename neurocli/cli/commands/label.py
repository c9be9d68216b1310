import re
import sys
from collections.abc import Iterator
from typing import Annotated, Any

import typer

from neurocli.api import labels, sessions
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import NeuroError, UsageError, no_session
from neurocli.records.notices import warn

app = opt.new_app()
_AUTHORS = ("user", "agent", "protocol", "device")


@app.command()
def label(
    words: Annotated[
        list[str], typer.Argument(metavar="TEXT", help="The label, or - for one a line from stdin.")
    ],
    ago: Annotated[str | None, opt.duration_option(help="Put it this far in the past.")] = None,
    at: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="A time like 14:05 or 'yesterday 9:00', a record's t, or +D from the session's start.",
        ),
    ] = None,
    duration: Annotated[str | None, opt.duration_option(help="How long the labelled stretch lasts.")] = None,
    context: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A longer note to keep with it.")
    ] = None,
    by: Annotated[
        str, typer.Option(metavar="WHO", help="Who made it: user, agent, protocol or device.")
    ] = "user",
    every: Annotated[
        bool, typer.Option("--all", help="Mark the same moment in every running session.")
    ] = False,
    subject: opt.Subject = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Mark a moment of a session, or write a note in your diary.

    The label goes to the session that covers its time, or else to the diary. With -s, --at +D, --by protocol
    or --by device, it needs a running session instead. A day without a time means noon.

    Examples:
      neuro label 'eyes closed'
      neuro label coffee --ago 1s --duration 5m
      neuro label 'slept badly' --at 'yesterday 7:30'
      neuro label 'both start' --all
      printf 'one\\ntwo\\n' | neuro label -
    """
    output = Output(json, text)
    if ago is not None and at is not None:
        raise UsageError("usage", "--ago and --at contradict each other", "Give one of them.")
    if by not in _AUTHORS:
        raise UsageError("usage", f"--by cannot be {by!r}", f"Use one of: {', '.join(_AUTHORS)}.")
    details: dict[str, Any] = {"duration": opt.seconds(duration), "context": context, "by": by}
    details["subject"] = subject
    details |= moment(at) if at is not None else {"ago": opt.seconds(ago) or 0.0}
    if every and (session or "offset" in details):
        what = "--session" if session else "a time from one session's start"
        raise UsageError("usage", f"--all cannot go with {what}", "Give one of them.")

    def mark(line: str) -> None:
        for made in labels.label_all(line, **details) if every else [labels.label(line, session, **details)]:
            output.emit(made)

    if words != ["-"]:
        mark(" ".join(words))
        return
    if (
        not every
        and labels.needs_session(session, by)
        and (status := sessions.status(session))["state"] == "none"
    ):
        raise no_session(status["session"], status.get("others", ()))
    refused = 0
    for number, line in _lines():
        try:
            mark(line)
        except NeuroError as error:
            if error.code != "bad-label":
                raise
            refused += 1
            warn(f"line {number} of stdin: {error.message}")
    if refused:
        raise NeuroError("bad-label", f"{refused} line(s) could not be labels", "The others were kept.")


def _lines() -> Iterator[tuple[int, str]]:
    from neurocli.decoding import decode_text

    for number, raw in enumerate(sys.stdin.buffer, 1):
        if b"\0" in raw:  # as in UTF-16, whose lines do not end at this byte
            hint = "Save it as UTF-8, or convert it with iconv."
            raise NeuroError("bad-label", f"line {number} of stdin is not text in UTF-8", hint)
        if line := decode_text(raw).strip():
            yield number, line


def moment(at: str) -> dict[str, Any]:
    """What `--at` names: `at`, or an `offset` into the session. A day without a time means its noon."""
    from datetime import datetime, time, timedelta

    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", at):
        return {"at": float(at)}
    if re.fullmatch(r"[+\d][^:-]*", at):
        return {"offset": opt.seconds(at.removeprefix("+"))}
    try:
        if day := re.fullmatch(r"([A-Za-z][A-Za-z -]*?|\d{4}-\d\d-\d\d)(?: +(\d\d?):(\d\d))?", at):
            from neurocli.history.references import parse_period

            begin, end = parse_period(day[1]) or (0, 0)
            if not (0 < end - begin < 26 * 3600 and (midnight := datetime.fromtimestamp(begin)).hour == 0):
                raise ValueError(at)
            when = datetime.combine(midnight, time(int(day[2] or 12), int(day[3] or 0))).timestamp()
            return {"at": when if day[2] else min(when, max(begin, datetime.now().timestamp()))}
        if re.match(r"\d{4}-", at):
            return {"at": datetime.fromisoformat(at).timestamp()}
        today = datetime.combine(datetime.now(), time.fromisoformat(at if at[1] != ":" else f"0{at}"))
    except (ValueError, IndexError):
        raise UsageError(
            "bad-time",
            f"{at!r} is not a time",
            "Write it like 14:05:30, 'yesterday 9:00', 2026-03-01T14:05:30, +90s or a record's t.",
        ) from None
    is_past = today.timestamp() <= datetime.now().timestamp() + 60
    return {"at": (today if is_past else today - timedelta(days=1)).timestamp()}
