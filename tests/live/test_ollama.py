"""A model this small shows that the protocol works. It says nothing about the quality of answers."""

import threading

import pytest

from neurocli.agent import conversation
from neurocli.agent.messages import Message, Request, ToolCall
from neurocli.agent.providers import choose_model
from neurocli.errors import NeuroError

pytestmark = pytest.mark.timeout(1800)


def ask(neuro, url, *arguments):
    """Not `neuro(...)`, whose patience is too short for one thread."""
    running = neuro.spawn("ask", "--json", "--model", "ollama/smol", "--base-url", url, *arguments)
    running.process.wait()
    return running.finish()


def test_a_streamed_answer_within_the_estimate_and_the_window(neuro, ollama):
    neuro("style", "off")  # a short style can make it a single word, which shows no streaming
    result = ask(neuro, ollama, "Write two full sentences about Paris, beginning with the word Paris.")
    assert result.status == 0, result.stderr
    (context,), (reply,) = result.of("context"), result.of("reply")
    print(f"\n{reply['text']!r}: {reply['input_tokens']} tokens, estimated {context['tokens']}")
    assert len(result.of("text")) > 3
    assert "".join(piece["text"] for piece in result.of("text")) == reply["text"]
    assert "Paris" in reply["text"]
    assert context["tokens"] / 3 < reply["input_tokens"] <= context["tokens"]
    assert context["tokens"] + reply["output_tokens"] <= context["window"] == 4096


def test_a_tool_call_is_run_and_its_result_goes_back(neuro, ollama):
    """The model calls a tool only after it has seen a call, so the conversation begins with one."""
    neuro("start", "sim")
    asked = 'Use the label tool with the text "{}".'
    call = ToolCall("first", "label", {"text": "coffee"})
    example = [
        Message("user", asked.format("coffee")),
        Message("assistant", calls=(call,)),
        Message("tool", "Labelled.", answers=call),
        Message("assistant", "Done."),
    ]
    conversation.begin(None).add(conversation.Turn(example[0].text, "ollama/smol", messages=example))
    result = ask(neuro, ollama, "--continue", asked.format("walk"))
    print(f"\n{result.of('tool_call')} {result.of('tool_result')} {result.of('reply')}")
    assert result.status == 0, result.stderr
    assert (result.of("tool_call")[0]["name"], result.of("tool_result")[0]["ok"]) == ("label", True)
    assert result.of("tool_call")[0]["arguments"]["text"] == "walk"
    assert result.of("reply")[0]["input_tokens"] < result.of("context")[0]["window"]


@pytest.mark.parametrize(
    ("model", "text", "code"),
    [("smol", "1 2 3 " * 2000, "too-long"), ("absent", "hi", "unknown-model")],
    ids=["overflow", "no-model"],
)
def test_what_ollama_refuses_is_explained(ollama, model, text, code):
    request = Request("", [Message("user", text), Message("assistant", "Yes."), Message("user", "And?")])
    with pytest.raises(NeuroError) as caught:
        list(choose_model(f"ollama/{model}", ollama).stream(request, threading.Event()))
    assert caught.value.code == code, caught.value.message
