"""Attaching, detaching and resetting a session's pipelines."""

from neurocli.daemon.launch import Launch
from neurocli.daemon.session import Session
from neurocli.daemon.supervisor import Processor
from neurocli.daemon.wire import STANDARD
from neurocli.errors import NeuroError, UsageError, suggest
from neurocli.records.codec import encode
from neurocli.records.types import Record

_TRIAL_SECONDS = 3.0


def described(session: Session, processor: Processor) -> Record:
    return {"type": "processor", "kind": "attached", "session": session.name, **processor.describe()}


def named(session: Session, name: str) -> Processor:
    if name not in session.processors:
        hint = (
            suggest(name, session.processors, "Attached")
            if session.processors
            else "See: neuro attach --help"
        )
        raise NeuroError(
            "not-attached", f"nothing named {name!r} is attached to session {session.name!r}", hint
        )
    return session.processors[name]


async def attach(session: Session, name: str, launch: Launch) -> Record:
    _refuse_standard(name)
    if existing := session.processors.get(name):
        if existing.launch.pipeline != launch.pipeline:
            raise NeuroError(
                "already-attached",
                f"{name!r} is already attached as: {existing.launch.pipeline}",
                f"Choose another name, or first run: neuro detach {name}",
            )
        if not existing.disabled:
            return {**described(session, existing), "already_attached": True}
    session.processors[name] = processor = Processor(session, name, launch)
    earlier_error = session.last_error
    if cause := await _trial(session, processor):
        await _remove(session, processor)
        if session.last_error and session.last_error.code == "pipeline-failed":
            session.last_error = earlier_error
        raise NeuroError(
            "pipeline-failed",
            f"the {name} pipeline {cause}",
            "Nothing was attached. Try it by hand, after: neuro stream |",
        )
    _note_in_recording(session, processor, "attached")
    return {**described(session, processor), "already_attached": False}


async def detach(session: Session, name: str) -> Record:
    _refuse_standard(name)
    processor = named(session, name)
    await _remove(session, processor)
    _note_in_recording(session, processor, "detached")
    return {**described(session, processor), "state": "detached"}


async def reset(session: Session, name: str) -> Record:
    processor = named(session, name)
    session.forget_readings(processor)
    try:
        await processor.reset()
    except OSError as error:
        raise NeuroError(
            "pipeline-failed",
            f"the {name} pipeline could not start: {error}",
            "Detach it, and attach it again.",
        ) from error
    return described(session, processor)


async def _trial(session: Session, processor: Processor) -> str | None:
    """Starts it. Returns why, if it fails at once."""
    try:
        await processor.start()
    except (OSError, ValueError) as error:
        return f"could not start: {error}"
    cause = await processor.run.early_failure(_TRIAL_SECONDS) if processor.run else None
    return None if session.state == "stopped" and not processor.failures else cause


async def _remove(session: Session, processor: Processor) -> None:
    await processor.stop()
    if session.processors.get(processor.name) is not processor:
        return
    del session.processors[processor.name]
    if processor.name not in session.publishers:
        session.bus.end_via(processor.name)


def _refuse_standard(name: str) -> None:
    if name == STANDARD:
        raise UsageError("bad-name", f"{STANDARD!r} is the session's own pipeline", "Choose another name.")


def _note_in_recording(session: Session, processor: Processor, change: str) -> None:
    """A recording's header has only those that were there when it began."""
    if session.recorder and not session.recorder.ended:
        note = {"type": "pipeline", "t": session.now(), "change": change, **processor.note()}
        session.recorder.write(encode(note))
