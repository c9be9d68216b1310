"""Stages, run once or kept running."""

import shlex
from typing import Annotated

from pydantic import Field

from neurocli.api import processors, recent
from neurocli.bridges.mcp.shapes import Object, listing, many, reply
from neurocli.bridges.mcp.stages import BUILT_IN, Stages, commands, describe
from neurocli.bridges.mcp.state import State
from neurocli.bridges.mcp.tool import Limit, Session, tool
from neurocli.errors import NeuroError
from neurocli.records.types import Record
from neurocli.stages.plugin_search import find_plugins

Name = Annotated[str, Field(description="What the attached pipeline is called.")]
_PROCESSOR = {"name": str, "state": str, "published": int, "mean_ms": float | None, "error": str | None}
Processor = reply("Processor", **_PROCESSOR)
Records = many("Record", type=str, t=float | None)


@tool("reads", many("Stage", name=str, summary=str | None, options=Object | None, error=str | None))
def list_stages(state: State) -> Record:
    """The installed stages, built in and the person's plugins, with the options that each takes."""
    found = [{**describe(state, name), "origin": "built in"} for name in BUILT_IN]
    for plugin in find_plugins(BUILT_IN):
        try:
            found.append({**describe(state, plugin.name), "origin": plugin.origin})
        except NeuroError as error:
            found.append({"name": plugin.name, "origin": plugin.origin, "error": error.message})
    return listing(found)


@tool("adds", Processor)
def attach_processor(state: State, name: Name, stages: Stages, session: Session = None) -> Record:
    """Keep installed stages running on a session's raw records, until detached or the session ends."""
    pipeline = " | ".join(shlex.join(["neuro", *words]) for words in commands(state, stages))
    return processors.attach(name, pipeline, session)


@tool("destroys", Processor)
def detach_processor(name: Name, session: Session = None) -> Record:
    """End an attached pipeline."""
    return processors.detach(name, session)


@tool("destroys", Processor)
def reset_processor(name: Name, session: Session = None) -> Record:
    """Restart an attached pipeline with fresh state and counts."""
    return processors.reset(name, session)


@tool("reads", many("Processor", **_PROCESSOR))
def list_processors(session: Session = None) -> Record:
    """What is attached to a session, with its health and delay."""
    recent.running_status(session)
    return listing(processors.attached(session))


@tool("reads", Records)
def get_processor_output(name: Name, limit: Limit = 10, session: Session = None) -> Record:
    """An attached pipeline's latest records, newest first. The last 50 are kept."""
    return listing(processors.output(name, session)[::-1], limit)


@tool("reads", Records)
def run_stages(
    state: State,
    stages: Stages,
    seconds: Annotated[float, Field(ge=0.5, le=60, description="How far back from now.")] = 5.0,
    limit: Limit = 10,
    session: Session = None,
) -> Record:
    """Run installed stages once over the latest raw signal. Their records come newest first, and `header`
    has what they add to it, such as the vocabulary of tokens."""
    made = recent.through_commands(session, seconds, commands(state, stages))
    header = next((record for record in made if record["type"] == "header"), None)
    own = [record for record in made if record["type"] != "header" and "seq" not in record]
    return {**listing(own[::-1], limit), "header": header}
