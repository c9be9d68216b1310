"""Finds the examples in the pages and the help, and runs one as a person at a terminal would."""

import contextlib
import os
import pty
import re
import select
import shlex
import termios
import textwrap
import time
from pathlib import Path

import psutil
from harness import PATIENCE
from terminals import take_terminal

from neurocli.cli import tree
from neurocli.cli.root import Root, load_command
from neurocli.table import NAMES

ROOT = Path(__file__).resolve().parents[1]
TUTORIALS = ("first-study.md", "first-session.md")
CTRL_C, CTRL_D = "\x03", "\x04"
_WATCHED_SECONDS = 1  # time for a later stage to refuse what the first has sent
_QUIET_SECONDS = 2  # `notify` shows nothing until its event comes
_LATE = re.compile(r"were refused; the last: it would be [\d.]+ ms late")
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[a-zA-Z]")
# Any stage that fails, fails the line. Ctrl-C ends the stages with 130, and must spare the shell.
_SCRIPT = """trap : INT
{}
for status in "${{PIPESTATUS[@]}}"; do case $status in 0 | 130) ;; *) exit "$status" ;; esac; done"""
_AS_IN_A_NOTEBOOK = (
    "import ast, asyncio, sys; "
    "done = eval(compile(sys.argv[1], 'example', 'exec', ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)); "
    "done and asyncio.run(done)"
)


def groups():
    """The examples of each page and of each command's help, in their order, as shell lines."""
    pages = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    found = {
        page.name: list(_of_page(page)) for page in pages if page.name != "commands.md"
    }  # the help again
    found["neuro"] = _lines("\n".join(tree.examples(Root())))
    for name in NAMES:
        command = load_command(name)
        each = [command, *(inner for _, inner in tree.runnable(name, command))]
        own = [inner for inner in dict.fromkeys(each) if "Examples:" in (inner.help or "")]
        found[name] = _lines("\n".join(line for inner in own for line in tree.examples(inner)))
    return {name: lines for name, lines in found.items() if lines}


def _of_page(page):
    parts = re.split(r"^ *```(\w*)\n(.*?)^ *```", page.read_text(encoding="utf-8"), flags=re.S | re.M)
    for prose, language, block in zip(parts[::3], parts[1::3], parts[2::3], strict=False):
        block = textwrap.dedent(block)
        if language == "sh":
            yield from _lines(block)
        elif language == "console":
            yield from re.findall(r"^\$ ((?:.*[|\\]\n)*.*)", block, re.M)
        elif language == "python":
            yield _python(block)
        elif language == "toml" and page.name in TUTORIALS:
            yield _edit(prose, block)


def _edit(prose, block):
    """What the text says to do in an editor: replace the file that it has just named, or only these lines."""
    path = re.findall(r"`(\S+\.toml)`", prose)[-1]
    if "replace its contents" in " ".join(prose.split()):
        return f"printf %s {shlex.quote(block)} > {path}"
    changes = "\n".join(f"s|^{line.split()[0]} = .*|{line}|" for line in block.splitlines())
    return f"sed -i.old {shlex.quote(changes)} {path}"


def _lines(block):
    """One that ends in `|`, `&` or a backslash goes with the next. Comments are left out."""
    bare = re.sub(r" {2,}# .*", "", block)
    return [line.strip() for line in re.findall(r"(?:.*[|&\\]\n)*.*", bare) if line.strip()]


def _python(block):
    """A stage or a plugin is saved under the name that its page gives it, and used."""
    text = shlex.quote(block)
    if "neurocli.read()" in block:
        return f"printf %s {text} > peaks.py && python peaks.py < sample.jsonl > peaks.jsonl"
    if plugin := re.search(r"^class (\w+)\(Plugin\)", block, re.M):
        name, folder = plugin[1].lower(), '"$NEURO_HOME/plugins"'
        return f"mkdir -p {folder} && printf %s {text} > {folder}/{name}.py && neuro {name} sample.jsonl"
    return f"python -c {shlex.quote(_AS_IN_A_NOTEBOOK)} {text}"


def run_typed(neuro, tap, line, answers, ended_by=None):
    """What is wrong with it, if anything. `answers` are typed at their prompts; a function gives its own.

    With `ended_by`, it must draw something, go on running, and end cleanly at that key.
    """
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 80))
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    script = shlex.quote(_SCRIPT.format(line))
    process = neuro.spawn_sh(f"exec bash -c {script}", preexec_fn=take_terminal, **streams).process
    try:
        drawn, fault = _watch(process, ours, answers, ended_by, is_quiet="| neuro notify" in line)
    finally:
        os.close(theirs)
        os.close(ours)
    was_only_late = (
        process.returncode == 4 and "⚡" in drawn and _LATE.search(drawn)
    )  # a busy machine's doing
    was_own_script = "| python " in line and "KeyboardInterrupt" in drawn  # as any Python script ends
    if process.returncode and not was_only_late:
        fault = f"exit status {process.returncode}"
    elif ("Traceback" in drawn and not was_own_script) or "neuro: unexpected" in drawn:
        fault = "a crash"
    elif re.search(r"\| jq\b", line) and re.search(r"^null\b", drawn, re.M):
        fault = "a null, which is what a wrong field gives"
    if broken := tap.faults():
        fault = f"a record breaks the schema: {broken[0][:300]}"
    return fault and f"$ {line}\n{fault}:\n{drawn[-500:]}"


def _watch(process, terminal, answers, ended_by, is_quiet):
    raw, answered, pressed = b"", 0, False
    first_drawn = time.monotonic() + _QUIET_SECONDS if ended_by and is_quiet else None
    deadline, rested = time.monotonic() + 3 * PATIENCE, set()
    while True:
        has_ended = process.poll() is not None
        if select.select([terminal], [], [], 0.03)[0]:
            with contextlib.suppress(OSError):
                raw += os.read(terminal, 65536)
        elif has_ended:
            return _plain(raw), "it ended by itself" if ended_by and not pressed else None
        for prompt, answer in answers.items():
            if prompt.encode() in raw[answered:]:
                answered = len(raw)
                os.write(terminal, (answer() if callable(answer) else answer).encode())
        if ended_by and not first_drawn and _plain(raw).strip():
            first_drawn = time.monotonic()
        watched = time.monotonic() - first_drawn if first_drawn and not pressed else 0
        if watched > PATIENCE / 3 or (watched > _WATCHED_SECONDS and _has_settled(process, rested)):
            pressed = bool(os.write(terminal, ended_by.encode()))
        if time.monotonic() > deadline:
            return _plain(raw), "it did not end" if raw else "it showed nothing"


def _has_settled(process, rested):
    """Whether each stage has been seen waiting. On a busy machine, a later one may still be starting."""
    with contextlib.suppress(psutil.Error):
        stages = psutil.Process(process.pid).children()
        rested |= {stage for stage in stages if stage.status() == psutil.STATUS_SLEEPING}
        return rested >= set(stages)
    return False


def _plain(raw):
    return _ESCAPES.sub("", raw.decode(errors="replace"))
