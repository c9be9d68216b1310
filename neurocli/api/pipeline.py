"""Runs stages in one process. A stage's command, `run`, `attach`, `batch`, MCP and Python all come through here."""

import json
import re
import shlex
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields, is_dataclass, replace
from importlib import import_module
from typing import Any, Literal

from neurocli import table
from neurocli.api.inputs import Source, file_or_records, stdin_is_piped
from neurocli.daemon.senders import LOOP_BEGAN, loop_began
from neurocli.errors import UsageError, given_twice, nearest, suggest
from neurocli.records.codec import decode, encode, pack
from neurocli.records.types import SAMPLE_TYPES, Record
from neurocli.stages.base import JSON, READING, REQUIRED, TEXT, Option, Stage, declared_options

QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\."""
_EXAMPLE = "Like: 'filter --band 1-40 | metrics --summary'"


@dataclass(frozen=True)
class Declaration:
    """A stage under its name, with every option that it takes."""

    name: str
    stage: type[Stage]

    @property
    def help(self) -> str:
        from inspect import cleandoc

        return cleandoc(self.stage.__doc__ or "")

    @property
    def summary(self) -> str:
        return self.help.partition("\n")[0]

    @property
    def options(self) -> dict[str, Option]:
        """By attribute name, each with its `flags`. Of two with the same flag, the first has it."""
        found = declared_options(self.stage)
        found |= {name: option for name, option in self.stage.takes.items() if name not in found}
        found |= {"json": JSON, "text": TEXT} | (READING if "file" in found else {})
        by_flag: dict[str, tuple[str, Option]] = {}
        for name, option in sorted(found.items(), key=lambda one: (not one[1].is_argument, _is_file(*one))):
            flags = option.flags or "--" * (not option.is_argument) + name.replace("_", "-")
            by_flag.setdefault(flags.split()[0], (name, replace(option, flags=flags)))
        return dict(by_flag.values())

    def parse(self, words: Sequence[str]) -> "Step":
        """The stage with the options that these words give it."""
        options, given = self.options, self._given(words)
        values = {}
        for name, option in options.items():
            if name not in given and option.default is REQUIRED:
                raise UsageError("usage", f"{self.name} needs {option.metavar}", example_for(self.help))
            if name in given and option.is_switch:
                if len(set(given[name])) > 1:
                    raise given_twice(" or ".join(option.flags.split()))
                flag, is_own = given[name][0], given[name][0] == option.flags.split()[0]
                values[name] = is_own if " --no-" in option.flags else not flag.startswith("--no-")
            elif name in given:
                values[name] = option.read(given[name], option.flags.split()[0])
        return Step(self, [*self.name.split(), *words], values)

    def _given(self, words: Sequence[str]) -> dict[str, list[str]]:
        """Each option's texts. argparse would not take `--from -100ms`, and getopt would take `--no` for `--now`."""
        options, see = self.options, f"See: neuro {self.name} --help"
        by_flag = {
            flag: name for name, one in options.items() if not one.is_argument for flag in one.flags.split()
        }
        given: dict[str, list[str]] = {}
        arguments, rest = list[str](), iter(words)
        for word in rest:
            if word == "--" or word == "-" or not word.startswith("-"):
                arguments += rest if word == "--" else [word]
                continue
            flag, joined, text = word.partition("=") if word[1] == "-" else (word[:2], word[2:], word[2:])
            if flag in ("--help", "-h"):
                raise HelpWantedError("usage", f"{self.name} shows its help only by itself", see)
            if flag not in by_flag:
                guess = f"Did you mean {near}? " if (near := nearest(flag, by_flag)) else ""
                raise UsageError("usage", f"{self.name} has no option {flag}", guess + see)
            is_switch = options[by_flag[flag]].is_switch
            value = flag if is_switch else text if joined else next(rest, None)
            if value is None or (is_switch and joined):
                raise UsageError("usage", f"{flag} takes {'no' if is_switch else 'a'} value", see)
            given.setdefault(by_flag[flag], []).append(value)
        places = [name for name, one in options.items() if one.is_argument and one.unless not in given]
        if places and options[places[-1]].repeated == "listed":
            return given | ({places[-1]: arguments} if arguments else {})
        if len(arguments) > len(places):
            if places[-1:] == ["file"] and "." in arguments[len(places)] and self.stage.role == "analysis":
                see = f"It reads one file. For several: neuro batch {shlex.quote(self.name)} FILE…"
            raise UsageError("usage", f"{self.name} has the stray word {arguments[len(places)]!r}", see)
        return given | {name: [word] for name, word in zip(places, arguments, strict=False)}


class HelpWantedError(UsageError):
    """The words ask for `--help`, which only a command can show."""


def _is_file(name: str, option: Option) -> bool:
    """A FILE that may be left out comes after the other arguments."""
    return name == "file" and option.default is not REQUIRED


def key_of(option: Option) -> str:
    """What an option of a `Declaration` is called in data: its flag without the dashes."""
    return option.flags.split()[0].removeprefix("--")


