"""What a model is told in one turn: the most needed parts first, within a number of tokens."""

import re
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from neurocli import config
from neurocli.agent import memory
from neurocli.agent.context import meaning, prompts
from neurocli.agent.context.digest import Piped
from neurocli.agent.context.domains import BY_NAME, Question, understand
from neurocli.agent.messages import ToolSpec, clipped, count_tokens
from neurocli.agent.scope import Scope, Sense, lookup_seconds, sense
from neurocli.api import skills
from neurocli.errors import NeuroError, printable
from neurocli.records.durations import format_duration
from neurocli.records.files import replace_file
from neurocli.records.types import Record
from neurocli.stages.baseline import load_baseline

QUICK_SECONDS = 0.25
ASKED_FOR_SECONDS = 4.0
"""For a look-up that is the very thing the prompt asks about."""

Lookup = tuple[Callable[[], str], float]
"""What finds the text, and the seconds that it may take."""
_MOST_PROTOCOLS = 5
_QUIET_SECONDS = 24 * 3600.0
_PIPED_SHARE = 0.75
_LEAST_TOKENS = 45  # less of a part than this would say nothing
_LEAST_SKILL_TOKENS = 300
_BETWEEN = "\n\n"


# Runs the look-ups that a prompt calls for, side by side, and waits only so long.


def run_all(lookups: Mapping[str, Lookup]) -> tuple[dict[str, str], list[str]]:
    """What was found, and a note on each that was late or failed."""
    results: dict[str, str | Exception] = {}

    def run(name: str) -> None:
        try:
            results[name] = lookups[name][0]()
        except Exception as error:  # whatever it is, the answer can do without
            results[name] = error

    began = time.monotonic()
    threads = {name: threading.Thread(target=run, args=(name,), daemon=True) for name in lookups}
    for thread in threads.values():
        thread.start()
    for name, thread in threads.items():
        thread.join(max(0.0, began + lookups[name][1] - time.monotonic()))
    found, notes = {}, []
    for name in lookups:
        if isinstance(result := results.get(name), str):
            found[name] = result
        else:
            notes.append(f"the look-up of {name} is left out: {_reason(result)}")
    return found, notes


def _reason(error: Exception | None) -> str:
    if error is None:
        return "it took too long"
    return error.message if isinstance(error, NeuroError) else f"{type(error).__name__}: {error}"


def skill(name: str) -> str:
    """Its text without the front matter."""
    return str(skills.skill(name)["text"])


def protocols(prompt: str, with_own: bool, subject: str | None = None) -> str:
    from neurocli.agent.tools.practice import known_protocols
    from neurocli.protocols import library, suggestion

    known = known_protocols(with_own)
    words = re.sub(r"(?i)\bprotocols?\b", " ", prompt[:500])
    lines = [
        f"{one.name} ({format_duration(round(one.duration))}): {one.purpose}"
        + (f" Caution: {' '.join(one.cautions)}" if one.cautions else "")
        for one in library.matching(words, suggestion.allowed(known, subject))[:_MOST_PROTOCOLS]
    ]
    kinds = ", ".join(dict.fromkeys(one.category for one in known))
    return "\n".join([*lines, f"`neuro protocol list WORDS` searches all {len(known)}, in: {kinds}"])


def formulas(question: Question) -> str:
    """Of the scores that the prompt names, with how they fared on public recordings. None of it is personal."""
    if not (
        names := [*question.scores, *question.measures] or prompts.SCORES * ("score" in question.english)
    ):
        return ""
    from neurocli.api import manual
    from neurocli.stages.metrics.registry import describe

    known = {metric["name"]: metric for metric in describe(False)}
    page = manual.page("validation.md")["text"].partition("## Scores")[2].partition("\n## ")[0]
    tables = [
        [row.strip("| ").split(" | ") for row in part.split("\n")]
        for part in re.findall(r"(?ms)^\|.*?\|$(?!\n\|)", page)
    ]
    lines = []
    for name in filter(known.__contains__, names):
        metric = known[name]
        lines.append(f"{name} = {metric['formula']} ({metric['source']}). It needs {metric['needs']}.")
        if metric["contrast"]:
            passed = "passed" if metric["passed"] else "has not passed"
            lines.append(f"Evidence: it {passed} the test that it {metric['contrast']}.")
        for heading, _, *rows in tables:
            for column in (n for n, title in enumerate(heading) if title.startswith(f"`{name}` ")):
                counts = "; ".join(f"{row[0]} {row[column]}" for row in rows if row[column] != "–")
                lines.append(f"People in whom {heading[column]}, by data set: {counts}.")
    caveat = (
        "Scores are ratios, chosen with these data in view, and do not read a mind. More: neuro help scores"
    )
    return "\n".join([*lines, caveat])


