"""What a model may do. A tool's own module is imported only when it is called. See docs/companion.md#tools."""

import json
import re
from dataclasses import asdict
from importlib import import_module

from neurocli import config
from neurocli.agent.messages import ToolCall, ToolSpec, count_tokens
from neurocli.agent.scope import Scope
from neurocli.agent.tools.tool import Argument, Tool, Use
from neurocli.errors import NeuroError, RefusedError, UsageError, suggest

# The allow-list: every tool, the most useful first. Each word here is paid for at every request.
_REQUIRED = Argument(required=True)
_STRETCH = Argument("last, last~1, today, monday, 3w, a date, label:TEXT, task:NAME or a session id")
_METRICS = Argument("names, like focus,alpha")
_CODING = r"\b(file|code|script|fix|bug|edit|folder|readme)|\w\.[a-z]{1,4}\b"
_PRACTICE = r"\b(protocol|breath|practi[cs]e|exercise|meditat|relax|calm)"

TOOLS = (
    Tool(
        "status", "operations", "The user's live brain metrics and signal quality.", {}, ("consent", "signal")
    ),
    Tool(
        "label",
        "operations",
        "Silently mark a notable moment, to be found later.",
        {"text": Argument("a few words", required=True), "context": Argument("what was happening")},
        ("consent",),
        r"\b(label|mark|note)",
    ),
    Tool(
        "session",
        "operations",
        "Means, trends and labels of a past stretch.",
        {"stretch": _STRETCH, "metrics": _METRICS},
        ("consent",),
        r"\b(session|today|yesterday)",
    ),
    Tool(
        "search",
        "operations",
        "Find the user's past labels, with metrics.",
        {"query": _REQUIRED},
        ("consent",),
        r"\b(when did|last time|labels)",
    ),
    Tool(
        "compare",
        "operations",
        "How stretch b differs from a, and how surely.",
        {"a": _STRETCH, "b": Argument(), "metrics": _METRICS},
        ("consent",),
        r"\b(compar|differ|better|worse|than)",
    ),
    Tool(
        "trend",
        "operations",
        "Whether metrics rise or fall over weeks.",
        {
            "metrics": Argument(),
            "over": Argument("like 8w"),
            "task": Argument(),
            "label": Argument("compares the days that have it"),
        },
        ("consent",),
        r"\b(trend|improv|progress|week|month)",
    ),
    Tool(
        "sleep",
        "operations",
        "A night's sleep; by default last night.",
        {"night": Argument("a date")},
        ("consent",),
        r"\b(sleep|slept|night)",
    ),
    Tool(
        "memory_write",
        "operations",
        "Add a lasting fact about the user to memory.",
        {"text": _REQUIRED, "replace": Argument("exact old text to change instead")},
        ("consent",),
        r"\b(remember|forget|memory)",
    ),
    Tool(
        "protocol_run",
        "practice",
        "Guide a listed practice, if the user agrees.",
        {"name": _REQUIRED, "params": Argument("like rounds=4")},
        ("person",),
        _PRACTICE,
    ),
    Tool("protocol_list", "practice", "Find guided practices.", {"words": Argument()}, (), _PRACTICE),
    Tool(
        "web_search",
        "web",
        "Search the web, best in the user's own words. Put nothing personal in the query.",
        {"query": _REQUIRED},
        ("web",),
        r"\b(web|online|look up|search|news|paper|research)",
    ),
    Tool(
        "web_fetch",
        "web",
        "Read a web page.",
        {"url": _REQUIRED, "start": Argument("character", "integer", limits=(0, 1e7))},
        ("web",),
        r"https?://|\b(www\.|web|fetch|online)",
    ),
    Tool(
        "read",
        "files",
        "Read a text file, or list a folder.",
        {"path": _REQUIRED, "line": Argument("first line", "integer", limits=(1, 1e7))},
        (),
        _CODING,
    ),
    Tool(
        "edit",
        "files",
        "Replace the one exact occurrence of old by new. Without old, create the file.",
        {"path": _REQUIRED, "old": Argument(), "new": _REQUIRED},
        ("person",),
        _CODING,
    ),
    Tool(
        "shell",
        "shell",
        "Run a shell command, if the user approves.",
        {"command": _REQUIRED, "seconds": Argument("time limit", "number", limits=(1, 600))},
        ("person",),
        r"\b(shell|command|run|test|git|install)\b",
    ),
    Tool(
        "sessions",
        "operations",
        "List past sessions.",
        {"period": Argument("like today or 7d")},
        ("consent",),
        r"\b(sessions|history)",
    ),
    Tool(
        "protocol_suggest",
        "practice",
        "The one practice that best fits the user now.",
        {"words": Argument()},
        ("consent", "signal"),
        r"\bsuggest",
    ),
    Tool("memory_read", "operations", "Read all of the memory.", {}, ("consent",), r"\b(memory|about me)"),
    Tool(
        "doctor",
        "operations",
        "Check the set-up and the signal.",
        {},
        ("consent", "signal"),
        r"\b(signal|headset|electrode|connect)",
    ),
    Tool("protocol_show", "practice", "A practice's steps, parameters and cautions.", {"name": _REQUIRED}),
    Tool(
        "protocol_evidence",
        "practice",
        "Which practices have helped this user.",
        {"name": Argument()},
        ("consent",),
        r"\b(evidence|works for)",
    ),
    Tool(
        "protocol_compose",
        "practice",
        "Guide a practice of your own, if none listed fits and the user agrees.",
        {
            "toml": Argument(
                'name = "a-name", then each [[step]] with text, duration (seconds) and maybe breath = {in=4, out=6}',
                required=True,
            )
        },
        ("person",),
        r"\b(compose|custom|make up)",
    ),
    Tool(
        "prewarm",
        "operations",
        "Start a slow compare in the background.",
        {"a": Argument(), "b": Argument()},
        ("consent",),
        r"\bprewarm",
    ),
)
_WHY_NOT = {
    "consent": "there is no consent to share brain data, labels, history or memory with this model",
    "signal": "the live signal is switched off",
    "person": "it needs approval, and nobody is there to ask",
    "web": "the web is switched off in the settings",
}


