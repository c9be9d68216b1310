"""A table as CSV, TSV or Parquet."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson

from neurocli.formats.writers.tables import Table
from neurocli.formats.writers.text import as_cell

_NEEDS_QUOTES = frozenset(',;"\t\r\n')  # also the separators that a spreadsheet may guess instead of ours


def write_delimited(table: Table, path: Path, separator: str) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(separator.join(map(_quoted, table.columns)) + "\n")
        for block in table.blocks:
            cells = map(_spelt, block, table.columns.values())
            file.write("\n".join(map(separator.join, zip(*cells, strict=True))) + "\n")


def _spelt(column: Any, kind: type) -> list[str]:
    if kind is str:
        return ["" if text is None else _quoted(text) for text in column]
    values = np.ascontiguousarray(column) if isinstance(column, np.ndarray) else column
    # orjson gives the shortest exact spelling, several times faster than repr.
    return (
        orjson.dumps(values, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].decode().replace("null", "").split(",")
    )


def _quoted(text: str) -> str:
    text = as_cell(text.replace("\0", " "))
    return text if _NEEDS_QUOTES.isdisjoint(text) else '"' + text.replace('"', '""') + '"'


def write_parquet(table: Table, path: Path) -> None:
    import pyarrow as pa
    from pyarrow.parquet import ParquetWriter

    types = {bool: pa.bool_(), int: pa.int64(), float: pa.float64(), str: pa.string()}
    schema = pa.schema([(name, types[kind]) for name, kind in table.columns.items()])
    with path.open("wb") as file, ParquetWriter(file, schema, compression="zstd") as writer:
        for block in table.blocks:
            arrays = [
                pa.array(column, kind, mask=np.isnan(column) if isinstance(column, np.ndarray) else None)
                for column, kind in zip(block, schema.types, strict=True)
            ]
            writer.write_table(pa.Table.from_arrays(arrays, schema=schema))
