"""Files are written by other people's libraries, but for XDF, which is packed here from its specification."""

import datetime
import gzip

import edfio
import mne
import numpy as np
import pybv
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from xdf_files import write_xdf

from neurocli.errors import NeuroError
from neurocli.formats.binary import open_binary
from neurocli.formats.options import ReadOptions

RATE = 100
WAVE = 50 * np.sin(np.arange(10 * RATE) / 7)


def opened(path, member=None):
    return open_binary(path, path.read_bytes()[:4096], ReadOptions(member=member))


def of_type(recording, kind):
    return [record for record in recording.records() if record["type"] == kind]


def samples(recording, stream="eeg"):
    return np.hstack([chunk["data"] for chunk in of_type(recording, stream)])


def labels(recording):
    return [(round(r["t"] - recording.start, 2), r["text"]) for r in of_type(recording, "label")]


def gaps(recording):
    return [(round(r["t"] - recording.start, 2), round(r["duration"], 2)) for r in of_type(recording, "gap")]


def signal(label, data=WAVE, unit="uV", rate=RATE, **more):
    return edfio.EdfSignal(data, rate, label=label, physical_dimension=unit, **more)


def write_edf(path, signals, notes=(), **more):
    edfio.Edf(signals, annotations=[edfio.EdfAnnotation(*note) for note in notes], **more).write(path)
    return path


def test_edf_signals_go_to_their_streams_in_their_units(tmp_path):
    trigger = np.zeros(len(WAVE))
    trigger[250:260], trigger[260:270] = 3, 5
    signals = [
        signal("EEG Fp1-REF", physical_range=(-200, 200)),
        signal("Fp1.", WAVE / 1000, "mV", physical_range=(-0.2, 0.2)),
        signal("ECG", np.repeat(WAVE, 2) / 1e6, "V", 2 * RATE),
        signal("Temp", np.linspace(36, 37, 10), "degC", 1),
        signal("Accel X", unit="g"),
        signal("COUNTER"),
        signal("Trigger", trigger),
    ]
    start = {
        "recording": edfio.Recording(startdate=datetime.date(2020, 1, 1)),
        "starttime": datetime.time(0, 0, 1, 250_000),
    }
    recording = opened(write_edf(tmp_path / "named.csv", signals, [(1.5, 2, "眼を閉じる")], **start))
    streams = recording.header["streams"]
    assert {name: (info["channels"], info["rate"], info["unit"]) for name, info in streams.items()} == {
        "eeg": (["Fp1", "Fp1_2"], 100, "uV"),
        "ecg": (["ECG"], 200, "uV"),
        "aux": (["Temp"], 1, "degC"),
        "motion": (["acc_x"], 100, "g"),
    }
    assert streams["eeg"]["original"] == ["EEG Fp1-REF", "Fp1."]
    assert (streams["eeg"]["range"], streams["aux"]["range"]) == ([-200, 200], None)
    assert recording.start == 1577836801.25
    np.testing.assert_allclose(samples(recording), [WAVE, WAVE], atol=0.01)
    np.testing.assert_allclose(samples(recording, "ecg")[0, ::2], WAVE, atol=0.01)
    assert labels(recording) == [(1.5, "眼を閉じる"), (2.5, "3"), (2.6, "5")]


def test_a_hole_in_edf_is_a_gap_and_later_labels_keep_their_times(tmp_path):
    path = write_edf(tmp_path / "a.edf", [signal("O1")], [(7.5, None, "late")])
    data = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    size = (len(data) - 768) // 10
    path.write_bytes(data[:236] + b"7       " + data[244 : 768 + 3 * size] + data[768 + 6 * size :])
    recording = opened(path)
    assert (gaps(recording), labels(recording), recording.warnings) == ([(3, 3)], [(7.5, "late")], [])
    assert [chunk["n"] for chunk in of_type(recording, "eeg")][2:4] == [200, 600]
    np.testing.assert_allclose(samples(recording)[0], np.r_[WAVE[:300], WAVE[600:]], atol=0.01)
    assert next(r for r in recording.records(8) if r["type"] == "eeg")["n"] == 800


def test_biosemi_status_bits_are_not_triggers(tmp_path):
    status = np.full(len(WAVE), -(2**23) + 2**20, float)
    status[300:310] += 7
    status[500:] += 2**16
    full = (-(2**23), 2**23 - 1)
    signals = [
        edfio.BdfSignal(WAVE, RATE, label="Cz", physical_dimension="uV"),
        edfio.BdfSignal(status, RATE, label="Status", physical_range=full),
    ]
    edfio.Bdf(signals).write(tmp_path / "a.bdf")
    recording = opened(tmp_path / "a.bdf")
    assert labels(recording) == [(3, "7")]
    np.testing.assert_allclose(samples(recording), [WAVE], atol=1e-4)


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    write_edf(folder / "a.edf", [signal("O1")], [(1, None, "x")])
    write_xdf(folder / "a.xdf", eeg_stream())
    make_raw().save(folder / "a.fif", verbose="error")
    return folder


