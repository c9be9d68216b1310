"""Artefact subspace reconstruction (Mullen et al. 2015) in three bands, after regression on eye channels.

Each frame is split by its Fourier transform. Blinks are sought below alpha and bursts above it, so a swell of alpha
is never taken for either. A frame that has one is then repaired in each band by itself, to tighter limits. So a
blink costs little of the faster rhythms, even with few channels.

meegkit's ASR is not used: it rebuilds all frequencies together, needs a high-passed signal, and its result
depends on the chunks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from neurocli.dsp import mains
from neurocli.dsp.faults import channel_faults
from neurocli.records.samples import Array

FRAME_SECONDS = 0.75
FIRST_SECONDS, LEARNING_SECONDS = 10.0, 60.0
SLOW_HZ, FAST_HZ = 7.0, 15.0
_OVERLAP = 4
_LEVEL_FRAMES = 3  # the electrode's offset is the median of this many frames' length
_LEAST_FRAMES, _REFIT_FRAMES = 16, 20
_CLEAN_DEVIATIONS = 3.5
_TIGHT_DEVIATIONS = 3.0
_GROSS = 2.0  # alpha is touched only where an artefact is this many times the limit
_LEAST_SPREAD = 0.25  # of the usual size; so that a very even stretch does not make the limits tight


class _Model(NamedTuple):
    mixing: Array
    """The square root of the clean covariance."""
    limits: Array
    """The length of `limits @ v` is the size in the direction `v` from which a frame has an artefact."""
    tight: Array
    """The same, for what is removed from such a frame."""


def _usual(sizes: Array) -> tuple[Array, Array]:
    """The middle and spread of each column, from its lower half, which artefacts do not reach."""
    low, middle = np.quantile(sizes, [0.1, 0.4], axis=0)
    return middle, np.maximum(middle - low, _LEAST_SPREAD * middle)


def _are_clean(spectra: Array) -> Array:
    """Of frames × channels × frequencies: those that few channels stand out in."""
    sizes = np.linalg.norm(spectra, axis=2)
    middle, spread = _usual(sizes)
    excess = ((sizes - middle) / np.maximum(spread, 1e-12)).max(1)
    clean: Array = excess <= max(_CLEAN_DEVIATIONS, np.quantile(excess, 0.3))
    return clean


def _covariance(spectra: Array) -> Array:
    product: Array = (spectra @ spectra.conj().swapaxes(-1, -2)).real
    return product


def _fitted(spectra: Array, cutoff: float) -> _Model:
    values, axes = np.linalg.eigh(_covariance(spectra[_are_clean(spectra)]).mean(0))
    middle, spread = _usual(np.linalg.norm(axes.T @ spectra, axis=2))
    # After an average reference one direction is empty, and rounding must not pass for an artefact there.
    limits = (np.maximum(middle + k * spread, 1e-2 * middle.max()) for k in (cutoff, _TIGHT_DEVIATIONS))
    return _Model(
        axes * np.sqrt(np.maximum(values, 0)) @ axes.T, *(each[:, None] * axes.T for each in limits)
    )


class Subspaces:
    """What clean EEG looks like, learnt frame by frame until there is a minute of it."""

    def __init__(
        self,
        rate: float,
        channels: int,
        eyes: list[int],
        cutoff: float,
        limits: Sequence[float] | float | None,
    ) -> None:
        """Rows from `channels` on are not EEG. `eyes` are the rows to regress on, and `limits` the EEG's rails."""
        self.rate, self.channels, self.hop = rate, channels, max(2, round(FRAME_SECONDS * rate / _OVERLAP))
        self._eyes, self._cutoff, self._limits = np.array(eyes, int), cutoff, limits
        self.taper = np.sin(np.pi * (np.arange(_OVERLAP * self.hop) + 0.5) / (_OVERLAP * self.hop))
        hz = np.fft.rfftfreq(len(self.taper), 1 / rate)
        self._watched = [band for band in (hz <= SLOW_HZ, hz >= FAST_HZ) if band.any()]
        self._bands = [*self._watched, (hz > SLOW_HZ) & (hz < FAST_HZ)]
        self._frames: list[Array] = []
        self._models: dict[tuple[int, bytes], _Model | None] = {}
        self._eye_sums = np.zeros((channels + len(eyes), len(eyes)))
        self.is_learning = True
        self.refit()

    @property
    def is_ready(self) -> bool:
        return len(self._frames) >= _LEAST_FRAMES

    def spectrum(self, recent: Array) -> Array:
        """Of the frame that `recent` ends with, without offsets and mains. A bad channel's is NaN."""
        frame = recent[:, -len(self.taper) :]
        frame = frame - np.median(np.where(np.isnan(recent), frame[:, -1:], recent), axis=1, keepdims=True)
        frame[list(channel_faults(recent[: self.channels, -len(self.taper) :], self._limits))] = np.nan
        return np.fft.rfft(mains.removed(frame, self.rate)[0] * self.taper)

    def learn(self, spectrum: Array) -> None:
        if not self.is_learning or np.isnan(spectrum[: self.channels, 0]).all():
            return
        self._frames.append(spectrum)
        if len(self._frames) % _REFIT_FRAMES == 0:
            frames = np.nan_to_num(np.array(self._frames)[:, : self.channels])
            clean = np.all([_are_clean(frames[..., band]) for band in self._watched], axis=0).sum()
            enough = LEARNING_SECONDS * self.rate / self.hop
            self.is_learning = bool(clean < enough and len(frames) < 4 * enough)
            self.refit()

    def refit(self) -> None:
        """From now on, all that has been learnt counts."""
        self._fitted_to, self._models = len(self._frames), {}
        # A channel that was mostly bad while the others were learnt is left as it is.
        missing = sum(np.isnan(frame[: self.channels, 0]) for frame in self._frames)
        self._is_known = np.asarray(missing) < len(self._frames) / 2

    def _model(self, band: int, rows: Array) -> _Model | None:
        if (key := (band, rows.tobytes())) not in self._models:
            frames = [frame[rows][:, self._bands[band]] for frame in self._frames[: self._fitted_to]]
            whole = [frame for frame in frames if not np.isnan(frame[:, 0]).any()]
            self._models[key] = (
                _fitted(np.array(whole), self._cutoff) if len(whole) >= _LEAST_FRAMES else None
            )
        return self._models[key]

    def _excess(
        self, band: int, rows: Array, spectrum: Array, is_tight: bool = False
    ) -> tuple[_Model, Array] | None:
        """If the frame is too large in any direction: the model, and the directions in which it is not."""
        if not len(rows) or not (model := self._model(band, rows)):
            return None
        values, axes = np.linalg.eigh(_covariance(spectrum[rows][:, self._bands[band]]))
        is_kept = values <= np.square((model.tight if is_tight else model.limits) @ axes).sum(0)
        return None if is_kept.all() else (model, axes[:, is_kept])

    def artefact(self, spectrum: Array) -> Array:
        """The part of a frame's EEG that is to go, as samples. It is all zero for a clean frame."""
        is_good = ~np.isnan(spectrum[:, 0])
        rows = np.flatnonzero(is_good[: self.channels] & self._is_known)
        kept = spectrum.copy()
        if is_good[self._eyes].all() and self._excess(0, self._eyes, spectrum):
            self._regress(kept, np.setdiff1d(rows, self._eyes))
        watched = range(len(self._watched))
        has_artefact = any(self._excess(index, rows, spectrum) for index in watched)
        is_gross = has_artefact and any(self._excess(index, rows, spectrum / _GROSS) for index in watched)
        for index, band in enumerate(self._bands if is_gross else self._watched if has_artefact else ()):
            if found := self._excess(index, rows, kept, is_tight=True):
                mixing, axes = found[0].mixing, found[1]
                rebuild = mixing @ np.linalg.pinv(axes.T @ mixing, 1e-4) @ axes.T
                kept[np.ix_(rows, band)] = rebuild @ kept[np.ix_(rows, band)]
        gone = np.nan_to_num(spectrum - kept)[: self.channels]
        return np.fft.irfft(gone, len(self.taper)) * self.taper * (2 / _OVERLAP)

    def _regress(self, spectrum: Array, rows: Array) -> None:
        """The weights come from all the eye movements so far, since a clean minute has none."""
        slow = np.nan_to_num(spectrum[:, self._bands[0]])
        eyes = slow[self._eyes]
        self._eye_sums += (np.vstack([slow[: self.channels], eyes]) @ eyes.conj().T).real
        weights = self._eye_sums[rows] @ np.linalg.pinv(self._eye_sums[self.channels :], 1e-3)
        spectrum[np.ix_(rows, self._bands[0])] -= weights @ eyes


