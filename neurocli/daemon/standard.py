"""The standard pipeline: a child of the daemon that measures a session, publishes that, and keeps it."""

import contextlib
import os
import signal
import sys

from neurocli.errors import NeuroError
from neurocli.history.background import BackgroundKeeper
from neurocli.records.codec import encode
from neurocli.records.files import write_all
from neurocli.records.notices import warn
from neurocli.records.reader import RecordReader
from neurocli.stages.standard import derive


def main() -> None:
    os.nice(5)  # the user's own loop comes first
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # so that the last seconds are saved
    try:
        with BackgroundKeeper() as keeper, contextlib.suppress(BrokenPipeError):
            for record in derive(keeper.watching(RecordReader(sys.stdin.buffer, "the session", warn))):
                if "seq" not in record:
                    write_all(1, encode(record))
                    keeper.take(record)
    except NeuroError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main()
