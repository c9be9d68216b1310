from neurocli.records.types import Record

OK, NOTE, WARN, FAIL = "ok", "note", "warn", "fail"
"""A note is about something that only some users need."""


def finding(name: str, result: str, detail: str, fix: str | None = None) -> Record:
    return {
        "type": "check",
        "name": name,
        "result": result,
        "ok": result != FAIL,
        "detail": detail,
        "fix": fix,
    }
