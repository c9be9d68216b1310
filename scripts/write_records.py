"""Writes docs/records.md from the classes in neurocli/records. Run it with: make docs"""

import re
import sys
from collections.abc import Iterator
from inspect import getsource
from typing import Any, get_args, is_typeddict

from glossary import DOCS, fields_table, spelt, summary, table, values_table
from write_schema import Schema, class_statements, described, meanings, printed_shapes

from neurocli.bridges import neuroskill
from neurocli.errors import NeuroError
from neurocli.formats.binary import FORMATS
from neurocli.records.types import Stamp, names_of
from neurocli.stim import Refusal

PAGE = DOCS / "records.md"
INTRODUCTION = """\
# Records

`make docs` writes this page from the classes in `neurocli/records`. Edit their docstrings, not the page.

A pipe, the daemon's socket and a recording all carry the same JSON Lines: one object a line, each with a
`type`. So `neuro stream > x.jsonl` makes a valid recording. Readers ignore types and fields that they do
not know, and need fewer fields than neuro writes. This is all that another program needs to feed a stage:

```json
{"type":"header","streams":{"eeg":{"rate":256,"channels":["O1"]}}}
{"type":"eeg","t":0.0,"data":[[1.5,2.0,null,0.5]]}
```

`neuro schema` prints the same reference as a JSON Schema, and `neuro schema TYPE` that of one type.

## Conventions

- **Output** is strict JSON Lines, flushed at each record, or a readable view on a terminal. `--json` and
  `--text` force either. Progress and messages go to stderr.
- **Input.** A stage reads its `FILE` argument at full speed; else stdin, if that is a pipe or a file; else the
  session. A pipe that closes empty is an error.
- **Passing on.** A stage passes on the header and every record that it does not consume. With `--pass` it passes
  those on too, except what would then count twice: the EEG that `filter` replaces, and consumed `trigger` and `stim`
  records. So select the type that you want: `jq -c --unbuffered 'select(.type == "metrics") | .alpha'`.
- **Errors** are a line with the cause and a line with what to do; `NEURO_DEBUG=1` adds the traceback. A failing
  command also writes an `error` record to a piped stdout. The stages after it fail with the same status, so
  `pipefail` is needed only to notice that some of a `batch`'s files failed.
- **Broken lines** are errors that give the line's number. A last line that was cut short is only a warning.
- **An option given twice** is refused, unless it takes several values, as `--notch`, `--only` and `--pick` do.
- **Text.** Records are UTF-8. Other text, such as settings, protocols, tables and labels on stdin, is read by its
  byte-order mark, else as UTF-8, else as Windows-1252.
- **Durations** are written like `2`, `250ms`, `10m`, `1h30m` or `7d`.

## Exit status

| Status | Meaning |
| --- | --- |
| 0 | Done. Also when the reader closes the pipe, and when a signal ends `record`, which finishes its file. |
| 1 | The command failed, or its input was bad. |
| 2 | Wrong usage, including a bad condition or a misspelt field. |
| 3 | There is no session or device, or the daemon died. |
| 4 | A pulse, or something else that could do harm, was refused. |
| 130, 143 | It was ended by Ctrl-C or SIGTERM. |

## Common fields

Any record that belongs to a signal may have these fields, and the later tables do not explain them again. In all the
tables, `?` marks a field that is not always there. Where the fields of a row differ in kind, their kinds are listed in
order, between semicolons. Lengths of time are in seconds, dates such as `start` and `time` are Unix times, and a share
runs from 0 to 1.

{common}
Within one `sid`, the samples' `t` and `n` only rise. From `batch`, records have no `rx`, but have these:

| Field | Meaning |
| --- | --- |
| `file` | The path as it was given or found. A zip's member is like `study.zip/p01_rest.edf`. |
| `subject`, `task`, `run`, `ses` | From `--name`; else the recording's header; else its BIDS name; else null. |
| `arm`, `group` | From `--name`; else the `participants.tsv` of a BIDS tree; else they are absent. |
| Any other field of `--name` | From the file's name. |

## Blocks

A timer, a protocol and `calibrate` label a block as it begins, with its planned `duration`. If it ends sooner, a later
label has `"context": {"ends": TEXT}`, which the daemon writes if the command was killed. The history, exports, plots,
`inspect` and `metrics --by label` take the block to end there. JSON Lines keeps both labels as they were written.
"""
ENDING = """\
## Exported columns

`export` writes samples to a table as `time`, the channels and `label`. Other records get a row each, with nested
fields flattened, as in `O1.alpha` and `missing.alpha`. When a table of samples in this form is read back, its labels
keep their exact text, even `0` or `007`.

| Column | Meaning |
| --- | --- |
| `time` | The data clock. It jumps at a gap, and `BAD_gap` is on the last row before that. |
| `label` | The events of that row, joined by a bar between spaces. A bar within a label is doubled. |
| `label_duration` | If any label has a duration: the seconds, joined in the same way. |
| `label_t` | In a table of records, an event goes on the next row, and this is its own time. |
| `label`, `epoch`, `channel`, `time`, `uv` | A table of epochs has a row for each sample, in µV. |

## Null reasons

A metric that cannot be measured is null, and `missing` says why. These are the reasons for a channel:

| Reason | Meaning |
| --- | --- |
| `flat` | It spans less than 0.5 µV in the window, apart from hum. |
| `railed` | 2% of its samples are at the device's limits, or it spans over 200 µV and 5% are at its own extremes. |
| `samples missing` | It has a null sample in the window. |
| `stalled` | Its samples have stopped arriving. |
| `blanked for stimulation` | Blanking around pulses has left less than a quarter of the window. |
| `not sent yet`, `stale` | Emotiv has sent no scores for 15 s, or no bands for 2 s. |
| `inactive`, `no signal` | Emotiv's Cortex gave no usable value. |
| `poor contact` | That Emotiv sensor is not good; for a score, fewer than half are. |

Other reasons are given in words: the montage lacks the metric's electrodes, the window is too short for it, its band
is above the Nyquist frequency, or there is no clear pulse.

## Refusals

A `stim` record that is not `ok` has one of these as its `code`. [Safety](safety.md) gives the rules.

{refusals}
## Error codes

Every `error` has a stable `code`, and its `message` and `hint` say what to do. These are the codes that a script is
most likely to act on.

{errors}
## File formats

`neuro inspect` names the format of a file. [Files](files.md) says how each is read and tested. These are the
text formats:

| Written by | `format` | Its labels come from |
| --- | --- | --- |
| muselsl | `muselsl` | `Marker…`, even if that column begins part of the way through |
| Mind Monitor | `mind-monitor` | `Elements` |
| Muse Lab | `muse-lab` | `note` |
| OpenBCI GUI | `openbci-gui` | `Marker Channel` |
| A Cyton's SD card | `openbci-sd` | It has none |
| BrainFlow | `brainflow` | The marker column, and any columns added at the end |
| EmotivPRO | `emotivpro` | `MarkerValueInt` and `EEG.MarkerHardware` |
| Neurosity, Enobio | `neurosity`, `enobio` | The marker column |
| Unicorn | `unicorn` | `TRIG` |
| OpenViBE | `openvibe` | `Event Id`, with its date and duration |
| Any other program | `csv`, `parquet` | `label`, `marker`, `event`, `trigger`, `note` and the like |

In the binary formats below, samples under `BAD_gap` or `BAD_ACQ_SKIP` are read as a gap. An EDF or BDF from neuro has
its time zone in its recording field, as in `neuro UTC+0100`; `neuro` alone means UTC.

{formats}
## NeuroSkill API

This is the API of [`neuro serve`](integrations.md#neuroskill). Send `{{"command": NAME, …}}` by WebSocket or `POST /`.
The reply has `command` and `ok`, and on failure `error` and `code`. Another user without the token gets 403 with
`needs-token`. A range is `start_utc` and `end_utc` in Unix seconds, and a pair of ranges has the prefixes `a_` and
`b_`. The exact range of a listed session means that session alone, and any other range pools all that it covers.

{commands}
Every WebSocket client gets these events. Those of a replay are dated by when they are played.

{events}
These fields are additions, or differ from NeuroSkill's own:

{fields}
## Limits

| What | Limit |
| --- | --- |
| A line | 64 MiB |
| A stream | 1,024 channels, at 0.001 to 100,000 Hz |
| A label | 10,000 characters |
| A session's or subject's name | 64 letters, digits, `_`, `-` and `.` |
| `--speed` | 0.001 to 100,000, or `max` |
| A session's past, for `stream --last` | 60 s of signal (at most 384 MiB), and 50,000 events |
| A slow reader | It loses samples once 5 s or 32 MiB behind, and is cut off once 10,000 events behind |
| A text file | 2,048 columns, and 256 KiB a line |
| A gzip or zip file of text | It may unpack to 64 GiB, and past 16 MiB to 250 times its size |
| An export | 16,384 columns in a table, and 32 different layouts of rate and channels |
| A plot's channels | 32 traces or 16 ERP channels, spread over the montage unless you `--pick` them |
| The rest of a plot | 8 ERP labels, 14 nights, 24 metrics, and 20,000 events of each type |
| A turn of the companion | 16 rounds of 8 tool calls, and the same call 3 times running |
| A message to `serve` | 256 KiB, and 1 MiB for a WebSocket reply. `k` is at most 100, or 20 in the graph |
| Clients of `serve` | 64 WebSockets, each with 2 MiB of unread events, after which it loses the oldest |
| Work for `serve` | 16 requests of each command, and 3 maps of 300 s each. More get `busy`. It keeps the last 32 maps |
"""
HEADINGS = {  # by the comment above the classes; no other page has these, so `neuro help` can tell them apart
    "Signal and events": "Records of signals",
    "Sessions": "Records of sessions",
    "Measuring": "Records of measurements",
    "Decoders": "Records of decoders",
    "Stimulation": "Records of stimulation",
    "Files and recordings": "Records of files",
    "The history": "Records of the history",
    "Search": "Records of searches",
    "Protocols and feedback": "Records of protocols and feedback",
    "Studies": "Records of studies",
    "The companion": "Records of the companion",
    "The program itself": "Records of the program",
}
WORDS = {"string": "text", "boolean": "true or false"}