# Suggests calibration to someone with no baseline that fits, and at most once in 24 hours.


def _stamp(subject: str | None) -> Path:
    return config.home() / "companion" / f"{subject or config.NOBODY}.calibration-suggested"


def is_due(now: Sense, subject: str | None) -> bool:
    status = now.status
    can_calibrate = now.is_good and "eeg" in status["streams"] and (status["live"] or status.get("simulated"))
    if not can_calibrate or _has_baseline(status, subject):
        return False
    try:
        return abs(time.time() - _stamp(subject).stat().st_mtime) >= _QUIET_SECONDS
    except OSError:
        return True


def _has_baseline(status: Record, subject: str | None) -> bool:
    try:
        return load_baseline(status, subject) is not None
    except NeuroError:
        return False


def note_suggested(subject: str | None) -> None:
    config.folder("companion")
    replace_file(_stamp(subject), b"")


# Puts a turn's context together, the most needed parts first, within a number of tokens.


@dataclass
class Context:
    system: str = ""
    piped: str = ""
    """What goes before the prompt."""
    snapshot: str = ""
    """The ambient line that the model gets."""
    domains: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """For the user."""
    sessions: set[str] = field(default_factory=set)
    """The ids of those that it tells of."""
    once_sent: list[Callable[[], object]] = field(default_factory=list)

    def mark_sent(self) -> None:
        """Gathering changes nothing, so that a context can be previewed. Its consequences happen here."""
        while self.once_sent:
            with suppress(NeuroError, OSError):
                self.once_sent.pop()()


