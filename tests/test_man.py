import io
import re
import shutil
import subprocess

import pytest
import roff
import write_man
from harness import BIN, skip_or_fail
from hypothesis import given
from hypothesis import strategies as st
from rich.cells import cell_len
from rich.console import Console
from terminals import on_terminal

from neurocli.api import manual
from neurocli.errors import UsageError
from neurocli.table import NAMES
from neurocli.views.manual import readable

PAGES = sorted(write_man.FOLDER.glob("man?/*"))


def groff(source):
    if not shutil.which("groff"):
        skip_or_fail("groff is not installed")
    command = ["groff", "-man", "-ww", "-Tutf8", "-P-cbou"]
    done = subprocess.run(command, input=source, capture_output=True, encoding="utf-8", check=True)
    assert done.stderr == ""
    return " ".join(done.stdout.split())


def test_the_pages_are_fresh():
    assert {path: path.read_text() for path in PAGES} == write_man.pages(), "run: make docs"


def test_each_page_renders_without_a_warning_and_carries_the_notice():
    assert len(PAGES) == len(NAMES) + 4
    for path in PAGES:
        assert "is for research, not diagnosis" in groff(path.read_text()), path.name


@given(st.text(".'\\-\"`^~fBµ≥ ", min_size=1, max_size=20))
def test_text_is_shown_as_it_was_written(text):
    shown = groff('.TH A 1 "" a a\n' + roff.heading("B") + roff.verbatim(["begin", text, "end"]))
    assert " ".join(f"begin {text} end".split()) in shown.replace("μ", "µ")


def test_man_shows_a_command_with_its_subcommands_and_flags(neuro):
    if not shutil.which("man"):
        skip_or_fail("man is not installed")
    shown = re.sub(".\b", "", neuro("man", "stim").stdout)
    assert "NEURO-STIM(1)" in shown
    assert "neuro stim arm --target box --for 10m" in shown and "--allow-replay" in shown


def test_without_man_the_same_is_still_readable(neuro):
    bare = {"PATH": str(BIN)}
    assert "--cooldown" in neuro("man", "when", env=bare).stdout
    assert "NEURO_HOME" in neuro("man", "config", env=bare).stdout


@pytest.mark.parametrize(
    ("asked", "found"),
    [
        ("sleep", "sleep"),
        ("neuro-sleep", "sleep"),
        ("docs/sleep.md", "history.md#sleep"),
        ("stimulation.md", "loops.md#stimulation"),
        ("phase.md", "loops.md#phase-locking"),
        ("when.md", "loops.md#conditions"),
        ("lsl-osc.md", "integrations.md#lsl-and-osc"),
        ("Text files", "files.md#text-files"),
        ("validation sleep", "validation.md#sleep"),
        ("docs/validation.md#scores", "validation.md#scores"),
        ("other tools", "integrations.md#coming-from-other-tools"),
        ("records label", "records.md#label"),
        ("alpha", "metric-list.md#spectrum"),
        ("NEURO_HOME", "settings.md#environment"),
    ],
)
def test_a_part_is_found_as_people_and_links_spell_it(asked, found):
    assert manual.page(asked)["name"] == found


def test_every_part_is_found_by_the_topic_that_hints_give_for_it():
    assert all(page["title"] and "\\" not in page["title"] for page in manual.list_pages())
    for part in manual.parts():
        assert part.level > 2 or manual.find(part.topic) == part, part.title


@pytest.mark.parametrize(
    ("name", "hint"),
    [("safty", "Did you mean 'safety'"), ("ganglion", "neuro help openbci"), ("../LICENSE (", "neuro help")],
)
def test_an_unknown_topic_is_refused_with_where_to_look(name, hint):
    with pytest.raises(UsageError) as raised:
        manual.page(name)
    assert hint in raised.value.hint


def test_no_guide_loses_a_word_at_80_columns():
    for page in manual.pages():
        if page.name in manual.GUIDES:
            console = Console(width=80, file=io.StringIO())
            console.print(readable(page.record()))
            shown = console.file.getvalue()
            assert max(map(cell_len, shown.splitlines())) <= 80 and ".md#" not in shown
            prose = re.sub(r"!\[[^)]*\)|\]\([^)]*\)|^\|.*\n\| *-|```\w*", "", page.text, flags=re.M)
            assert set(re.findall(r"[a-z]{5,}", prose)) - set(re.findall(r"[a-z]{5,}", shown)) == set()


def test_help_lists_topics_and_shows_a_command_or_a_section(neuro):
    narrow = {"COLUMNS": "80"}
    listed = neuro("help", env=narrow).stdout
    assert len(listed.splitlines()) <= 22 and all(page.name in listed for page in manual.pages())
    shown = neuro("help", "stim", "send", env=narrow).stdout
    assert "Usage: neuro stim send" in shown and shown.endswith("More: neuro help stimulation\n")
    assert neuro("help", "muse").stdout == manual.find("muse").text
    assert "'send'" in neuro("help", "stim", "sned", status=2).stderr


def test_a_long_page_goes_through_the_pager(neuro):
    status, drawn = on_terminal(neuro, "MANPAGER='sed s/^/paged:/' LINES=24 neuro help sources")
    assert status == 0 and drawn.count("paged:") > 24 and "## Muse" not in drawn