def example_for(help: str) -> str:
    """A whole line to type, for whoever left an argument out."""
    example = help.partition("Examples:\n")[2].partition("\n")[0].partition("  #")[0].strip()
    making = [line for file, line in table.EXAMPLE_FILES.items() if file in example and line not in example]
    return f"For example: {'; '.join([*making, example])}" if example else "See its --help."


def declaration(name: str) -> Declaration:
    """A built-in stage or a plugin. Only now is its code loaded."""
    if name in table.STAGES:
        module, _, stage = table.STAGES[name].partition(":")
        return Declaration(name, getattr(import_module(f"neurocli.{module}"), stage))
    from neurocli.stages.plugin_search import usable_plugins

    if found := (plugins := usable_plugins()).get(name.replace("_", "-")):
        return Declaration(found.name, found.load())
    hint = suggest(name, [*table.STAGES, *plugins], "Stages")
    if name in table.NAMES and not any(stage.startswith(f"{name} ") for stage in table.STAGES):
        hint = f"Run it by itself: neuro {name} --help"
    elif "/" in name or "." in name:
        hint = "The pipeline comes first, in quotes, and then what it reads."
    raise UsageError("usage", f"{name!r} is not a stage", hint)


@dataclass(frozen=True)
class Step:
    """One stage of a pipeline, as it was asked for."""

    declared: Declaration
    words: list[str]
    given: dict[str, Any]
    """The values of the options that were typed, by attribute name."""

    @property
    def name(self) -> str:
        return self.declared.name

    @property
    def settings(self) -> dict[str, Any]:
        """What the stage runs with, defaults too, by flag: `{"window": 2.0, "no-baseline": False, …}`."""
        own, found = declared_options(self.declared.stage), {}
        for name, option in self.declared.options.items():
            if name in own:
                value = self.given.get(name, option.value)
                is_negative = option.is_switch and re.fullmatch(r"--no-\S+", option.flags)
                found[key_of(option)] = not value if is_negative else value
        return found

    def using(self, kind: Literal["ignores_input", "runs_programs"]) -> str | None:
        """The flag of an option of that kind, if one was given."""
        options = self.declared.options
        return next((options[name].flags for name in self.given if getattr(options[name], kind)), None)


def parse(pipeline: str) -> list[Step]:
    """Stages joined by `|`, with or without `neuro` before each. No shell sees them."""
    return [parse_step(words) for words in split(pipeline)]


def parse_step(words: Sequence[str]) -> Step:
    words = words[1:] if words[0] == "neuro" and len(words) > 1 else words
    length = 2 if " ".join(words[:2]) in table.STAGES and len(words) > 1 else 1
    return declaration(" ".join(words[:length])).parse(words[length:])


def split(pipeline: str) -> list[list[str]]:
    """The words of each stage."""
    parts = [""]
    for piece in re.findall(f"{QUOTED}|.", pipeline, re.DOTALL):
        if piece in ";&<>":
            raise UsageError(
                "usage",
                f"a pipeline is stages joined by |, and no shell is there to take {piece!r}",
                """Quote a condition, like: "metrics | when 'alpha > 0.4'". Redirect outside the quotes.""",
            )
        if piece == "|":
            parts.append("")
        else:
            parts[-1] += " " if piece == "\\\n" else piece
    try:
        stages = [shlex.split(part) for part in parts]
    except ValueError as error:
        raise UsageError("usage", f"cannot read the pipeline: {str(error).lower()}", _EXAMPLE) from None
    if not all(stages):
        raise UsageError("usage", "the pipeline has an empty stage", _EXAMPLE)
    return stages


def check_order(steps: Sequence[Step], is_fed: bool = False) -> None:
    """Refuses what would pass over its input, or leave the next stage none. `is_fed` says the first has one."""
    for place, step in enumerate(steps):
        name, role, is_last = step.name, step.declared.stage.role, place == len(steps) - 1
        if role == "sink" and not is_last:
            raise UsageError("usage", f"{name} passes nothing on", "Make it the last stage.")
        if step.given.get("text") and not is_last:
            raise UsageError("usage", f"{name} --text gives no records", "Only the last stage can draw.")
        if not (place or is_fed):
            continue
        if flag := step.using("ignores_input") or role == "source":
            what = name if flag is True else f"{name} {flag}"
            raise UsageError(
                "usage", f"{what} would not read what it is given", "Begin with it, and name no input."
            )
        if (file := step.given.get("file", "-")) != "-":
            raise UsageError(
                "usage", f"{name} has the stray word {file!r}", "Name the input after the closing quote."
            )
        for key in READING.keys() & step.given.keys() if place else ():
            raise UsageError(
                "usage", f"{name} --{key} describes a file", "Only the first stage reads the file."
            )


