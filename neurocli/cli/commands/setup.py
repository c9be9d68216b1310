import contextlib
import getpass
import os
import select
import shlex
import sys
import termios
import time
from dataclasses import dataclass, field
from typing import Annotated

import typer
from rich.console import Console, Group, RenderableType
from rich.live import Live

from neurocli import config, keys
from neurocli.agent import consent
from neurocli.agent.providers import choose_model
from neurocli.api import calibration, devices, doctor, sessions
from neurocli.api import setup as api
from neurocli.cli import options as opt
from neurocli.cli.output import Output
from neurocli.errors import NeuroError, UsageError, no_session
from neurocli.records.types import Record
from neurocli.views.feedback import spoken_block
from neurocli.views.progress import progress_bar
from neurocli.views.setup import alpha_result, check_table, contact_table
from neurocli.views.text import date, fact_table, plain

app = opt.new_app()
_STEADY_SECONDS = 3.0
_UNATTENDED_SECONDS = 30.0
_POLL_SECONDS = 0.25
_RESUME = "What is done is kept. To go on, run neuro setup again."


@app.command()
def setup(
    source: Annotated[
        str | None,
        typer.Argument(metavar="[SOURCE]", help="As for neuro start. Without it, you choose from a list."),
    ] = None,
    duration: Annotated[
        str | None, opt.duration_option("--for", help="The length of each calibration block; 60s by default.")
    ] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Ask nothing, and set up no model.")] = False,
    subject: opt.Subject = None,
    session: opt.Session = None,
    json: opt.Json = False,
    text: opt.Text = False,
) -> None:
    """Find your headset, fit it, calibrate, and see a first result. You can leave at any point, and resume.

    It saves the source in config.toml, so that neuro start needs no argument. The simulator never replaces a
    saved headset. A session that is already running can be used, and is left running; its options, such as
    --channels, are not saved. A session that setup starts ends with it, and is left out of trends.

    Without a terminal it needs --yes, and a SOURCE unless one is saved or running. It then waits up to 30 s for
    good contact, and calibrates unless a trusted baseline fits. A pipe gets check records and the baseline.

    Examples:
      neuro setup
      neuro setup sim --for 5s --yes
    """
    config.refuse_for_agent("set up a headset")
    seconds = calibration.checked_seconds(opt.seconds(duration))
    if not (yes or (os.isatty(0) and os.isatty(2))):
        hint = "Run it in a terminal, or name the source and add --yes: neuro setup muse --yes"
        raise UsageError("unconfirmed", "setup asks questions, and nobody is at a terminal to answer", hint)
    guide = _Setup(Output(json, text), session, subject, yes)
    try:
        guide.run(source, seconds)
    except EOFError:
        raise NeuroError("declined", "setup was left unfinished", _RESUME) from None
    except KeyboardInterrupt:
        with contextlib.suppress(OSError):
            guide.say(f"\n{_RESUME}")
        raise


