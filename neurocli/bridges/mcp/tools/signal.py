"""Filters, samples and measures of the last seconds."""

import math
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from neurocli.api import recent
from neurocli.bridges.mcp.shapes import Numbers, Object, reply
from neurocli.bridges.mcp.state import State
from neurocli.bridges.mcp.tool import Session, tool
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.records.formulas import without_unvalidated
from neurocli.records.types import Header, Record
from neurocli.stages.filter import Filter

_MOST_VALUES = 3600  # as many as fit in a reply
Seconds = Annotated[float, Field(ge=0.5, le=60, description="How far back from now.")]
Channels = Annotated[list[str] | None, Field(min_length=1, description="Only these, in this order.")]
Filtered = Annotated[bool, Field(description="Through the filters of set_filters, if there are any.")]
MaxSamples = Annotated[
    int, Field(ge=0, le=_MOST_VALUES, description="For each channel; 0 gives only the sizes.")
]
_WINDOW = {"t": float, "seconds": float, "filtered": bool, "bad": dict[str, str]}
Samples = reply("Samples", **_WINDOW, rate=float, channels=list[str], data=list[Numbers], std=Numbers)
Filters = reply("Filters", filter=Object | None)


def window_of(
    state: State,
    session: str | None,
    seconds: float,
    filtered: bool,
    channels: list[str] | None,
    end: float | None = None,
) -> recent.Window:
    filters = state.filters.get(recent.running_status(session)["sid"]) if filtered else None
    return recent.window(session, seconds, filters, channels, end)


def _about(window: recent.Window) -> Record:
    return {
        "t": window.t,
        "seconds": window.seconds,
        "filtered": "filter" in window.header,
        "bad": window.bad,
    }


def samples_of(window: recent.Window, most: int) -> Record:
    """Runs of samples are averaged rather than skipped, which would turn fast waves into slow ones."""
    count, length = window.samples.shape
    step = math.ceil(length / max(1, min(most, _MOST_VALUES // count)))
    data = window.samples[:, : length // step * step].reshape(count, -1, step).mean(2).round(2)
    cut = {"cut": [f"data: each value is the mean of {step} samples"]} if step > 1 and most else {}
    sizes = {"std": window.samples.std(1), "peak_to_peak": np.ptp(window.samples, axis=1)}
    given = {"rate": window.rate / (step if most else 1), "data": data.tolist() if most else []}
    about = {**_about(window), "unit": "uV", "channels": window.channels}
    return {**about, **{name: size.tolist() for name, size in sizes.items()}, **given, **cut}


@tool("adds", Filters)
def set_filters(
    state: State,
    highpass: Annotated[float | None, Field(description="In Hz; null for none.")] = 1.0,
    lowpass: Annotated[float | None, Field(description="In Hz; null for none.")] = 40.0,
    notch: Annotated[list[float] | None, Field(max_length=8, description="In Hz, like [50, 100].")] = None,
    order: Annotated[int, Field(ge=1, le=12)] = 4,
    reference: Literal["average"] | list[str] | None = None,
    session: Session = None,
) -> Record:
    """Choose the causal filters through which this server reads a session. Recordings stay raw."""
    if not (highpass or lowpass or notch or reference):
        raise UsageError("usage", "that is no filter at all", "Use clear_filters.")
    status = recent.running_status(session)
    settings = Filter(None, highpass, lowpass, notch, order, reference)
    header: Header = {"type": "header", "streams": status.get("streams", {})}
    described = settings.start(header)["filter"]
    state.filters[status["sid"]] = settings
    return {"filter": described}


@tool("adds", Filters)
def clear_filters(state: State, session: Session = None) -> Record:
    """Read the raw signal again."""
    state.filters.pop(recent.running_status(session)["sid"], None)
    return {"filter": None}


@tool("reads", Samples)
def read_window(
    state: State,
    seconds: Annotated[float, Field(gt=0, le=60)] = 2.0,
    channels: Channels = None,
    filtered: Filtered = True,
    max_samples: MaxSamples = 256,
    session: Session = None,
) -> Record:
    """The latest EEG in µV, one list for each channel, back to the last gap at most."""
    return samples_of(window_of(state, session, seconds, filtered, channels), max_samples)


_Powers = dict[str, float | None] | None


@tool("reads", reply("BandPower", **_WINDOW, mean=_Powers, channels=dict[str, _Powers]))
def get_band_power(
    state: State,
    seconds: Seconds = 2.0,
    channels: Channels = None,
    filtered: Filtered = True,
    bands: Annotated[
        dict[str, Annotated[list[float], Field(min_length=2, max_length=2)]] | None,
        Field(max_length=20, description='Your own, in Hz, like {"sigma": [12, 15]}.'),
    ] = None,
    session: Session = None,
) -> Record:
    """Delta to gamma as shares of 1-50 Hz power, and NAME_abs in µV². A bad channel is null. Blinks are
    left in; get_metrics says which values they spoil."""
    window = window_of(state, session, seconds, filtered, channels)
    edges = {name: (low, high) for name, (low, high) in (bands or {}).items()}
    return {**_about(window), **recent.band_power(window, edges)}


@tool(
    "reads", reply("Psd", **_WINDOW, freqs=Numbers, power=Numbers | None, channels=dict[str, Numbers | None])
)
def get_psd(
    state: State,
    seconds: Seconds = 4.0,
    channels: Channels = None,
    filtered: Filtered = True,
    max_hz: Annotated[float, Field(ge=1)] = 50.0,
    session: Session = None,
) -> Record:
    """The power spectrum in µV²/Hz: `power` is the mean of the channels that are not bad."""
    window = window_of(state, session, seconds, filtered, channels)
    psd = recent.spectrum(window, (0.0, min(max_hz, window.rate / 2)))
    return {
        **_about(window),
        **{key: psd[key] for key in ("freqs", "power", "channels", "bad") if key in psd},
    }


@tool("reads", reply("Quality", quality=float | None, mains_hz=float | None, channels=dict[str, Object]))
def get_quality(seconds: Seconds = 2.0, session: Session = None) -> Record:
    """Whether each electrode is good, noisy, flat or railed, from the raw signal."""
    return recent.quality(recent.window(session, seconds))


@tool("reads", reply("Metrics", t=float, quality=float | None, missing=Object | None, live=bool))
def get_metrics(
    only: Annotated[list[str] | None, Field(description="Like alpha, focus or hr.")] = None,
    per_channel: bool = False,
    session: Session = None,
) -> Record:
    """The latest bands, scores, complexity, heart and head measures. `missing` says why one is null.
    Do not go by those in `spoiled`, which a blink or a twitch has hit."""
    status = recent.running_status(session)
    if not (metrics := status["metrics"]):
        cause = f"there are no fresh metrics; the session is {status['state']}"
        raise NeuroError("no-metrics", cause, "They begin after 2 s of streaming.")
    for name in set(only or ()) - set(metrics):
        raise UsageError("no-metric", f"there is no metric {name!r}", suggest(name, metrics, "Metrics"))
    metrics = metrics if only else without_unvalidated(metrics)
    metrics = {**metrics, "spoiled": [key for key in metrics.get("spoiled", ()) if key in (only or metrics)]}

    def chosen(values: Record) -> Record:
        kept = ("t", "quality", "artifact", "spoiled", "missing", *only) if only else values
        return {key: values[key] for key in kept if key in values and key != "channels"}

    channels = {name: chosen(one) for name, one in metrics.get("channels", {}).items()}
    return {**chosen(metrics), "live": status["live"], **({"channels": channels} if per_channel else {})}
