"""One self-contained HTML page for a session, a night or a comparison."""

import os
from pathlib import Path

from neurocli.api.reports import home_report
from neurocli.errors import UsageError
from neurocli.records.notices import Progress
from neurocli.records.types import Record
from neurocli.views.plots.gathering import Request
from neurocli.views.plots.page import document
from neurocli.views.plots.saving import check_free, save, save_as_new
from neurocli.views.report import pages
from neurocli.views.report.studying import study


def write_report(
    reference: str = "last",
    path: str | os.PathLike[str] | None = None,
    subject: str | None = None,
    against: str | None = None,
    *,
    sleep: bool | None = None,
    force: bool = False,
    reading: dict[str, str] | None = None,
    progress: Progress | None = None,
) -> Record:
    """With `against`, a comparison in which `reference` is A. Without a `path`, a new file in the home."""
    target = None if path is None else Path(path).expanduser()
    if target and target.suffix.lower() not in (".html", ".htm"):
        raise UsageError(
            "usage", f"a report is HTML, and cannot be named {target.name!r}", "End the name in .html."
        )
    if against is not None and sleep:
        raise UsageError("usage", "--sleep is for a report on one stretch", "Leave it out, or name one REF.")
    if target:
        check_free(target, force)
    request = Request(subject=subject, reading=reading or {}, progress=progress)
    sides = [study(name, request) for name in (reference, against) if name is not None]
    kind, title, body = (
        pages.single(sides[0], request, sleep) if against is None else pages.pair(sides[0], sides[1], request)
    )
    sids = list(dict.fromkeys(sid for side in sides for sid in side.material.sids))
    data = document(f"{title} · neuro", body, sids)
    saved = save(target, data, force) if target else save_as_new(home_report(sids), data)
    notes = [note for side in sides for note in side.material.notes]
    return {
        "type": "report",
        "kind": kind,
        "path": str(saved),
        "bytes": len(data),
        "sessions": sids,
        "warnings": notes,
    }
