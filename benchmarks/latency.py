"""From the newest sample's arrival to the `stim` record, through the four-process pipeline."""

from benchmarks.support import median_and_p99, shell

SECONDS = 20
WARM_UP_SECONDS = 4  # the stages are still starting, and then catching up
CASES = (("sim", "0.1"), ("synthetic", "0.1"), ("synthetic", "0.004"))


def measure():
    for source, hop in CASES:
        with shell() as sh:
            sh.run(f"neuro start {source}")
            pulses = sh.records(
                f"neuro stream --for {SECONDS + WARM_UP_SECONDS} | neuro metrics --hop {hop}"
                " | neuro when 'alpha >= 0' --each | neuro stim send",
                "stim",
            )
        settled = [pulse["latency_ms"] for pulse in pulses if pulse["t"] > pulses[-1]["t"] - SECONDS]
        yield median_and_p99(f"sample to pulse, {source}, --hop {hop}", settled, 3, 10)
