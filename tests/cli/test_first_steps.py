"""A new user types a command bare, in an empty home, and then whatever it tells them to."""

import re

import pytest

START = "neuro start sim"


@pytest.mark.parametrize(
    ("command", "next_line"),
    [
        ("status", START),
        ("stream", START),
        ("record", START),
        ("compare", START),
        ("replay", "neuro replay sim --for 60s > sample.jsonl"),
        ("label", "neuro label 'eyes closed'"),
        ("stim send", "neuro stim send --now"),
        ("ask", 'neuro ask "how am I doing?"'),
        ("protocol", None),
        ("stim arm", None),
    ],
)
def test_a_bare_command_works_or_gives_a_whole_line_to_type(neuro, command, next_line):
    result = neuro(*command.split(), status=None)
    if next_line is None:
        assert result.status == 0 and result.records
    else:
        assert result.status != 0 and re.search(f": {re.escape(next_line)}( Or |,|$)", result.stderr, re.M)


def test_an_example_that_needs_a_file_comes_with_the_line_that_makes_it(neuro):
    line = neuro("inspect", status=2).stderr.partition("For example: ")[2]
    assert neuro.sh(line).of("recording")