def failed(error: NeuroError) -> tuple[str, NeuroError]:
    return f"Error: {error.message}. {error.hint}".strip(), error


class Toolbox:
    def __init__(self, scope: Scope, prompts: list[str]) -> None:
        """`prompts` is what the user typed in this conversation, this turn's first."""
        self._use = Use(scope, prompts)
        self.sessions = self._use.sessions
        self._has = {
            "consent": scope.may_share,
            "signal": scope.senses,
            "person": scope.person is not None,
            "web": config.setting("ask.web"),
        }
        self._allowed = [tool for tool in TOOLS if all(self._has[need] for need in tool.needs)]

    def specs(self, tokens: int) -> list[ToolSpec]:
        """Those that the prompt calls for have first claim. The order is fixed, for the providers' caches."""
        prompt = "".join(self._use.prompts[:1])[:4000].lower()
        chosen = set()
        for tool in sorted(self._allowed, key=lambda tool: not (tool.cues and re.search(tool.cues, prompt))):
            if (cost := count_tokens(json.dumps([asdict(tool.spec)]))) <= tokens:
                chosen.add(tool.name)
                tokens -= cost
        return [tool.spec for tool in self._allowed if tool.name in chosen]

    def run(self, call: ToolCall) -> tuple[str, NeuroError | None]:
        """The text for the model, and the error that it tells of, if any."""
        try:
            tool = self._find(call.name)
            arguments = tool.checked(call.arguments)
            self._use.check_not_cancelled()
            function = getattr(import_module(f"{__package__}.{tool.module}"), tool.name)
            return function(self._use, **arguments), None
        except NeuroError as error:
            return failed(error)
        except BrokenPipeError:
            raise  # whoever was reading has gone
        except Exception as error:  # its text is left out, since it could quote anything
            return failed(NeuroError("unexpected", f"there was an unexpected {type(error).__name__}"))

    def _find(self, name: str) -> Tool:
        tool = next((tool for tool in TOOLS if tool.name == name), None)
        if not tool:
            hint = suggest(name[:60], (tool.name for tool in self._allowed), "Tools")
            raise UsageError("no-tool", f"there is no tool {name[:60]!r}", hint)
        for need in tool.needs:
            if not self._has[need]:
                raise RefusedError("not-allowed", f"{name} is off: {_WHY_NOT[need]}", "Go on without it.")
        return tool
