"""Writes docs/records.md from the classes in neurocli/records. Run it with: make docs"""

import re
import sys
from collections.abc import Iterator
from inspect import getsource
from typing import Any, get_args, is_typeddict

from glossary import DOCS, fields_table, spelt, summary, values_table
from write_schema import Schema, class_statements, described, meanings, printed_shapes

from neurocli.errors import NeuroError
from neurocli.records.types import Stamp, names_of
from neurocli.stim import Refusal

PAGE = DOCS / "records.md"
INTRODUCTION = """\
# Records

`make docs` writes this page from the classes in `neurocli/records`. Edit their docstrings, not the page.

A pipe, the daemon's socket and a recording all carry the same JSON Lines: one object a line, each with a
`type`. So `neuro stream > x.jsonl` makes a valid recording. Readers pass over types and fields that they do
not know, and take less complete records than neuro writes. This is all that another program needs to feed a stage:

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
  `pipefail` is not needed.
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
tables, `?` marks a field that is not always there, and where the fields of a row differ in kind, semicolons part their
kinds. Lengths of time are in seconds, dates such as `start` and `time` are Unix times, and a share runs from 0 to 1.

{common}
Within one `sid`, the samples' `t` and `n` only rise. From `batch`, records have no `rx`, but have these:

| Field | Meaning |
| --- | --- |
| `file` | The path as it was given or found. |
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
fields flattened, as in `O1.alpha` and `missing.alpha`.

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
## Limits of records

| What | Limit |
| --- | --- |
| A line | 64 MiB |
| A stream | 1,024 channels, at 0.001 to 100,000 Hz |
| A label | 10,000 characters |
| A session's or subject's name | 64 letters, digits, `_`, `-` and `.` |
| `--speed` | 0.001 to 100,000, or `max` |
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
    codes = {"refusals": Refusal.__doc__, "errors": NeuroError.__doc__}
    parts.append(ENDING.format(**{name: values_table(text, "", "Code") for name, text in codes.items()}))
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