class Pipeline:
    """Stages that are ready to run on their input. What is wrong with their options has been raised by now.

    `data` is what `run` takes. `session` and `subject` go to each stage that takes them and has not been given
    its own. With `uses_stdin`, a piped stdin comes before the session, as in a command.
    """

    def __init__(
        self,
        steps: Sequence[Step],
        data: Any = None,
        reading: Mapping[str, str] | None = None,
        session: str | None = None,
        subject: str | None = None,
        uses_stdin: bool = False,
    ) -> None:
        check_order(steps, is_fed=data is not None)
        reading = dict(reading or {})
        for key in READING.keys() & steps[0].given.keys():
            if key in reading:
                raise given_twice(f"--{key}")
            reading[key] = steps[0].given[key]
        file, records = file_or_records(data, subject, reading)
        if isinstance(data, str) and records is not None:
            reading = {}  # the stretch has them
        environment = {LOOP_BEGAN: repr(loop_began())}
        for step in steps:
            given = {"session": session, "subject": subject} | step.given
            self.last = stage = _built(step.declared.stage, given)
            stage.is_last, stage.environment = step is steps[-1], environment
            named = file if file is not None else given.get("file")
            if named is None and "file" not in step.declared.options and uses_stdin and stdin_is_piped():
                named = "-"  # it would not read the session instead, so it needs no hint of that
            records = stage.run(
                Source(named, reading, given["session"], given["subject"], records, uses_stdin)
            )
            if stage.role in ("analysis", "effect"):
                records = _noted(records, step)
            records = _packed(records) if given.get("packed") else records
            file, reading = None, {}
        assert isinstance(records, Generator)
        self.records: Generator[Record, None, None] = records
        """Closing it ends every stage."""


def _built(stage: type[Stage], given: Mapping[str, Any]) -> Stage:
    own: Collection[str] = [field.name for field in fields(stage)] if is_dataclass(stage) else ()
    return stage(**{name: value for name, value in given.items() if name in own})


def _noted(records: Iterator[Record], step: Step) -> Iterator[Record]:
    """Tells the session that the records come from, if any, what the stage runs with."""
    try:
        with ExitStack() as noted:
            for record in records:
                if record["type"] == "header" and "sid" in record:
                    from neurocli.daemon.notes import Notes

                    noted.close()
                    noted.enter_context(Notes()).open(record, _described(step, record))
                yield record
    finally:
        if isinstance(records, Generator):
            records.close()


def _described(step: Step, header: Record) -> Record:
    """`resolved` is what the stage made of its settings for this signal, as its header says."""
    settings = json.loads(json.dumps(step.settings, default=str, ensure_ascii=False).encode(errors="replace"))
    command = shlex.join(word.encode(errors="replace").decode() for word in step.words)
    resolved = {"resolved": header[step.name]} if step.name in header else {}
    return {"name": step.name, "command": command, "settings": settings, **resolved}


def _packed(records: Iterable[Record]) -> Iterator[Record]:
    try:
        for record in records:
            is_plain = record["type"] in SAMPLE_TYPES and not isinstance(record["data"], str)
            yield {**record, "data": pack(record["data"])} if is_plain else record
    finally:
        if isinstance(records, Generator):
            records.close()


def run(
    pipeline: str, data: Any = None, *, session: str | None = None, subject: str | None = None, **reading: Any
) -> list[Record]:
    """Runs stages to their end, and returns the records that they would write in a shell.

        rows = neurocli.run("filter --band 1-40 | metrics", raw)

    `pipeline` is stages joined by `|`, as for `neuro run`. `data` is a file, a stretch of the history such as
    `"last"`, an MNE `Raw`, or records. Without it, the first stage reads the file that it names, else the session.
    `session` and `subject` go to every stage that takes them. `reading` is what a file does not store: `rate`,
    `unit`, `channels`, `columns`, `member` and `board`.

    A failure raises `NeuroError`. For an input with no end, use `iterate`.
    """
    return list(iterate(pipeline, data, session=session, subject=subject, **reading))


def iterate(
    pipeline: str, data: Any = None, *, session: str | None = None, subject: str | None = None, **reading: Any
) -> Generator[Record, None, None]:
    """As `run`, but yields each record as it is made. The stages run only while you iterate.

        for record in neurocli.iterate("metrics --only alpha | when 'alpha > 0.4'"):
            print(record)

    Closing the iterator ends them, and cancels any pulse that is still waiting.
    """
    from neurocli.api.files import reading_as_text

    if not isinstance(pipeline, str):
        message = f"the pipeline comes first, as text, not a {type(pipeline).__name__}"
        raise UsageError("usage", message, _EXAMPLE)
    for name in reading.keys() - READING.keys():
        hint = (
            f"A file takes {', '.join(READING)}. A stage's option goes in the pipeline: 'metrics --window 4'."
        )
        raise UsageError("bad-option", f"there is no argument {name!r}", hint)
    return _as_written(Pipeline(parse(pipeline), data, reading_as_text(reading), session, subject).records)


def _as_written(records: Generator[Record, None, None]) -> Generator[Record, None, None]:
    """Plain values that are the caller's to keep and change. Samples stay as they are."""
    try:
        for record in records:
            yield record if record["type"] in SAMPLE_TYPES else decode(encode(record))
    finally:
        records.close()
