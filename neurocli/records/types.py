"""The records of a stream, and what all records share.

A record's `type` is annotated with its traits. The schema and every list of types are derived from these classes,
and from those in `sessions.py`, `results.py` and `practice.py`. `make docs` writes `docs/records.md` from their
docstrings (see `scripts/glossary.py`), and files each class under the heading in the comment above it.
"""

import time
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from typing import Annotated, Any, Final, Literal, NotRequired, TypedDict, TypeGuard, TypeVar, cast, get_args

FORMAT_VERSION = 1

Record = Mapping[str, Any]
"""Any record. Readers pass over types and fields they do not know, and never change one in place."""
_Kind = TypeVar("_Kind")

SAMPLE = "holds samples"
EVENT = "is part of a session itself, and reaches all its readers"
DERIVED = "is worked out from a signal, and has a place in it"
FREQUENT = "may be dropped for a slow reader"
QUIET = "is not announced by `notify` unless it is asked for"
IMPERSONAL = "says nothing of a person; a type without this trait is personal"
INTERNAL = "is never printed, and so is not in the schema"

STAMP_FIELDS = ("type", "session", "sid", "t", "n", "rx", "seq", "via")
"""What a record is and where it belongs, as against what it says."""
NOT_METRICS = frozenset((*STAMP_FIELDS, "window"))
BAND_NAMES = ("delta", "theta", "alpha", "beta", "gamma")
FILE_FAILED: Final = "file_failed"
"""What `batch` writes in place of a file's records."""
REPLY_MARKER, TOOL_MARKER = "agent:reply", "agent:tool"
MIN_EEG_RATE = 16
"""Slower EEG is not measured."""
_FRESH_SECONDS = 10.0

# A pair in an annotation is a keyword of JSON Schema and its value.
Count = Annotated[int, ("minimum", 0)]
Seconds = Annotated[float, ("minimum", 0)]
Share = Annotated[float, ("minimum", 0), ("maximum", 1)]
Pair = Annotated[list[float], ("minItems", 2), ("maxItems", 2)]
Author = Annotated[str, ("enum", ("user", "agent", "protocol", "device", "file", "sim"))]
Samples = Annotated[Any, "a list for each channel, packed text, or a (channels, samples) array"]
SampleType = Literal["eeg", "ppg", "motion", "ecg", "eog", "aux"]
SessionState = Literal["connecting", "streaming", "stalled", "paused", "stopped"]
_EYES, _JAW = ("blink", "double_blink", "wink_left", "wink_right"), ("clench", "held_clench")
_HEAD = ("nod", "shake", "turn_left", "turn_right", "tilt_left", "tilt_right")
GestureName = Annotated[str, ("enum", (*_EYES, *_JAW, *_HEAD, "push"))]
# `from` is a keyword, so no class can spell it.
From = TypedDict("From", {"from": str | None})
MayBeFrom = TypedDict("MayBeFrom", {"from": Any}, total=False)
Classed = TypedDict("Classed", {"class": str | None})


class Entities(TypedDict, total=False):
    """What a recording is of, as in a BIDS name.

    subject, task, run: The person, task and run, as in a BIDS name.
    """

    subject: str | None
    task: str | None
    run: str | None


class Place(TypedDict, total=False):
    """Where a record belongs in a session.

    session, sid: The session's name, and an id for this start of it. They are absent when a file is read
        straight into a pipe.
    n: The index of the sample at `t`, counting lost ones. Events and derived records use the EEG's index.
    rx: The Unix time at which the newest sample used reached this machine. Stages copy it, so latency can be
        measured anywhere.
    seq: A serial number on the session.
    via: The name under which the record was published, if it was.
    """

    session: str
    sid: str
    n: Count
    rx: float
    seq: Count
    via: str


class Stamp(Place):
    """Where a record belongs in a signal.

    t: Seconds on the data clock. For a device, that is Unix time, from the sample count fitted to the host's
        clock. For a file, it is the start time (0 if it has none) plus the offset. A chunk has the time of
        its first sample, and a derived record that of the newest sample it used.
    """

    t: float


# Signal and events