def kind(schema: Schema) -> str:
    if "const" in schema:
        return f"`{schema['const']}`"
    if "enum" in schema:
        return ", ".join("null" if value is None else f"`{value}`" for value in schema["enum"])
    types = schema.get("type", "any")
    return " or ".join(one_kind(each, schema) for each in ([types] if isinstance(types, str) else types))


def one_kind(name: str, schema: Schema) -> str:
    if name == "array":
        return "pair" if schema.get("maxItems") == 2 else "list"
    return "share" if name == "number" and schema.get("maximum") == 1 else WORDS.get(name, name)


def fields(shape: Any) -> str:
    common = {} if shape is Stamp else meanings(Stamp)
    own = {names: text for names, text in meanings(shape).items() if text not in common.values()}
    explained = {name for names in own for name in names}
    is_placed = len(own) < len(meanings(shape))
    kinds = {
        name: kind(schema)
        for name, schema in described(shape)["properties"].items()
        if name in explained or not (name == "type" or (is_placed and name in Stamp.__annotations__))
    }
    parts = [
        fields_table("Field", kinds, own, lambda name: f"`{name}`" + "?" * (name in shape.__optional_keys__))
    ]
    parts += [values_table(shape.__doc__, name, f"Value of `{name}`") for name in kinds]
    for name in kinds:
        for inner in nested(shape.__annotations__[name]):
            parts += [f"In `{name}`: {summary(inner.__doc__)}\n", fields(inner)]
    return "\n".join(filter(None, parts))


