"""How far a protocol's steps stray from their plan. NEURO_BENCH_PROTOCOL_SECONDS shortens the ten minutes."""

import os

from benchmarks.support import Figure, shell

STEP_SECONDS, TARGET_MS = 2, 50


def measure():
    steps = max(2, int(os.environ.get("NEURO_BENCH_PROTOCOL_SECONDS", "600")) // STEP_SECONDS)
    with shell() as sh:
        (sh.folder / "drift.toml").write_text(
            f'target = "alpha"\n[[step]]\nrepeat = {steps}\n'
            f'steps = [{{ text = "Go on.", duration = {STEP_SECONDS} }}]\n'
        )
        sh.run("neuro start sim -o script=none")
        ends = sh.records("neuro protocol run drift.toml --no-notify | tee run.jsonl", "step_end")
        (run,) = sh.records("cat run.jsonl", "protocol_run")
    late = [1000 * abs(end["sent"] - run["started"] - STEP_SECONDS * end["step"]) for end in ends]
    yield Figure(
        f"a protocol's step against its plan, last / worst in {steps * STEP_SECONDS} s",
        f"{late[-1]:.1f} / {max(late):.1f} ms (n = {len(late)})",
        f"< {TARGET_MS} ms",
        len(late) == steps and max(late) < TARGET_MS,
    )