@pytest.mark.parametrize("name", ["a.edf", "a.xdf", "a.fif"])
@settings(max_examples=20)
@given(share=st.floats(0.001, 0.85))
def test_a_file_cut_at_any_byte_opens_up_to_the_cut(whole, name, share):
    data, cut = (whole / name).read_bytes(), whole / f"cut-{name}"
    cut.write_bytes(data[: max(8, int(share * len(data)))])
    try:
        recording = opened(cut)
    except NeuroError:
        assert share < 0.4
        return
    kept = samples(recording)[0]
    assert len(kept) >= (share - 0.4) * len(WAVE)
    np.testing.assert_allclose(kept, WAVE[: len(kept)], atol=0.01)
    assert name != "a.edf" or "cut short" in recording.warnings[0]


def test_an_unfinished_edf_opens_with_a_warning(whole, tmp_path):
    data = (whole / "a.edf").read_bytes()
    (tmp_path / "a.edf").write_bytes(data[:236] + b"-1      " + data[244:])
    recording = opened(tmp_path / "a.edf")
    assert recording.duration == 10 and "not closed" in recording.warnings[0]


def test_what_cannot_be_read_is_refused_with_its_cause(whole, tmp_path):
    data = (whole / "a.edf").read_bytes()
    write_edf(tmp_path / "stages.edf", [], [(0, 30, "W")])
    cases = {
        "stages.edf": (None, "only 1 annotations"),
        "photo.edf": (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "does not begin as"),
        "wide.edf": (data[:252] + b"9999" + data[256:], "limit"),
        "word.edf": (data[:244] + b"long    " + data[252:], "'long' as the record duration"),
        "alone.fdt": (bytes(range(256)), "alone.set is not beside it"),
        "junk.set": (b"MATLAB 5.0 MAT-file" + bytes(200), "cannot read"),
    }
    for name, (content, cause) in cases.items():
        if content:
            (tmp_path / name).write_bytes(content)
        with pytest.raises(NeuroError, match=cause):
            opened(tmp_path / name)


def test_text_is_left_to_the_text_readers(tmp_path):
    text = "0       1\n" * 100
    for name in ("a.edf.csv", "a.dat", "a.eeg", "a.txt", "a.edf"):
        for content in (text.encode(), text.encode("utf-16"), gzip.compress(text.encode())):
            (tmp_path / name).write_bytes(content)
            assert opened(tmp_path / name) is None


def make_raw():
    return mne.io.RawArray([WAVE / 1e6], mne.create_info(["O1"], RATE, "eeg"), verbose="error")


def write_with_filler(folder, suffix):
    notes = [(1, 0, "stim:box"), (4, 2, "BAD_gap"), (9.5, 0.5, "BAD_ACQ_SKIP")]
    path = folder / f"a{suffix}"
    if suffix == ".edf":
        return write_edf(path, [signal("O1")], notes)
    if suffix == ".vhdr":
        events = [
            {
                "onset": int(t * RATE),
                "duration": max(1, int(d * RATE)),
                "description": text,
                "type": "Comment",
            }
            for t, d, text in notes
        ]
        data = np.array([WAVE / 1e6])
        pybv.write_brainvision(
            data=data, sfreq=RATE, ch_names=["O1"], fname_base="a", folder_out=folder, events=events
        )
        markers = path.with_suffix(".vmrk")
        markers.write_bytes(markers.read_bytes().replace(b"Comment,BAD_gap", b"Bad Interval,BAD_gap"))
        return path
    raw = make_raw().set_annotations(mne.Annotations(*zip(*notes, strict=True)))
    raw.save(path, verbose="error") if suffix == ".fif" else raw.export(path, verbose="error")
    return path


@pytest.mark.parametrize("suffix", [".edf", ".fif", ".vhdr", ".set"])
def test_filler_reads_back_as_a_gap_under_any_name(tmp_path, suffix):
    path = write_with_filler(tmp_path, suffix)
    (tmp_path / "packed.gz").write_bytes(gzip.compress(path.read_bytes()))
    (tmp_path / "renamed.csv").write_bytes(path.read_bytes())
    for file in tmp_path.glob("*.*"):
        recording = opened(file)
        assert (gaps(recording), labels(recording), recording.duration) == ([(4, 2)], [(1, "stim:box")], 9.5)
        np.testing.assert_allclose(samples(recording)[0], np.r_[WAVE[:400], WAVE[600:950]], atol=0.01)


