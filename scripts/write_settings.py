"""Writes docs/settings.md from the declarations that read the settings. Run it with: make docs"""

import json
from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any, get_args, get_origin

from glossary import DOCS, entries, fields_table, spelt, summary, table
from pydantic import BaseModel

from neurocli import config, keys
from neurocli.agent.providers.endpoint import PROVIDERS
from neurocli.api.study import design
from neurocli.daemon.wire import AMBIENT_KEYS
from neurocli.protocols import schema
from neurocli.stim import pulses, targets
from neurocli.stim.backends.serial_port import DEFAULT_BAUDRATE

PAGE = DOCS / "settings.md"
TEXT = """\
# Settings

`make docs` writes this page from the code that reads the settings. Edit that, not the page.

Settings are in `config.toml` in neuro's home: `NEURO_HOME`, else `~/.local/share/neuro`, or on macOS
`~/Library/Application Support/neuro`. The file is optional, and `neuro doctor` checks it. An option wins over the
environment, which wins over the file.

```toml
source = "muse-s"

[ask]
model = "ollama/qwen3"
```

## Keys

`ask.model` stands for `model` under `[ask]`. A duration is a number of seconds, or text like `"250ms"` or `"1m"`.

{keys}
## Status line

In `status.format` and `status --line --format`, these names in braces are filled in. All else is text, and `{{{{`
and `}}}}` give braces. If none of the format's metrics has a value, the line says why instead.

| In braces | Meaning |
| --- | --- |
| {status_metrics} | The clean mean of the last 10 s, or `–`. Formats like `{{hr:.1f}}` and `{{alpha:.0%}}` work. |
| `class`, `p.CLASS` | An attached decoder's newest class, and the probability of one. |
| `contact`, `state`, `session` | Like `3/4`, `streaming` and `default`. |
| `origin` | `live`, `simulated` or `replayed`. |

## Providers

A provider alone, as in `--model gemini`, means its default model. With no model chosen, the first provider here that
has a key is taken. Ollama needs a key only at an https address. No hosted provider has been called in testing.

{providers}
## Keys of a target

A target is a table under `[stim.targets.NAME]`. Each software back end ({software}) is also a target of
the same name, and needs no arm. Hardware needs `allow_hardware` and an arm. Read [Safety](safety.md) first.

```toml
[stim]
allow_hardware = true

[stim.targets.tacs]
backend = "tes"
port = "/dev/ttyUSB1"
max_intensity = 2.0
check_signal = false
templates.fire = "GO {{intensity}} {{duration_ms}}\\n"
templates.stop = "STOP\\n"
```

{target}
### Back ends

Every target takes the parameter `label`. A number must be finite and not negative.

{backends}
### Ceilings

Ceilings hold across all clients, and no command can raise one. A parameter over its ceiling is refused, never lowered.

| Key | Meaning |
| --- | --- |
| `max_rate` | The most pulses a second. |
| `max_pulses`, `max_charge` | The budget of one arm. Charge is the full current times the duration, in mC. |
| `max_daily_pulses`, `max_daily_charge`, `max_daily_seconds` | The dose of any 24 hours, for the target's device. |
| `max_NAME` | The most for the parameter `NAME`. Every number in a template needs one. |

`tms` must set `max_intensity`, in percent of the stimulator's output, and `tes` must set it in mA.

{ceilings}
### Templates

A pulse sends `set_intensity`, if there is one, and then `fire`. `stop` puts the device at rest, and has no
parameters. A field is `{{name}}`, or has a format such as `{{name:.1f}}`, `{{name:03d}}` or `{{name:02X}}`. Each
character is one byte, so `"\\u00ff"` sends 255.

- A value that its format would round is refused, so that what was checked is what is sent.
- A digit, a point or another field may not directly follow a field, nor may a digit come right before one.
- `{{label}}` takes up to 64 letters, digits, `_`, `.` and `-`.
- `tes` needs `{{intensity}}`, a `stop`, and a `{{duration_ms}}` in `fire` that the device itself enforces, since
  a killed daemon can send nothing.

## Environment

The daemon keeps the environment that it began with, so run `neuro daemon stop` after a change.

| Variable | Meaning |
| --- | --- |
| `NEURO_HOME` | The folder that holds all state. Each home has its own daemon. |
| `NEURO_SESSION` | The session, in place of `-s`. |
| `NEURO_SOURCE`, `NEURO_SUBJECT` | As the keys `source` and `subject`. |
| `NEURO_LOOKUP_TIME` | The least time that the companion allows each look-up, like `10s`. |
| `NEURO_DEBUG` | 1 adds the traceback to an error. |
| `NAME_API_KEY` | A provider's key, like `ANTHROPIC_API_KEY`. It wins over one kept by `neuro key`. |
| `GOOGLE_API_KEY` | Gemini's key. It wins over `GEMINI_API_KEY`. |
| `SERVER_API_KEY` | The key for a server that is named as `openai/NAME` with an address. |
| `NAME_BASE_URL`, `OLLAMA_HOST` | A provider's address, like `OPENAI_BASE_URL`. |
| {emotiv} | Emotiv's credentials. They win over those kept by `neuro key`. |
| `HF_HUB_CACHE`, `HUGGINGFACE_HUB_CACHE`, `HF_HOME`, `XDG_CACHE_HOME` | Where the search model may already be. |
| `VISUAL`, `EDITOR` | The editor for `memory edit`. |
| `DBUS_SESSION_BUS_ADDRESS`, `XDG_RUNTIME_DIR` | Where notifications go on Linux. |
| `DISPLAY`, `WAYLAND_DISPLAY`, `SSH_CONNECTION` | Whether `monitor` opens a browser. |
| `NO_COLOR`, `COLUMNS`, `LINES`, `TERM` | How the readable form is drawn. |
| `PAGER`, `LESS` | The pager for the manual, and its options. |
| `TZ` | The time zone, also for a file that stores local time with no zone. |
| `OPENBLAS_NUM_THREADS` | The threads for linear algebra: 1 unless set. |

neuro sets these for the commands that it runs:

| Variable | Meaning |
| --- | --- |
| `NEURO_RECORD` | For `when --exec`: the record as JSON, without `channels`. |
| `NEURO_FIELD` | For `when --exec`: each plain field, and each in the condition, like `NEURO_TP9_ALPHA`. |
| `NEURO_HOME`, `NEURO_SESSION` | For an attached pipeline: its home and session. |
| `NEURO_LOOP_BEGAN` | For both of those: when their loop began, so that a disarm stops it. |
| `NEURO_RECIPES` | For a recipe: the folder of the recipes. |
| `NEURO_BY_AGENT` | For a command that the companion runs. Commands that only a person may give then refuse. |

## Protocol files

A [protocol](protocols.md) is a TOML file of up to 512 KiB, with up to {steps:,} steps and {hours:g} hours. For
several in one file, begin each with `[[protocol]]` and its steps with `[[protocol.step]]`. A `category` at the top
then covers them all. Times are durations, and a list of one item needs no brackets.

{protocol}
## Study files

A [study](studies.md) is described by its `{study_file}`, with up to {people:,} people and {visits:,} visits. The first
enrolment fixes every key but these: {may_change}.

{study}"""
WORDS = {str: "text", int: "integer", float: "number", bool: "true or false", list: "list", dict: "table"}
PULSES = {
    "log": "A line in the log. It takes any of the other back ends' parameters.",
    "lsl": "The text `LABEL:VALUE` on an LSL stream of type `Markers`.",
    "brainflow_marker": "`value` in the board's marker channel. It comes back as a label by `device`.",
    "sound": "A 2 ms `click`, or `pink` noise with 5 ms edges. `volume` is the peak as a share of full scale.",
    "serial_ttl": "The byte `value`, then a 0 after `duration_ms`.",
} | dict.fromkeys(
    ("tms", "tes", "template_serial"), "Your templates, filled in with the parameters that they name."
)


