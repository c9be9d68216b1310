"""A few numbers for each 10 s of a session, worked out from its metrics when it is first searched."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from neurocli.dsp.spectrum import BANDS
from neurocli.history.entry import Entry
from neurocli.history.epoch_layout import EPOCH_SECONDS
from neurocli.history.minutes import Table
from neurocli.history.search.meaning import save_unless_busy
from neurocli.history.series import Series, load_series
from neurocli.history.store import Store
from neurocli.history.stretch import Span, Stretch
from neurocli.records.notices import Progress

MOMENT_SECONDS = 10.0
WIDTH = len(BANDS) + 1
_LEAST_USABLE_SECONDS = 6.0
_LEAST_SHARE = 1e-3  # below this, a band holds only what a filter left
_LEAST_FEATURES = 3
# Delta, gamma and the amplitude follow the eyes, muscles and electrodes as much as the brain; alpha least so.
_WEIGHTS = np.square(np.array([0.5, 1, 2, 1, 0.5, 0.5], np.float32))


@dataclass(frozen=True)
class Signatures:
    """Of the moments with usable signal."""

    moments: NDArray[np.int32]
    """Each begins at this many times `MOMENT_SECONDS` on the data clock."""
    features: Table


def _features(series: Series) -> tuple[Table, NDArray[np.bool_]]:
    """For each row, the logarithms of the bands' shares and of the amplitude, and whether the row can be used."""
    shares = np.column_stack([series.column(band) for band in BANDS])
    power = np.nansum([series.column(f"{band}_abs") for band in BANDS], axis=0)
    amplitude = np.sqrt(np.where(power > 0, power, np.nan))
    features = np.log10(np.column_stack([np.maximum(shares, _LEAST_SHARE), amplitude]))
    return features, (series.usable > 0) & (np.isfinite(features).sum(1) >= _LEAST_FEATURES)


def signature_of(stretch: Stretch) -> Table | None:
    """What is typical of it, or None if it has no usable signal."""
    spans = [
        replace(span, end=max(span.end, span.begin + EPOCH_SECONDS))  # so that it holds an epoch
        for span in stretch.spans
    ]
    features, usable = _features(load_series(replace(stretch, spans=spans)))
    if not usable.any():
        return None
    columns = (column[np.isfinite(column)] for column in features[usable].T)
    return np.array([np.median(column) if len(column) else np.nan for column in columns], np.float32)


def session_signatures(db: Store, session: Entry) -> Signatures:
    series = load_series(Stretch(session.sid, db, [Span.whole(session)]), by_minute=False)
    features, usable = _features(series)
    moments, starts, counts = np.unique(
        series.t[usable] // MOMENT_SECONDS, return_index=True, return_counts=True
    )
    if not len(moments):
        return Signatures(np.empty(0, np.int32), np.empty((0, WIDTH), np.float16))
    present = np.isfinite(features[usable])
    with np.errstate(invalid="ignore"):
        means = np.add.reduceat(np.where(present, features[usable], 0), starts) / np.add.reduceat(
            present, starts
        )
    kept = counts * EPOCH_SECONDS >= _LEAST_USABLE_SECONDS
    return Signatures(moments[kept].astype("<i4"), means[kept].astype("<f2"))


def indexed(db: Store, sessions: list[Entry], progress: Progress | None = None) -> dict[int, Signatures]:
    """Each session is saved as it is done, so that an interruption loses little."""
    revisions = {session.id: session.revision for session in sessions}
    found = {
        session: Signatures(np.frombuffer(moments, "<i4"), np.frombuffer(features, "<f2").reshape(-1, WIDTH))
        for session, revision, moments, features in db.execute("SELECT * FROM signatures")
        if revisions.get(session) == revision
    }
    stale = [session for session in sessions if session.id not in found]
    for done, session in enumerate(stale):
        if progress:
            progress(done, len(stale), "indexing sessions")
        found[session.id] = own = session_signatures(db, session)
        row = (session.revision, own.moments.tobytes(), own.features.tobytes(), session.id)
        save_unless_busy(db, "REPLACE INTO signatures SELECT id, ?, ?, ? FROM sessions WHERE id = ?", [row])
    return found


def distances(features: Table, wanted: Table) -> Table:
    """Weighted root mean square, over the features that both have: 0.3 is a factor of two in each."""
    squares = np.square(features - wanted)
    present = np.isfinite(squares)
    squares[~present] = 0
    shared = present @ _WEIGHTS
    mean = squares @ _WEIGHTS / np.maximum(shared, 1e-6)
    return np.where(shared >= _WEIGHTS.sum() / 2, np.sqrt(mean), np.inf)
