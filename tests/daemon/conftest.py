import pytest
from harness import Result, to_jsonl, wait_for

import neurocli
from neurocli.cli import main


@pytest.fixture
def inline(neuro, capfd, monkeypatch):
    """Runs a command in this process, against the real daemon: for detail that is not worth a start-up."""
    monkeypatch.chdir(neuro.cwd)

    def run(*arguments, status=0):
        capfd.readouterr()
        try:
            ended = main._run(list(map(str, arguments)))
        except neurocli.NeuroError as error:
            main.report(error, as_record=True)
            ended = error.status
        result = Result(ended, *capfd.readouterr())
        assert result.status == status, result.stderr
        return result

    return run


@pytest.fixture
def ramp(tmp_path):
    """Writes a 100 Hz recording whose samples count up from 0, so that each says where it came from."""

    def write(seconds, kind="aux", channels=1):
        names = [f"C{i}" for i in range(channels)]
        records = [{"type": "header", "streams": {kind: {"rate": 100, "channels": names, "unit": "uV"}}}]
        for second in range(seconds):
            row = list(range(100 * second, 100 * second + 100))
            records.append({"type": kind, "t": 1000 + second, "data": [row] * channels})
            if second == 1:
                records.append({"type": "label", "t": 1001.5, "text": "from the file", "by": "file"})
        path = tmp_path / f"ramp-{kind}-{seconds}.jsonl"
        text = to_jsonl(records)
        if not (path.exists() and path.read_text() == text):  # a session may be playing it
            path.write_text(text)
        return str(path)

    return write


@pytest.fixture
def status_when(neuro):
    """Waits for a status that meets a condition, and returns it."""

    def wait(condition, session=None):
        return wait_for(lambda: condition(status := neurocli.status(session)) and status, "a status")

    return wait