def kind(types: Any, default: Any = None) -> str:
    """With its default, unless that is empty."""
    if isinstance(types, tuple):
        types = (
            "duration" if types == (str, int, float) else " or ".join(WORDS[t] for t in types if t is not int)
        )
    words = WORDS.get(types, types)
    is_empty = not default and default is not False
    return words if is_empty else f"{words}, by default `{json.dumps(default)}`"


def assigned(values: dict[str, Any], prefix: str = "") -> str:
    return spelt(f"{prefix}{key} = {json.dumps(value)}" for key, value in values.items() if value is not None)


def target_keys() -> str:
    defaults = vars(targets.Target("", "")) | {"baudrate": DEFAULT_BAUDRATE, "share": False}
    types = targets._RULES | {key: each for own in targets._OPTIONS.values() for key, each in own.items()}
    kinds = {
        key: kind("duration" if key in targets._DURATIONS else types[key], defaults.get(key)) for key in types
    }
    return fields_table("Key", kinds, entries(targets.Target.__doc__))


def backends() -> str:
    rows = [
        (
            f"`{name}`",
            PULSES[name],
            assigned(pulses._ACCEPTED.get(name, {})),
            spelt(own),
            f"{targets._DEFAULT_BLANKING[name] * 1000:g} ms" if name in targets._DEFAULT_BLANKING else "",
        )
        for name, own in targets._OPTIONS.items()
    ]
    return table(("Back end", "A pulse", "Parameters", "Its own keys", "Blanking"), rows)