def test_brainvision_files_may_be_renamed_together(tmp_path):
    write_with_filler(tmp_path, ".vhdr")
    for file in list(tmp_path.glob("a.*")):
        file.rename(file.with_stem("b"))
    assert labels(opened(tmp_path / "b.eeg")) == [(1, "stim:box")]


def eeg_stream(name="amp", stamps=None, values=WAVE, offset=0.0):
    stamps = 100 + np.arange(len(values)) / RATE if stamps is None else stamps
    return name, "EEG", RATE, "O1", stamps, values, offset


def test_xdf_markers_and_samples_share_a_clock_and_bursts_are_not_gaps(tmp_path):
    stamps = 100 + np.arange(len(WAVE)) / RATE
    stamps[600:] += 0.5
    stamps[200:230] = stamps[230]
    markers = ("cues", "Markers", 0, "", [1008.0], ["go"], -900.0)
    empty = eeg_stream("unplugged", values=WAVE[:0])
    recording = opened(write_xdf(tmp_path / "a.bin", empty, eeg_stream(stamps=stamps), markers))
    assert gaps(recording) == [pytest.approx((6, 0.5), abs=0.011)]
    assert labels(recording) == [(pytest.approx(8, abs=0.011), "go")]
    assert recording.measured_rates["eeg"] == pytest.approx(RATE)
    np.testing.assert_allclose(samples(recording), [WAVE], atol=1e-4)


def test_xdf_follows_a_wandering_clock_without_gaps(tmp_path):
    index = np.arange(120 * RATE)
    true = 100 + index / 97 + 0.1 * np.sin(index / 2000)
    stamps = true + np.random.default_rng(0).normal(0, 0.005, len(index))
    recording = opened(write_xdf(tmp_path / "a.xdf", eeg_stream(stamps=stamps, values=index * 1.0)))
    chunks = of_type(recording, "eeg")
    assert not gaps(recording) and all(chunk["n"] == chunk["data"][0, 0] for chunk in chunks)
    np.testing.assert_allclose([c["t"] for c in chunks], [true[c["n"]] - 100 for c in chunks], atol=0.03)


def test_xdf_streams_are_chosen_with_member_and_motion_is_joined(tmp_path):
    stamps = 100 + np.arange(100) / 10
    motion = [(kind, kind, 10, "X", stamps, np.arange(100.0), 0.0) for kind in ("ACC", "GYRO")]
    path = write_xdf(tmp_path / "a.xdf", eeg_stream("left"), eeg_stream("right", values=-WAVE), *motion)
    recording = opened(path)
    assert "--member" in recording.warnings[0]
    assert recording.header["streams"]["motion"]["channels"] == ["acc_x", "gyro_x"]
    np.testing.assert_array_equal(samples(recording, "motion"), [np.arange(100)] * 2)
    np.testing.assert_allclose(samples(opened(path, "right")), [-WAVE], atol=1e-4)
    with pytest.raises(NeuroError, match="0 streams"):
        opened(path, "middle")


def test_emotivpro_edf_matches_mne(shared_data):
    path = shared_data / "devices/emotiv/epocx_a.edf"
    recording = opened(path)
    names = recording.header["streams"]["eeg"]["channels"]
    assert len(names) == 14 and list(recording.header["streams"]) == ["eeg"]
    expected = mne.io.read_raw_edf(path, verbose="error").get_data(names) * 1e6
    np.testing.assert_allclose(samples(recording), expected, atol=1e-6)
    assert recording.measured_rates["eeg"] == pytest.approx(128, abs=0.1)


def test_a_brainvision_pause_is_a_gap(tmp_path):
    date = datetime.datetime(2024, 1, 1, 12, tzinfo=datetime.UTC)
    pybv.write_brainvision(
        data=WAVE[None] / 1e6,
        sfreq=RATE,
        ch_names=["Cz"],
        fname_base="x",
        folder_out=tmp_path,
        meas_date=date,
    )
    with (tmp_path / "x.vmrk").open("a") as markers:
        markers.write("Mk2=New Segment,,401,1,0,20240101120010000000\nMk3=Comment,cue,501,1,0\n")
    recording = opened(tmp_path / "x.vhdr")
    assert (gaps(recording), labels(recording)[-1], recording.duration) == ([(4, 6)], (11, "cue"), 16)
    assert next(chunk["n"] for chunk in of_type(recording, "eeg") if chunk["n"] >= 400) == 1000
    np.testing.assert_allclose(samples(recording)[0], WAVE, atol=1e-3)
