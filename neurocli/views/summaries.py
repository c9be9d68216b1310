"""Records that describe something whole: a session, a file, the daemon."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from typing import Any

from rich.console import Group, RenderableType
from rich.text import Text

from neurocli.records.durations import format_duration
from neurocli.records.types import Record, is_number
from neurocli.views.decoders import score_page
from neurocli.views.feedback import baseline_summary, reset_summary
from neurocli.views.metrics import band_styles, bar_rows
from neurocli.views.processors import PROCESSOR_STYLES, processor_line
from neurocli.views.sessions import export_summary, imported_line, upgraded_line
from neurocli.views.setup import key_line, monitor_text, training_line
from neurocli.views.signals import decision_line, erp_page, phase_score_page, psd_view
from neurocli.views.stim import arm_text, stim_status
from neurocli.views.text import (
    STATE_STYLES,
    column_table,
    date,
    fact_table,
    plain,
    short_path,
    size,
    stream_summary,
)

_BAR_WIDTH = 14
_CHANNELS_NAMED = 16
_QUALITY_STYLES = {"good": "green", "noisy": "yellow"}


# The part of `status` that shows scores, heart and signal quality, in few enough lines for 80 × 24.


def reading_rows(metrics: Record, quality: Record) -> Iterator[tuple[str, Any]]:
    bars = dict(bar_rows(metrics, _BAR_WIDTH))
    left = [(key, bars.pop(key)) for key in band_styles(metrics) if key in bars]
    right = list(bars.items())
    for band, score in zip_longest(left, right):
        name, drawn = band or ("", Text(" " * (_BAR_WIDTH + 5)))
        yield name, Text.assemble(drawn, plain(f"   {score[0]:<15}", "dim"), score[1]) if score else drawn
    if metrics.get("artifact"):
        yield "artefact", plain("no channel is clean just now", "yellow")
    elif "alpha" in (metrics.get("spoiled") or ()):
        yield "artefact", plain("it spoils the bands just now", "yellow")
    if is_number(rate := metrics.get("hr")):
        spread = f", RMSSD {metrics['rmssd']:.0f} ms" if is_number(metrics.get("rmssd")) else ""
        yield "heart", f"{rate:.0f} bpm{spread}"
    states = {
        name: str(channel.get("state"))
        for name, channel in (quality.get("channels") or {}).items()
        if isinstance(channel, dict)
    }
    if states := states or dict(metrics.get("bad") or {}):
        yield "quality", _channel_states(states)


def _channel_states(states: dict[str, str]) -> Text:
    """Channels by state, the faulty first. A long list is cut to its count and first names."""
    groups = []
    counts = Counter(states.values())
    most = _CHANNELS_NAMED if len(states) <= _CHANNELS_NAMED else _CHANNELS_NAMED // len(counts)
    for state in sorted(counts, key=lambda state: state == "good"):
        names = [name for name in states if states[name] == state]
        listed = " ".join(names[:most]) + (f" … ({len(names)})" if len(names) > most else "")
        groups.append(Text.assemble(plain(f"{state}: ", _QUALITY_STYLES.get(state, "red")), plain(listed)))
    return Text("  ").join(groups)


def pipeline_rows(processors: Iterable[Record]) -> Iterator[tuple[str, Any]]:
    shown = [
        plain(f"{one['name']} ({one['state']})", PROCESSOR_STYLES.get(one["state"], ""))
        for one in processors
        if one.get("command") or one["state"] == "disabled"
    ]
    if shown:
        yield "attached", Text(", ").join(shown)


def _status(status: Record) -> RenderableType:
    state = status["state"]
    kind = "live" if status.get("live") else "simulated" if status.get("simulated") else "replayed"
    headline = plain(f"● {state}", STATE_STYLES.get(state, "dim"))
    if status.get("reason"):
        headline.append(plain(f": {status['reason']}"))
    rows: list[tuple[str, Any]] = [(status["session"], headline)]
    if "streams" in status:
        rows.append(
            ("source", f"{status['source']} ({kind}), for {format_duration(time.time() - status['started'])}")
        )
        rows += [(name, stream_summary(info)) for name, info in status["streams"].items()]
    ratio = status.get("throughput_ratio")
    rows += [
        ("subject", status.get("subject")),
        ("player", _player(status["player"]) if status.get("player") and kind == "replayed" else None),
        ("throughput", f"{ratio:.0%} of the expected samples" if ratio else None),
        *reading_rows(status.get("metrics") or {}, status.get("quality") or {}),
        *(("decision", decision_line(one)) for one in status.get("decisions", ())),
        *pipeline_rows(status.get("processors", ())),
        *(("stim", arm_text(arm)) for arm in (status.get("stim") or {}).get("arms", ())),
        ("recording", recorded_text(status["recording"]) if status.get("recording") else None),
        *(("warning", plain(text, "yellow")) for text in status.get("warnings", ())),
        ("interrupted", _waiting(status["interrupted"]) if status.get("interrupted") else None),
        ("last error", plain(status["last_error"], "red") if status.get("last_error") else None),
    ]
    return fact_table(rows)


def _waiting(count: int) -> Text:
    return plain(f"{count} recording(s); finish them with: neuro recover", "yellow")


def _player(player: Record) -> str:
    of = f" of {format_duration(player['duration'])}" if player["duration"] else ""
    speed = f"{player['speed']:g}×" if player["speed"] else "full speed"
    return f"at {format_duration(player['position'])}{of}, {speed}{', looping' if player['loop'] else ''}"


def recorded_text(recorded: Record) -> Text:
    facts = [format_duration(recorded["duration"]), f"{recorded['labels']} label(s)"]
    facts += [f"{recorded['gaps']} gap(s)"] if recorded["gaps"] else []
    facts += [size(recorded["bytes"])] if "bytes" in recorded else []
    return Text.assemble(plain(short_path(recorded["path"]), "bold"), f" ({', '.join(facts)})")


def _recorded(recorded: Record) -> RenderableType:
    line = Text.assemble("Recording to " if recorded["active"] else "Saved ", recorded_text(recorded))
    return Text("\n").join([line, *(plain(text, "yellow") for text in recorded.get("warnings", ()))])


def _interrupted(waiting: Record) -> RenderableType:
    into = "" if waiting["path"] == waiting["capture"] else f" → {waiting['path']}"
    return plain(f"{waiting['capture']}{into} ({size(waiting['bytes'])}, until {date(waiting['modified'])})")


def _recovered(recovered: Record) -> RenderableType:
    if recovered["outcome"] == "empty":
        return plain(f"Nothing had been recorded to {recovered['path']}.")
    verb = "Recovered " if recovered["outcome"] == "recovered" else "Already whole: "
    return Text.assemble(verb, recorded_text(recovered))


def _recording(file: Record) -> RenderableType:
    rows: list[tuple[str, Any]] = [("file", plain(file["path"], "bold")), ("format", file["format"])]
    rows += [(key, file.get(key)) for key in ("subject", "task", "run")]
    rows += [("start", date(file["start"])), ("duration", format_duration(file["duration"]))]
    for name, stream in file["streams"].items():
        measured = f", measured at {stream['measured_rate']:g} Hz" if stream["measured_rate"] else ""
        rows += [
            (name, stream_summary(stream)),
            ("", plain(f"{stream['samples']:,} samples{measured}", "dim")),
        ]
    rows += [("labels", file["labels"]), ("gaps", file["gaps"]), *file["records"].items()]
    return fact_table([*rows, *(("warning", plain(text, "yellow")) for text in file["warnings"])])


def _exported(exported: Record) -> RenderableType:
    rows: list[tuple[str, Any]] = [("saved", recorded_text(exported)), ("format", exported["format"])]
    rows += [("with", plain(path)) for path in exported["files"] if path != exported["path"]]
    return fact_table([*rows, *(("warning", plain(text, "yellow")) for text in exported["warnings"])])


def _daemon(daemon: Record) -> RenderableType:
    if not daemon["running"]:
        return Text("The daemon has stopped." if daemon["pid"] else "The daemon is not running.")
    return fact_table(
        [
            ("daemon", f"pid {daemon['pid']}, neuro {daemon['version']}, since {date(daemon['started'])}"),
            ("sessions", ", ".join(daemon["sessions"]) or "none"),
            ("recording", ", ".join(daemon["recording"]) or None),
            ("socket", daemon["socket"]),
            ("log", daemon["log"]),
        ]
    )


def _published(counts: Record) -> RenderableType:
    return plain(
        f"Published {counts['published']} record(s) via {counts['via']}; dropped {counts['dropped']}."
    )


SUMMARIES: dict[str, Callable[[Record], RenderableType]] = {
    "status": _status,
    "stim_status": stim_status,
    "monitor": monitor_text,
    "recorded": _recorded,
    "interrupted": _interrupted,
    "recovered": _recovered,
    "recording": _recording,
    "exported": _exported,
    "imported": imported_line,
    "remeasured": upgraded_line,
    "upgraded": upgraded_line,
    "catalogue_exported": export_summary,
    "daemon": _daemon,
    "key": key_line,
    "training": training_line,
    "psd": psd_view,
    "erp": erp_page,
    "phase_score": phase_score_page,
    "decoder_score": score_page,
    "decoder_deleted": lambda record: plain(f"Deleted the decoder {record['name']}"),
    "baseline": baseline_summary,
    "baseline_reset": reset_summary,
    "published": _published,
    "processor": processor_line,
}


def device_table(devices: list[Record]) -> RenderableType:
    takes = {"serial_port": ":PORT", "ip_address": ":ADDRESS", "file": ":FILE", "name": ":NAME"}
    rows = [
        (
            device["name"] + takes.get(device["option"], ""),
            device["id"],
            f"{len(device['channels'])} × {device['rate']} Hz" if device["channels"] else None,
            " ".join(device["channels"][:4]) + (" …" if len(device["channels"]) > 4 else ""),
        )
        for device in devices
        if not device.get("plugged")
    ]
    here = [(device["name"], device["description"]) for device in devices if device.get("plugged")]
    plugged = (
        column_table(("plugged in or in range", ""), here)
        if here
        else plain("No USB serial device is plugged in, and no Muse was heard.", "dim")
    )
    return Group(column_table(("neuro start …", "id", "EEG", "channels"), rows), Text(), plugged)