class StreamInfo(TypedDict):
    """One stream of samples.

    rate: The sampling rate, in Hz.
    channels: Electrodes have their 10-20 spelling. A Muse's `ppg` has `ambient`, `ir` and `red`, and an Athena's
        `optics1` to `optics16`. `motion` has any of `acc_x` to `acc_z` (g), `gyro_x` to `gyro_z` (deg/s), `mag_x`
        to `mag_z` (µT) and the quaternion `q0` to `q3`. Older Emotiv headsets give raw `counts`.
    unit, units: `uV` for EEG. Where the channels differ, `unit` is `mixed` and `units` lists them.
    range: The lowest and highest value that the device can give. It is null if unknown, and after a filter.
    original: The channels' names as the file spells them.
    """

    rate: Annotated[float, ("exclusiveMinimum", 0)]
    channels: list[str]
    unit: NotRequired[str]
    range: NotRequired[Pair | None]
    units: NotRequired[list[str]]
    original: NotRequired[list[str]]


class Header(TypedDict):
    """The first record of a stream. Each stage adds its settings to it, and a later header resets a stage.

    v: The version of the format. neuro's sources always give it, as they do `source`, `driver`, `live`, and each
        stream's `unit` and `range`. A program of your own need not.
    source, driver: The board, simulator or file, and what reads it.
    live, simulated, played: Whether it is a real device, the simulator, or a session that plays a file.
    played_file: That file's `path`, its `reading` options, and a `stamp` that changes when it does.
    streams: One entry for each type of samples. A merged stream has none.
    subject, ses, task, run: The person, visit, task and run, as in a BIDS name.
    copy_of: The ids of the sessions that a file came from.
    people: In a merged stream, each session's own header.
    until: The `t` at which a file's samples are due to end, if that is known.
    sender: A digest that tells one LSL stream from others.
    measuring: The session's filters, which `metrics` applies. The samples stay raw.
    mains: The mains frequency that `filter` found, in Hz.
    when: The condition of `neuro when`.
    filter: The settings of `filter` or `clean`, with the `input` (rate and channels), `group_delay_ms` (the
        delay at `group_delay_at_hz`) and `settling` (the seconds that a channel stays `bad` after a fault).
        An earlier filter is under `previous`.
    prefiltered: The cut-offs and reference that an input file states.
    metrics, epochs, decode, plugins, psd: The settings of that stage.
    phase: The settings of `phase`, and its `warm_up` in seconds.
    tokens: The `vocabulary` (its size), `channels`, `bands`, `edges`, `levels`, `db_floor`, `db_ceiling` and
        `layout`.
    headset: A Muse's address, or an Emotiv headset's id.
    mappings: The site of each wire of an EPOC Flex.
    vendor_streams: Which of `face`, `command`, `metrics` and `quality` Emotiv's Cortex granted.
    seed: The simulator's seed.
    pipelines: In a recording, the pipelines that were attached when it began, each with its `command`.
    stages: In a recording, each stage or protocol that was running on the session, with the fields of a
        `pipeline` record.
    version: The version of neuro that recorded it.
    """

    type: Annotated[Literal["header"], QUIET]
    streams: dict[str, StreamInfo]
    v: NotRequired[Annotated[int, ("const", FORMAT_VERSION)]]
    source: NotRequired[str]
    live: NotRequired[bool]
    driver: NotRequired[str]
    session: NotRequired[str]
    sid: NotRequired[str]
    subject: NotRequired[str | None]
    task: NotRequired[str | None]
    run: NotRequired[str | None]
    ses: NotRequired[str | None]
    played: NotRequired[bool]
    played_file: NotRequired[Record]
    simulated: NotRequired[bool]
    copy_of: NotRequired[list[str]]
    people: NotRequired[Record]
    until: NotRequired[float]
    sender: NotRequired[Any]
    measuring: NotRequired[Any]
    mains: NotRequired[Any]
    when: NotRequired[str]
    filter: NotRequired[Record]
    metrics: NotRequired[Record]
    epochs: NotRequired[Record]
    decode: NotRequired[Record]
    phase: NotRequired[Record]
    plugins: NotRequired[Sequence[Record]]
    psd: NotRequired[Record]
    tokens: NotRequired[Record]
    headset: NotRequired[Any]
    mappings: NotRequired[Record]
    vendor_streams: NotRequired[Sequence[str]]
    seed: NotRequired[Any]
    file: NotRequired[str]
    pipelines: NotRequired[Sequence[Record]]
    stages: NotRequired[Sequence[Record]]
    version: NotRequired[str]
    prefiltered: NotRequired[Record]


