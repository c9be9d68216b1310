"""From a sample to its pulse through the four-process pipeline, side by side with eeg-mcp."""

from benchmarks._eeg_mcp import AbsentError, run_peer
from benchmarks._loop import SECONDS, run_loop, spread
from benchmarks.support import Figure, median_and_p99, percentile

DEFAULT_POLL_MS, QUICK_POLL_MS = 50, 1
TIMES_QUICKER = 10
MOST_P99_MS = 5


def measure():
    try:
        peers = [run_peer(poll_ms, SECONDS) for poll_ms in (DEFAULT_POLL_MS, QUICK_POLL_MS)]
    except AbsentError as reason:
        peers = []
        yield Figure("eeg-mcp", f"skipped: {reason}")
    yield from map(peer_figure, peers)
    for options in ("--hop 0.004 --only alpha", "--hop 0.004"):
        yield from every_sample(options, run_loop("synthetic", options), peers)
    for source in ("synthetic", "sim"):
        for options in ("--hop 0.1 --only alpha", "--hop 0.1"):
            run = run_loop(source, options)
            yield median_and_p99(f"newest sample to pulse, {source}, {options}", run.newest_ms, 3, 10)
            if source == "synthetic":  # most samples wait for the hop to end
                yield Figure("  any sample", f"{spread(run.any_ms)}, {run.cpu_percent:.0f}% of a core")


def peer_figure(peer):
    ages = peer["any_ms"]
    return Figure(
        f"eeg-mcp polling every {peer['poll_ms']:g} ms, any sample to pulse, median / p99",
        f"{ages['median']:.2f} / {ages['p99']:.2f} ms (n = {ages['n']}),"
        f" {peer['cpu_pct']:.0f}% of a core, load {peer['load1']:.1f}",
    )


def every_sample(options, run, peers):
    median, p99 = percentile(run.any_ms, 0.5), percentile(run.any_ms, 0.99)
    yield Figure(
        f"any sample to pulse, synthetic, {options}, median / p99",
        f"{spread(run.any_ms)}, {run.cpu_percent:.0f}% of a core, load {run.load:.1f}",
        f"p99 ≤ {MOST_P99_MS} ms",
        p99 <= MOST_P99_MS,
    )
    if not peers:
        return
    default, quick = peers
    lead = default["any_ms"]["median"] / median
    yield Figure(
        "  against eeg-mcp's defaults", f"{lead:.1f} × quicker", f"≥ {TIMES_QUICKER} ×", lead >= TIMES_QUICKER
    )
    time, cpu = median / quick["any_ms"]["median"], run.cpu_percent / quick["cpu_pct"]
    yield Figure("  median against eeg-mcp at 1 ms", f"{time:.2f} ×", "≤ 1 ×", time <= 1)
    yield Figure("  CPU against eeg-mcp at 1 ms", f"{cpu:.2f} ×", "< 1 ×", cpu < 1)
