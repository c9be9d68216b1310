"""Writing a finished picture or page, never over another file unless told to."""

import os
from itertools import count
from pathlib import Path

from rich.text import Text

from neurocli.errors import NeuroError, file_error
from neurocli.records.files import create_recording_file, replace_file, write_all
from neurocli.records.types import Record
from neurocli.views.text import plain, size


def check_free(path: Path, force: bool) -> None:
    """Before the long work, so that a slip costs no wait."""
    if os.path.isdir(path):  # noqa: PTH112 (never raises)
        raise file_error(path, IsADirectoryError(0, "Is a directory"), "write")
    if not os.path.isdir(path.parent):  # noqa: PTH112
        raise file_error(path, FileNotFoundError(0, "No such folder"), "write")
    if os.path.lexists(path) and not force:
        raise file_error(path, FileExistsError(0, "File exists"), "write")


def save(path: Path, data: bytes, force: bool = False) -> Path:
    if force and path.is_file():
        replace_file(path.resolve(), data)
        return path.absolute()
    fd = create_recording_file(path, force)
    try:
        write_all(fd, data)
    except OSError as error:
        if path.is_file():
            path.unlink()
        raise file_error(path, error, "write") from error
    finally:
        os.close(fd)
    return path.absolute()


def save_as_new(path: Path, data: bytes) -> Path:
    """Numbers the name if it is taken."""
    numbers = count(2)
    name = path
    while True:
        try:
            return save(name, data)
        except NeuroError as error:
            if error.code != "file-exists":
                raise
        name = path.with_stem(f"{path.stem}-{next(numbers)}")


def saved_line(records: list[Record]) -> Text:
    (record,) = records
    what = f" ({record['kind']} {record['type']}, {size(record['bytes'])})"
    return Text.assemble("Saved ", plain(record["path"], "bold"), plain(what, "dim"))
