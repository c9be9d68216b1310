import re
import runpy
import shlex
from pathlib import Path

import pytest

import neurocli
from neurocli.cli.root import load_command
from neurocli.cli.table import NAMES

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SCRIPT = runpy.run_path(str(ROOT / "scripts" / "write_reference.py"))
COMMANDS = dict(leaf for name in NAMES for leaf in SCRIPT["leaves"](name, load_command(name)))


def text_of(page):
    return page.read_text(encoding="utf-8")


def shell_examples(page):
    """The words after each `neuro` in the page's shell blocks."""
    for block in re.findall(r"```(?:sh|console)\n(.*?)```", text_of(page), re.DOTALL):
        for call in re.findall(r"""(?:^|[$|] |\$\()\s*neuro ((?:'[^']*'|"[^"]*"|[^|#)\n])+)""", block, re.M):
            yield shlex.split(call.rstrip("\\ "))


def test_the_command_reference_is_fresh():
    assert text_of(SCRIPT["PAGE"]) == SCRIPT["reference"](), "run: make docs"


def test_the_list_of_metrics_is_fresh():
    script = runpy.run_path(str(ROOT / "scripts" / "write_metrics_reference.py"))
    assert text_of(script["PAGE"]) == script["reference"](), "run: make docs"


def test_every_command_has_an_example_of_itself():
    for path, command in COMMANDS.items():
        assert f"neuro {path}" in command.help.partition("Examples:")[2], path


def test_examples_use_only_commands_and_flags_that_exist():
    examples = [(page.name, words) for page in PAGES for words in shell_examples(page)]
    assert len(examples) > len(COMMANDS)
    for page, words in examples:
        command = COMMANDS.get(" ".join(words[:2])) or COMMANDS.get(words[0])
        assert command, (page, words)
        known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        assert {word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)} <= known, (page, words)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_the_readme_lists_the_page(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", text_of(page)):
        assert (page.parent / target).exists(), target
    assert page == PAGES[0] or f"(docs/{page.name})" in text_of(PAGES[0])


def test_pages_named_in_messages_exist():
    sources = "".join(map(text_of, (ROOT / "neurocli").rglob("*.py")))
    named = set(re.findall(r"docs/[\w-]+\.md", sources))
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_python_page_covers_the_public_api():
    page = text_of(ROOT / "docs" / "python.md")
    assert [name for name in neurocli.__all__ if f"`{name}" not in page] == []
