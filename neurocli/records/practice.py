"""The records of protocols, feedback and the companion."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from neurocli.records.types import (
    IMPERSONAL,
    INTERNAL,
    QUIET,
    Pair,
    Place,
    Record,
    Seconds,
)

# Protocols and feedback


class Described(TypedDict, total=False):
    """What is said of a protocol.

    params: The value of each parameter.
    """

    title: str | None
    purpose: str | None
    target: str | None
    direction: str | None
    when: str | None
    file: str | None
    duration: Seconds
    hours: Any
    prompted: Any
    quiet_end: Any
    bell: bool
    train: str | None
    keywords: list[str]
    involves: list[str]
    cautions: list[str]
    parameters: Record
    params: Record
    step_count: int


class Protocol(Described):
    """A protocol with its [keys](settings.md#protocol-files), from `protocol list` and `protocol show`, and
    at the start of a run.

    arm, gestures: In a run: which arm it is, and whether gestures steer it.
    steps: From `protocol show`: all its steps.
    unmeasured: In a run: why this session cannot measure the target.
    """

    type: Annotated[Literal["protocol"], IMPERSONAL]
    name: str
    category: str
    arm: NotRequired[Any]
    gestures: NotRequired[Any]
    steps: NotRequired[Sequence[Record]]
    unmeasured: NotRequired[str | None]


class ProtocolCheck(TypedDict):
    """From `protocol check`.

    reason, hint: If it is not `ok`: the fault, and what to do.
    """

    type: Annotated[Literal["protocol_check"], IMPERSONAL]
    ok: bool
    name: NotRequired[str]
    reason: NotRequired[str]
    hint: NotRequired[str]
    duration: NotRequired[float]
    step_count: NotRequired[int]


class Progress(TypedDict):
    type: Annotated[Literal["progress"], INTERNAL]
    at: float
    step_left: float
    left: float
    value: Any
    breath: Any


class Timed(Place, total=False):
    """What a run adds to the records of its steps.

    t, sent: The data clock (else Unix time), and the Unix time.
    """

    t: float
    sent: float


class StepEnd(Timed):
    """A step has ended, from `protocol run`.

    at: The seconds into the run.
    why: `time`, `condition`, `gesture`, `timeout`, `nod`, `next`, `clench` or `stop`.
    """

    type: Annotated[Literal["step_end"], QUIET]
    step: int
    at: float
    why: str | None


class Feedback(Timed):
    """One window's feedback, from `protocol run`. A recording has these for `tone` too.

    at: The seconds into the run.
    field, value: The metric, and the value that was given.
    threshold, hz: The value that earns a reward in a protocol, or the pitch of `tone`.
    level: From 0 to 1, or null without a reward.
    silent: Why there was no sound.
    own, yoke: Only in a recording: the same fields by the person's own signal, and the recording whose
        feedback was played, or null.
    """

    type: Annotated[Literal["feedback"], QUIET]
    at: NotRequired[float]
    field: str
    value: float | None
    threshold: NotRequired[float | None]
    level: float | None
    hz: NotRequired[float | None]
    silent: NotRequired[str]
    own: NotRequired[Record]
    yoke: NotRequired[str | None]
    replayed: NotRequired[bool]


class Beep(Timed):
    """One tone of an oddball step, from `protocol run`.

    played: Whether the sound player took it.
    """

    type: Annotated[Literal["beep"], QUIET]
    tone: str
    played: NotRequired[Any]


class Measuring(Timed):
    """The signal was lost or is back, from `protocol run`.

    at: The seconds into the run.
    """

    type: Annotated[Literal["measuring"], QUIET]
    at: float
    ok: bool
    reason: str | None


class EarlierRuns(TypedDict):
    """Your earlier runs that are like this one.

    count, median, recent: Their number, their median, and the 20 newest values.
    lower: How many of them were lower than this one.
    unlike: How many other runs were left out.
    """

    count: int
    unlike: int
    median: float | None
    lower: int
    recent: list[float]


class ProtocolRun(TypedDict):
    """The result of a run, from `protocol run` and `protocol evidence --runs`.

    outcome: `completed`, `stopped` or `failed`.
    arm, randomised: `practice`, `control`, `yoked` or a study's `blind`; and whether `--control` drew it by lot.
    started, begin, end: The Unix time of its start, and its span on the data clock.
    before, during, after: The target's clean, uncalibrated mean in the minute before, in the run, and in the
        minute after. Each is null with under 4 s of signal.
    formula: What measured the target.
    rewarded: The share of the feedback that was a reward.
    trials, best_rate: The score of each breathing rate, and the best in breaths a minute.
    recording, to_train: For a protocol that trains a decoder: its recording, and the command that trains on
        it.
    """

    type: Literal["protocol_run"]
    name: str
    outcome: str
    title: NotRequired[str | None]
    target: NotRequired[str | None]
    direction: NotRequired[str | None]
    subject: NotRequired[str | None]
    sid: NotRequired[str | None]
    reason: NotRequired[str | None]
    arm: NotRequired[str | None]
    params: NotRequired[Record]
    started: NotRequired[float | None]
    begin: NotRequired[float | None]
    end: NotRequired[float | None]
    duration: NotRequired[float | None]
    before: NotRequired[float | None]
    during: NotRequired[float | None]
    after: NotRequired[float | None]
    rewarded: NotRequired[float | None]
    best_rate: NotRequired[float | None]
    randomised: NotRequired[bool]
    simulated: NotRequired[bool]
    steps_done: NotRequired[int]
    step_count: NotRequired[int]
    formula: NotRequired[Any]
    trials: NotRequired[Sequence[Record]]
    earlier: NotRequired[EarlierRuns]
    recording: NotRequired[str]
    to_train: NotRequired[str]


class ProtocolCopied(TypedDict):
    """From `protocol copy --json`."""

    type: Annotated[Literal["protocol_copied"], IMPERSONAL]
    path: str


class Avoided(TypedDict):
    """From `protocol avoid`.

    things: What is never suggested to this person.
    """

    type: Literal["avoided"]
    subject: str | None
    things: list[str]


class Evidence(TypedDict):
    """What a protocol has done to its target, from `protocol evidence`.

    runs, control_runs, left_out, simulated: What it rests on.
    during, after: The mean change from before, as `effect`, `ci`, `count` and `verdict`. It needs 5 runs.
    against_rest: The same two, less the change in quiet rest, from `--control` runs alone. It needs 4 of each
        arm.
    effect, ci, phase, controlled: The headline. It is against rest if `controlled`, and of `during` unless
        `after` is clearer.
    verdict: `higher`, `lower`, `unclear` or `too few runs to say`.
    as_intended: Whether a clear change went the way that the protocol aims; else null.
    """

    type: Literal["evidence"]
    runs: int
    control_runs: int
    left_out: int
    simulated: bool
    controlled: bool
    note: str
    name: NotRequired[str | None]
    subject: NotRequired[str | None]
    target: NotRequired[str | None]
    direction: NotRequired[str | None]
    phase: NotRequired[str | None]
    verdict: NotRequired[str | None]
    effect: NotRequired[float | None]
    before: NotRequired[float | None]
    ci: NotRequired[Pair | None]
    as_intended: NotRequired[bool | None]
    during: NotRequired[Record | None]
    after: NotRequired[Record | None]
    against_rest: NotRequired[Record | None]


class Suggestion(Described):
    """One offer, from `protocol suggest`, with the fields of that `protocol`.

    name: It is null when there is nothing to offer.
    signal: It is null if no signal was used.
    command: The command that runs it.
    """

    type: Literal["suggestion"]
    name: str | None
    signal: str | None
    reasons: NotRequired[list[str]]
    command: NotRequired[str]
    category: NotRequired[str]


class Outcome(TypedDict):
    """One half of the pulses, from the recipe `sham-loop`.

    half: `real` or `sham`.
    pulses, mean: The number with clean signal after them, and the metric's mean 2–4 s after.
    """

    type: Literal["outcome"]
    half: str
    pulses: int
    metric: str
    mean: float | None
    seed: Any


class Tone(Place):
    """What was sounded for one `metrics` record, from `tone`.

    field, value: The metric, and its value.
    level, hz: Its place in the range from 0 to 1, and the pitch.
    silent: Why there was no sound.
    """

    type: Annotated[Literal["tone"], QUIET]
    field: str
    value: float | None
    level: float | None
    hz: float | None
    t: NotRequired[float]
    window: NotRequired[float]
    silent: NotRequired[str]


class Notification(TypedDict):
    """From `notify`.

    delivered, reason: `dbus`, `osascript` or `stderr`; for the last, why.
    """

    type: Annotated[Literal["notification"], QUIET]
    t: float
    title: str
    body: str
    delivered: NotRequired[str]
    reason: NotRequired[str]


class Timer(TypedDict):
    """From `timer`, as each block begins and at the end.

    text: `work` or `break`, and at the end `done` or `stopped`.
    worked: At the end, the seconds of work.
    labelled: Whether a session got a label for the block.
    """

    type: Literal["timer"]
    t: float
    text: str
    duration: NotRequired[float]
    worked: NotRequired[float]
    round: NotRequired[int]
    rounds: NotRequired[int]
    labelled: NotRequired[bool]


# The companion


class Context(TypedDict):
    """What the model is told, first in `ask --json`.

    shared: Whether it gets personal data.
    snapshot: The status line that it got.
    domains: The topics that were found in the prompt.
    tokens, window, max_tokens: The estimated size of the request, the model's window, and the room for the
        reply, in tokens.
    system, messages, tools: With `--show-context`: the whole request.
    """

    type: Literal["context"]
    model: str
    conversation: str
    shared: bool
    snapshot: Any
    domains: list[str]
    notes: list[str]
    tokens: int
    window: int
    system: NotRequired[str]
    messages: NotRequired[Sequence[Any]]
    tools: NotRequired[Sequence[Any]]
    max_tokens: NotRequired[int | None]


class Text(TypedDict):
    """From `ask --json`: the next piece of the reply, or a summary of your state when there is no model."""

    type: Literal["text", "state_summary"]
    text: str


class ToolCall(TypedDict):
    """The model calls a tool, from `ask --json`."""

    type: Literal["tool_call"]
    id: str
    name: str
    arguments: Any


class ToolResult(TypedDict):
    """A tool's answer, from `ask --json`.

    text: The answer as the model got it.
    code, reason: Why it is not `ok`.
    """

    type: Literal["tool_result"]
    id: str
    name: str
    ok: bool
    text: str
    code: NotRequired[str]
    reason: NotRequired[str]


class Reply(TypedDict):
    """The whole reply, last in `ask --json`.

    shared: Whether the model got personal data.
    ended: `done`, `length` or `cancelled`.
    cancelled_by: `clench`, if a held bite cancelled it.
    """

    type: Literal["reply"]
    text: str
    model: str
    conversation: str
    shared: bool
    ended: str
    input_tokens: int | None
    output_tokens: int | None
    cancelled_by: NotRequired[str | None]


class Conversation(TypedDict):
    """A saved conversation, from `chat --list`."""

    type: Literal["conversation"]
    id: str
    title: str
    time: NotRequired[float]
    turns: NotRequired[int]
    model: NotRequired[str | None]


class Memory(TypedDict):
    """What the companion remembers, from `memory`."""

    type: Literal["memory"]
    subject: str | None
    path: str
    text: str


class Consent(TypedDict):
    """Whether a provider or server may get a person's data, from `consent`."""

    type: Literal["consent"]
    recipient: str
    subject: str | None
    granted: bool
    time: NotRequired[float | None]


class Style(TypedDict):
    """The last record of `style`.

    replies, level: The number of replies that count, and the confidence at which the intervals hold together.
    adopted: The style that is in use for each aspect.
    words, listed: The mean number of words for each length, and the share of lists for each structure.
    """

    type: Literal["style"]
    subject: str | None
    on: bool
    simulated: bool
    replies: int
    level: float
    adopted: Record
    words: Mapping[str, float | None]
    listed: Mapping[str, float | None]


class StyleEffect(TypedDict):
    """The difference between two styles in one metric, from `style`.

    aspect, a, b: `length` (`short`, `full`), `tone` (`plain`, `warm`) or `structure` (`prose`, `list`).
    replies: The number of replies in each.
    delta, ci: The change in the metric after `b`, less that after `a`, and its interval.
    verdict: `higher`, `lower`, `unclear` or `too few replies to say`.
    favours: The style that goes with higher focus or lower stress, if that is clear.
    """

    type: Literal["style_effect"]
    aspect: str
    metric: str
    a: str
    b: str
    replies: NotRequired[list[int]]
    delta: NotRequired[float | None]
    ci: NotRequired[Pair | None]
    verdict: NotRequired[str]
    favours: NotRequired[str | None]


# Studies


class StudyEvent(TypedDict):
    """An entry of a study's log, `sourcedata/study-log.jsonl`.

    event=sealed: The seed was stored under the name `seal`. `digest` is its salted hash, and `chosen` is true
        after `--seed`.
    event=fixed: The first enrolment fixed the `design`.
    event=unblinded: The user `by` was shown the arm of `subject`, or every arm if that is null, with
        `visits_left` still to come.
    """

    type: Literal["study_event"]
    event: str
    time: float
    seal: NotRequired[str]
    digest: NotRequired[str]
    chosen: NotRequired[bool]
    design: NotRequired[Record]
    subject: NotRequired[str | None]
    reason: NotRequired[str | None]
    by: NotRequired[str]
    visits_left: NotRequired[int]


class Visit(TypedDict):
    """One attempt at a visit, from `study run`. Nothing in it depends on the arm.

    own_session: Whether the visit started its session itself.
    eeg: The `rate` and `channels`.
    begin, end: The span of its loop, on the data clock.
    filed: Whether it has been written to the BIDS tree.
    clean: The share of the loop's windows with no artefact.
    """

    type: Literal["visit"]
    subject: str
    visit: int
    attempt: int
    state: Literal["begun", "completed", "interrupted"]
    time: float
    sid: str
    blind: bool
    own_session: bool
    version: str
    source: str
    eeg: Record
    calibrated: bool
    recording: str
    begin: NotRequired[float]
    end: NotRequired[float]
    reason: NotRequired[str]
    filed: NotRequired[bool]
    clean: NotRequired[float | None]


class VisitOutcome(TypedDict):
    """What a visit measured and gave. It is kept in the seal."""

    type: Annotated[Literal["visit_outcome"], INTERNAL]
    values: Mapping[str, float | None]
    formula: str | None
    given: Mapping[str, int]


class StudyStatus(TypedDict):
    """A study's progress, from `study status`.

    outcome: The primary metric.
    visits, completed, planned: The visits of each person, and those done and planned in all.
    people: Each with `subject`, `arm` (null while blind) and `attempts`.
    """

    type: Literal["study"]
    title: str
    path: str
    blind: bool
    arms: list[str]
    outcome: str
    visits: int
    completed: int
    planned: int
    people: Sequence[Record]
    unblindings: Sequence[Record]


class Allocation(TypedDict):
    """One person's arm, from `study unblind`."""

    type: Literal["allocation"]
    subject: str
    arm: str


class ArmResult(TypedDict):
    """The primary outcome in one arm.

    n, mean, ci: The number of people, their mean and its 95% interval.
    people, by_visit: Each person's value, and the mean at each visit.
    clean: The share of windows with no artefact.
    given: Counts of what its people were given.
    """

    arm: str
    metric: str
    n: int
    mean: float | None
    ci: Pair | None
    people: Mapping[str, float]
    by_visit: Sequence[float | None]
    clean: float | None
    given: Mapping[str, int]


class ArmEffect(TypedDict):
    """One arm minus the control.

    verdict: That of Welch's t test, whose `delta`, `ci` and `p_corrected` are here as in a `comparison`.
    tests: The number of tests that it is corrected for.
    """

    metric: str
    primary: bool
    arm: str
    control: str
    tests: int
    verdict: str


class StudyReport(TypedDict):
    """A study's result, from `study report`.

    left_out: Each person who was not analysed, with the reason.
    methods, checklist: The methods paragraph, and the items of the CRED-nf checklist.
    """

    type: Literal["study_report"]
    title: str
    path: str
    blind: bool
    arms: Sequence[ArmResult]
    effects: Sequence[ArmEffect]
    left_out: Mapping[str, str]
    methods: str
    checklist: Sequence[Record]
