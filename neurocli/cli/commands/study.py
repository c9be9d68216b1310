"""The commands of a study."""

import contextlib
import os
from collections.abc import Iterable
from typing import Annotated

import typer

from neurocli.api import study as studies
from neurocli.api.study import Study, visit
from neurocli.api.study.report import report as make_report
from neurocli.cli import options as opt
from neurocli.cli.commands.protocol import keys_steer
from neurocli.cli.output import Output
from neurocli.records.durations import parse_duration
from neurocli.records.notices import tell
from neurocli.records.types import Record
from neurocli.sources.spec import parse_speed
from neurocli.stages.base import parse_pairs
from neurocli.views import study as views
from neurocli.views.feedback import spoken_block
from neurocli.views.progress import progress_bar
from neurocli.views.protocols import draw_run
from neurocli.views.text import column_table

app = opt.new_app("Run a controlled study, from a sealed allocation to its result.")

Folder = Annotated[str, typer.Option("--study", metavar="FOLDER", help="The study's folder.")]


@app.command()
def new(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new folder, for the BIDS tree.")],
    people: Annotated[int, typer.Option(metavar="N", help="How many people.")] = 20,
    visits: Annotated[int, typer.Option(metavar="N", help="How many visits each has.")] = 5,
    source: Annotated[str | None, typer.Option("--source", metavar="SOURCE", help="The headset.")] = None,
    length: Annotated[str, opt.duration_option("--for", help="The length of a visit's loop.")] = "10m",
    calibration: Annotated[str, opt.duration_option(help="The length of each block of calibration.")] = "60s",
    seed: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, max=2**62, help="For rehearsals: whoever knows it is not blind."),
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Write a study's file for you to edit, and seal its allocation.

    Examples:
      neuro study new trial --people 20 --visits 5
      neuro study new rehearsal --people 1 --visits 1 --source sim --for 5s --calibration 0s
    """
    output = Output(json, text)
    output.emit_table(
        [made := studies.new(folder, people, visits, source, seed, length, calibration)],
        lambda _: views.status_page(made),
    )
    tell("Edit its study.toml. Then, in its folder: neuro study run SUBJECT")


@app.command()
def run(
    subject: Annotated[str, typer.Argument(metavar="SUBJECT", help="One of the study's people.")],
    folder: Folder = ".",
    source: Annotated[
        str | None, typer.Option("--source", metavar="SOURCE", help="In place of the study's.")
    ] = None,
    option: opt.SourceOptions = None,
    speed: opt.Speed = None,
    speak: Annotated[bool, typer.Option("--speak", help="Say each step of a protocol aloud.")] = False,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Do a person's next visit: signal check, calibration, recording and loop.

    It first tries every arm on the headset's channels, and waits up to 60 s for the electrodes to be good
    for 2 s. Only then is the person enrolled. Two people can have visits at once, with different --session.

    Examples:
      neuro study run 01 --study rehearsal --speed 4 -s rehearsal
    """
    output, study = Output(json, text), Study(folder)

    def show(records: Iterable[Record]) -> None:
        is_live = output.drawn and os.isatty(1)
        with keys_steer(setting.controls) if is_live else contextlib.nullcontext(False) as has_keys:
            if output.drawn:
                draw_run(output.terminal.console, records, has_keys)
            else:
                output.emit_all(record for record in records if record["type"] != "progress")

    setting = visit.Setting(session, source, parse_pairs(option), parse_speed(speed or 1), speak)
    setting.guide = lambda eyes: spoken_block(eyes, parse_duration(study.design.calibration))
    setting.bar, setting.show = progress_bar, show
    output.emit_table([visit.run(study, subject, setting)], lambda done: views.visit_line(done[0]))


@app.command()
def status(folder: Folder = ".", json: opt.Json = False, text: opt.Text = False) -> None:
    """Check the study's file, and show progress and data quality.

    Examples:
      neuro study status --study rehearsal
    """
    Output(json, text).emit_table([studies.status(Study(folder))], lambda found: views.status_page(found[0]))


@app.command()
def unblind(
    subject: Annotated[str | None, typer.Argument(metavar="[SUBJECT]", help="Only this person.")] = None,
    folder: Folder = ".",
    reason: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Why. It is needed before the last visit.")
    ] = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Show who was in which arm, and log that. It cannot be undone.

    Unblinding everyone adds the pulses and feedback that each person was given to their recordings
    and BIDS runs, and a group column to participants.tsv.

    Examples:
      neuro study unblind 01 --study rehearsal --reason 'a headache after the visit'
      neuro study unblind --study rehearsal
    """
    output, study = Output(json, text), Study(folder)
    output.emit_table(
        studies.unblind(study, subject, reason),
        lambda found: column_table(("person", "arm"), ((one["subject"], one["arm"]) for one in found)),
    )
    if subject is None:
        with progress_bar("Adding what each person was given to the recordings") as update:
            visit.bring_up_to_date(study, update)


@app.command()
def report(folder: Folder = ".", json: opt.Json = False, text: opt.Text = False) -> None:
    """Give the outcome by arm, a methods paragraph and the CRED-nf items, also as report.md.

    Once the study is unblinded, it also writes each visit's values to derivatives/outcomes.csv.

    Examples:
      neuro study report --study rehearsal
    """
    output, study = Output(json, text), Study(folder)
    study.require_unchanged()
    with progress_bar("Filing the visits") as update:
        visit.bring_up_to_date(study, update)
    output.emit_table([make_report(study)], lambda found: views.report_page(found[0]))
