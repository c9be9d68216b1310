import pytest
from harness import PATIENCE

PATIENT = {"NEURO_LOOKUP_TIME": str(PATIENCE)}


@pytest.fixture(autouse=True)
def patient(monkeypatch):
    """Else a busy machine would lose a look-up, the signal or a server's window to a short deadline."""
    for name, value in PATIENT.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def neuro(neuro):
    neuro.env |= PATIENT
    return neuro