class Chunk(Stamp):
    """A chunk of samples, from `stream`, `replay`, `filter` or `clean`. EEG is in µV.

    data: One list for each channel. Sample `i` is at `t + i/rate`, and a missing one is null. With
        `--packed`, it is base64 of little-endian float32, channel after channel. Every reader takes both.
    bad: Each channel that later stages must leave out, with the reason.
    """

    type: Annotated[SampleType, SAMPLE, FREQUENT, QUIET]
    data: Samples
    bad: NotRequired[Mapping[str, str]]


class Merged(Place):
    """One person's record in a stream of several sessions, from `stream -s A -s B`.

    person: The name of their session.
    of: The type of record whose other fields it has.
    """

    type: Annotated[Literal["merged"], QUIET]
    person: str
    of: str
    t: NotRequired[float]


class Label(Stamp):
    """A marked moment or block, from `label`, a protocol, a device or a file. `labels` lists the stored ones.

    duration: The planned length of a block.
    context: More text, or any JSON. `{"ends": TEXT}` ends the block with that text early. The companion's
        markers, `agent:reply` and `agent:tool`, have the reply's style or the tool's name.
    person: In a merged stream, whose it is.
    offset: From `inspect --labels`, the seconds since the start of the file.
    id, time: From `labels`, its number in the history and its Unix time. A label of the diary has no `sid`.
    """

    type: Annotated[Literal["label"], EVENT]
    text: str
    by: Author
    duration: NotRequired[Seconds]
    context: NotRequired[Any]
    person: NotRequired[str]
    offset: NotRequired[float]
    id: NotRequired[Any]
    time: NotRequired[Any]


class Gap(Stamp):
    """Samples are missing from `t` on, as after a lost packet, a seek or a loop. Stages reset at a gap.

    stream: The type of the records that are missing.
    """

    type: Annotated[Literal["gap"], EVENT, QUIET]
    stream: str
    duration: Seconds
    reason: str


class State(Stamp):
    """The session's state has changed. It is `stalled` after 2 s without samples."""

    type: Annotated[Literal["state"], EVENT, QUIET]
    state: SessionState
    reason: NotRequired[str]


# Stimulation


class PulseRequest(Place):
    """A pulse needs no session, so it may have no `t`.

    id, params: The attempt's id, and its parameters with the defaults filled in.
    why, at: The condition and the planned time, copied from the trigger.
    index: The pulse's place in its train.
    sham_share, seed, draw: With `--sham`, on real pulses too: its value, the run's seed, and the pulse's
        place in the run.
    logged: The Unix time of its line in the log.
    """

    target: str
    params: Record
    t: NotRequired[float]
    id: NotRequired[str]
    why: NotRequired[Any]
    at: NotRequired[Any]
    index: NotRequired[Any]
    sham_share: NotRequired[float]
    seed: NotRequired[int]
    draw: NotRequired[int]
    logged: NotRequired[float]


class PulseOutcome(TypedDict):
    """What became of a pulse.

    ok: Whether it was sent, or in a dry run would be. In the log, null means that neuro ended while sending.
    code, reason: Why it was not sent. See [Refusals](#refusals).
    sent, latency_ms: The Unix time of sending, and `sent` − `rx`. In a train, `rx` is the planned time.
    blanking: The seconds of signal that it spoils.
    sham, dry_run: True if it was withheld at random, or only rehearsed.
    """

    ok: bool | None
    reason: NotRequired[str]
    code: NotRequired[str]
    sent: NotRequired[float | None]
    latency_ms: NotRequired[float | None]
    blanking: NotRequired[float | None]
    sham: NotRequired[bool]
    dry_run: NotRequired[bool]


