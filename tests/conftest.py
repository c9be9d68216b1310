import os
import socket

# Set before NumPy loads: OpenBLAS's threads can deadlock the fork that gives a command its terminal.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

import pytest
from desktops import stand_in
from harness import SHARED_DATA, Neuro, skip_or_fail
from hypothesis import HealthCheck, settings

from neurocli.keys import MODEL_SERVICES

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def closed_port():
    """Bound but not listening, so that nothing else can answer there."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture
def no_models(monkeypatch, closed_port):
    """No test may reach a real provider, or the developer's own Ollama."""
    for name in list(os.environ):
        if name.endswith(("_API_KEY", "_BASE_URL")) or name.startswith("OLLAMA_"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("OLLAMA_HOST", f"127.0.0.1:{closed_port}")
    for service in MODEL_SERVICES:
        monkeypatch.setenv(f"{service.upper()}_BASE_URL", f"http://127.0.0.1:{closed_port}")


@pytest.fixture(scope="session", autouse=True)
def no_desktop_programs(tmp_path_factory):
    """These programs need no variable to reach the developer's desktop."""
    folder = tmp_path_factory.mktemp("desktop")
    with pytest.MonkeyPatch.context() as patch:
        for program in ("osascript", "caffeinate", "systemd-inhibit"):
            path = stand_in(folder, program, "echo no desktop >&2; exit 1")
        patch.setenv("PATH", path)
        patch.setenv("DBUS_SYSTEM_BUS_ADDRESS", "unix:path=/dev/null")  # nor may a test reach their Bluetooth
        yield


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, no_models):
    """Also for the Python API in this process, so that no test can reach the developer's own sessions."""
    for name in ("NEURO_SESSION", "NEURO_SOURCE", "NEURO_SUBJECT", "NEURO_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    for name in ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY"):  # nor their desktop
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "runtime"))
    monkeypatch.setenv("NEURO_HOME", str(tmp_path / "home"))
    yield (home := tmp_path / "home")
    if home.is_dir():
        from neurocli.api.forgetting.inventory import HOME

        made = {path.name for path in home.glob("[!.]*") if not path.is_symlink()}
        assert made <= HOME.keys(), (
            "declare in api/forgetting/inventory.py how each entry of the home is forgotten"
        )


@pytest.fixture
def neuro(home, tmp_path):
    runner = Neuro(home, tmp_path)
    yield runner
    runner.close()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        skip_or_fail("the public recordings are not in ../shared/data")
    return SHARED_DATA
