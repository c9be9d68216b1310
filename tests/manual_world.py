"""The files, history, devices and programs that the manual's examples take for granted."""

import contextlib
import shutil
import socket
import sys
import zipfile
from types import SimpleNamespace

import edfio
import numpy as np
import text_samples
from cortex_emulator import CLIENT_ID, SECRET, Cortex
from cyton_emulator import Cyton
from desktops import stand_in
from harness import Neuro
from llm_servers import serve
from lsl_confinement import confine_lsl
from sleepers import sleeping_eeg
from stim_rig import Rig, make_log_patient

from neurocli import keys

_FILES = """
neuro replay sim -o seed=4 --for 60s --speed max | sed 's/eyes open/work/; s/eyes closed/break/' > desk.jsonl
neuro replay sim -o seed=1 --for 60s > earlier.jsonl
neuro replay sim --for 60s > sample.jsonl
neuro replay sim:epoc -o seed=2 --for 60s > wide.jsonl
neuro replay sim -o seed=3 --for 3m > long.jsonl
neuro export earlier.jsonl before.edf
neuro export sample.jsonl after.edf
neuro export wide.jsonl rest.edf
cp rest.edf S001R02.edf; cp before.edf open.edf; cp after.edf closed.edf
head -c 200000 sample.jsonl > night.edf.capture.jsonl
mkdir -p study archive
cp before.edf after.edf study; cp rest.edf archive
"""
_OUTLETS = """
import time, numpy, pylsl
info = pylsl.StreamInfo("Muse", "EEG", 3, 100, "float32", "amp")
eeg = pylsl.StreamOutlet(info)
names = ("PsychoPy", "Markers", "buttons")
markers = [pylsl.StreamOutlet(pylsl.StreamInfo(name, "Markers", 1, 0, "string", name)) for name in names]
print('{"type": "ready"}', flush=True)
while True:
    eeg.push_chunk(numpy.random.normal(0, 1e-5, (20, 3)).tolist())
    for outlet in markers:
        outlet.push_sample(["cue"])
    time.sleep(0.2)
"""
_PROGRAMS = {
    "browser": "true",
    "nano": 'echo "- Tea helps" >> "$1"',
    "pw-play": '[ "$1" = --help ] || cat > /dev/null',
    "espeak-ng": "cat > /dev/null",
    "pass": f"printf '%s\\n' {CLIENT_ID} {SECRET}",
}


def write_template(folder):
    """Slow to make, so each group of examples gets a copy."""
    with contextlib.closing(Neuro(folder / "home", folder)) as neuro:
        neuro.sh(f"set -e{_FILES}")
        neuro("import", "long.jsonl", "desk.jsonl", "earlier.jsonl", "wide.jsonl", "--jobs", 1)
    night = sleeping_eeg()
    signals = [
        edfio.EdfSignal(night, 100, label=name, physical_dimension="uV") for name in ("C4-M1", "C3-M2")
    ]
    edfio.Edf(signals).write(folder / "night.edf")
    _write_other_programs_files(folder)


def _write_other_programs_files(folder):
    noise = np.random.default_rng(0).normal(0, 10, (5120, 8))
    for name in ("column.txt", "numbers.txt"):
        np.savetxt(folder / name, noise[:, 0], "%.3f")
    np.savetxt(folder / "rest.csv", noise[:, :2], "%.3f", ",", header="O1,O2", comments="")
    index = np.arange(len(noise))
    stamps = text_samples.START + index / 256
    np.savetxt(
        folder / "p300_subject1.csv",
        np.column_stack([stamps, noise[:, :5], 2 * (index % 512 == 256) + (index % 512 == 64)]),
        ["%.3f"] * 6 + ["%d"],
        ",",
        header=text_samples.muselsl(0).strip(),
        comments="",
    )
    with zipfile.ZipFile(folder / "museMonitor.zip", "w") as archive:
        archive.writestr("museMonitor.csv", text_samples.mind_monitor(1024))


def furnish(neuro):
    """What any desktop has, and nothing of neuro's."""
    for name, script in _PROGRAMS.items():
        stand_in(neuro.cwd / "bin", name, script)
    neuro.env |= {"PATH": f"{neuro.cwd / 'bin'}:{neuro.env['PATH']}", "HOME": str(neuro.cwd), "TERM": "xterm"}
    neuro.env |= {"BROWSER": "browser", "VISUAL": "", "EDITOR": "nano", "PAGER": "cat", "MANPAGER": "cat"}
    neuro.env["HF_HUB_OFFLINE"] = "1"
    confine_lsl(neuro)


@contextlib.contextmanager
def world(neuro, template, lines):
    """Fills the home and the folder of `neuro`. Yields the stand-ins' addresses."""
    shutil.copytree(template, neuro.cwd, dirs_exist_ok=True)
    furnish(neuro)
    if any("lsl:" in line for line in lines):
        neuro.spawn_sh('exec "$PYTHON" -c "$CODE"', env={"PYTHON": sys.executable, "CODE": _OUTLETS}).next()
    with contextlib.ExitStack() as stack:
        rig = stack.enter_context(Rig(neuro))
        rig.configure(backend='"serial_ttl"', templates=None, max_rate=None)
        make_log_patient(neuro.home)
        cortex = stack.enter_context(contextlib.closing(Cortex(neuro.cwd)))
        local, other = (
            stack.enter_context(serve(provider, *["You seem calm."] * 9, model=model))
            for provider, model in (("ollama", "tiny"), ("openai", "qwen3"))
        )
        neuro.env["OLLAMA_HOST"] = local.url
        keys.store("emotiv", {"client_id": CLIENT_ID, "client_secret": SECRET})
        with (neuro.home / "config.toml").open("a") as config:
            config.write(
                f'\n[ask]\nmodel = "{local.id}"\n[emotiv]\nurl = "{cortex.url}"\nca = "{cortex.ca}"\n'
            )
        osc = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        osc.bind(("127.0.0.1", 0))
        cyton = stack.enter_context(Cyton())
        yield SimpleNamespace(cyton=cyton.source, osc=f"127.0.0.1:{osc.getsockname()[1]}", model=other.url)
