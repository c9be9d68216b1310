"""From starting `neuro ask` to its first request for a reply, with a running session."""

import statistics
import sys
import time
from pathlib import Path

from benchmarks.support import Figure, shell

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

ROUNDS = 11
TARGET_MS = 400
PROMPTS = ("what is a monad?", "why can't I focus?")


class _Arrivals(list):
    def append(self, seen):
        self.newest = time.perf_counter()
        super().append(seen)


def measure():
    from llm_servers import serve

    with shell() as sh, serve("ollama") as server:
        server.chats = _Arrivals()
        sh.run("neuro start sim")
        sh.run("neuro label 'lost focus' && neuro memory add 'Works best before noon'")
        sh.run("neuro stream metrics --for 12s")
        for prompt in PROMPTS:
            median = statistics.median(_milliseconds(sh, server, prompt) for _ in range(ROUNDS))
            what = f"neuro ask {prompt!r}, until its request"
            yield Figure(
                what, f"{median:.0f} ms (median of {ROUNDS})", f"{TARGET_MS} ms", median <= TARGET_MS
            )


def _milliseconds(sh, server, prompt):
    server.script("Fine.")
    began = time.perf_counter()
    sh.run(["neuro", "ask", *server.flags, prompt])
    return (server.chats.newest - began) * 1e3