@dataclass
class _Page:
    room: int
    parts: list[str] = field(default_factory=list)

    def add(self, text: str) -> bool:
        """Whole or not at all."""
        if not text or (cost := count_tokens(text + _BETWEEN)) > self.room:
            return False
        self.parts.append(text)
        self.room -= cost
        return True

    def add_data(self, found: dict[str, str], tokens: int) -> list[str]:
        """Shares the tokens out, short parts leaving more for long ones. Returns those that got none."""
        kept = list(found)[: max(tokens // _LEAST_TOKENS, 0)]
        shown = {}
        for place, name in enumerate(sorted(kept, key=lambda name: len(found[name]))):
            shown[name] = prompts.as_data(name, found[name], tokens // (len(kept) - place) - 3)
            tokens -= count_tokens(shown[name] + _BETWEEN)
        return [name for name in found if not self.add(shown.get(name, ""))]


def gather(
    prompt: str, scope: Scope, piped: str | None, tokens: int, tools: list[ToolSpec], style_instruction: str
) -> Context:
    given = Piped.read(piped) if piped and piped.strip() else None
    context, page = Context(), _Page(tokens - 2)
    question = _with_meaning(understand(prompt), context)
    context.domains = [domain.name for domain in question.domains]
    page.add(clipped(prompts.MANNER, page.room - 4))
    wishes_calibration = _add_state(page, context, scope)
    page.add(style_instruction)
    page.add(f"It is {prompts.when(time.time())}.")
    if given:
        _add_piped(page, context, scope, given)
    found = _look_up(context, scope, question, has_input=given is not None)
    index = prompts.capabilities(tools)
    reserved = count_tokens(index + _BETWEEN) if page.room > 4 * count_tokens(index) else 0
    if dropped := page.add_data(found, page.room - reserved):
        context.notes.append(f"the model's window has no room for: {', '.join(dropped)}")
    if wishes_calibration and page.add(prompts.CALIBRATE):
        context.once_sent.append(partial(note_suggested, config.subject(scope.subject)))
    if not page.add(index):
        page.add(index.partition("\n")[0])
    for name in list(dict.fromkeys(domain.skill for domain in question.domains if domain.skill))[:2]:
        if page.room >= _LEAST_SKILL_TOKENS and (text := skill(name)):
            page.add(clipped(f"Skill: {name}\n{text}", page.room - 4))
    context.system = _BETWEEN.join(page.parts)
    return context


def _with_meaning(question: Question, context: Context) -> Question:
    if not (question.is_open and (model := meaning.folder())):
        return question
    lookup = partial(meaning.domain_of, question.prompt, model), lookup_seconds(ASKED_FOR_SECONDS)
    found, notes = run_all({"meaning": lookup})
    context.notes += notes
    if not (name := found.get("meaning")):
        return question
    domains = tuple(dict.fromkeys([BY_NAME[name], *question.domains]))
    return replace(question, english=f"{question.english} {name}", domains=domains)


def _add_state(page: _Page, context: Context, scope: Scope) -> bool:
    """Returns whether calibration is worth suggesting."""
    if not (scope.may_share and scope.senses):
        page.add(prompts.SWITCHED_OFF if scope.may_share else prompts.WITHHELD)
        return False
    now = sense(scope)
    context.snapshot = now.line if page.add(prompts.signal(now)) else ""
    context.sessions.update(filter(None, [now.status.get("sid")]))
    context.notes += [now.note] if now.note else []
    if now.is_stressed:
        page.add(prompts.BRIEFER)
    return is_due(now, config.subject(scope.subject))


def _add_piped(page: _Page, context: Context, scope: Scope, given: Piped) -> None:
    if not scope.may_share:
        context.notes.append("the piped input was not sent, as it may be personal; add --share to send it")
        return
    room = int(page.room * _PIPED_SHARE)
    text = given.within(room - 25)
    context.piped = prompts.as_data("piped input", text, room)
    page.room -= count_tokens(context.piped)
    if not context.piped:
        context.notes.append("the model's window has no room for the piped input")
    elif count_tokens(text) > room - 25:
        context.notes.append("the piped input was shortened to fit the model's window")


def _look_up(context: Context, scope: Scope, question: Question, has_input: bool) -> dict[str, str]:
    names = dict.fromkeys(name for domain in question.domains for name in domain.lookups)
    wanted: dict[str, Lookup] = {}
    if "protocols" in names:
        wanted["protocols"] = (
            partial(protocols, question.prompt, scope.may_share, scope.subject),
            ASKED_FOR_SECONDS,
        )
    if "formula" in names or (
        names and question.scores and not question.periods and "what" in question.english.split()
    ):
        wanted["formula"] = partial(formulas, question), ASKED_FOR_SECONDS
    if has_input:  # a second comparison beside a piped one would only be mistaken for it
        names.pop("compare", None)
    if scope.may_share:
        from neurocli.agent.context.history import Past

        past = Past(scope, question, context.once_sent, context.sessions)
        for name, find in past.lookups([name for name in names if name not in wanted], has_input).items():
            is_aside = name in ("session", "labels", "recent_labels", "offer") and name not in context.domains
            wanted[name] = find, QUICK_SECONDS if is_aside else ASKED_FOR_SECONDS
    found, notes = run_all({name: (find, lookup_seconds(usual)) for name, (find, usual) in wanted.items()})
    context.notes += notes
    if scope.may_share:
        try:
            found = {"memory": memory.read(scope.subject), **found}
        except NeuroError as error:
            context.notes.append(f"the memory is left out: {error.message}")
    return {name: text for name, text in found.items() if text.strip()}


def state_summary(scope: Scope) -> str:
    """For the user's own eyes, so it needs no consent."""
    from neurocli.agent.context.history import Past

    now, past = sense(scope), Past(scope)
    wanted = {"Latest sessions": past.session, "Latest labels": past.recent_labels}
    found, notes = run_all({name: (look, ASKED_FOR_SECONDS) for name, look in wanted.items()})
    lines = [now.line, *filter(None, [now.note]), *notes]
    for name, text in found.items():
        lines += ["", name, *(f"  {line}" for line in text.split("\n"))] if text else []
    return "\n".join(map(printable, lines))
