"""The standard pipeline: a child of the daemon that turns a session's samples into its metrics."""

import contextlib
import os
import sys

from neurocli.errors import NeuroError
from neurocli.records.codec import encode
from neurocli.records.files import write_all
from neurocli.records.notices import warn
from neurocli.records.reader import RecordReader
from neurocli.stages.base import run_stage
from neurocli.stages.metrics import Metrics


def main() -> None:
    os.nice(5)  # the user's own loop comes first
    try:
        with contextlib.suppress(BrokenPipeError):
            for record in run_stage(Metrics(), RecordReader(sys.stdin.buffer, "the session", warn)):
                if "seq" not in record:
                    write_all(1, encode(record))
    except NeuroError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main()
