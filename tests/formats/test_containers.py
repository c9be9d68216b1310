"""Opening by content, archives, overrides, and files that end too soon."""

import gzip
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import neurocli
from neurocli.api import files
from neurocli.errors import NeuroError
from neurocli.records.codec import encode
from neurocli.sources.spec import parse_source

RECORDS = list(files.replay(parse_source("sim", speed=None), duration=4, chunk=32))
LINES = [encode(record) for record in RECORDS]
WHOLE = b"".join(LINES)


def eeg_of(records):
    return np.hstack([np.empty((4, 0)), *(r["data"] for r in records if r["type"] == "eeg")])


def zipped(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize(
    "saved",
    [
        WHOLE,
        gzip.compress(WHOLE),
        WHOLE.decode().replace("\n", "\r\n").encode("utf-16"),
        b"\xef\xbb\xbf\n" + WHOLE,
    ],
    ids=["plain", "gzip", "utf-16", "bom"],
)
def test_the_content_decides_not_the_name(tmp_path, saved):
    (path := tmp_path / "misnamed.edf").write_bytes(saved)
    np.testing.assert_array_equal(eeg_of(neurocli.read(path)), eeg_of(RECORDS))


@given(cut=st.integers(len(LINES[0]), len(WHOLE)))
def test_a_recording_cut_at_any_byte_opens_up_to_the_cut(tmp_path, cut):
    (path := tmp_path / "cut.jsonl").write_bytes(WHOLE[:cut])
    kept = RECORDS[: (WHOLE[: cut + 1]).count(b"\n")]
    read = list(neurocli.read(path))
    np.testing.assert_array_equal(eeg_of(read), eeg_of(kept))
    assert [r["text"] for r in read if "text" in r] == [r["text"] for r in kept if "text" in r]


@given(share=st.floats(0.05, 1))
def test_so_does_a_compressed_one(tmp_path, share):
    packed = gzip.compress(WHOLE)
    (path := tmp_path / "cut.jsonl.gz").write_bytes(packed[: int(share * len(packed))])
    read, whole = eeg_of(neurocli.read(path)), eeg_of(RECORDS)
    np.testing.assert_array_equal(read, whole[:, : read.shape[1]])
    assert read.shape[1] >= (share - 0.1) * whole.shape[1]


@pytest.mark.parametrize("cut", [0, 1, 30])
def test_a_cut_within_the_header_is_named(tmp_path, cut):
    (path := tmp_path / "cut.jsonl").write_bytes(WHOLE[:cut])
    with pytest.raises(NeuroError, match="cut short" if cut else "empty"):
        files.inspect(path)


def test_a_zip_of_several_needs_a_member_and_litter_does_not_count(tmp_path):
    one = zipped(tmp_path / "one.zip", {"a/x.jsonl": WHOLE, "__MACOSX/a/._x.jsonl": "x", "a/.DS_Store": "x"})
    assert files.inspect(one)["streams"]["eeg"]["samples"] == 1024
    two = zipped(tmp_path / "two.zip", {"long.jsonl": WHOLE, "short.jsonl": LINES[0]})
    with pytest.raises(NeuroError, match="2 files") as raised:
        files.inspect(two)
    assert "--member" in raised.value.hint and "short.jsonl" in raised.value.hint
    assert files.inspect(two, member="short")["streams"]["eeg"]["samples"] == 0


def test_an_archive_that_unpacks_absurdly_is_refused(tmp_path):
    bomb = LINES[0] + (b" " * 2**16 + b"\n") * 400
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(bomb))
    for path in (tmp_path / "bomb.gz", zipped(tmp_path / "bomb.zip", {"x.jsonl": bomb})):
        with pytest.raises(NeuroError) as raised:
            files.inspect(path)
        assert raised.value.code == "too-large"


def test_flags_rename_and_rescale_for_every_command(neuro, tmp_path):
    (tmp_path / "x.jsonl").write_bytes(WHOLE)
    flags = ("--channels", "o1,FP1,Fp2,O2", "--unit", "mV")
    replayed = neuro("replay", "x.jsonl", "--speed", "max", *flags).records
    assert replayed[0]["streams"]["eeg"]["channels"] == ["O1", "Fp1", "Fp2", "O2"]
    assert replayed[0]["streams"]["eeg"]["original"] == ["TP9", "AF7", "AF8", "TP10"]
    np.testing.assert_allclose(eeg_of(replayed), eeg_of(RECORDS) * 1000)
    assert "O1" in neuro("metrics", "x.jsonl", *flags).of("metrics")[0]["channels"]
    assert neuro("start", "x.jsonl", "--paused", *flags).record["streams"]["eeg"]["channels"][0] == "O1"
    assert "2 names for 4" in neuro("inspect", "x.jsonl", "--channels", "a,b", status=2).stderr


def test_inspect_lists_labels_and_notices_a_wrong_rate(neuro, tmp_path):
    slow = [{**r, "t": r["t"] * 1.05} if "t" in r else r for r in RECORDS]
    neurocli.write(slow, tmp_path / "slow.jsonl")
    summary, *labels = neuro("inspect", "slow.jsonl", "--labels").records
    assert summary["streams"]["eeg"]["measured_rate"] == pytest.approx(256 / 1.05, abs=0.01)
    assert any("not the declared 256 Hz" in warning for warning in summary["warnings"])
    assert [(label["text"], label["t"]) for label in labels] == [
        (r["text"], r["t"]) for r in slow if "text" in r
    ]
    assert summary["labels"] == len(labels) > 2


def test_an_arff_is_refused_rather_than_read_with_its_class_as_a_channel(tmp_path):
    (path := tmp_path / "x.arff").write_text(
        "@RELATION x\n@ATTRIBUTE O1 NUMERIC\n@DATA\n" + "4000.5,0\n" * 50
    )
    with pytest.raises(NeuroError, match="ARFF"):
        files.inspect(path, rate=128)