class Stim(PulseRequest, PulseOutcome):
    """One attempt at a pulse, from `stim send`, `stim train` or `stim log`. It also goes to its session and
    that session's recording.

    onset: When it was sent, or a sham would have been, on the data clock.
    blind: True in a blind study, where a real pulse and a sham look the same.
    """

    type: Annotated[Literal["stim"], EVENT]
    blind: NotRequired[bool]
    onset: NotRequired[float]


class Trigger(Stamp):
    """A condition has begun to hold, from `when`; or a phase is coming, from `phase`.

    why: The condition.
    at: A later time at which to fire, on the data clock.
    values: The condition's fields. From `phase`, the forecast `amplitude` (µV) and `frequency` (Hz).
    origin: For a trigger that a session played from a file, the session that first made it, or `file`.
    sessions: From a merged stream, its place in each session.
    replayed: True if it was read back from a recording. The gate refuses it then.
    """

    type: Annotated[Literal["trigger"], DERIVED]
    why: str
    at: NotRequired[float]
    values: NotRequired[dict[str, Any]]
    origin: NotRequired[Any]
    sessions: NotRequired[Sequence[Record]]
    replayed: NotRequired[bool]


# Measuring


class Bands(TypedDict, total=False):
    """The band powers, overall or of one channel.

    delta, theta, alpha, beta, gamma: The band's share of the power in 1–50 Hz.
    delta_abs, theta_abs, alpha_abs, beta_abs, gamma_abs: The band's power, in µV².
    artifact: True if this channel is spoiled; overall, if no channel in use is clean.
    missing: Why each null metric is null. See [Null reasons](#null-reasons).
    """

    delta: Share | None
    theta: Share | None
    alpha: Share | None
    beta: Share | None
    gamma: Share | None
    delta_abs: float | None
    theta_abs: float | None
    alpha_abs: float | None
    beta_abs: float | None
    gamma_abs: float | None
    artifact: bool
    missing: Mapping[str, str]


class OwnBand(TypedDict):
    """A band of your own.

    low, high: Its edges, in Hz.
    definition: The band as you wrote it.
    """

    low: float
    high: float
    definition: str


class Metrics(Stamp, Bands):
    """One window's measures, from `metrics`, a plugin or the session itself. It also has a field for each
    [metric](metric-list.md) that its streams allow or that was asked for.

    quality: The share of channels in use: with no fault, no `mains` mark, and not left out.
    channels: The metrics that exist for each channel. The overall value is their mean over the electrodes in
        use.
    formula: What made the values: a version, then any filters, as in `2; highpass 1, reference average`.
    bands: The bands of your own. Each adds the metrics `NAME` and `NAME_abs`.
    stress_from: The vendor, if `stress` is the headset's own.
    pose_from: `rest`, if the head's angles count from the resting pose and not from the vertical.
    vendor: `emotiv` or `mind_monitor`, if the values are theirs and cannot be compared with neuro's. Emotiv
        gives `focus`, `engagement`, `excitement`, `stress`, `relaxation`, `interest` and no delta, and its `_abs`
        are in µV²/Hz. An MN8's `attention` is `focus`, and its `cognitiveStress` is `stress`.
    vendor_metrics: In a status, the headset's own metrics beside neuro's.
    plugin, z: The plugin that measured it; with a baseline, its values in standard deviations from that.
    spoiled: The overall metrics that an artefact has spoiled.
    left_out: The electrodes that have been noisy or faulty for some time.
    bridged: The scores that rest on the clean seconds before an artefact.
    artifacts: Each spoiled channel, with `blink`, `muscle` or `mains` (hum of over 500 µV).
    bad: Each faulty channel, with the reason.
    uncalibrated: With a baseline, the scores as they would be without it.
    windows, duration, artifact_share: With `--summary`: the number of windows, their time, and the share with
        an artefact.
    label, onset: With `--by label`: the block's label and start.
    people, sessions: From a merged stream: each person's values, and the record's place in each session.
        `quality` is then the lowest of theirs, and `coherence`, `coherence_theta` and `coherence_beta` are
        between the people.
    coherence_shifted: What chance alone gives for that `coherence`, from windows of different times.
    """

    type: Annotated[Literal["metrics"], DERIVED, FREQUENT, QUIET]
    quality: NotRequired[Share | None]
    channels: NotRequired[Mapping[str, Bands]]
    window: NotRequired[float]
    formula: NotRequired[Any]
    bands: NotRequired[Mapping[str, OwnBand]]
    stress_from: NotRequired[Any]
    pose_from: NotRequired[str]
    vendor: NotRequired[str]
    plugin: NotRequired[str]
    spoiled: NotRequired[list[str]]
    left_out: NotRequired[list[str]]
    bridged: NotRequired[list[str]]
    artifacts: NotRequired[Mapping[str, str]]
    bad: NotRequired[Mapping[str, str]]
    uncalibrated: NotRequired[Record]
    windows: NotRequired[int]
    duration: NotRequired[float]
    onset: NotRequired[float]
    artifact_share: NotRequired[float | None]
    label: NotRequired[Any]
    vendor_metrics: NotRequired[Record]
    coherence_shifted: NotRequired[Share | None]
    people: NotRequired[Record]
    sessions: NotRequired[Sequence[Record]]
    z: NotRequired[Record]


