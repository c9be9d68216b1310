"""neuro as a user gets it: in a new environment outside the checkout, with no extras.

INSTALL_PYTHON picks another interpreter. The git URL gives the last commit, and the wheel the files as they are.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).resolve().parents[2]
PYTHON = os.environ.get("INSTALL_PYTHON", sys.executable)
NEEDING = {
    "mne-bids": "export a.jsonl study --format bids --subject a",
    "dask[distributed]": "batch metrics a.jsonl --scheduler tcp://127.0.0.1:$CLOSED",
    "pylsl": "bridge lsl < a.jsonl",
    "mcp": "mcp",
    "pyarrow": "export a.jsonl a.parquet",
    "onnxruntime": "search calm --mode meaning",
    "yasa": "sleep a.jsonl",
    "umap-learn": "umap a.jsonl a.jsonl",
}
pytestmark = pytest.mark.timeout(900)


def run(*command, cwd=None):
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


def wheel_by_way_of_the_sdist(folder):
    run(sys.executable, "-m", "hatchling", "build", "-t", "sdist", "-d", folder, cwd=ROOT)
    run("tar", "xf", *folder.glob("*.tar.gz"), cwd=folder)
    (unpacked,) = folder.glob("neurocli-*/")
    run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=unpacked)
    shutil.rmtree(unpacked)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    venv = folder / "venv"
    source = wheel_by_way_of_the_sdist(folder) if request.param == "wheel" else f"git+{ROOT.as_uri()}"
    if request.param == "wheel" and shutil.which("uv"):
        run("uv", "venv", "--quiet", "--python", PYTHON, venv, cwd=folder)
        run("uv", "pip", "install", "--quiet", "--compile-bytecode", "--python", venv, source, cwd=folder)
    else:
        run(PYTHON, "-m", "venv", venv)
        run(venv / "bin" / "pip", "install", "--quiet", source, cwd=folder)
    yield venv
    shutil.rmtree(venv)


@pytest.fixture
def sh(neuro, environment):
    neuro.env["PATH"] = f"{environment / 'bin'}{os.pathsep}{os.environ['PATH']}"
    for name in ("PYTHONPATH", "MANPATH"):
        neuro.env.pop(name, None)
    return neuro.sh


def test_the_loop_a_report_and_the_monitor(sh, neuro):
    sh("neuro start sim")
    loop = "neuro stream --for 5s | neuro metrics | neuro when 'alpha > 0' --with-artifacts | neuro stim send"
    assert sh(loop).of("stim")[0]["ok"]
    url = sh("neuro monitor --background --no-open").record["url"]
    with httpx.Client(follow_redirects=True, trust_env=False) as browser:
        page = browser.get(url).raise_for_status()
        linked = re.findall(r'(?:src|href)="([^"#]+\.(?:js|css|svg))"', page.text)
        assert linked
        for name in linked:
            assert browser.get(page.url.join(name)).raise_for_status().content
    sh("neuro monitor stop && neuro stop && neuro report last -o report.html")
    assert "not for diagnosis" in (neuro.cwd / "report.html").read_text(encoding="utf-8")


def test_protocols_skills_and_recipes(sh, environment):
    for listing in ("protocol list", "skills", "recipes"):
        found = sh(f"neuro {listing}").records
        assert len(found) > 10
        assert all(str(environment) in (each.get("path") or each["file"]) for each in found)
    sh("neuro start sim --speed 40 -o script=none")
    assert (
        sh("neuro protocol run box-breathing -p minutes=1 --no-notify").of("protocol_run")[0]["steps_done"]
        == 4
    )
    assert "neuro sleep" in sh("neuro skills sleep").stdout
    sh("neuro stop && neuro recipes run two-headsets sim sim:epoc 3s")


def test_the_manual_and_the_schema(sh):
    assert "NEURO-WHEN(1)" in sh("neuro man when").stdout
    assert "NEURO-CONFIG(5)" in sh("man neuro-config").stdout
    assert sh("neuro man docs/stimulation.md").stdout.startswith("## Stimulation")
    assert "trigger" in json.loads(sh("neuro schema").stdout)["$defs"]


def test_each_missing_extra_names_its_packages(sh, environment, closed_port):
    sh("neuro replay sim --speed max --for 6m --packed > a.jsonl")
    for package, command in NEEDING.items():
        told = sh(f"neuro {command}", status=1, env={"CLOSED": str(closed_port)}).stderr
        assert re.search(f"Run: .*{re.escape(str(environment))}.* '{re.escape(package)}", told), told


def test_the_install_command_works_as_given(sh):
    sh("neuro replay sim --speed max --for 2s > a.jsonl")
    sh(sh("neuro export a.jsonl a.parquet", status=1).record["hint"].removeprefix("Run: "))
    assert sh("neuro export a.jsonl a.parquet").record["format"] == "parquet"
