"""Any bytes taken for a text recording either read to the end, in order, or give a clear error.

Run: python fuzz/text_files.py -max_total_time=120
"""

import sys
import tempfile
import warnings
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["neurocli.formats"]):
    from neurocli.errors import NeuroError
    from neurocli.formats.options import ReadOptions
    from neurocli.formats.text import open_text

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from text_samples import SAMPLES


def read(path, data):
    path.write_bytes(data)
    try:
        recording = open_text(path, ReadOptions(rate=100.0 if len(data) % 2 else None))
        next_index = dict.fromkeys(recording.header["streams"], 0)
        for record in recording.records():
            assert abs(record["t"]) < float("inf")
            if "data" in record:
                assert record["n"] >= next_index[record["type"]]
                next_index[record["type"]] = record["n"] + record["data"].shape[1]
    except NeuroError as error:
        assert error.message and error.hint


def main():
    warnings.simplefilter("error", RuntimeWarning)
    with tempfile.TemporaryDirectory() as name:
        seeds = Path(name, "seeds")
        seeds.mkdir()
        for kind, write in SAMPLES.items():
            (seeds / kind).write_text(write(10))
        atheris.Setup(
            [*sys.argv, "-timeout=10", str(seeds)], lambda data: read(Path(name, "input.csv"), data)
        )
        atheris.Fuzz()


if __name__ == "__main__":
    main()