class Verdict(TypedDict):
    """One electrode's quality.

    state, reason: The verdict, and why if it is not `good`.
    rms: µV from 1 to 44 Hz.
    mains: The power at the mains frequency, as a share of itself plus 1–44 Hz. It is null at a rate of 100 Hz
        or less.
    artifact_share: The share of the last 10 s of windows that a blink or muscle spoiled.
    contact, eeg_quality: The device's own values from 0 to 1, if it reports them.
    state=railed: 2% of the samples are at the device's limit, or the signal dwells on its own extreme.
    state=flat: It spans under 0.5 µV or its `rms` is under 0.2; a sample is missing; or the stream has
        stalled.
    state=noisy: Muscle or poor contact fills three quarters of the window, `rms` is over 250, or mains is
        over 500 µV.
    state=good: None of these. Blinks, offsets and moderate mains leave a channel good.
    """

    state: Literal["good", "noisy", "flat", "railed"]
    reason: NotRequired[str | None]
    rms: NotRequired[float | None]
    mains: NotRequired[float | None]
    artifact_share: NotRequired[float | None]
    contact: NotRequired[float | None]
    eeg_quality: NotRequired[float | None]


class Quality(Stamp):
    """Each electrode's quality over one window, from `quality` or the session itself.

    quality: The share of channels that are good.
    mains_hz: 50 or 60, or null if neither stands out.
    vendor: Who judged it, if the device did.
    """

    type: Annotated[Literal["quality"], DERIVED, FREQUENT, QUIET]
    channels: Mapping[str, Verdict]
    quality: NotRequired[Share | None]
    window: NotRequired[float]
    mains_hz: NotRequired[float | None]
    vendor: NotRequired[str]


class Gesture(Stamp, MayBeFrom):
    """A movement of the eyes, jaw or head, from `gestures`, `decode --push` or the session itself.

    t, onset: When it was recognised, and when it began.
    action: What it asks for, or null if it was not made deliberately.
    from: `eeg`, `motion`, `vendor` or `decoder`.
    replayed: True if it was read back from a recording. It then answers no prompt.
    action=confirm: A `double_blink`.
    action=yes: A `wink_left` or `wink_right`.
    action=cancel: A `held_clench`.
    action=acknowledge, no: A `nod`, and a `shake`.
    action=previous, next: A `turn_left`, and a `turn_right`.
    action=go_ahead: A `push`.
    """

    type: Annotated[Literal["gesture"], DERIVED]
    gesture: GestureName
    onset: float
    action: str | None
    replayed: NotRequired[bool]


class SleepEpoch(Stamp, MayBeFrom):
    """One epoch of 30 s, from `sleep` or the session itself.

    t: The epoch's start.
    stage, confidence: The likeliest stage, and its probability.
    probabilities: The probability of each stage.
    reason: Why there is no stage: `flat`, `railed`, `samples missing` or `too large for EEG`.
    derivation: The EEG that was used, like `C4-M1`.
    from, causal: With hindsight, `from` is `raw` or `stored`. The live estimate has `causal` instead.
    features: Only on a session: what the history keeps, to stage a night that was not recorded.
    """

    type: Annotated[Literal["sleep_epoch"], DERIVED, QUIET]
    stage: Literal["W", "N1", "N2", "N3", "REM"] | None
    confidence: Share | None
    duration: NotRequired[float]
    probabilities: NotRequired[Mapping[str, float | None]]
    reason: NotRequired[str | None]
    derivation: NotRequired[str | None]
    causal: NotRequired[bool]
    features: NotRequired[Sequence[Any]]


