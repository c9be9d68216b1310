"""Without consent, no request to a model that is not on this machine holds anything personal."""

import time

import pytest
from llm_servers import Say, serve
from stored import store_session
from terminals import on_terminal

from neurocli.agent import consent, memory
from neurocli.agent.tools.catalogue import TOOLS

PROMPT = "why can't I focus? how did I sleep? compare my sessions, and suggest a protocol"
PERSONAL = ("[brain:", "zanzibar", "quokka", "okapi", "narwhal", "feedc0ffee01", "0.4321")


@pytest.fixture
def person(neuro):
    store_session(
        "feedc0ffee01", time.time() - 900, 300, lambda _: {"focus": 0.4321}, [(5, "focus zanzibar")]
    )
    memory.write(None, "Keeps a quokka.")
    neuro.sh("neuro start sim --speed 10 && neuro stream eeg metrics --for 14 > narwhal.jsonl")
    return neuro


def leaked(server):
    return {word for word in PERSONAL if word in server.sent}


def test_nothing_personal_leaves_by_context_tool_pipe_or_an_earlier_turn(person, home):
    guesses = {"query": "focus", "path": str(home / "memory.md")}
    every_tool = [
        (tool.name, {name: guesses.get(name, "last") for name in tool.spec.parameters.get("required", ())})
        for tool in TOOLS
        if "web" not in tool.needs
    ]
    rounds = [Say(calls=every_tool[i : i + 8]) for i in range(0, len(every_tool), 8)]
    with serve("ollama", "Your quokka is well.") as local:
        person("ask", *local.flags, PROMPT, input="an okapi")
    assert leaked(local) >= {"[brain:", "quokka", "okapi"}  # so the check below can fail

    (person.cwd / "notes.txt").write_bytes((person.cwd / "narwhal.jsonl").read_bytes()[:3000])
    with serve("anthropic", *rounds, Say(calls=[("read", {"path": "notes.txt"})]), "Hello.", "Hi.") as remote:
        result = person("ask", "--continue", *remote.flags, PROMPT, input="an okapi", env=remote.env)
        assert not leaked(remote)
        assert "TP9" not in remote.sent
        assert "without your brain data" in result.stderr

        person("ask", "--continue", "--share", PROMPT, input="an okapi", env=remote.env)
        assert leaked(remote) >= {"[brain:", "quokka", "okapi"}
    assert consent.answers() == []


def test_consent_is_asked_once_and_holds_for_one_provider_and_subject(neuro):
    memory.write(None, "Keeps a quokka.")
    memory.write("p01", "Keeps an okapi.")
    with serve("gemini", "One.", "Two.", "Three.", "Four.") as server, serve("mistral", "Five.") as other:
        neuro.env |= server.env | other.env
        ask = f"neuro ask {' '.join(server.flags)} hi"
        assert "Send your brain data to gemini?" in on_terminal(neuro, ask, "y", after="[y/N]")[1]
        assert "[y/N]" not in on_terminal(neuro, ask)[1]
        neuro.sh(f"{ask} --subject p01 && neuro ask {' '.join(other.flags)} hi")
        neuro.sh(f"neuro consent revoke gemini && {ask} --continue")
    assert ["quokka" in str(body) for body in server.bodies] == [True, True, False, False]
    assert "okapi" not in server.sent
    assert not leaked(other)
    assert [(r["recipient"], r["granted"]) for r in neuro("consent").records] == [("gemini", False)]


@pytest.mark.parametrize(
    "content", ["", "{", "[1]", '[{"recipient": "x", "subject": null, "granted": "no", "time": 0}]']
)
def test_a_damaged_consent_file_grants_nothing(home, content):
    home.mkdir()
    (home / "consent.json").write_text(content)
    assert not consent.answer_for("x", None)
