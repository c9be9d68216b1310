import threading
from pathlib import Path

import psutil
import pytest
from harness import BIN, wait_for
from tool_calls import Someone, Tools

from neurocli import config, keys
from neurocli.api import processors
from neurocli.errors import RefusedError
from neurocli.stages.plugin_search import Found


@pytest.fixture
def tools(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Tools(person=Someone(), subject="s1")


def has_ended(pid):
    try:
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_a_command_runs_only_when_approved(tools):
    refusing = Someone(says=False)
    Tools(person=refusing).error("shell", command="touch made\necho \rhidden")
    assert refusing.asked[0].endswith("touch made\necho \\rhidden")
    assert not Path("made").exists()
    assert tools.ok("shell", command="echo $NEURO_SUBJECT; echo two >&2") == "s1\ntwo"
    assert tools.error("shell", command="echo oops; exit 3").endswith("status 3. Its output:\noops")


def test_it_has_no_input_terminal_or_keys(tools, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "from-the-environment")
    monkeypatch.setenv("EMOTIV_CLIENT_SECRET", "from-the-environment")
    keys.store("groq", {"api_key": "from-the-file"})
    assert tools.ok("shell", command='cat; echo "[$OPENAI_API_KEY$EMOTIV_CLIENT_SECRET]"') == "[]"
    assert tools.ok("shell", command="echo from-the-file") == "[a key, hidden]"
    assert "/dev/tty" in tools.error("shell", command=": < /dev/tty")


def test_without_consent_the_home_is_an_empty_one(tools, home):
    (config.folder() / "memory.md").write_text("private")
    person = Someone()
    elsewhere = Tools(person=person, may_share=False).ok(
        "shell", command="echo $NEURO_HOME; ls -A $NEURO_HOME"
    )
    assert "\n" not in elsewhere
    assert elsewhere != str(home)
    assert not Path(elsewhere).exists()
    assert "provider" in person.asked[0]


def test_time_and_output_are_bounded_and_nothing_is_left_running(tools):
    assert len(flood := tools.error("shell", command="yes")) < 13_000
    assert "MiB of output" in flood
    assert "after 1 s" in tools.error("shell", command="exec >&- 2>&-; sleep 60", seconds=1)
    left = tools.ok("shell", command="sleep 60 & echo $!")
    wait_for(lambda: has_ended(left))


def test_cancelling_ends_even_what_will_not_be_asked(tools):
    watcher = threading.Thread(target=lambda: (wait_for(Path("up").exists), tools.scope.cancel.set()))
    watcher.start()
    assert "cancelled" in tools.error(
        "shell", command="trap '' TERM; sleep 60 & echo $! > pid; touch up; wait"
    )
    watcher.join()
    wait_for(lambda: has_ended(Path("pid").read_text()))


def test_it_cannot_arm_attach_or_load_a_plugin(tools, neuro, monkeypatch):
    assert "status 4" in (told := tools.error("shell", command=f"'{BIN}/neuro' stim arm"))
    assert "cannot arm a target" in told
    monkeypatch.setenv(config.BY_AGENT, "1")
    with pytest.raises(RefusedError, match="cannot attach"):
        processors.attach("copy", "cat")
    with pytest.raises(RefusedError, match="cannot load a plugin"):
        Found("mine", "mine.py", lambda: pytest.fail("it was imported")).load()
