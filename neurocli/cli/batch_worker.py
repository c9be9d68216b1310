"""A worker of `neuro batch`: a request on each line of stdin, a reply on each line of stdout.

Each stage is the real command in a fork of this process. So it gives what it would in a shell,
loads nothing anew, and takes only itself down if it crashes.
"""

import contextlib
import json
import os
import select
import signal
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any, NoReturn

from neurocli.api.batch.rows import WARNING
from neurocli.cli import main as cli
from neurocli.cli.batch_stages import check_words, load_stage, plugin_digests
from neurocli.cli.input import STILL_WAITING
from neurocli.cli.table import NAMES
from neurocli.errors import Exit, NeuroError, UsageError, unexpected
from neurocli.records.codec import decode, encode

_READERS = ("api.files", "sources.opening", "sources.player", "formats.text", "formats.binary.edf")
_MNE_SUFFIXES = (".fif", ".set", ".vhdr", ".gdf")
_MAX_WARNINGS = 20
_TAIL_BYTES = 2**16


def serve() -> NoReturn:
    replies = os.dup(1)
    os.dup2(2, 1)  # whatever a plugin prints is no reply
    with contextlib.suppress(BrokenPipeError):
        for line in sys.stdin.buffer:
            try:
                request = json.loads(line)
                reply = _run(**request) if "path" in request else _check(**request)
            except Exception as error:
                reply = (error if isinstance(error, NeuroError) else unexpected(error)).to_record()
            os.write(replies, json.dumps(reply).encode() + b"\n")
    os._exit(0)


def _check(stages: list[list[str]]) -> dict[str, Any]:
    for position, words in enumerate(stages):
        check_words(words, is_first=position == 0)
    for words in stages:
        # A command looks at its options' values before its input, so an empty file finds what is wrong.
        with TemporaryFile() as output, TemporaryFile() as messages, TemporaryFile() as empty:
            _wait([_fork([*words, f"/dev/fd/{empty.fileno()}"], None, output.fileno(), messages.fileno())])
            if isinstance(error := _last_error(output), UsageError):
                raise error
    return {"plugin_code": plugin_digests([words[0] for words in stages if words[0] not in NAMES])}


def _run(stages: list[list[str]], path: str, target: str, subject: str) -> dict[str, Any]:
    _load(stages, path)
    os.environ["NEURO_SUBJECT"] = subject
    with Path(target).open("w+b") as output, TemporaryFile() as messages:
        statuses = _wait(_start([[*stages[0], path], *stages[1:]], output.fileno(), messages.fileno()))
        for words, status in zip(stages, statuses, strict=True):
            if status:
                raise (_last_error(output) if 0 < status <= max(Exit) else None) or _crash(words[0], status)
        output.seek(0, os.SEEK_END)
        output.writelines(encode({"type": WARNING, "message": text}) for text in _warnings(messages))
    return {}


def _warnings(messages: IO[bytes]) -> list[str]:
    messages.seek(0)
    lines = messages.read(_TAIL_BYTES).decode(errors="replace").splitlines()
    told = [line.removeprefix("neuro: warning: ") for line in lines if line != STILL_WAITING]
    return list(dict.fromkeys(told))[:_MAX_WARNINGS]


def _load(stages: list[list[str]], path: str) -> None:
    """What each fork would otherwise import again."""
    for words in stages:
        if words[0] in NAMES:
            load_stage(words[0])
    for name in _READERS:
        import_module(f"neurocli.{name}")
    if path.lower().endswith(_MNE_SUFFIXES):
        import_module("neurocli.formats.binary.mne_raw")
        _ = import_module("mne.io").read_raw  # MNE loads its readers at first use
    if any(words[0] == "filter" for words in stages):
        import_module("scipy.signal")


def _start(stages: list[list[str]], output: int, messages: int) -> list[tuple[int, int]]:
    children, source = [], None
    for words in stages[:-1]:
        following, sink = os.pipe()
        children.append(_fork(words, source, sink, messages, unused=following))
        os.close(sink)
        source = following
    return [*children, _fork(stages[-1], source, output, messages)]


def _fork(
    words: list[str], source: int | None, sink: int, messages: int, unused: int | None = None
) -> tuple[int, int]:
    """Its process id, and a pipe that closes when it ends. Closes `source`."""
    source = os.open(os.devnull, os.O_RDONLY) if source is None else source
    ended, living = os.pipe()
    if pid := os.fork():
        os.close(living)
        os.close(source)
        return pid, ended
    try:
        for fd, standard in ((source, 0), (sink, 1), (messages, 2)):
            os.dup2(fd, standard)
        if unused is not None:
            os.close(unused)  # else it would never learn that the next stage has gone
        sys.argv = ["neuro", *words]
        cli.main()
    finally:
        os._exit(Exit.FAILED)


def _wait(children: list[tuple[int, int]]) -> list[int]:
    statuses = []
    for pid, ended in children:
        if 0 in select.select([0, ended], [], [])[0]:  # nothing is sent meanwhile, so the batch has ended
            os.killpg(os.getpid(), signal.SIGKILL)
        os.close(ended)
        statuses.append(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
    return statuses


def _last_error(output: IO[bytes]) -> NeuroError | None:
    output.seek(max(0, output.seek(0, os.SEEK_END) - _TAIL_BYTES))
    with contextlib.suppress(ValueError, IndexError):
        if (record := decode(output.read().splitlines()[-1]))["type"] == "error":
            return NeuroError.from_record(record)
    return None


def _crash(stage: str, status: int) -> NeuroError:
    how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    return NeuroError(
        "crashed", f"{stage} crashed on it ({how})", "Run the stages on that file alone. It may be memory."
    )


if __name__ == "__main__":
    serve()
