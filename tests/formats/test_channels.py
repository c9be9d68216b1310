import pytest
from hypothesis import given
from hypothesis import strategies as st

from neurocli.formats import channels


def test_names_take_their_ten_twenty_spelling():
    names = ["EEG Fp1-REF", "Fc5.", "RAW_TP9", "EEG.AF3", "CZ-A2", "FP1", "my probe", ""]
    assert channels.normalise(names) == ["Fp1", "FC5", "TP9", "AF3", "Cz-A2", "Fp1_2", "my probe", "ch8"]


@given(st.lists(st.sampled_from(["F1", "f1.", "F1_2", "", "ch1", "ch2", "x"]) | st.text(max_size=6)))
def test_normalised_names_are_distinct_and_stay_as_they_are(names):
    result = channels.normalise(names)
    assert len(set(result)) == len(names)
    assert channels.normalise(result) == result


@pytest.mark.parametrize(
    ("stream", "names"),
    [
        ("eeg", ["O1", "EEG Fpz-Cz"]),
        ("trigger", ["Status", "STI 014", "MarkerValueInt"]),
        ("ecg", ["ECG ECG", "EKG1"]),
        ("eog", ["REOG", "LOC"]),
        ("ppg", ["PPG2", "ir"]),
        ("motion", ["ACC_X", "Gyro Y"]),
        ("aux", ["Right AUX", "EMG submental", "Photic"]),
        (None, ["EXG Channel 0", "posterior", "legacy"]),
    ],
)
def test_a_name_points_to_its_stream(stream, names):
    assert {channels.stream_by_name(name) for name in names} == {stream}


def test_housekeeping_and_motion_axes():
    assert all(
        map(channels.is_housekeeping, ["COUNTER", "CQ_AF3", "EQ.O1", "TIME_STAMP_s", "BATTERY_PERCENT"])
    )
    assert not any(map(channels.is_housekeeping, ["AF3", "MarkerValueInt", "ECG"]))
    axes = map(channels.motion_axis, ["Accelerometer X", "MOT.GyroZ", "Q0"])
    assert list(axes) == ["acc_x", "gyro_z", None]
