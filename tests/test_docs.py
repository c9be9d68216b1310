import functools
import re
import shlex
from pathlib import Path

import pytest
import write_metrics_reference
import write_records
import write_reference
import write_settings
from glossary import entries

import neurocli
from neurocli.api import manual
from neurocli.bridges import neuroskill
from neurocli.bridges.neuroskill.commands import Commands
from neurocli.bridges.neuroskill.request import Scope
from neurocli.cli import tree
from neurocli.cli.root import load_command
from neurocli.errors import NeuroError
from neurocli.stim import Refusal
from neurocli.table import NAMES, TOPICS

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TEXTS = (".py", ".sh", ".md", ".toml", ".js", ".html")
TOP = {name: load_command(name) for name in NAMES}
COMMANDS = dict(each for name in NAMES for each in tree.runnable(name, TOP[name]))
SOURCES = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "neurocli").rglob("*.py"))


def text_of(page):
    return page.read_text(encoding="utf-8")


def shell_examples(page):
    """The words after each `neuro` in the page's shell blocks."""
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", text_of(page), re.DOTALL):
        for call in re.findall(r"""(?:^|[$|] |\$\()\s*neuro ((?:'[^']*'|"[^"]*"|[^|#)\n])+)""", block, re.M):
            yield shlex.split(call.rstrip("\\ "))


@pytest.mark.parametrize(
    "script",
    [write_reference, write_metrics_reference, write_records, write_settings],
    ids=lambda script: script.PAGE.stem,
)
def test_the_reference_is_fresh(script):
    assert text_of(script.PAGE) == script.reference(), "run: make docs"


def test_every_command_and_group_has_an_example_of_itself():
    for path, command in (TOP | COMMANDS).items():
        assert any(f"neuro {path}" in line for line in tree.examples(command)), path


def test_help_is_grouped_and_ends_with_examples_that_can_be_copied(neuro):
    narrow = {"COLUMNS": "80"}
    front = neuro("--help", env=narrow).stdout
    assert (
        front.index("─ Sessions ─") < front.index("─ Stages ─") < front.index("Examples:\n   neuro start sim")
    )
    assert max(map(len, front.splitlines())) <= 80
    assert not re.search(r"^│ {12}", front, re.M), "a summary does not fit its line"
    for name in ("when", "stim"):
        page = neuro(name, "--help", env=narrow).stdout
        assert [line for line in tree.examples(TOP[name]) if f"   {line}\n" not in page] == []


def test_examples_use_only_commands_and_flags_that_exist():
    examples = [(page.name, words) for page in PAGES for words in shell_examples(page)]
    assert len(examples) > len(COMMANDS)
    for page, (name, *words) in [each for each in examples if each[1]]:
        if name in ("--help", "--version") or (page, name) == ("python.md", "swing"):  # its own plugin
            continue
        assert name in TOP, (page, name)
        command = tree.chosen(TOP[name], words)
        assert command in COMMANDS.values(), (page, name, words)
        known = {"--help", *(flag for parameter in command.params for flag in tree.flags(parameter))}
        if command.context_settings.get("allow_interspersed_args") is False:
            words = words[:2]  # the rest are another program's
        assert {word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)} <= known, (
            page,
            name,
            words,
        )


def test_the_codes_that_are_explained_exist():
    codes = [code for kind in (NeuroError, Refusal) for names in entries(kind.__doc__) for code in names]
    assert codes
    assert [code for code in codes if f'"{code}"' not in SOURCES] == []


def test_the_reference_has_each_command_of_neuroskills_api():
    listed = {name for names in entries(neuroskill.__doc__, "command") for name in names}
    assert listed == set(Commands(Scope(None, None)).handlers())


def test_the_settings_page_has_every_variable():
    read = re.findall(r"""environ(?:\.get\(|\.setdefault\(|\[)["']([A-Z_]+)["']""", SOURCES)
    used = {*read, *re.findall(r'"(NEURO_[A-Z_]+)"', SOURCES)}
    listed = set(re.findall(r"`([A-Z_]+)`", write_settings.TEXT))
    assert used - listed - {"HOME", "PATH", "NUMBA_DISABLE_JIT"} == set()


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)# ]*)#?([^) ]*)\)", text_of(page)):
        assert (target := page.parent / (name or page.name)).exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"
    assert page.parent == ROOT or f"(docs/{page.name})" in text_of(PAGES[0])


@functools.cache
def anchors_of(page):
    return {manual.slug(part.title) for part in manual.split(page)}


def in_all_texts(pattern):
    folders = ("neurocli", "recipes", "skills", "scripts", "benchmarks", "soak", "docs", "examples")
    files = [path for name in folders for path in (ROOT / name).rglob("*") if path.suffix in TEXTS]
    return {found for path in [*files, PAGES[0]] for found in re.findall(pattern, text_of(path))}


def test_pages_named_in_messages_and_comments_exist():
    named = in_all_texts(r"docs/([\w-]+\.md)#?([\w-]*)")
    assert named
    for name, anchor in named:
        assert (ROOT / "docs" / name).exists(), name
        assert not anchor or anchor in anchors_of(ROOT / "docs" / name), (name, anchor)


def test_topics_named_in_messages_and_help_are_found_by_their_own_name():
    named = in_all_texts(r"(?m)neuro help ([a-z][a-z-]*(?: [a-z][a-z-]*)?)(?=[`\"),]|\.?$)")
    assert len(named) > 15 and set(NAMES) <= set(TOPICS)
    for topic in (named - {*TOP, *COMMANDS, "relaxation"}) | set(TOPICS.values()):
        assert topic not in NAMES, f"{topic} would give the command's help again"
        assert manual.find(topic).name in (topic.split()[-1], manual.slug(topic)), topic


def test_the_manual_is_short():
    written = [page.text for page in manual.pages() if page.name not in manual.REFERENCES]
    words = [word for word in " ".join(written).split() if re.search(r"\w", word)]  # not the rules of tables
    assert len(words) < 30_000


def test_the_python_page_covers_the_public_api():
    page = text_of(ROOT / "docs" / "python.md")
    assert [name for name in neurocli.__all__ if f"`{name}" not in page] == []
