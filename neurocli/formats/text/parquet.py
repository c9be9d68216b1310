"""A Parquet table as lines of CSV, so that its columns are understood as any other table's are."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from neurocli.errors import NeuroError, file_error, missing_extra
from neurocli.records.notices import Warn

MAGIC = b"PAR1"
_BLOCK_CELLS = 2**14


def is_parquet(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(MAGIC)) == MAGIC
    except OSError as error:
        raise file_error(path, error) from error


def parquet_lines(path: Path, warn: Warn) -> Iterator[list[str]]:
    """The names, and then the rows in blocks."""
    if find_spec("pyarrow") is None:
        raise missing_extra("parquet", "Parquet")
    import pyarrow as pa
    from pyarrow.compute import binary_join_element_wise
    from pyarrow.parquet import ParquetFile

    try:
        with path.open("rb") as file:
            table = ParquetFile(file)
            fields = list(table.schema_arrow)
            kept = [index for index, field in enumerate(fields) if _is_wanted(field, warn)]
            if not kept:
                return
            yield [",".join(_quoted(fields[index].name) for index in kept)]
            for batch in table.iter_batches(max(1, _BLOCK_CELLS // len(fields)), use_threads=False):
                cells = (_spelt(batch.column(index)) for index in kept)
                yield binary_join_element_wise(*cells, ",", null_handling="replace").to_pylist()
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise NeuroError(
            "bad-file", f"{path} is a damaged or cut Parquet file: {error}", "Copy or export it again."
        ) from error


def _is_wanted(field: Any, warn: Warn) -> bool:
    from pyarrow import types

    if types.is_nested(field.type) or "binary" in str(field.type):
        warn(f"column {field.name} holds lists or bytes, and was left out")
        return False
    return not (field.name.startswith("__index_level_") and types.is_integer(field.type))  # pandas' own


def _spelt(column: Any) -> Any:
    import pyarrow as pa

    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    texts = column.cast(pa.string())
    if pa.types.is_primitive(column.type):
        return texts
    return pa.array([text and _quoted(text) for text in texts.to_pylist()], pa.string())


def _quoted(text: str) -> str:
    text = " ".join(text.splitlines())
    return '"' + text.replace('"', '""') + '"' if any(mark in text for mark in ',;|"\t') else text