class Face(Stamp):
    """Emotiv's facial detections.

    eyes, upper, lower: What each part of the face does, in Cortex's words, such as `winkL` and `clench`.
    """

    type: Annotated[Literal["face"], DERIVED, QUIET]
    eyes: NotRequired[str | None]
    upper: NotRequired[str | None]
    lower: NotRequired[str | None]
    upper_power: NotRequired[float | None]
    lower_power: NotRequired[float | None]


class Command(Stamp):
    """Emotiv's trained mental command."""

    type: Annotated[Literal["command"], DERIVED, QUIET]
    command: str | None
    power: float | None


class Psd(Stamp):
    """A power spectrum, from `psd`.

    freqs: The frequencies, in Hz.
    channels, power: Each channel's density in µV²/Hz (null for a bad one), and the mean of the good ones.
    bad: Each faulty channel, with the reason.
    windows, counts: With `--summary`: the number of windows, and how many counted for each channel.
    artifacts: With `--summary`: the channels that had an artefact in every window, and were averaged all the
        same.
    label: With `--by label`: the block's label.
    """

    type: Annotated[Literal["psd"], FREQUENT, QUIET]
    freqs: list[float]
    power: Sequence[float | None] | None
    channels: Record
    bad: NotRequired[Mapping[str, str]]
    windows: NotRequired[int]
    counts: NotRequired[Mapping[str, int]]
    label: NotRequired[str]
    artifacts: NotRequired[Any]


class Tokens(Stamp):
    """One window's band powers as integers, from `tokens`.

    tokens: A list for each channel, or with `--flat` one list. A bad channel's tokens are null.
    bad: Each faulty channel, with the reason.
    """

    type: Annotated[Literal["tokens"], FREQUENT, QUIET]
    tokens: Sequence[Any]
    bad: NotRequired[Mapping[str, str]]


# Protocols and feedback


class Step(Place):
    """A step begins, from `protocol run`. It also has the step's [keys](settings.md#protocol-files).

    name, category: Those of the protocol.
    step, of: Its number from 1, and the number of steps.
    t, at, sent: The data clock (else Unix time), the seconds into the run, and the Unix time.
    cues, cued: A step with a `cue` makes two: the first `cues` a label, and the second is `cued`.
    """

    type: Annotated[Literal["step"], DERIVED]
    name: str
    category: str
    text: str
    t: NotRequired[float]
    at: NotRequired[float]
    duration: NotRequired[Seconds]
    step: NotRequired[Count]
    of: NotRequired[Count]
    moves: NotRequired[Sequence[Any]]
    breath: NotRequired[dict[str, float]]
    until: NotRequired[str]
    hold: NotRequired[float]
    gesture: NotRequired[str]
    label: NotRequired[str]
    cues: NotRequired[str]
    cued: NotRequired[bool]
    feedback: NotRequired[Record]
    oddball: NotRequired[Record]
    stim: NotRequired[Record]
    trial: NotRequired[str]
    sent: NotRequired[float]


# Decoders


class Decision(Stamp, Classed):
    """What a decoder makes of one window or event, from `decode`.

    class, p: The class that the signal is most like, and the probability of each. They are null on bad
        signal.
    formula: What made the values. Each training is a measure of its own.
    window: The seconds that were looked at.
    onset, label: For an evoked response, its event.
    reason, bad: Why `class` and `p` are null, and each bad channel with its fault.
    unfamiliar: True if some 2 Hz band above 5 Hz lies over four standard deviations from what `class` had in
        training. Its `p` then means little.
    unsure: True if no flicker stands out. `class` is then only the best guess.
    """

    type: Annotated[Literal["decision"], DERIVED, FREQUENT, QUIET]
    decoder: str
    p: Mapping[str, Share | None]
    formula: NotRequired[str]
    window: NotRequired[float]
    onset: NotRequired[float]
    label: NotRequired[str]
    reason: NotRequired[str]
    bad: NotRequired[Mapping[str, str]]
    unfamiliar: NotRequired[bool]
    unsure: NotRequired[bool]


