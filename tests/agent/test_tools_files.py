import json
import os
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tool_calls import Someone, Tools

from neurocli.agent.tools.files import MAX_BYTES, replaced

METRICS = {"type": "metrics", "t": 1.5, "alpha": 0.3}


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def test_reads_pages_and_folders():
    Path("a.txt").write_text("".join(f"the line numbered {n}\n" for n in range(1, 2001)))
    assert "go on with line=" in Tools().ok("read", path="a.txt")
    assert Tools().ok("read", path="a.txt", line="2000") == "the line numbered 2000"
    assert Tools().ok("read", path=".") == "a.txt"


def test_what_is_no_small_text_file_is_refused():
    os.mkfifo("pipe")
    Path("big").write_bytes(b"a" * (MAX_BYTES + 1))
    Path("binary").write_bytes(b"\0\1")
    Path("loop").symlink_to("loop")
    told = {"pipe": "ordinary", "big": "larger", "binary": "not a text", "gone": "no such", "loop": "links"}
    for name, why in told.items():
        assert why in Tools().error("read", path=name)


def test_outside_the_working_directory_takes_approval(tmp_path, monkeypatch):
    (tmp_path / "diary.txt").write_text("dear diary")
    Path("link").symlink_to("../diary.txt")
    for path in ("../diary.txt", "link"):
        assert "nobody is there" in Tools().error("read", path=path)
        assert "said no" in Tools(person=Someone(says=False)).error("edit", path=path, old="guess", new="")
        assert Tools(person=Someone()).ok("read", path=path) == "dear diary"
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    assert "nobody is there" in Tools().error("read", path="diary.txt")


def test_the_home_and_secrets_are_refused_whatever_is_approved(home):
    home.mkdir()
    for path in (home / "consent.json", Path("dotfile.toml"), Path(".env"), Path("site.pem")):
        path.write_text("x = 1")
    (home / "config.toml").symlink_to(Path("dotfile.toml").absolute())
    Path("door").symlink_to(home)
    Path("twin").hardlink_to(home / "consent.json")
    Path("plain").symlink_to(".env")
    tools = Tools(person=Someone())
    for path in (
        "door",
        "door/consent.json",
        "door/plugins/a.py",
        "twin",
        "dotfile.toml",
        "plain",
        "site.pem",
    ):
        assert "No tool may open" in tools.error("read", path=path)
        assert "No tool may open" in tools.error("edit", path=path, new="y")
    assert not tools.scope.person.asked


def test_a_key_in_an_ordinary_file_is_hidden(monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", "made-up-value")
    Path("notes").write_text("use made-up-value here")
    assert Tools().ok("read", path="notes") == "use [a key, hidden] here"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("night.EDF", "anything"),
        ("renamed.py", json.dumps(METRICS)),
        ("pretty.txt", json.dumps([METRICS], indent=2)),
        ("log.txt", 'started\n12:00 {"type":"label","text":"argued"}\n'),
        ("export.csv", "time,TP9,AF7\n0,1,2\n"),
        ("bare.txt", "1.5\n-2.25\n3e-2\n4\n"),
        ("beats.txt", "812 790 805 " * 20),
        ("hits.txt", "1.00  argued  2026-01-05 08:45  δ34 θ10 α44 β8  γ4"),
        ("marks.tsv", "onset\tduration\ttrial_type\n1\t0\targued\n"),
        ("prompt.log", "[brain: focus 0.61 · CQ 4/4 good]"),
        ("summary.txt", "focus    0.61\nstress   0.20\n"),
        ("report.html", "<table><tr><td>focus</td><td>0.61</td><tr><td>stress</td><td>0.20</td></table>"),
    ],
)
def test_records_need_consent(name, text):
    Path(name).write_text(text, "utf-16" if name == "pretty.txt" else "utf-8")
    tools = Tools(may_share=False, person=Someone())
    assert "no consent to share" in tools.error("read", path=name)
    assert "no consent to share" in tools.error("edit", path=name, old="1", new="2")
    assert Tools().ok("read", path=name) == text.rstrip("\n")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("stage.py", 'alpha = 0.05\nbeta = 0.2\nprint({"type": "metrics", "alpha": alpha})'),
        ("package.json", '{"name": "site", "type": "module"}'),
        ("README.md", "# Alpha and beta\n\nHow to focus in 3 steps."),
    ],
)
def test_code_needs_no_consent(name, text):
    Path(name).write_text(text)
    assert Tools("see README.md.", may_share=False).ok("read", path=name) == text


def test_without_consent_prose_is_read_only_if_it_was_named_or_approved():
    for name in ("diary.md", "notes"):
        Path(name).write_text("I felt low all week")
        unnamed = Tools("tidy my notes, and old-diary.md or diary.md.bak", may_share=False)
        assert "nobody is there" in unnamed.error("read", path=name)
        assert "said no" in Tools(may_share=False, person=Someone(says=False)).error("read", path=name)
        assert Tools(may_share=False, person=Someone()).ok("read", path=name)
        assert Tools("read diary.md and ./notes", may_share=False).ok("read", path=name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_edit_keeps_encoding_line_endings_and_mode(encoding):
    path, person = Path("run.sh"), Someone()
    path.write_bytes("café\r\none\r\ntwo\r\nlast\n".encode(encoding))
    path.chmod(0o751)
    Tools(person=person).ok("edit", path="run.sh", old="one\ntwo", new="1\n2\x1b[2K\n3")
    assert path.read_bytes() == "café\r\n1\r\n2\x1b[2K\r\n3\r\nlast\n".encode(encoding)
    assert path.stat().st_mode & 0o777 == 0o751
    assert " café\n-one\n-two\n+1\n+2\\x1b[2K\n+3\n" in person.asked[0]


def test_what_awaits_approval_shows_a_space_that_is_none():
    person = Someone(says=False)
    Tools(person=person).error("edit", path="run.sh", new="echo\xa0#; date")
    assert "echo\\xa0#; date" in person.asked[0]


def test_an_edit_that_fails_changes_nothing():
    path, tools = Path("new/a.txt"), Tools(person=Someone())
    Tools(person=Someone(says=False)).error("edit", path=str(path), new="aaa b")
    assert not path.parent.exists()
    tools.ok("edit", path=str(path), new="aaa b")
    for old, told in (("aa", "more than once"), ("c", "not in the file"), ("", "exists")):
        assert told in tools.error("edit", path=str(path), old=old, new="x")
    Tools(person=Someone(says=False)).error("edit", path=str(path), old="b", new="x")
    assert path.read_text() == "aaa b"
    busy = Someone(meanwhile=lambda: path.write_text("mine b"))
    assert "changed meanwhile" in Tools(person=busy).error("edit", path=str(path), old="b", new="x")
    assert path.read_text() == "mine b"


@given(st.text("ab\r\n\\"), st.text("ab\r\n\\"), st.text("xy\\1"))
def test_all_around_an_edit_stays(before, after, new):
    assert replaced(f"{before}(.*){after}", "(.*)", new) == before + new + after
