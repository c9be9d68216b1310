"""The monitor in Chromium with no GPU: its frame rate at 64 channels × 1 kHz, and what it costs a closed loop."""

import json
import shutil
import time
from contextlib import contextmanager, nullcontext
from itertools import pairwise

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.support import Figure, median_and_p99, percentile, shell

SECONDS = 20
WARM_UP_SECONDS = 4
FLAGS = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
FLAGS += ["--disable-component-update", "--disable-sync"]
# The times at which the scope was painted: each paint clips its canvas once.
PAINTS = """(seconds) => new Promise((done) => {
  const times = [], pen = document.getElementById("scope").getContext("2d"), clip = pen.clip;
  pen.clip = () => { times.push(performance.now()); clip.call(pen); };
  setTimeout(() => done(times), 1000 * seconds);
})"""


@contextmanager
def open_page(sh):
    """Yields the page, showing every channel, and the monitor's process."""
    monitor = json.loads(sh.run("neuro monitor --background --no-open"))
    try:
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=FLAGS)
            page = browser.new_page(viewport={"width": 1440, "height": 900})
            page.goto(monitor["url"])
            page.wait_for_selector("#spectrum .curve")
            if page.is_visible("#group"):
                page.select_option("#group", label="All")
            time.sleep(8)  # until the scope is full
            yield page, psutil.Process(monitor["pid"])
    finally:
        sh.run("neuro monitor stop")


def smoothness():
    with shell() as sh:
        sh.run("neuro start sim:64x1000")
        with open_page(sh) as (page, server):
            server.cpu_percent()
            times = page.evaluate(PAINTS, SECONDS)
            share = server.cpu_percent()
    rate, slow = len(times) / SECONDS, percentile([b - a for a, b in pairwise(times)], 0.99)
    yield Figure("monitor, 64 × 1 kHz, frames a second", f"{rate:.0f}", "30", rate >= 30)
    yield Figure("monitor, 64 × 1 kHz, p99 between frames", f"{slow:.0f} ms", "100 ms", slow <= 100)
    yield Figure("monitor, 64 × 1 kHz, the server's CPU", f"{share:.1f}% of a core")


def latency(source, is_open):
    with shell() as sh:
        sh.run(f"neuro start {source}")
        with open_page(sh) if is_open else nullcontext():
            pulses = sh.records(
                f"neuro stream --for {SECONDS + WARM_UP_SECONDS} | neuro metrics --hop 0.1 --only alpha"
                " | neuro when 'alpha >= 0' --each --with-artifacts | neuro stim send",
                "stim",
            )
    settled = [pulse["latency_ms"] for pulse in pulses if pulse["t"] > pulses[-1]["t"] - SECONDS]
    figure = median_and_p99(
        f"sample to pulse, {source}, monitor {'open' if is_open else 'closed'}", settled, 3, 10
    )
    return figure if source == "sim" else Figure(figure.what, figure.measured)  # the target is a headset's


def measure():
    yield from smoothness()
    for source in ("sim", "sim:64x1000"):
        for is_open in (False, True):
            yield latency(source, is_open)