class Artefacts:
    """Gives what to subtract from one unbroken run of EEG, at most a frame late.

    If nothing has been learnt yet, the first seconds are held back and learnt from.
    """

    def __init__(self, subspaces: Subspaces) -> None:
        self._subspaces, self._hop, self._length = subspaces, subspaces.hop, len(subspaces.taper)
        self._held: Array | None = None
        self._stop = self._length
        self._waiting: list[Array] = []
        self._wait = 0 if subspaces.is_ready else round(FIRST_SECONDS * subspaces.rate / self._hop)
        self._sum = np.zeros((subspaces.channels, self._length))
        self._owed = 0

    def feed(self, x: Array) -> Array:
        held = x if self._held is None else np.hstack([self._held, x])
        parts, span = [self._sum[:, :0]], _LEVEL_FRAMES * self._length
        while self._stop <= held.shape[1]:
            self._waiting.append(self._subspaces.spectrum(held[:, max(0, self._stop - span) : self._stop]))
            self._subspaces.learn(self._waiting[-1])
            self._stop += self._hop
            if len(self._waiting) >= self._wait:
                parts += self._finished()
        dropped = max(0, self._stop - span)
        self._held, self._stop = held[:, dropped:], self._stop - dropped
        self._owed += x.shape[1] - (len(parts) - 1) * self._hop
        return np.hstack(parts)

    def _finished(self) -> list[Array]:
        if self._wait:
            self._subspaces.refit()
        parts = []
        for spectrum in self._waiting:
            total = self._sum + self._subspaces.artefact(spectrum)
            parts.append(total[:, : self._hop])
            self._sum = np.hstack([total[:, self._hop :], np.zeros_like(parts[-1])])
        self._waiting, self._wait = [], 0
        return parts

    def end(self) -> Array:
        return np.hstack([*self._finished(), self._sum])[:, : self._owed]