def ceilings() -> str:
    rows = [
        (f"`{name}`", assigned(usual, "max_"), assigned(targets._ABSOLUTE_CEILINGS.get(name, {}), "max_"))
        for name, usual in targets._DEFAULT_CEILINGS.items()
        if usual
    ]
    return table(("Back end", "Defaults", "The most that may be set"), rows)


def limits(*annotations: Any) -> Iterator[str]:
    """What the types and validators in an annotation say of themselves, the most specific last."""
    for each in annotations:
        if check := getattr(each, "func", None):
            yield from filter(None, [check.__doc__])
        elif get_origin(each) is dict or each is Any:
            yield "table"
        elif get_origin(each) in (list, tuple):
            *_, item = limits(get_args(each)[0])
            yield "list of tables" if item == "table" else f"list, each {item}"
        elif each is bool or (isinstance(each, type) and issubclass(each, BaseModel)):
            yield WORDS.get(each, "table")
        else:
            yield from limits(*get_args(each))


def protocol_keys() -> Iterator[str]:
    inner = {"A step": schema._Step, "A group": schema._Group}
    inner |= {f"`{key}`": model for key, model in schema._INNER.items() if model not in inner.values()}
    for title, model in {"A protocol": schema._Protocol, **inner}.items():
        kinds = {}
        for name, field in zip(model.names(), model.model_fields.values(), strict=True):
            *_, words = limits(field.annotation, *field.metadata)
            kinds[name] = f"{words}, required" if field.is_required() else kind(words, field.default)
        yield from (
            f"### {title}\n",
            summary(model.__doc__) + "\n",
            fields_table("Key", kinds, entries(model.__doc__)),
        )


def study_keys() -> Iterator[str]:
    for title, shape in (("", design.Design), ("[outcome]", design.Outcome), ("[arms.NAME]", design.Arm)):
        if title:
            yield from (f"### `{title}`\n", summary(shape.__doc__) + "\n")
        usual = vars(shape())
        kinds = {
            key: "table" if is_dataclass(each) else kind(type(each), each) for key, each in usual.items()
        }
        yield fields_table("Key", kinds, entries(shape.__doc__))


def reference() -> str:
    settings = [
        (f"`{name}`", kind(types, usual), text) for name, (types, usual, text) in config.SETTINGS.items()
    ]
    providers = [
        (f"`{name}`", f"`{name.upper()}_API_KEY`", f"`{each.default_model}`", f"{each.window:,}")
        for name, each in PROVIDERS.items()
    ]
    return TEXT.format(
        keys=table(("Key", "Kind", "Meaning"), settings),
        status_metrics=spelt(AMBIENT_KEYS),
        providers=table(("Provider", "Key", "Default model", "Window in tokens"), providers),
        software=spelt(targets.SOFTWARE),
        target=target_keys(),
        backends=backends(),
        ceilings=ceilings(),
        emotiv=spelt(keys.variables("emotiv")),
        steps=schema.MAX_STEPS,
        hours=schema.MAX_SECONDS / 3600,
        protocol="\n".join(protocol_keys()),
        study_file=design.FILE,
        people=design.MAX_PEOPLE,
        visits=design.MAX_VISITS,
        may_change=spelt(design.MAY_CHANGE),
        study="\n".join(study_keys()),
    )


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
