import pytest
from harness import of_type
from hypothesis import given
from hypothesis import strategies as st
from signals import chunks, header, noise

from neurocli.errors import NeuroError, UsageError
from neurocli.stages.base import run_stage
from neurocli.stages.expression import parse_expression
from neurocli.stages.when import Rule, When

GAP = {"type": "gap", "stream": "eeg"}
BLINK = {"type": "label", "text": "blink"}
TRIGGER = {"type": "trigger", "why": "upstream"}


def timeline(*steps):
    """One record a second; a number or None is that much alpha."""
    for t, step in enumerate(steps):
        metrics = {"type": "metrics", "alpha": step, "channels": {"O1": {"alpha": step}}}
        yield {**(step if isinstance(step, dict) else metrics), "t": t}


def fired(steps, condition="alpha > 0.4", **rule):
    records = run_stage(When(Rule(condition, **rule)), timeline(*steps))
    return [trigger["t"] for trigger in of_type(records, "trigger")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1 + 2 * 3 == 7 and (1 + 2) * 3 == 9 and 8 / 4 / 2 == 1 and 3 - 2 - 1 == 0", True),
        ("true or false and false", True),
        ("not a > 1 and -a < 0", True),
        ("0.2 < a < 0.4", False),
        ("abs(-a) == max(a, 1e-3)", True),
        ("s == 'and' and \"n\" in s and s != 'or'", True),
        ("gone > 1", None),
        ("not gone > 1", None),
        ("gone != 1", None),
        ("gone > 1 or a > 0", True),
        ("gone > 1 and a < 0", False),
        ("a / 0 > 1", None),
        ("s * 3 > 1", None),
    ],
)
def test_the_language(text, expected):
    assert parse_expression(text).holds({("a",): 0.5, ("s",): "and"}.get) is expected


@pytest.mark.parametrize(
    "text", ["", "a >", "a = 1", "a && b", "(a", "a b", "2 ** 9", "__import__('os')", "a[0]", "(" * 500]
)
def test_what_is_not_the_language_is_a_usage_error(text):
    with pytest.raises(UsageError, match="column"):
        parse_expression(text)


@given(st.lists(st.sampled_from(["a", "1", "'s'", "not", "or", "in", "log(", *"()-/<,.`"]), max_size=6))
def test_any_text_is_refused_or_has_an_answer(tokens):
    try:
        expression = parse_expression(" ".join(tokens))
    except UsageError as error:
        assert error.hint
    else:
        assert expression.holds(lambda _: 0) in (True, False, None)


@pytest.mark.parametrize(
    ("steps", "rule", "times"),
    [
        ([0, 1, 1, 0, 1], {}, [1, 4]),
        ([0, 1, 1, 0, 1], {"condition": "o1.alpha > 0.4"}, [1, 4]),
        ([0, 1, 1, 0, 1], {"each": True}, [1, 2, 4]),
        ([0, 1, 1, 0, 1], {"once": True}, [1]),
        ([1, 1, 0, 1, 1, 1, 1], {"hold": 2}, [5]),
        ([1, 1, None, 1, 1, 1], {"hold": 2}, [5]),
        ([1, 1, GAP, 1, 1, 1], {"hold": 2}, [5]),
        ([1, BLINK, 1], {"hold": 2}, [2]),
        ([1, 0, 1, 0, 1], {"cooldown": 3}, [0, 4]),
        ([1, 1, 1, 1, 1], {"cooldown": 2, "each": True}, [0, 2, 4]),
        ([1, 0.3, 1, 0.1, 1], {"until": "alpha < 0.2"}, [0, 4]),
        ([1, 0, 1, BLINK, 1], {"until": "text == 'blink'"}, [0, 4]),
        ([None, None], {"condition": "not alpha > 0.4"}, []),
        ([0, TRIGGER, 0], {}, []),
        ([TRIGGER, 1, TRIGGER, None, TRIGGER, 0, TRIGGER], {"gate": True}, [2]),
        ([BLINK, 0, BLINK], {"condition": "text == 'blink'"}, [0, 2]),
        ([0, BLINK, 1, BLINK], {"condition": "text == 'blink' and alpha > 0.4"}, [3]),
        ([1, BLINK, 1, 0, BLINK], {"condition": "text == 'blink' or alpha > 0.4"}, [0, 4]),
        ([1, BLINK, 1], {"condition": "type == 'metrics' and alpha > 0.4"}, [0]),
        ([0] * 9, {"condition": "alpha > 2 or gesture == 'nod'"}, []),
        (
            [0] * 9 + [{"type": "mine", "score": 2}],
            {"condition": "score > 1", "late_fields": ("score",)},
            [9],
        ),
    ],
)
def test_when_it_fires(steps, rule, times):
    assert fired(steps, **rule) == times


def test_once_fails_if_it_never_held():
    with pytest.raises(NeuroError, match="ended before"):
        fired([0, 0], once=True)


@pytest.mark.parametrize(
    ("step", "condition", "guess"),
    [
        (1, "alpah > 0", "alpha"),
        (1, "O1.alpah > 0", "alpha"),
        (1, "channels.O1.alpah > 0", "alpha"),
        (1, "O11.alpha > 0", "O1"),
        (1, "txet == 'blink'", "text"),
        ({"type": "mine", "score": 1}, "scroe > 0", "score"),
    ],
)
def test_a_misspelt_field_is_caught_while_the_stream_runs(step, condition, guess):
    records = timeline(*[step] * 9)
    with pytest.raises(UsageError) as caught:
        list(run_stage(When(Rule(condition)), records))
    assert f"Did you mean {guess!r}" in caught.value.hint
    assert next(records, None)


def test_samples_alone_point_to_metrics():
    with pytest.raises(UsageError) as caught:
        list(run_stage(When(Rule("alpha > 0")), [header(), *chunks(noise(5))]))
    assert "neuro metrics" in caught.value.hint


def test_the_flags_reach_the_rule(neuro):
    steps = timeline(1, 1, 0.3, 1, 1, 0, 1, 1, 0, 1, 1)
    flags = ["--for", "1s", "--until", "alpha < 0.2", "--cooldown", "7s", "--pass"]
    result = neuro("when", "alpha > 0.4", *flags, input=steps)
    assert [trigger["t"] for trigger in result.of("trigger")] == [1, 10]
    assert len(result.of("metrics")) == 11
    silent = neuro("when", "alpha > 2", input=timeline(*[1] * 9))
    assert (silent.stdout, silent.stderr) == ("", "")


def test_exec_keeps_text_as_text(neuro, tmp_path):
    text = "$(touch made); `touch made` '\"\n* é"
    command = 'printf %s "$NEURO_TEXT" > variable; cat > stdin; echo chatter; exit 7'
    label = {"type": "label", "t": 1, "text": text}
    result = neuro("when", "text != ''", "--exec", command, input=[label], status=1)
    assert (tmp_path / "variable").read_text() == text
    assert '"text":"$(touch made)' in (tmp_path / "stdin").read_text()
    assert not (tmp_path / "made").exists()
    assert [record["type"] for record in result.records] == ["label", "trigger", "error"]
    assert "chatter" in result.stderr and "status 7" in result.stderr
