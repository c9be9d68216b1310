"""The `status` record."""

import os
from typing import Any

from neurocli.daemon.clock import steady
from neurocli.daemon.session import Session
from neurocli.daemon.wire import absent_status

_STALE_SECONDS = 15.0


def session_status(session: Session) -> dict[str, Any]:
    status = absent_status(session.name, os.getpid(), session.last_error)
    status |= {"sid": session.sid, "state": session.state, "source": session.spec.name}
    status |= {"subject": session.subject, "started": session.started, "persistent": session.persistent}
    if not session.connected:
        return status
    header, timing, recorder = session.bus.headers[None], session.timing, session.recorder
    streaming = session.state == "streaming"
    fresh_since = steady() - _STALE_SECONDS
    now = session.now()
    return status | {
        "reason": session.reason,
        "t": now,
        "n": timing.index_at(now),
        "live": header["live"],
        "simulated": header.get("simulated", False),
        "driver": header.get("driver"),
        "driver_pid": None if session.driver.exited.done() else session.driver.pid,
        "streams": header["streams"],
        "samples": timing.samples,
        "throughput_ratio": timing.throughput() if streaming else 0.0,
        "measured_rate": timing.measured_rate(),
        "metrics": session.metrics if streaming and session.metrics_at > fresh_since else None,
        "quality": session.quality if streaming and session.quality_at > fresh_since else None,
        "recording": recorder.describe() if recorder and not recorder.saved.is_set() else None,
        "player": session.remote.player,
        "readers": session.readers(),
        "processors": [processor.describe() for processor in session.processors.values()],
        "events": str(session.events.path),
        "warnings": [*session.remote.warnings, *timing.warnings(), *filter(None, [session.events.failure])],
    }
