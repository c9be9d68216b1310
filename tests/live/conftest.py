"""A real Ollama with a real small model, on a port and in folders of its own. Run with `make test-live`."""

import os
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest
from harness import wait_for

DOWNLOADS = Path(__file__).resolve().parents[2] / ".live"
REPOSITORY = "HuggingFaceTB/SmolLM2-360M-Instruct"
FILES = (
    "config.json",
    "model.safetensors",
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
)


def ollama_program():
    own = DOWNLOADS / "ollama" / "bin" / "ollama"
    if found := shutil.which("ollama") or shutil.which(own):
        return found
    if not shutil.which("micromamba"):
        pytest.fail("make test-live needs ollama, or micromamba to install it")
    create = ["micromamba", "create", "-qy", "-p", own.parents[1], "--override-channels", "-c", "conda-forge"]
    subprocess.run([*create, "ollama=*=cpu*"], check=True)
    return own


def download_weights(folder):
    """Copies, since Ollama follows no links."""
    from huggingface_hub import hf_hub_download

    folder.mkdir()
    for name in FILES:
        shutil.copyfile(hf_hub_download(REPOSITORY, name), folder / name)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="session")
def ollama(tmp_path_factory):
    """The address of a server that has the model `smol`."""
    program, folder, port = ollama_program(), tmp_path_factory.mktemp("ollama"), free_port()
    download_weights(folder / "weights")
    shutil.copy(Path(__file__).with_name("Modelfile"), folder)
    env = {
        "PATH": os.environ["PATH"],
        "HOME": str(folder),
        "OLLAMA_HOST": f"127.0.0.1:{port}",
        "OLLAMA_MODELS": str(folder / "store"),
        "OLLAMA_NO_CLOUD": "1",
    }
    with (folder / "log").open("w") as log:
        options = {"env": env, "cwd": folder, "stdout": log, "stderr": log}
        server = subprocess.Popen([program, "serve"], start_new_session=True, **options)
        try:
            wait_for(lambda: is_listening(port), f"Ollama, whose log is {log.name}")
            subprocess.run([program, "create", "smol", "-f", "Modelfile"], check=True, **options)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(server.pid, signal.SIGKILL)  # its own group, which includes the model's runner
            server.wait()
            for large in ("weights", "store"):
                shutil.rmtree(folder / large, ignore_errors=True)
