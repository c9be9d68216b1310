"""Against YASA itself. One test, so that only one process pays for importing it."""

import os
import subprocess
import sys

import numpy as np
from harness import of_type
from sleepers import sleeping_eeg, stream

from neurocli.api.sleep import sleep_of
from neurocli.stages.sleep.night import Choice

# Uncompiled, Higuchi's loop over a few dozen epochs is quicker than compiling all of AntroPy.
YASA = """
import sys, mne, numpy as np, yasa
mne.set_log_level("error")
raw = mne.io.RawArray(np.load(sys.argv[1]) / 1e6, mne.create_info(["C4", "E1", "Chin"], 256, "eeg"))
runs = [yasa.SleepStaging(raw, "C4", **more) for more in ({}, {"eog_name": "E1", "emg_name": "Chin"})]
np.save(sys.argv[1], [run.predict().proba[["WAKE", "N1", "N2", "N3", "REM"]].to_numpy() for run in runs])
"""


def test_stages_and_probabilities_are_yasas_with_and_without_eog_and_emg(tmp_path):
    eeg, eog, emg = (sleeping_eeg(rate=256, seed=seed) for seed in range(3))
    np.save(path := tmp_path / "night.npy", [eeg, eog, emg])
    environment = {**os.environ, "NUMBA_DISABLE_JIT": "1"}
    subprocess.run([sys.executable, "-W", "ignore", "-c", YASA, path], check=True, env=environment)
    night = stream({"C4": eeg}, 256, eog={"E1": eog}, aux={"Chin": emg})
    for theirs, choice in zip(np.load(path), (Choice(eeg_only=True), Choice()), strict=True):
        epochs = of_type(sleep_of(night, "night", choice), "sleep_epoch")
        ours = np.array([list(epoch["probabilities"].values()) for epoch in epochs])
        assert len(set(theirs.argmax(1))) >= 3
        assert np.mean(ours.argmax(1) == theirs.argmax(1)) >= 0.95
        assert np.abs(ours - theirs).mean() < 0.005
