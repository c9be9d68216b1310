import os
import pty
import select
import shlex
import shutil
import subprocess

import pytest
from harness import PATIENCE, skip_or_fail

from neurocli.cli.commands.completion import offers_for

INTERACTIVE = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(neuro completion bash)"'),
    "zsh": (["zsh", "-f", "-i"], 'autoload -U compinit; compinit -u -D; eval "$(neuro completion zsh)"'),
}


def need(shell):
    if not shutil.which(shell):
        skip_or_fail(f"{shell} is not installed")


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("sta", ["start", "status"]),
        ("--v", ["--version"]),
        ("stim s", ["status", "send"]),
        ("stim arm --allow", ["--allow-replay"]),
        ("when 'alpha > 1' --for 2s --cool", ["--cooldown"]),
        ("ask --no-sh", ["--no-share"]),
        ("sessions 7d --subj", ["--subject"]),
        ("recordings --ta", ["--task"]),
        ("man safety", ["safety", "safety.md"]),
        ("help mus", ["muse"]),
        ("help stim ar", ["arm"]),
        ("help history sle", ["sleep"]),
        ("completion z", ["zsh"]),
        ("recipes run smart", ["smart-alarm"]),
        ("replay ''", []),
        ("stim arm --target -", []),
        ("nonsense --", []),
    ],
)
def test_what_is_offered(typed, offered):
    assert list(offers_for(shlex.split(typed))) == offered


@pytest.mark.parametrize("shell", INTERACTIVE)
def test_tab_completes_commands_flags_and_files(neuro, shell):
    need(shell)
    command, loading = INTERACTIVE[shell]
    (neuro.cwd / "night.edf").touch()
    keyboard, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    env = neuro.env | {"HOME": str(neuro.cwd), "TERM": "xterm", "PS1": "ready> "}
    process = subprocess.Popen(command, cwd=neuro.cwd, env=env, start_new_session=True, **streams)

    def type_and_await(keys, expected):
        os.write(keyboard, keys.encode())
        seen = b""
        while expected.encode() not in seen:
            assert select.select([keyboard], [], [], PATIENCE)[0], seen
            seen += os.read(keyboard, 4096)

    try:
        type_and_await(f"{loading}; PS1=$((6 * 7))'> '\n", "42> ")
        # Ctrl-A goes back to the start of the line, so that it is printed and not run.
        type_and_await(
            "neuro sti\tar\t--allow\tnig\t\x01printf '<%s>' \n", "<stim><arm><--allow-replay><night.edf>"
        )
    finally:
        process.kill()
        process.wait()
        os.close(keyboard)
        os.close(terminal)


def test_fish_completes_subcommands_and_files(neuro):
    need("fish")
    (neuro.cwd / "night.edf").touch()
    script = "neuro completion fish | source; complete -C 'neuro stim ar'; complete -C 'neuro replay nig'"
    lines = neuro.sh(f"fish --no-config -c {shlex.quote(script)}", env={"HOME": str(neuro.cwd)}).stdout
    assert [line.partition("\t")[0] for line in lines.splitlines()] == ["arm", "night.edf"]


def test_an_unknown_shell_is_told_the_choices(neuro):
    assert "bash, zsh, fish" in neuro("completion", "tcsh", status=2).stderr
