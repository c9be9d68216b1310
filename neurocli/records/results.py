"""The records that analyses, files and the history give."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from neurocli.records.types import (
    QUIET,
    Count,
    Entities,
    From,
    MayBeFrom,
    Pair,
    Place,
    Record,
    Seconds,
    Stamp,
    StreamInfo,
)

Axes = TypedDict("Axes", {"from": float, "to": float, "rate": float})

# Measuring


class Epoch(Stamp, Axes):
    """The EEG around one event, from `epochs`.

    label, onset: The event. A pulse is called `stim:TARGET`, or `sham:TARGET`.
    from, to, rate: Sample `i` is `from + i/rate` seconds after the event.
    channels: Each channel's samples in µV, or null for a bad one.
    bad: Each faulty channel, with the reason.
    """

    type: Annotated[Literal["epoch"], QUIET]
    label: str
    onset: float
    channels: Record
    bad: NotRequired[Mapping[str, str]]


class EpochRejected(Stamp):
    """An event that gave no epoch, from `epochs`.

    reason: `gap`, `no good channel`, `peak to peak` (a good channel spans more than `--reject` µV), `outside
        the data` or `label came too late`.
    """

    type: Annotated[Literal["epoch_rejected"], QUIET]
    label: str
    onset: float
    reason: str


class Erp(Place, MayBeFrom):
    """The mean of one label's epochs, from `epochs --average`.

    count, counts: The number of epochs, overall and for each channel.
    rejected: A count for each reason of rejection.
    from, to, rate: As in an `epoch`.
    channels, sem: Each channel's mean in µV, and its standard error.
    contrast: With `--contrast`, the two labels whose difference it is.
    """

    type: Literal["erp"]
    label: str
    count: int
    rejected: Mapping[str, int]
    counts: Mapping[str, int]
    channels: Record
    sem: Record
    t: NotRequired[float]
    to: NotRequired[float]
    rate: NotRequired[float]
    contrast: NotRequired[list[str]]


class Amplitude(Place):
    """The mean amplitude of a part of the epochs, from `epochs --measure`.

    channel: A channel, or `mean` for the mean of them all in the epochs where all are good.
    span: The part, in seconds after the event.
    mean, ci, p: The amplitude in µV, its 95% interval and its p value: Student's over the epochs, or Welch's
        for a contrast.
    count: The number of epochs.
    contrast: As in an `erp`.
    """

    type: Literal["amplitude"]
    t: NotRequired[float]
    label: str
    channel: str
    span: Pair
    mean: float | None
    ci: Pair | None
    p: float | None
    count: int
    contrast: NotRequired[list[str]]


class Repair(Stamp):
    """A stretch of samples that `clean` changed.

    t: Its start.
    removed: The largest change on each channel, in µV.
    """

    type: Annotated[Literal["repair"], QUIET]
    duration: Seconds
    removed: Mapping[str, float]


class PhaseScore(TypedDict):
    """How well the phase was hit, from `phase --evaluate`. It also has the settings of `phase`.

    seconds: The time that was scored.
    gated, ungated: The triggers with and without `--min-amplitude`. Each has `triggers`, `per_second`, and in
        degrees `mean_abs_error`, `circular_mean` (positive is late) and `circular_sd`, and a `histogram` in
        20° bins from −180°.
    real, sham: On a recording with pulses: the same figures for those, and the number `left_out` near an end,
        a break or poor signal.
    refused: The number of pulses that were refused.
    bridged: The seconds that were cut out and interpolated after each pulse.
    """

    type: Literal["phase_score"]
    seconds: float
    channel: NotRequired[Any]
    lead: NotRequired[float]
    band: NotRequired[Pair]
    at: NotRequired[Any]
    min_amplitude: NotRequired[float | None]
    min_percentile: NotRequired[float | None]
    min_interval: NotRequired[float]
    warm_up: NotRequired[float]
    real: NotRequired[Record]
    sham: NotRequired[Record]
    refused: NotRequired[int]
    bridged: NotRequired[float]
    gated: NotRequired[Record]
    ungated: NotRequired[Record]


class Sleep(From):
    """One night's figures, from `sleep`. Times are in seconds.

    ref, t, duration, epochs: What was staged, its start, its length and the number of epochs.
    from: `raw`, or `stored` if it was staged from the features in the history.
    derivation, eog, emg: The channels that were used.
    total_sleep, unusable: The time in N1, N2, N3 and REM, and the time with no stage.
    efficiency: `total_sleep` as a share of the time that has a stage.
    sleep_latency: From the start to the first epoch of sleep.
    latencies, rem_latency: From that epoch to the first of each stage, or null if it never came.
    waso, awakenings: Wake between the first and last sleep, and how many runs of it there are.
    seconds, shares: The time in each stage, and each sleep stage's share of `total_sleep`.
    """

    type: Literal["sleep"]
    ref: str
    t: float
    derivation: str | None
    duration: float
    epochs: int
    total_sleep: float | None
    efficiency: float | None
    warnings: list[str]
    eog: NotRequired[str | None]
    emg: NotRequired[str | None]
    unusable: NotRequired[float | None]
    sleep_latency: NotRequired[float | None]
    rem_latency: NotRequired[float | None]
    waso: NotRequired[float | None]
    awakenings: NotRequired[int]
    latencies: NotRequired[Mapping[str, float | None]]
    seconds: NotRequired[Mapping[str, float | None]]
    shares: NotRequired[Mapping[str, float | None]]


class Baseline(TypedDict):
    """A person's calibration, from `calibrate`.

    v, outdated: The version of its file, and whether that is too old to be applied.
    signal: The file with its eyes-open signal.
    montage, filters: Its channels, and the filters that its signal had been through.
    alpha_peak: The alpha frequency with closed eyes, in Hz.
    alpha_ratio, alpha_channels: Median alpha power with eyes closed over open, and the rear electrodes that
        give it.
    trusted: False if `alpha_ratio` is below 1.5.
    clean_seconds: The clean signal in each block.
    """

    type: Literal["baseline"]
    subject: str | None
    path: str
    v: NotRequired[int]
    created: NotRequired[float]
    rate: NotRequired[float]
    source: NotRequired[str | None]
    sid: NotRequired[str | None]
    signal: NotRequired[str | None]
    simulated: NotRequired[bool | None]
    trusted: NotRequired[bool | None]
    outdated: NotRequired[bool | None]
    montage: NotRequired[Any]
    filters: NotRequired[Any]
    alpha_channels: NotRequired[Any]
    alpha_peak: NotRequired[float | None]
    alpha_ratio: NotRequired[float | None]
    clean_seconds: NotRequired[Mapping[str, float]]
    warnings: NotRequired[list[str]]


class BaselineReset(TypedDict):
    """The result of `calibrate --reset`.

    removed: The number of baselines.
    """

    type: Literal["baseline_reset"]
    subject: str | None
    removed: int


# Files and recordings


class CountedStream(StreamInfo):
    """A stream of a file.

    samples, measured_rate: The number of samples, and the rate that their times give.
    """

    samples: Count
    measured_rate: NotRequired[float | None]


class Recording(Entities):
    """What a file holds, from `inspect`.

    labels, gaps, records: Counts of labels, of gaps, and of each other type of record.
    label_records: The labels themselves, where they were asked for.
    """

    type: Literal["recording"]
    format: str
    duration: Seconds
    streams: Mapping[str, CountedStream]
    labels: Count
    gaps: Count
    source: NotRequired[str | None]
    start: NotRequired[float]
    records: NotRequired[Mapping[str, int]]
    warnings: NotRequired[list[str]]
    label_records: NotRequired[Sequence[Record]]
    path: NotRequired[str]


class Exported(TypedDict):
    """The result of `export`.

    files: Every file that was written.
    labels, gaps: Counts.
    left_out: What the format has no place for: types of record, and the names below. JSON Lines keeps
        everything.
    warnings: What was changed on the way.
    left_out=pulse_details: A pulse's parameters, target phase, trigger, latency, sham draw and reason for
        refusal. BIDS keeps them as columns of `events.tsv`, and FIF in the annotation's `extras`.
    left_out=feedback: What the person was given, and their own value. BIDS keeps them as `feedback:METRIC`
        rows of `events.tsv`, with `given_…` and `own_…` columns.
    left_out=settings, baseline: The settings of each stage that ran, and the baseline's numbers. BIDS keeps
        them under `Neuro` in the sidecar, and FIF as JSON in `info["description"]`.
    left_out=filter: The filters and reference that the samples have been through. Every format but the tables
        keeps them.
    """

    type: Literal["exported"]
    path: str
    files: list[str]
    format: str
    left_out: Any
    warnings: list[str]
    duration: NotRequired[float]
    labels: NotRequired[int]
    gaps: NotRequired[int]


class Imported(Entities):
    """What became of one file, from `import`.

    file, path: The file as it was given, and as it is catalogued.
    labels: The number of labels in its session.
    outcome=imported: It is new. Its `sid` is 12 hex digits of a hash of its samples, or the one in its header
        if neuro recorded it.
    outcome=known: The history has this file, the same signal under another name or format, or the session
        that it was recorded from.
    outcome=moved: It is known, and gone from its old place. The catalogue now has the new one.
    outcome=completed: Its session lacked metrics or labels that the file has, or had metrics by earlier
        formulas. Nothing is doubled.
    outcome=replaced: The file has grown, or was read with other options. Its earlier session is dropped.
    outcome=skipped: It has only annotations, as a hypnogram does. It is not joined to its recording.
    """

    type: Literal["imported"]
    file: str
    outcome: str
    labels: int
    warnings: list[str]
    sid: NotRequired[str | None]
    path: NotRequired[str | None]
    began: NotRequired[float | None]
    duration: NotRequired[float | None]


class Catalogued(TypedDict):
    """A file of raw signal, from `recordings`.

    missing: True if the file is no longer there.
    origin: `recorded` or `imported`.
    member: Which part of an archive it is.
    """

    type: Literal["catalogued"]
    path: str
    sid: str | None
    subject: str | None
    task: str | None
    run: str | None
    missing: bool
    began: NotRequired[float | None]
    duration: NotRequired[float | None]
    bytes: NotRequired[int | None]
    origin: NotRequired[str | None]
    member: NotRequired[str | None]


class CatalogueExported(TypedDict):
    """The result of `recordings export`.

    database, url: The database's file, and the `DATABASE_URL` for neuro-mcp.
    written, unchanged, skipped, failed: Counts of recordings.
    """

    type: Literal["catalogue_exported"]
    warnings: list[str]
    database: NotRequired[str]
    url: NotRequired[str]
    written: NotRequired[int]
    unchanged: NotRequired[int]
    skipped: NotRequired[int]
    failed: NotRequired[int]


class Plot(TypedDict):
    """A picture that `plot` wrote."""

    type: Literal["plot"]
    kind: str
    path: str
    format: str
    bytes: int
    warnings: list[str]


class Report(TypedDict):
    """A page that `report` wrote.

    kind: `session`, `night`, `comparison`, `trend` or `decoder`.
    sessions: The ids of the sessions that it tells of.
    """

    type: Literal["report"]
    kind: str
    path: str
    bytes: int
    sessions: list[str]
    warnings: list[str]


# The history


class Session(TypedDict):
    """A stored session, from `sessions`.

    id, sid: Its id, under both names.
    kind: `live`, `imported`, `replayed` or `simulated`.
    activity: `waking`, `night`, `replay` or `simulation`.
    measured, poor_share: The seconds that were measured, and the share of them with poor signal.
    labels, recordings: Counts.
    raw: Whether a file holds its raw signal.
    measure: The formula of its EEG metrics.
    """

    type: Literal["session"]
    id: str
    sid: str
    name: str | None
    kind: str
    source: str | None
    subject: str | None
    start: float
    end: float
    duration: float
    task: NotRequired[str | None]
    run: NotRequired[str | None]
    running: NotRequired[bool]
    measured: NotRequired[float | None]
    poor_share: NotRequired[float | None]
    labels: NotRequired[int]
    recordings: NotRequired[int]
    raw: NotRequired[bool]
    activity: NotRequired[str]
    measure: NotRequired[str | None]


class SessionSummary(Entities):
    """The summary of a stretch, from `session`.

    reference, sessions: The stretch as it was named, and the ids of its sessions.
    duration, measured, poor_share: The seconds covered, those measured, and the share of those left out as
        poor signal.
    metrics, first_half, second_half: Means over the usable signal.
    calibrated: The scores' means on today's baseline, if there is one.
    formulas, sessions_apart: What measured each metric, and the number of sessions that lost values for
        having another formula.
    trends: `up` or `down` if a line through the means of eight parts has t > 4 and climbs 0.3 SD; else
        `unclear`; null under 48 s. It is not corrected for the number of metrics, so use `compare` to test.
    channels: For each electrode, the share of time that it was `good` and its band powers, over the whole
        minutes touched.
    course: Each metric, and the `usable` share, in up to 30 equal parts.
    gestures, pulses, gaps: Counts.
    recordings: The paths of its raw signal.
    activity, left_out: The activity that was pooled, and the number of sessions of each other one.
    raw: Whether the source gave raw signal.
    upgradable: How many of the sessions `sessions upgrade` would measure again.
    id, sid, name, kind, source: For a single session, as in a `session` record.
    """

    type: Literal["session_summary"]
    reference: str
    sessions: list[str]
    start: float
    end: float
    recordings: list[str]
    duration: NotRequired[float]
    measured: NotRequired[float]
    poor_share: NotRequired[float | None]
    metrics: NotRequired[Mapping[str, float | None]]
    first_half: NotRequired[Mapping[str, float | None]]
    second_half: NotRequired[Mapping[str, float | None]]
    formulas: NotRequired[Record]
    trends: NotRequired[Record]
    channels: NotRequired[Record]
    course: NotRequired[Any]
    labels: NotRequired[Sequence[Record]]
    gestures: NotRequired[Mapping[str, int]]
    pulses: NotRequired[Mapping[str, int]]
    gaps: NotRequired[int]
    sessions_apart: NotRequired[int]
    calibrated: NotRequired[Mapping[str, float]]
    activity: NotRequired[str]
    left_out: NotRequired[Mapping[str, int]]
    raw: NotRequired[bool]
    upgradable: NotRequired[int]
    id: NotRequired[str]
    sid: NotRequired[str]
    name: NotRequired[str | None]
    kind: NotRequired[str]
    source: NotRequired[str | None]


class Erased(TypedDict):
    """What a deletion did to files.

    removed, edited: The paths that were deleted, and those that lost some lines.
    left: The paths that you must see to yourself, such as files outside the home.
    """

    removed: list[str]
    edited: NotRequired[list[str]]
    left: list[str]


class Deleted(Erased):
    """A session that `sessions delete` removed.

    replays: Copies that stay, since they were imported as another subject's.
    pulses_kept: Pulses that stay in the log without their session, since they count towards the daily dose.
    """

    type: Literal["deleted"]
    sid: str
    replays: NotRequired[Any]
    pulses_kept: Any


class SubjectDeleted(Erased):
    """The last record of `sessions delete --subject ID --all`.

    sessions, rows: Counts of their sessions, and of their other rows in the store.
    """

    type: Literal["subject_deleted"]
    subject: str | None
    sessions: int
    rows: int


class Pruned(TypedDict):
    """An old recording, from `sessions prune`.

    removed, reason: A recording that cannot be imported first stays, with the reason.
    """

    type: Literal["pruned"]
    path: str
    bytes: int
    removed: bool
    reason: NotRequired[str]


class Remeasured(TypedDict):
    """A file that `sessions upgrade` measured again."""

    type: Literal["remeasured"]
    sid: str
    file: str


class Upgraded(TypedDict):
    """The last record of `sessions upgrade`.

    remeasured, apart: How many were measured again, and how many sessions stay apart on their old formulas.
    """

    type: Literal["upgraded"]
    remeasured: int
    apart: int


class Comparison(TypedDict):
    """One metric in two stretches or groups, from `compare`.

    a, b, delta: The two means, and b − a.
    effect: `delta` in standard deviations of the epochs. For groups it is Cohen's d, of the people's changes
        or of the pooled groups.
    ci, verdict: The interval of `delta`. The verdict is `higher` or `lower` exactly when it excludes 0.
    reason: Why the metric was not tested. `ci` is then null.
    blocks: The bootstrap's block length in A and B, in seconds.
    calibrated: With a baseline, both means of a score on it.
    n, people: For groups: the number of people in A and B, and each person's values in A and B.
    statistic, freedom, p, p_corrected: For groups: t, its degrees of freedom, and the two-sided p before and
        after Bonferroni's correction.
    """

    type: Literal["comparison"]
    metric: str
    a: float | None
    b: float | None
    delta: float | None
    effect: float | None
    ci: Pair | None
    verdict: Literal["higher", "lower", "unclear"]
    blocks: NotRequired[Any]
    calibrated: NotRequired[Pair]
    reason: NotRequired[str | None]
    n: NotRequired[list[int]]
    statistic: NotRequired[float | None]
    freedom: NotRequired[float | None]
    p: NotRequired[float | None]
    p_corrected: NotRequired[float | None]
    people: NotRequired[Mapping[str, list[float | None]]]


class Sides(TypedDict):
    """The two sides of a comparison.

    a, b: Each side's `name`, `duration`, `usable` (seconds), `poor_share`, `sessions`, `spans`, `step` and
        `activity`. A group has `name`, `people` and `files`.
    """

    a: Record
    b: Record
    warnings: list[str]
    note: str


class ComparisonSummary(Sides):
    """The last record of `compare`.

    tested, level: The number of metrics tested, and the confidence at which their intervals hold together.
    design, field, left_out: For groups: the test, the field that tells them apart, and each person without a
        pair.
    """

    type: Literal["comparison_summary"]
    tested: int
    level: float
    cached: bool
    design: NotRequired[Literal["paired", "between"]]
    field: NotRequired[str]
    left_out: NotRequired[Mapping[str, str]]


class TrendPoint(TypedDict):
    """One metric's mean over one period of `--by`, from `trend`.

    series: The activity, as in a `session` record.
    ci: A 95% interval from the scatter between days, cut to 0–1 for a score or share. It is null where there
        is no verdict.
    minutes, sessions: The minutes of good signal, and the number of sessions.
    """

    type: Literal["trend_point"]
    series: str
    metric: str
    date: str
    start: float
    end: float
    mean: float
    ci: Pair | None
    minutes: float
    sessions: int


class _Judged(TypedDict):
    """A verdict on one metric over many days.

    series: The activity, as in a `session` record.
    reason: Why `verdict` is null: there are too few days, or the sessions cannot be compared.
    """

    series: str
    metric: str
    ci: Pair | None
    reason: NotRequired[str]


class Trend(_Judged):
    """Whether one metric is changing, from `trend`.

    slope, ci: The change in a week, and its interval.
    line: The fit on the first and last day, by date.
    sessions, days, sessions_apart: Counts of the sessions and days used, and of the sessions that were not
        comparable.
    """

    type: Literal["trend"]
    slope: float | None
    verdict: Literal["rising", "falling", "unclear"] | None
    mean: float | None
    line: Mapping[str, float] | None
    sessions: int
    days: int
    sessions_apart: int


class TrendContrast(_Judged):
    """The days that have a label against the others, from `trend --with`.

    with_label, without: The mean of each kind of day.
    delta, ci: Their difference, adjusted for the trend and the task, and its interval.
    """

    type: Literal["trend_contrast"]
    label: str
    with_label: float | None
    without: float | None
    days_with: int
    days_without: int
    delta: float | None
    verdict: Literal["higher", "lower", "unclear"] | None
    note: str


class TrendSummary(TypedDict):
    """The last record of `trend`.

    sessions, nights, sids: Counts of sessions and nights, and their ids.
    minutes, practice: The length of the waking sessions, in all and for each day.
    streak, longest_streak: Days in a row with a session. They reach back before the period.
    tested, level: The number of verdicts, and the confidence at which they hold together.
    """

    type: Literal["trend_summary"]
    over: str
    by: str
    task: str | None
    first_day: str
    last_day: str
    sessions: int
    sids: list[str]
    nights: int
    minutes: float
    practice: Mapping[str, float]
    streak: int
    longest_streak: int
    tested: int
    level: float
    warnings: list[str]


class Prewarm(TypedDict):
    """From `compare --prewarm`.

    pid: The process that fills the cache, or null if the answer was there already.
    """

    type: Literal["prewarm"]
    a: str
    b: str
    pid: int | None


class UmapPoint(TypedDict):
    """One epoch's place on the map, from `umap`.

    side: `a` or `b`.
    """

    type: Literal["umap_point"]
    side: str
    sid: str
    t: float
    x: float
    y: float
    z: NotRequired[float]


class Umap(Sides):
    """The last record of `umap`.

    score, chance: The balanced accuracy of a linear classifier on held-out `blocks` of time, and its 0.5 by
        chance.
    drift: The score between the two halves of one side.
    threshold, separated: What the score must beat, and whether it does: the best other way to deal the blocks
        to two sides, and `drift` plus 30% of its distance from 1.
    p: From those other ways to deal the blocks.
    """

    type: Literal["umap"]
    points: int
    dimensions: int
    metrics: list[str]
    score: NotRequired[float]
    chance: NotRequired[float]
    threshold: NotRequired[float]
    drift: NotRequired[float]
    p: NotRequired[float]
    separated: NotRequired[bool]
    blocks: NotRequired[int]


# Search


class Surroundings(MayBeFrom, total=False):
    """The session and the signal around a hit.

    kind: That of its session, or `diary` for a label that has no session and no metrics.
    time: Its Unix time.
    from, to, metrics, poor_share: A span in Unix time, the means in it, and its share of poor signal. It is
        the label's duration, else up to a minute until the next label; if that is under 5 s, the 30 s on each
        side.
    """

    sid: str
    kind: str
    session: str | None
    subject: str | None
    source: str | None
    time: float
    to: float
    duration: float
    poor_share: float | None
    metrics: Mapping[str, float | None]


class LabelRemoved(TypedDict):
    """From `labels remove`.

    label: The whole label that was removed.
    """

    type: Literal["label_removed"]
    id: int
    label: Record


class LabelHit(Surroundings):
    """A label that `search` found.

    score: How well it matches, from 0 to 1.
    matched: `words`, `meaning` or both.
    similarity: The cosine between its sentence vector and the query's.
    repeats: How many labels have this text.
    """

    type: Literal["label_hit"]
    t: float
    text: str
    score: float
    matched: list[str]
    similarity: float | None
    repeats: int
    id: NotRequired[int]
    by: NotRequired[str]
    context: NotRequired[Any]


class Moment(MayBeFrom):
    """A stretch with a similar signal, from `search --like`.

    time, from, to: Its Unix time, and the span of its `metrics` and `poor_share`.
    distance, similarity: The weighted root mean square difference of the logarithms of the band shares and
        the amplitude, and 10^−distance.
    same_montage: False if it is from other electrodes than the query.
    labels: Up to three labels near it, each with `covers`, and `away` in seconds.
    """

    type: Literal["moment"]
    sid: str
    t: float
    time: float
    duration: float
    distance: float
    similarity: float
    same_montage: bool
    labels: Sequence[Record]
    session: NotRequired[str | None]
    subject: NotRequired[str | None]
    source: NotRequired[str | None]
    kind: NotRequired[str]
    to: NotRequired[float]
    poor_share: NotRequired[float | None]
    metrics: NotRequired[Mapping[str, float | None]]


class Node(TypedDict):
    """A node of `search --graph`.

    kind: `query`, `label` or `moment`.
    """

    type: Literal["node"]
    id: str
    kind: str
    distance: float
    text: NotRequired[str | None]
    sid: NotRequired[str | None]
    session: NotRequired[str | None]
    subject: NotRequired[str | None]
    t: NotRequired[float | None]
    time: NotRequired[float | None]
    duration: NotRequired[float | None]
    metrics: NotRequired[Mapping[str, float | None]]


class Edge(From):
    """An edge of `search --graph`.

    from, to: The ids of its nodes.
    kind=matches: From the query to a label. `distance` is 1 − its score.
    kind=resembles: To a moment. `distance` is the moment's.
    kind=labelled, near: To a label that covers a moment or is near it. `distance` is 0, or the seconds
        between them.
    """

    type: Literal["edge"]
    to: str
    kind: str
    distance: float


# Decoders


class Judged(TypedDict):
    """How well decisions match labels.

    trials: The number of trials of each class.
    auc: The area under the ROC curve of single decisions: each class against the rest, averaged.
    balanced_accuracy: The accuracy with each class taken to be as likely as any other.
    confusion: Counts of windows, with a row for each true class and a column for each decided one.
    """

    classes: list[str]
    trials: dict[str, int]
    auc: float | None
    balanced_accuracy: float | None
    confusion: list[list[int]]


class Decoder(Judged):
    """A trained decoder and its held-out figures, from `train`.

    features: Whether it reads raw EEG or metrics.
    ci: The 95% interval of `auc`, from resampled blocks.
    chance, p_value: The AUC that 2% of shuffled labels exceed, and the share of shuffles that do as well as
        the true labels.
    folds, left_out: The number of folds, and what was held out in each.
    artifacts: The AUC of `blinks`, `muscle`, `hum` and `glances` alone.
    pattern: For each channel or metric, the second class less the first, scaled to ±1, at the frequency or
        moment where they differ most. For a state on over 16 channels, it is against their average. With more
        classes it has no sign.
    learning_curve: `auc` and `balanced_accuracy` for growing amounts of training data, in `trials` and
        `seconds`.
    made_from: Each `path` or `sid` that it was trained on.
    verdict=usable: At most 2% of shuffles do as well (3% with four blocks of each class), the AUC is 0.55 or
        more, and its interval lies above 0.5.
    verdict=chance: It fell short of that. `decode` refuses it without `--anyway`.
    verdict=confounded: Each class is one stretch of time, or the classes differ but one has under four
        blocks. `decode` runs it with a warning.
    """

    type: Literal["decoder"]
    name: str
    subject: str | None
    kind: Literal["state", "evoked"]
    features: Literal["eeg", "metrics"]
    verdict: Literal["usable", "chance", "confounded"]
    ci: Pair
    chance: float
    p_value: float
    folds: int
    left_out: Literal["runs", "blocks"]
    artifacts: dict[str, float]
    pattern: dict[str, float]
    learning_curve: list[dict[str, float]]
    montage: list[str]
    rate: float | None
    window: float
    created: float
    made_from: list[Record]
    warnings: list[str]


class DecoderScore(Judged):
    """How well a decoder does on labelled signal, from `decode --score`.

    undecided: The number of null decisions.
    trained_on_it: True if the decoder was trained on this EEG, which flatters it.
    """

    type: Literal["decoder_score"]
    decoder: str
    undecided: int
    trained_on_it: NotRequired[bool]


class DecoderDeleted(TypedDict):
    """From `train --delete`."""

    type: Literal["decoder_deleted"]
    name: str
    subject: str | None
