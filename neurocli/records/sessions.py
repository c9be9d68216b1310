"""The records that tell of sessions, their recordings and stimulation, and of the program itself."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from neurocli.records.types import (
    IMPERSONAL,
    INTERNAL,
    Count,
    Entities,
    From,
    PulseRequest,
    Record,
    SessionState,
)

# Sessions


class Status(TypedDict):
    """A session as it is now, from `status`, `start` and `stop`.

    pid, driver_pid: The process ids of the daemon and of the source's driver.
    throughput_ratio: The samples received, over those expected.
    metrics, quality, sleep, decisions: The newest `metrics`, `quality` and `sleep_epoch`, and each decoder's
        newest `decision`.
    line, ambient: The text of `status --line`, and the numbers behind it.
    recording, player: The recording under way, and the state of a file or simulator that is played.
    stim: Whether anything is `armed`, and the `arms`, as in a `stim_status`.
    taken_by: For a session with no subject, the first person whom it was recorded or labelled for.
    reason, last_error: Why it is in this state, and the last failure.
    persistent: False if it ends after its last reader.
    interrupted: The number of recordings that wait for `recover`.
    streams, measuring, live, simulated: As in the `header`.
    battery: The charge in percent, if the device gives it.
    samples, lost_samples, outage_samples: The samples received, those lost, and the part of those that
        outages cost.
    interpolated_samples: The samples that Emotiv's Cortex filled in.
    measured_rate: The real sampling rate, in Hz.
    processors: Its pipelines, each as a `processor` record.
    events: The path of its event log.
    others: The other sessions that are running.
    already_running: True if `start` found it running.
    """

    type: Literal["status"]
    state: SessionState | Literal["none"]
    source: str | None
    pid: Count | None
    throughput_ratio: float | None
    metrics: Record | None
    recording: Record | None
    stim: Record | None
    session: NotRequired[str]
    sid: NotRequired[str]
    subject: NotRequired[str | None]
    taken_by: NotRequired[str | None]
    reason: NotRequired[str | None]
    last_error: NotRequired[str | None]
    driver: NotRequired[str | None]
    started: NotRequired[float]
    t: NotRequired[float]
    n: NotRequired[int | None]
    persistent: NotRequired[bool]
    live: NotRequired[bool]
    simulated: NotRequired[bool]
    interrupted: NotRequired[int]
    driver_pid: NotRequired[int | None]
    streams: NotRequired[Record]
    measuring: NotRequired[Any]
    battery: NotRequired[Any]
    line: NotRequired[Any]
    samples: NotRequired[int]
    lost_samples: NotRequired[int]
    outage_samples: NotRequired[int]
    reconnections: NotRequired[int]
    measured_rate: NotRequired[float | None]
    quality: NotRequired[Record | None]
    sleep: NotRequired[Record | None]
    decisions: NotRequired[Sequence[Record]]
    ambient: NotRequired[Record | None]
    player: NotRequired[Record | None]
    readers: NotRequired[Any]
    processors: NotRequired[Sequence[Record]]
    events: NotRequired[str]
    warnings: NotRequired[list[str]]
    others: NotRequired[list[str]]
    already_running: NotRequired[bool]
    interpolated_samples: NotRequired[int]


class Daemon(TypedDict):
    """The daemon's state, from `daemon`.

    log: The path of its log.
    protocol: The version of what it speaks on its socket.
    recording: The sessions that are being recorded.
    """

    type: Literal["daemon"]
    running: bool
    pid: int | None
    sessions: list[str]
    log: str
    version: NotRequired[str]
    socket: NotRequired[str]
    protocol: NotRequired[int]
    clients: NotRequired[int]
    started: NotRequired[float]
    recording: NotRequired[list[str]]


class Device(TypedDict):
    """A source that can be started, from `devices`.

    id: BrainFlow's number for the board.
    option: The option that it needs in order to connect.
    plugged: True if it was found on this machine or in range.
    """

    type: Annotated[Literal["device"], IMPERSONAL]
    name: str
    driver: str
    id: int | None
    rate: float | None
    channels: list[str]
    option: str | None
    plugged: NotRequired[bool]
    description: NotRequired[str | None]


class Processor(TypedDict):
    """A stage, a plugin or an attached pipeline, from `processors` and `attach`.

    kind: `stage` (built in), `plugin` or `attached`.
    state: A plugin is `available` or `failed`. A pipeline is `running`, `restarting`, `disabled`, or
        `stopped` when its file has ended.
    origin: Where a plugin comes from.
    published, dropped: Counts of its records.
    mean_ms, worst_ms: From the sample's `rx` to the publication of the record, queueing and start-up
        included.
    errors, error: How many `error` records and unusable lines it wrote, and the last trouble.
    failures: How often it has ended.
    """

    type: Literal["processor"]
    kind: str
    name: str
    session: NotRequired[str]
    command: NotRequired[str]
    state: NotRequired[str]
    origin: NotRequired[str]
    summary: NotRequired[str | None]
    error: NotRequired[str | None]
    pid: NotRequired[int | None]
    failures: NotRequired[int]
    published: NotRequired[int]
    dropped: NotRequired[int]
    errors: NotRequired[int]
    mean_ms: NotRequired[float | None]
    worst_ms: NotRequired[float | None]
    already_attached: NotRequired[bool]


class Pipeline(TypedDict):
    """Only in a recording: a pipeline or a stage began or ended while it was being made.

    change: `attached` or `detached` for a pipeline, and `started` or `ended` for a stage.
    settings, resolved: All the stage's settings with their defaults, and what it resolved them to.
    baseline: For the stage named `standard`, the baseline that the session's scores use, without its signal.
    """

    type: Literal["pipeline"]
    t: float
    change: str
    name: NotRequired[str]
    command: NotRequired[str]
    version: NotRequired[str]
    settings: NotRequired[Record]
    resolved: NotRequired[Any]
    baseline: NotRequired[Record]


class Log(TypedDict):
    """A line of an attached pipeline that is no record, from `processors output`."""

    type: Literal["log"]
    t: float
    text: str


class Published(TypedDict):
    """The result of `publish`.

    published, dropped: Counts of the records.
    """

    type: Literal["published"]
    session: str
    via: str
    published: NotRequired[int]
    dropped: NotRequired[int]


class Monitor(TypedDict):
    """A running monitor, from `monitor`, `monitor list` and `monitor stop`.

    url: Its link, which holds the token.
    already_running: True if `--background` reused a monitor with the same settings.
    model, base_url: The model of its chat.
    """

    type: Literal["monitor"]
    url: str | None
    session: str
    port: int
    read_only: bool
    pid: NotRequired[int]
    started: NotRequired[float]
    running: NotRequired[bool]
    already_running: NotRequired[bool]
    subject: NotRequired[str | None]
    model: NotRequired[str | None]
    base_url: NotRequired[str | None]


class Serving(TypedDict):
    """Where `serve` listens.

    url, ws: Its addresses for HTTP and for the WebSocket.
    token_file: The file with the token that other users need.
    """

    type: Literal["serving"]
    session: str
    port: int
    url: NotRequired[str]
    ws: NotRequired[str]
    token_file: NotRequired[str]


# The companion


class Notice(TypedDict):
    """A remark from neuro itself, and not from the model, in `ask --json`."""

    type: Literal["notice"]
    text: str


# The program itself


class Failure(TypedDict):
    """Why something failed.

    code: A stable name for scripts. See [Error codes](#error-codes).
    message, hint: The cause, and what to do about it.
    status: The [exit status](#exit-status).
    """

    code: str
    message: str
    hint: str
    status: NotRequired[Count]


class Error(Failure):
    """Any command that fails writes it to a piped stdout.

    shown_on: Where its message was shown already, so that later stages do not repeat it.
    capture: The capture of a recording that could not be finished.
    """

    type: Literal["error"]
    shown_on: NotRequired[str | None]
    capture: NotRequired[str]


class Check(TypedDict):
    """One finding of `doctor` or `setup`.

    result: `ok`, `note`, `warn` or `fail`. A note concerns something that only some users need.
    ok: False only for `fail`.
    """

    type: Literal["check"]
    name: str
    result: str
    ok: bool
    detail: str
    fix: str | None


class Key(From):
    """Where a credential comes from, from `key`. It never holds the secret.

    from: `environment`, `file`, or null if there is none.
    stored: Whether `keys.json` has one.
    variables: The environment variables that would give it.
    """

    type: Annotated[Literal["key"], IMPERSONAL]
    name: str
    stored: bool
    variables: Sequence[str]


class Training(TypedDict):
    """A step of `emotiv train`.

    step: `ready`, `go`, `accepted`, `failed` or `saved`.
    action: The mental command of this round.
    """

    type: Literal["training"]
    t: float
    profile: str
    step: str
    text: str
    action: NotRequired[str]
    round: NotRequired[int]
    rounds: NotRequired[int]


class Overview(TypedDict):
    """What `neuro` writes when it is given no command.

    subject, source: The subject that is set, and the saved source.
    sessions: Those that are running, each with `session`, `state`, `source`, `subject` and `recording`.
    armed: The names of the armed targets.
    past_sessions: How many the history has, or null if it cannot be read.
    last_began: When the newest of them began, in Unix time.
    problems: What could not be read.
    next_step, next_command: What to do next, in words and as a command.
    """

    type: Literal["overview"]
    version: str
    subject: str | None
    source: str | None
    calibrated: bool
    sessions: Sequence[Record]
    armed: list[str]
    past_sessions: int | None
    last_began: float | None
    problems: list[str]
    next_step: str
    next_command: str


class Completion(TypedDict):
    """A shell's completion script, from `completion --json`."""

    type: Annotated[Literal["completion"], IMPERSONAL]
    shell: str
    text: str


class ManualPage(TypedDict):
    """A page of the manual, from `man`.

    format: `markdown` or `roff`.
    """

    type: Annotated[Literal["manual_page"], IMPERSONAL]
    name: str
    title: str
    format: str
    path: str
    text: NotRequired[str]


class Folder(TypedDict):
    """An installed folder, from `man`, `recipes` or `skills` with `--path --json`."""

    type: Annotated[Literal["manual_path", "recipe_path", "skill_folder"], IMPERSONAL]
    path: str


class Recipe(TypedDict):
    """A recipe, from `recipes`.

    text: Its script, from `recipes NAME --json`.
    """

    type: Annotated[Literal["recipe"], IMPERSONAL]
    name: str
    summary: str
    needs: Any
    path: str
    text: NotRequired[str]


class Skill(TypedDict):
    """A skill for agents, from `skills`.

    path: Its folder.
    text: Its text, from `skills NAME --json`.
    """

    type: Annotated[Literal["skill"], IMPERSONAL]
    name: str
    description: str
    path: str
    text: NotRequired[str]


# Files and recordings


class FileFailed(Failure, Entities):
    """From `batch` and `import`, in place of the records of a file that failed.

    ses: The visit.
    """

    type: Literal["file_failed"]
    file: str
    ses: NotRequired[str | None]


class Recorded(TypedDict):
    """A recording, from `record`.

    labels, gaps: Counts.
    active: True while it is still being made.
    capture, converted: The JSON Lines file that is converted to `path` at the end, and how far that has come.
    files: Every file that was written.
    """

    type: Literal["recorded"]
    path: str
    duration: float
    labels: int
    gaps: int
    session: NotRequired[str]
    sid: NotRequired[str]
    capture: NotRequired[str]
    bytes: NotRequired[int]
    active: NotRequired[bool]
    converted: NotRequired[Any]
    warnings: NotRequired[list[str]]
    format: NotRequired[str | None]
    files: NotRequired[list[str]]


class Interrupted(TypedDict):
    """A recording that waits to be finished, from `recover --list`.

    capture, path: What was written so far, and the file that it is to become.
    """

    type: Literal["interrupted"]
    bytes: int
    modified: float
    path: NotRequired[str]
    capture: NotRequired[str]


class Recovered(TypedDict):
    """An interrupted recording that `recover` finished.

    outcome: `recovered`; `whole`, if the file needed nothing; or `empty`, if nothing had been recorded.
    labels, gaps: Counts.
    """

    type: Literal["recovered"]
    capture: str
    path: str
    outcome: NotRequired[str]
    duration: NotRequired[float]
    labels: NotRequired[int]
    gaps: NotRequired[int]
    bytes: NotRequired[int]
    format: NotRequired[str | None]
    files: NotRequired[list[str]]
    warnings: NotRequired[list[str]]


# Stimulation


class StimAttempt(PulseRequest):
    """The log's line before a pulse goes out, from which the day's dose is counted."""

    type: Annotated[Literal["stim_attempt"], INTERNAL]
    charge: float
    seconds: float
    rest: float
    port: str | None
    device: Sequence[str]


class Arm(TypedDict):
    """In `stim log`: a target was armed, or that was refused.

    duration, pulses, charge: The arm's length and budget. Charge is in mC.
    logged: The Unix time.
    """

    type: Literal["arm"]
    target: str
    ok: bool
    reason: NotRequired[str]
    session: NotRequired[str | None]
    sid: NotRequired[str | None]
    duration: NotRequired[float | None]
    pulses: NotRequired[float | None]
    charge: NotRequired[float | None]
    logged: NotRequired[float]


class Disarm(TypedDict):
    """In `stim log`: an arm ended.

    stop_sent: Whether the port took the stop command.
    logged: The Unix time.
    """

    type: Literal["disarm"]
    target: str
    reason: str
    stop_sent: bool
    logged: NotRequired[float]


class ArmInForce(TypedDict):
    """One armed target.

    expires_in: The seconds that are left.
    pulses_left, charge_left: The budget that is left, or null if there is no limit. Charge is in mC.
    today: The dose of the last 24 h.
    """

    target: str
    backend: str
    session: str | None
    sid: str | None
    expires_in: float
    pulses_left: float | None
    charge_left: float | None
    check_signal: bool
    today: Mapping[str, float]


class StimStatus(TypedDict):
    """What is armed, from `stim status`, `stim arm` and `stim disarm`.

    why_disarmed: Why each target's last arm ended.
    loops: The software targets that are in use.
    disarmed, stopped: From `stim disarm`: the targets that it disarmed, and those whose loops it stopped.
    """

    type: Literal["stim_status"]
    armed: bool
    arms: Sequence[ArmInForce]
    why_disarmed: Mapping[str, str]
    loops: NotRequired[Sequence[Any]]
    disarmed: NotRequired[list[str]]
    stopped: NotRequired[Sequence[Any]]


class Target(TypedDict):
    """A target with its [settings](settings.md#keys-of-a-target), from `stim targets`.

    usable, reason: Whether it can be used, and why not.
    """

    type: Annotated[Literal["target"], IMPERSONAL]
    name: str
    usable: bool
    reason: NotRequired[str]
    backend: NotRequired[str]
    hardware: NotRequired[bool]
    unattended: NotRequired[bool]
    check_signal: NotRequired[bool]
    port: NotRequired[str | None]
    ceilings: NotRequired[Any]
    params: NotRequired[Any]
    blanking: NotRequired[float | None]


# Measuring


class Metric(TypedDict):
    """A row of [the list of metrics](metric-list.md), from `metrics --list`.

    needs, min_window: The electrodes of its overall value, and its shortest window in seconds.
    slow: True if it takes too long to measure at every short hop.
    source, checked: Where it comes from, and the implementation that a test compares it with.
    contrast, passed: For a score: the change that it must show, and whether it did.
    """

    type: Annotated[Literal["metric"], IMPERSONAL]
    name: str
    group: str
    formula: str
    unit: str
    range: Any
    needs: str
    min_window: float | None
    per_channel: bool
    slow: bool
    source: str
    checked: str | None
    contrast: NotRequired[str | None]
    passed: NotRequired[bool | None]
