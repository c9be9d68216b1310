import pytest
from harness import SHARED_DATA, Neuro, skip_or_fail
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """Also for the Python API in this process, so that no test can reach the developer's own sessions."""
    for name in ("NEURO_SESSION", "NEURO_SOURCE", "NEURO_SUBJECT", "NEURO_DEBUG"):
        monkeypatch.delenv(name, raising=False)
    for name in ("DBUS_SESSION_BUS_ADDRESS", "DISPLAY", "WAYLAND_DISPLAY"):  # nor their desktop
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("XDG_RUNTIME_DIR", str(tmp_path / "runtime"))
    monkeypatch.setenv("NEURO_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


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