@cache
def names_of(shape: Any) -> tuple[str, ...]:
    """The values that `type` has in records of this class."""
    annotation = shape.__annotations__["type"]
    return get_args(annotation.__origin__ if hasattr(annotation, "__metadata__") else annotation)


def shapes_among(values: Iterable[Any], trait: str | None = None) -> dict[str, Any]:
    """The classes of records among a module's values, by `type`: all, or those with a trait."""
    return {
        name: shape
        for shape in values
        if isinstance(shape, type) and (annotation := shape.__annotations__.get("type"))
        if trait is None or trait in get_args(annotation)
        for name in names_of(shape)
    }


SAMPLE_TYPES = tuple(shapes_among(globals().values(), SAMPLE))
EVENT_TYPES = tuple(shapes_among(globals().values(), EVENT))
DERIVED_TYPES = tuple(shapes_among(globals().values(), DERIVED))
FREQUENT_TYPES = frozenset(shapes_among(globals().values(), FREQUENT))


def unchecked(fields: Record) -> Mapping[Any, Any]:
    """Lets `**` put fields into a record whose names mypy cannot know. The record's other fields stay checked."""
    return fields


def is_a(record: Record, shape: type[_Kind]) -> TypeGuard[_Kind]:
    """Whether its `type` is that of this class. Another program's record may still lack fields."""
    return record["type"] in names_of(cast(Any, shape))


def make_header(source: str, driver: str, streams: dict[str, StreamInfo], live: bool = False) -> Header:
    return Header(type="header", v=FORMAT_VERSION, source=source, live=live, driver=driver, streams=streams)


def make_stream(
    rate: float, channels: list[str], unit: str = "uV", limits: list[float] | None = None
) -> StreamInfo:
    return StreamInfo(rate=rate, channels=channels, unit=unit, range=limits)


def make_label(t: float, text: str, by: str, duration: float | None = None, context: Any = None) -> Label:
    label = Label(type="label", t=t, text=text, by=by)
    if duration:
        label["duration"] = duration
    if context is not None:
        label["context"] = context
    return label


def is_marker(record: Record) -> bool:
    """A label that times the companion's reply or tool call, and says nothing of the person."""
    return record.get("by") == "agent" and record.get("text") in (REPLY_MARKER, TOOL_MARKER)


def is_note(record: Record) -> bool:
    """Whether a program wrote it into a recording, as against into a pipe."""
    return record["type"] == "pipeline" or (record["type"] == "feedback" and "own" in record)


def is_from_running_session(record: Record) -> bool:
    """As against one that is read back from a file."""
    return "sid" in record and is_number(record.get("rx")) and time.time() - record["rx"] < _FRESH_SECONDS


def sessions_of(header: Record) -> list[str]:
    """The ids of the sessions whose signal and labels a stream has: those it is a copy of, then its own."""
    earlier = header.get("copy_of")
    sids = [*(earlier if isinstance(earlier, list) else ()), header.get("sid")]
    return list(dict.fromkeys(sid for sid in sids if isinstance(sid, str)))


def make_gap(t: float, stream: str, duration: float, reason: str) -> Gap:
    """`t` is where the missing stretch begins."""
    return Gap(type="gap", t=t, stream=stream, duration=round(max(duration, 0.0), 6), reason=reason)


def stamp_of(record: Record) -> Stamp:
    """The fields that a derived record copies from the newest record it used."""
    return cast(Stamp, {key: record[key] for key in ("session", "sid", "t", "n", "rx") if key in record})


def main_stream(streams: Mapping[str, Any]) -> str | None:
    """The stream whose sample index events carry: the EEG, if there is one."""
    return "eeg" if "eeg" in streams else next(iter(streams), None)


def is_number(value: object) -> TypeGuard[float]:
    return (type(value) is int or isinstance(value, float)) and -1e300 < value < 1e300


def is_dated(t: float) -> bool:
    """Whether it is a Unix time. Smaller ones count from the start of a file that has no date."""
    return 1e8 < t < 1e11