@dataclass
class _Setup:
    """The dialogue, on stderr. With `yes`, each question takes its default. `EOFError` means that the person left."""

    output: Output
    session: str | None
    subject: str | None
    yes: bool
    console: Console = field(default_factory=lambda: Console(stderr=True, highlight=False))

    def run(self, source: str | None, seconds: float) -> None:
        with contextlib.ExitStack() as held:
            self.step(1, "Find the headset")
            header = self.connect(source, held)
            source = sessions.status(self.session)["source"]
            self.report("headset", doctor.OK, f"{source} is streaming")
            is_new = source != config.setting("source")
            self.save(source, bool(header.get("simulated")))
            self.step(2, "Check the contact")
            self.watch_contact()
            self.step(3, "Calibrate")
            stored = self.calibrate(header, seconds, is_new)
        self.step(4, "Choose a language model (optional)")
        self.offer_model(header.get("subject"))
        self.step(5, "Your first result")
        if stored:
            self.show(stored, alpha_result(stored))
        else:
            self.say("There is none without a calibration. Everything else works, with uncalibrated scores.")
        self.next_steps(source)

    # Talking

    def say(self, words: str, style: str = "") -> None:
        for line in words.split("\n"):
            self.console.print(plain(line, style))

    def step(self, number: int, title: str) -> None:
        self.say(f"\nStep {number} of 5: {title}", "bold cyan")

    def report(self, name: str, result: str, detail: str, fix: str | None = None) -> None:
        self.tell_of(doctor.finding(name, result, detail, fix))

    def tell_of(self, check: Record) -> None:
        self.show(check, check_table([{**check, "name": f"{check['name']:<11}"}]))

    def show(self, record: Record, drawing: RenderableType = "") -> None:
        """The person sees the drawing even while stdout is a pipe."""
        self.output.emit_table([record], lambda _: drawing)
        if not self.output.drawn:
            self.console.print(drawing)

    def ask(self, prompt: str) -> str:
        if self.yes:
            return ""
        with contextlib.suppress(termios.error):  # what was typed ahead must not answer this
            termios.tcflush(0, termios.TCIFLUSH)
        self.console.print(plain(f"{prompt} ", "bold"), end="")
        return _typed_line()

    def confirm(self, question: str, default: bool) -> bool:
        answers = {"": default, "y": True, "yes": True, "n": False, "no": False}
        while (answer := self.ask(f"{question} [{'Y/n' if default else 'y/N'}]").lower()) not in answers:
            self.say("Type y or n, then Enter.")
        return answers[answer]

    def approve(self, question: str, detail: str, by_gesture: bool = True, is_harmless: bool = False) -> bool:
        self.say(detail)
        return self.confirm(question, False)

    def choose(self, choices: dict[str, str], default: str) -> str:
        for key, words in (choices := {**choices, "q": "Leave"}).items():
            self.say(f"  {key}  {words}")
        while (
            answer := self.ask(f"Type your choice, then Enter [{default}]:").lower() or default
        ) not in choices:
            self.say(f"The choices are {', '.join(choices)}.")
        if answer == "q":
            raise EOFError
        return answer

    # The steps

    def connect(self, source: str | None, held: contextlib.ExitStack) -> Record:
        now = sessions.status(self.session)
        if now["state"] not in ("none", "stopped") and self.keeps_running(now, source):
            return held.enter_context(api.connected(None, self.session, self.subject))
        if self.yes and not (source := source or config.default_source()):
            raise UsageError("usage", "setup --yes needs a source", "See what there is with: neuro devices")
        while True:
            source = source or self.pick_source()
            try:
                if source.startswith("emotiv") and not (self.yes or keys.find("emotiv")):
                    self.say("Sign in to EMOTIV Launcher, and register a Cortex app in your Emotiv account.")
                    self.add_key("emotiv")
                with progress_bar(f"Connecting to {source}"):
                    return held.enter_context(api.connected(source, self.session, self.subject))
            except NeuroError as error:
                if self.yes:
                    raise
                self.report("headset", doctor.FAIL, error.message, error.hint)
                source = source if self.confirm("Try it again?", True) else None

    def keeps_running(self, now: Record, source: str | None) -> bool:
        """Whether to use the session that is running. It is stopped only if the person says so."""
        sessions.require_own(self.session, self.subject)
        if source == now["source"] or (self.yes and not source):
            return True
        running = f"Session {now['session']} is already running {now['source']}"
        running += ", and is being recorded." if now["recording"] else "."
        if self.yes:
            raise NeuroError("session-busy", running, "End it with neuro stop, or add -s NAME.")
        self.say(running)
        choices = {"u": "Use it"} if now.get("live") or now.get("simulated") else {}
        choices["x"] = f"Stop it, and {f'connect to {source}' if source else 'look for a headset'}"
        is_worn = now.get("live") and not now.get("simulated")
        default = "u" if is_worn and not source else "q" if is_worn or now["recording"] else "x"
        if self.choose(choices, default) == "u":
            return True
        sessions.stop(self.session)
        return False

    def pick_source(self) -> str:
        saved, answer = config.default_source(), "a"
        self.say("Switch the headset on, and close any phone app that is connected to it.")
        while answer in ("a", "l"):
            found = self.look(with_lsl=answer == "l")
            if saved and not api.is_simulator(saved):
                found = {saved: f"saved; {found.pop(saved, 'not seen just now')}", **found}
            numbered = {str(number): name for number, name in enumerate(found, 1)}
            choices = {number: f"{name} ({found[name]})" for number, name in numbered.items()}
            choices |= {"a": "Look again", "l": "Look for LSL streams on the network too"}
            choices |= {"e": "Use an Emotiv headset", "t": "Type another source, such as ganglion-native"}
            choices |= {"s": "Try the simulator, which needs no headset"}
            # Enter must not pick a neighbour's headset, nor the old one when a new one is here.
            answer = self.choose(choices, "1" if len(found) == 1 else "a")
            if answer == "t" and not (typed := self.ask("The source, as neuro devices lists it:")):
                answer = "a"
        return typed if answer == "t" else {**numbered, "e": "emotiv", "s": "sim"}[answer]

    def look(self, with_lsl: bool) -> dict[str, str]:
        """What is here, by source. If nothing is, it says why."""
        found = {}
        try:
            with progress_bar("Looking for headsets"):
                for one in devices.present(with_lsl):
                    if not one["name"].startswith("BOARD:") and one["rate"] != 0:  # nor a stream of markers
                        found[one["name"]] = one["description"]
        except NeuroError as error:
            self.report("headset", doctor.WARN, error.message, error.hint)
        if not found:
            fix = "Check that it is on, charged and near."
            if sys.platform == "darwin":
                fix += " On macOS a Muse cannot be looked for: choose t, and type its model, such as muse-2."
            self.report("headset", doctor.WARN, "none was found", fix)
        for check in (*doctor.ports(), *([] if found else doctor.bluetooth())):
            if check["result"] == doctor.WARN or (check["result"] == doctor.NOTE and not found):
                self.tell_of(check)
        return found

    def save(self, source: str, is_simulated: bool) -> None:
        saved = config.setting("source")
        replaces = saved and saved != source and not api.is_simulator(saved)
        if replaces and (is_simulated or not self.confirm(f"Save it in place of {saved}?", True)):
            self.report("source", doctor.NOTE, f"{saved} stays the saved source")
            return
        try:
            if saved != source:
                api.save_source(source)
        except NeuroError as error:  # settings that are managed elsewhere must not bar the calibration
            fix = f"Name it each time: neuro start {shlex.quote(source)}"
            self.report("source", doctor.WARN, error.message, fix)
            return
        if (used := config.default_source()) == source:
            self.report("source", doctor.OK, "saved in config.toml, so that neuro start uses it")
        else:
            self.report(
                "source", doctor.WARN, f"saved, but NEURO_SOURCE names {used}", "Unset that variable."
            )

    def watch_contact(self) -> None:
        """Until every electrode has been good for a moment, or the person goes on."""
        self.say(
            "Put the headset on, with each sensor on bare skin. Contact often takes a minute or two to settle."
        )
        began = bad_at = time.monotonic()
        with Live(console=self.console, auto_refresh=False, transient=True, redirect_stdout=False) as live:
            while True:
                if (now := sessions.status(self.session))["state"] in ("none", "stopped"):
                    raise no_session(now["session"])
                contacts = api.contacts(now)
                if not contacts or any(one.advice for one in contacts):
                    bad_at = time.monotonic()
                live.update(
                    Group(contact_table(contacts), plain(self.outlook(now, contacts), "bold")), refresh=True
                )
                if time.monotonic() - bad_at > _STEADY_SECONDS or self.goes_on(began):
                    break
        self.console.print(contact_table(contacts))
        bad = [one.name for one in contacts if one.advice]
        detail = (
            f"{len(contacts) - len(bad)} of {len(contacts)} electrodes are good" if contacts else "not known"
        )
        if contacts and (hz := now["quality"].get("mains_hz")):
            detail += f"; {hz} Hz mains hum is filtered out"
        self.report("contact", doctor.OK if contacts and not bad else doctor.WARN, detail)

    def outlook(self, status: Record, contacts: list[api.Contact]) -> str:
        if status["state"] != "streaming":
            words = f"No signal ({status['state']}). Is it on and near?"
        elif not contacts:
            words = "Measuring."
        elif not any(one.advice for one in contacts):
            return "All good. Hold still for a moment."
        elif any(one.is_rear and not one.advice for one in contacts):
            words = "This is enough to calibrate."
        else:
            words = "Calibration would fail like this."
        return words if self.yes else f"{words} Enter goes on as it is; Ctrl-C leaves."

    def goes_on(self, began: float) -> bool:
        if self.yes:
            time.sleep(_POLL_SECONDS)
            return time.monotonic() - began > _UNATTENDED_SECONDS
        if has_typed := bool(select.select([0], [], [], _POLL_SECONDS)[0]):
            _typed_line()
            self.console.file.write("\x1b[A")  # undoes Enter's echo, or the live rows would not all be erased
        return has_typed

    def calibrate(self, header: Record, seconds: float, is_new: bool) -> Record | None:
        if "eeg" not in header["streams"]:
            self.report("calibration", doctor.NOTE, "this source gives no raw EEG, so there is none")
            return None
        if stored := api.fitting_baseline(header, self.subject):
            self.say(
                f"There is a baseline of {date(stored['created'])[:-3]}, made on {stored.get('source')}."
            )
            if not self.confirm("Calibrate again?", not stored["trusted"] or (is_new and not self.yes)):
                return stored
        self.say(
            f"You rest for {seconds:g} s with your eyes open, then for as long with"
            " them closed. A bell ends it; if your terminal is silent, count the time."
        )
        is_wanted = bool(stored) or self.confirm("Begin?", True)
        while is_wanted:
            try:
                stored = calibration.calibrate_session(
                    self.session, seconds, self.subject, lambda eyes: spoken_block(eyes, seconds)
                )
            except NeuroError as error:
                if self.yes:
                    raise
                self.report("calibration", doctor.FAIL, error.message)
            else:
                if stored["trusted"]:
                    self.report("calibration", doctor.OK, "the baseline is stored")
                    break
                self.report("calibration", doctor.WARN, "the baseline is stored, but alpha hardly rose")
            if is_wanted := not self.yes and self.confirm("Check the contact and try again?", True):
                self.watch_contact()
                is_wanted = self.confirm("Begin?", True)
        return stored

    def offer_model(self, whose: str | None) -> None:
        """Nothing is sent to a model here. It only stores a key and the answer on consent."""
        try:
            model = choose_model()
        except NeuroError as error:
            if error.code != "no-model":
                self.report("model", doctor.WARN, error.message, error.hint)
                return
            self.say(
                "Only neuro ask and neuro chat need one. To keep your data on this machine, install Ollama and run"
                " ollama pull gpt-oss:20b. A hosted model needs a key."
            )
            if not (self.confirm("Add a hosted provider's key now?", False) and self.add_model_key()):
                self.report("model", doctor.NOTE, "none; to add one later, see: neuro help models")
                return
            model = choose_model()
        shares = consent.may_share(
            model, config.subject(self.subject) or whose, None, None if self.yes else self
        )
        sent = "is sent your data when you ask it" if shares else "is sent no brain data"
        self.report("model", doctor.OK, f"{model.id} {sent if model.recipient else 'runs on this machine'}")

    def add_model_key(self) -> bool:
        services = {str(number): name for number, name in enumerate(keys.MODEL_SERVICES, 1)}
        if (answer := self.choose({**services, "n": "None of these"}, "n")) == "n":
            return False
        try:
            self.add_key(services[answer])
        except NeuroError as error:
            self.report(
                "model", doctor.WARN, error.message, f"Add it later with: neuro key add {services[answer]}"
            )
            return False
        return True

    def add_key(self, service: str) -> None:
        self.say("What you type is hidden, and is stored in a file that only you can read.")
        asked = {
            part: getpass.getpass(f"{service} {part.replace('_', ' ')}: ") for part in keys.parts(service)
        }
        keys.store(service, asked)

    def next_steps(self, source: str) -> None:
        named = f" -s {self.session}" if self.session else ""
        start = "neuro start" + (f" {shlex.quote(source)}" if source != config.default_source() else "")
        start += (f" --subject {self.subject}" if self.subject else "") + named
        rows = [(start, "begins a session")] * (sessions.status(self.session)["state"] == "none")
        rows += [(f"neuro top{named}", "shows it live"), ("neuro help first-session", "is the tutorial")]
        if api.is_simulator(source):
            rows.append(("neuro setup", "sets up a headset, when you have one"))
        self.say("\nNext", "bold cyan")
        self.console.print(fact_table([(f"  {line}", words) for line, words in rows]))


def _typed_line() -> str:
    """Unbuffered, so that nothing typed ahead is kept for a later question."""
    with contextlib.suppress(OSError):  # the terminal has gone
        if line := os.read(0, 4096):
            return os.fsdecode(line).strip()
    raise EOFError