def nested(annotation: Any) -> Iterator[Any]:
    if is_typeddict(annotation):
        yield annotation
    for argument in get_args(annotation):
        yield from nested(argument)


def subject(shape: Any) -> str:
    line = class_statements(shape.__module__)[shape.__name__].lineno
    above = "\n".join(getsource(sys.modules[shape.__module__]).splitlines()[:line])
    return re.findall(r"^# (.+)\n\n\n", above, re.M)[-1]


def reference() -> str:
    grouped: dict[str, list[Any]] = {comment: [] for comment in HEADINGS}
    for shape in dict.fromkeys(printed_shapes().values()):
        grouped[subject(shape)].append(shape)
    parts = [INTRODUCTION.replace("{common}", fields(Stamp))]
    for comment, shapes in grouped.items():
        parts.append(f"## {HEADINGS[comment]}\n")
        for shape in shapes:
            if not shape.__doc__:
                raise ValueError(f"{shape.__name__} needs a docstring that says what writes it")
            parts += [f"### {spelt(names_of(shape))}\n", summary(shape.__doc__) + "\n", fields(shape)]
    formats = [(one.title, f"`{one.name}`", spelt(one.suffixes + one.sides)) for one in FORMATS if one.reader]
    ending = ENDING.format(
        refusals=values_table(Refusal.__doc__, "", "Code"),
        errors=values_table(NeuroError.__doc__, "", "Code"),
        formats=table(("Binary format", "`format`", "Suffixes of its files"), formats),
        commands=values_table(neuroskill.__doc__, "command", "Command"),
        events=values_table(neuroskill.__doc__, "event", "Event"),
        fields=values_table(neuroskill.__doc__, "field", "In a reply"),
    )
    return "\n".join([*parts, ending])


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
