"""From the newest sample's arrival to the `stim` record, through the four-process pipeline."""

from benchmarks.support import median_and_p99, shell

SECONDS = 20
WARM_UP_SECONDS = 4  # the stages are still starting, and then catching up
CASES = [
    (source, options)
    for source in ("sim", "synthetic")
    for options in ("--hop 0.1", "--hop 0.1 --only alpha")
]
CASES.append(("synthetic", "--hop 0.004 --only alpha"))


def measure():
    for source, options in CASES:
        with shell() as sh:
            sh.run(f"neuro start {source}")
            pulses = sh.records(
                f"neuro stream --for {SECONDS + WARM_UP_SECONDS} | neuro metrics {options}"
                " | neuro when 'alpha >= 0' --each --with-artifacts | neuro stim send",
                "stim",
            )
        settled = [pulse["latency_ms"] for pulse in pulses if pulse["t"] > pulses[-1]["t"] - SECONDS]
        yield median_and_p99(f"sample to pulse, {source}, {options}", settled, 3, 10)
