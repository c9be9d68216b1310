"""Checks what the tests' commands print against the JSON Schema of the records."""

import json
import os
import re
import sys
from collections import Counter
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

ROOT = Path(__file__).resolve().parents[1]
SCHEMA = json.loads((ROOT / "schema" / "records.schema.json").read_bytes())
CHECKED_OF_EACH_TYPE = 2
_WRITTEN = re.compile(r'^\{"type":"(\w+)".*\}$', re.MULTILINE)
_NAMED = re.compile(r"""type\\?["']?\s*:\s*\\?["'](\w+)""")
_TEXT_FILES = (".jsonl", ".json", ".py", ".sh")
# `neuro` itself, but it keeps a copy of its stdout. With `tee` it would no longer see a file or a terminal there.
_TAPPED = """#!{python}
import os
from neurocli.cli.entry import main

def write(fd, data, write=os.write):
    done = write(fd, data)
    if fd == 1:
        with open(f"{folder}/{{os.getpid()}}.tap", "ab") as copy:
            copy.write(data[:done])
    return done

os.write = write
main()
"""


@cache
def _validator(kind):
    return Draft202012Validator(SCHEMA["$defs"][kind])


def faults(record):
    """What is wrong with a record of a known type. Of samples, only the first are looked at."""
    if isinstance(record.get("data"), list):
        record = record | {"data": [row[:4] if isinstance(row, list) else row for row in record["data"][:2]]}
    return [f"{error.json_path}: {error.message}" for error in _validator(record["type"]).iter_errors(record)]


class Tap:
    """Sees what each `neuro` of a shell line writes, whatever program or file it goes to."""

    def __init__(self, neuro, folder):
        self._folder = folder
        folder.mkdir(exist_ok=True)
        (folder / "neuro").write_text(_TAPPED.format(python=sys.executable, folder=folder))
        (folder / "neuro").chmod(0o755)
        if not neuro.env["PATH"].startswith(str(folder)):
            neuro.env["PATH"] = f"{folder}{os.pathsep}{neuro.env['PATH']}"

    def faults(self):
        """Of what was written since the last call. Records with the same fields and kinds are checked once."""
        shapes = {}
        for copy in self._folder.glob("*.tap"):
            text = copy.read_text(errors="replace")
            copy.unlink()
            for line in _WRITTEN.finditer(text[: text.rfind("\n") + 1]):
                if line[1] in SCHEMA["$defs"]:
                    record = json.loads(line[0])
                    shapes[line[1], *((key, type(value)) for key, value in record.items())] = record
        return [f"{record['type']} {fault}" for record in shapes.values() for fault in faults(record)]


class Contract:
    """One test's check. A stage passes on what it is fed, so the types that the test writes itself are excused."""

    def __init__(self, folder):
        self._folder = folder
        self._excused = set()
        self._named = set()

    def ran(self, command, input=None):
        line = " ".join(map(str, command))
        self._named |= set(map(Path, re.findall(r"/[\w./-]+\.jsonl", line)))
        self.fed(line)
        self.fed(input or "")

    def fed(self, text):
        self._excused |= set(_NAMED.findall(text.decode("latin-1") if isinstance(text, bytes) else text))

    def excuse_all(self):
        self._excused |= set(SCHEMA["$defs"])

    def check(self, stdout):
        seen = Counter()
        for line in _WRITTEN.finditer(stdout):
            seen[kind := line[1]] += 1
            if kind in SCHEMA["$defs"] and seen[kind] <= CHECKED_OF_EACH_TYPE and kind not in self._excused:
                self._check(line[0])

    def _check(self, line):
        try:
            record = json.loads(line)
        except ValueError:  # two commands of a shell line wrote at once
            return
        found = faults(record)
        assert not found or self._may_be_the_tests(record), f"{found} breaks the schema: {line[:400]}"

    def _may_be_the_tests(self, record):
        """It was published, or its type is spelt out in the test's source or files. neuro writes no space there."""
        files = {
            *self._folder.rglob("*"),
            *self._named,
            ROOT / os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0],
        }
        texts = (path.read_bytes() for path in files if path.suffix in _TEXT_FILES and path.is_file())
        spelt = re.compile(rf"""type["']: ["']{record["type"]}["']""".encode())
        return record.get("via", "standard") != "standard" or any(map(spelt.search, texts))
