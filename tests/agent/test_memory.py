from concurrent.futures import ThreadPoolExecutor

import pytest

from neurocli.agent import memory
from neurocli.errors import NeuroError


def test_the_command_adds_edits_shows_and_clears(neuro, home):
    assert neuro("memory", "add", "likes", "[red]tea\x1b[2J").record["path"] == str(home / "memory.md")
    neuro("memory", "edit", env={"VISUAL": "", "EDITOR": "echo 'and cake' >>"})
    assert neuro("memory", "--text").stdout.splitlines() == ["likes [red]tea\\x1b[2J", "and cake"]
    memory.write("ann", "Ann's")
    assert neuro("memory", "--subject", "ann", "clear").record["text"] == ""
    assert "cake" in memory.read(None)
    assert memory.path("ann").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_it_is_read_as_editors_save_it(home, encoding):
    home.mkdir()
    memory.path(None).write_bytes("café\r\nthé\r\n".encode(encoding))
    memory.append(None, "thé")
    memory.append(None, "eau")
    assert memory.read(None) == "café\nthé\neau\n"


def test_a_full_memory_refuses_more_and_loses_nothing():
    memory.write(None, full := "x" * memory.MAX_CHARACTERS)
    with pytest.raises(NeuroError, match="holds 20,000"):
        memory.append(None, "more")
    assert memory.read(None).strip() == full


def test_lines_added_at_once_are_all_kept():
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: memory.append("ann", str(n)), range(12)))
    assert sorted(map(int, memory.read("ann").split())) == list(range(12))
