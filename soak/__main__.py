"""Runs a night at full speed and a live session side by side, under faults. Exits 1 on any violation.

The seed fixes the order of the faults, though not the instant at which each strikes. Leaks are judged from --hours 2.5
and --minutes 12.5. jump-clock needs unshare and libfaketime (apt-get install faketime).
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from soak import machine
from soak.faults import FAULTS

_SHOWN = 5


def _options():
    parser = argparse.ArgumentParser("make soak ARGS=", description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="decides the faults' order and sizes (0)")
    parser.add_argument("--hours", type=float, default=8, help="of data at full speed; 0 for none (8)")
    parser.add_argument("--minutes", type=float, default=20, help="in real time; 0 for none (20)")
    parser.add_argument(
        "--faults", nargs="+", choices=FAULTS, default=list(FAULTS), metavar="KIND", help="%(choices)s"
    )
    options = parser.parse_args()
    if not (options.hours > 0 or options.minutes > 0):
        parser.error("--hours or --minutes must be above 0")
    if sys.platform != "linux":
        parser.error("the soak needs Linux")
    return options


def _run(name, seconds, options, is_private, progress):
    """The part's reports. If it breaks off, that is a violation too."""
    task, reports, doing = progress.add_task(name, total=seconds, doing="starting"), [], None
    env = {key: value for key, value in os.environ.items() if not key.startswith("NEURO_")}
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        plan = {"folder": os.path.realpath(folder), "is_live": name == "live", "seconds": seconds}
        plan |= {"kinds": options.faults, "seed": options.seed, "is_private": is_private}
        command = [*machine.UNSHARE * is_private, sys.executable, "-m", "soak.part", json.dumps(plan)]
        with subprocess.Popen(
            command, cwd=Path(__file__).parents[1], env=env, stdout=subprocess.PIPE
        ) as part:
            for report in map(json.loads, part.stdout):
                if "doing" not in report:
                    reports.append(report)
                    continue
                progress.update(task, completed=min(report["done"], 0.99 * seconds), doing=report["doing"])
                if not progress.console.is_terminal and doing != (doing := report["doing"]):
                    progress.console.print(f"{name} {min(1, report['done'] / seconds):4.0%} {doing}")
    progress.update(task, completed=seconds, doing="done")
    if part.returncode or not reports:
        reports.append({"check": "the soak itself", "figure": "", "violations": ["it broke off"]})
    return reports


def _show(name, reports, console):
    summary = next((report for report in reports if "dealt" in report), {"took": "unfinished", "dealt": {}})
    table = Table("Check", "Covered", "Result", title=f"{name}: {summary['took']}", title_justify="left")
    checks = [report for report in reports if "check" in report]
    for check in checks:
        found = check["violations"]
        result = (
            "[yellow]not judged" if found is None else f"[red]{len(found)} FAILED" if found else "[green]ok"
        )
        table.add_row(check["check"], check["figure"], result)
    console.print(table)
    console.print("Faults:", ", ".join(f"{kind} {n}" for kind, n in sorted(summary["dealt"].items())), "\n")
    for check in checks:
        for violation in (check["violations"] or [])[:_SHOWN]:
            console.print(Text(f"{check['check']}: {violation}", "red"))


def main():
    options, is_private = _options(), machine.can_mount()
    console, messages = Console(highlight=False), Console(stderr=True, highlight=False)
    if not is_private:
        messages.print(
            "No mount namespace here: a file-size limit stands for the full disk, and no clock jumps."
        )
    elif options.minutes > 0 and not machine.find_libfaketime():
        messages.print("The clock will not jump. For that, run: apt-get install faketime")
    lengths = {"night": options.hours * 3600, "live": options.minutes * 60}
    columns = (
        "{task.description}",
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
        "{task.fields[doing]}",
    )
    with Progress(*columns, console=messages, transient=True) as progress, ThreadPoolExecutor() as pool:
        parts = {
            name: pool.submit(_run, name, seconds, options, is_private, progress)
            for name, seconds in lengths.items()
            if seconds > 0
        }
    for name, part in parts.items():
        _show(name, part.result(), console)
    count = sum(len(report.get("violations") or ()) for part in parts.values() for report in part.result())
    console.print(f"Seed {options.seed}: {count or 'no'} violation{'' if count == 1 else 's'}.")
    return 1 if count else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
