"""Makes a command of a plugin."""

import inspect
from collections.abc import Callable, Iterable
from typing import Annotated, Any

import typer
from rich.markup import escape

from neurocli.cli import options as opt
from neurocli.cli.input import Input, run, stdin_is_piped
from neurocli.cli.output import Output
from neurocli.cli.table import NAMES
from neurocli.errors import NeuroError
from neurocli.records.durations import parse_duration
from neurocli.records.types import Record
from neurocli.stages.base import run_stage
from neurocli.stages.plugin_search import find_plugins
from neurocli.stages.plugin_stage import LatestWindow, PluginStage
from neurocli.stages.plugins import Option, Plugin, options_of


def plugin_command(name: str) -> Any:
    plugin = next(found for found in find_plugins(NAMES) if found.name == name).load()
    function = _function(name, plugin)
    shared = list(inspect.signature(function).parameters.values())[:-1]
    flags = [_flag(key, option) for key, option in options_of(plugin).items()]
    function.__signature__ = inspect.Signature([*shared, *flags])  # type: ignore[attr-defined]
    function.__doc__ = (
        f"{escape(inspect.cleandoc(plugin.__doc__ or 'A stage of your own.'))}\n\n"
        f"Examples:\n  neuro stream --for 5s | neuro {name}\n  neuro {name} --once"
    )
    app = opt.new_app()
    app.command(name)(opt.reads_files(function))
    return typer.main.get_command(app)


def _flag(key: str, option: Option) -> inspect.Parameter:
    annotation = Annotated[type(option.default), typer.Option(help=escape(option.help))]  # type: ignore[valid-type]
    return inspect.Parameter(
        key, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation
    )


def _function(name: str, plugin: type[Plugin]) -> Callable[..., None]:
    def command(
        reading: dict[str, str],
        file: opt.File = None,
        window: Annotated[
            str, opt.duration_option(help="How much each record looks at.")
        ] = f"{plugin.window:g}s",
        hop: Annotated[str, opt.duration_option(help="From one record to the next.")] = f"{plugin.hop:g}s",
        once: Annotated[bool, typer.Option("--once", help="One record, of the latest window.")] = False,
        pass_all: opt.Pass = False,
        session: opt.Session = None,
        json: opt.Json = False,
        text: opt.Text = False,
        **options: Any,
    ) -> None:
        output, source = Output(json, text), Input(file, reading, session)
        kind = LatestWindow if once else PluginStage
        stage = kind(name, plugin, options, parse_duration(window), parse_duration(hop))
        if once:
            output.emit(_latest(stage, source))
        else:
            run(stage, source, output, pass_all)

    return command


def _latest(stage: PluginStage, source: Input) -> Record:
    if source.file or source.reading or stdin_is_piped():
        with source.open() as records:
            return _only_result(stage, records)
    from neurocli.api.streams import subscribe

    past = stage.window + 1
    try:
        return _only_result(stage, subscribe(stage.stream, session=source.session, last=past, duration=0))
    except NeuroError as error:
        if error.code != "too-short":
            raise
    return _only_result(stage, subscribe(stage.stream, session=source.session, last=past, duration=past))


def _only_result(stage: PluginStage, records: Iterable[Record]) -> Record:
    return next(record for record in run_stage(stage, records) if stage.produced)
