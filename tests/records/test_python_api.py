import numpy as np
import pytest
from harness import of_type
from signals import chunks, header, noise

import neurocli


@pytest.mark.parametrize("packed", [False, True])
def test_what_is_written_reads_back(tmp_path, packed):
    samples = noise(2)
    records = [header(), *chunks(samples), {"type": "label", "t": 1.5, "text": "é\n"}]
    assert neurocli.write(records, tmp_path / "a.jsonl", packed=packed) == 4
    first, *rest = neurocli.read(tmp_path / "a.jsonl")
    back = np.hstack([neurocli.as_array(chunk, first) for chunk in of_type(rest, "eeg")])
    np.testing.assert_array_equal(back, samples.astype("f4") if packed else samples)
    assert rest[-1]["text"] == "é\n"


def test_a_file_is_replaced_only_by_force_and_only_with_something(tmp_path):
    path = tmp_path / "a.jsonl"
    path.write_text("precious")
    with pytest.raises(neurocli.NeuroError, match="exists"):
        neurocli.write([header()], path)
    with pytest.raises(neurocli.NeuroError, match="no such file"):
        neurocli.write(neurocli.read(tmp_path / "absent.edf"), path, force=True)
    assert path.read_text() == "precious"
    neurocli.write([header()], path, force=True)
    assert next(neurocli.read(path))["streams"] == header()["streams"]
