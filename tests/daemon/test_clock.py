"""The data clock, against simulated links whose true sample times are known."""

import random
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurocli.daemon import clock as clocks
from neurocli.daemon.clock import HostClock, SampleClock

RATE, START = 256, 1.8e9


class Link:
    """Feeds chunks to a clock, checking that time only rises, and keeps each one's error."""

    def __init__(self, true_rate=RATE, count=12, delay=lambda t: 0.0):
        self.clock = SampleClock(RATE)
        self.errors, self.gaps, self.pieces = [], [], []
        self._true_rate, self._count, self._delay = true_rate, count, delay
        self._taken = self._counted = self._arrival = 0

    def lose(self, seconds, counted):
        lost = round(seconds * self._true_rate)
        self._taken += lost
        self._counted += lost * counted

    def run(self, seconds):
        for _ in range(round(seconds * self._true_rate / self._count)):
            newest = (self._taken + self._count - 1) / self._true_rate
            self._arrival = max(self._arrival, START + newest + self._delay(newest))
            previous = self.clock.next_t - 1 / RATE
            lost, pieces = self.clock.place(self._counted, self._count, self._arrival)
            for piece in pieces:
                assert piece.t > previous
                previous = piece.t + (piece.stop - piece.first - 1) / RATE
            self.gaps += [lost] * bool(lost)
            self.pieces += pieces
            self.errors.append((newest, previous - START - newest))
            self._taken += self._count
            self._counted += self._count
        return self

    def worst(self, after, fixed_delay=0.0):
        return max(abs(error - fixed_delay) for t, error in self.errors if t > after)


@pytest.mark.parametrize(("ppm", "seconds"), [(100, 3600), (-100, 600)])
def test_drift_and_jitter_over_an_hour(ppm, seconds):
    rng = random.Random(ppm)
    link = Link(RATE * (1 + ppm * 1e-6), delay=lambda _: 0.04 + rng.uniform(-0.03, 0.03)).run(seconds)
    assert link.worst(after=20, fixed_delay=0.01) < 0.005
    assert not link.gaps
    assert link.clock.measured_rate == pytest.approx(RATE * (1 + ppm * 1e-6), rel=2e-5)


@pytest.mark.parametrize("count", [1, 12, 128])
def test_half_second_bursts_give_even_times(count):
    link = Link(count=count, delay=lambda t: 0.5 - t % 0.5).run(60)
    assert not link.gaps
    assert link.worst(after=15) < 0.02
    settled = [piece for piece in link.pieces if piece.n > 15 * RATE]
    assert max(abs(b.t - a.t - (b.n - a.n) / RATE) for a, b in pairwise(settled)) < 0.001


@pytest.mark.parametrize(
    ("seconds", "counted"), [(0.05, True), (3, True), (0.4, False), (3, False), (3600, False)]
)
def test_a_dropout_is_one_gap_and_n_counts_it(seconds, counted):
    rng = random.Random(1)
    link = Link(delay=lambda _: rng.uniform(0, 0.02)).run(30)
    link.lose(seconds, counted)
    link.run(30)
    assert link.gaps == [pytest.approx(seconds, abs=0.03)]
    assert link.worst(after=seconds + 45) < 0.005
    assert link.pieces[-1].n == pytest.approx((60 + seconds) * RATE - 12, abs=10)


def test_a_link_that_holds_samples_back_for_a_second_loses_none():
    link = Link(delay=lambda t: 31 - t if 30 < t < 31 else 0).run(60)
    assert not link.gaps
    assert link.worst(after=0) < 0.001


@pytest.mark.parametrize("true_rate", [220, 250, 270, 300])
def test_a_wrong_declared_rate_is_measured_and_followed(true_rate):
    rng = random.Random(2)
    link = Link(true_rate, delay=lambda _: rng.uniform(0, 0.02)).run(120)
    assert link.clock.measured_rate == pytest.approx(true_rate, rel=1e-3)
    assert link.worst(after=30) < 0.02
    assert not link.gaps


@given(st.lists(st.tuples(st.integers(0, 500), st.integers(1, 300), st.floats(0, 5)), min_size=1))
def test_t_and_n_rise_whatever_arrives(chunks):
    clock, n, arrival, newest = SampleClock(RATE), 0, START, (0, -1)
    for skipped, count, wait in chunks:
        n, arrival = n + skipped, arrival + wait
        pieces = clock.place(n, count, arrival)[1]
        n += count
        assert [i for piece in pieces for i in range(piece.first, piece.stop)] == list(range(count))
        for piece in pieces:
            assert piece.t > newest[0]
            assert piece.n > newest[1]
            rest = piece.stop - piece.first - 1
            newest = piece.t + rest / RATE, piece.n + rest


def test_the_host_clock_follows_a_jump_forward_but_never_one_back(monkeypatch):
    class Machine:
        elapsed, wall = 50.0, START

        def time(self):
            return self.wall

    machine = Machine()
    monkeypatch.setattr(clocks, "time", machine)
    monkeypatch.setattr(clocks, "steady", lambda: machine.elapsed)
    host = HostClock()
    machine.elapsed, machine.wall = 51, START - 3600
    assert host.now() == START + 1
    assert host.from_wall(machine.wall - 0.25) == START + 0.75
    assert host.from_wall(START) == START + 1  # stamped before the jump
    machine.elapsed, machine.wall = 52, START + 3600
    assert host.now() == START + 3600
