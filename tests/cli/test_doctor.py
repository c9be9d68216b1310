from types import SimpleNamespace

import pytest

from neurocli.api import devices, doctor
from neurocli.api.doctor import checks
from neurocli.sources import ports


@pytest.fixture
def dongle(tmp_path, monkeypatch):
    """An imitation of an OpenBCI dongle, as the system would show it."""
    (port := tmp_path / "ttyUSB0").touch()
    (timer := tmp_path / "usb-serial/ttyUSB0/latency_timer").parent.mkdir(parents=True)
    info = SimpleNamespace(device=str(port), description="FT231X USB UART", vid=0x0403, pid=0x6015)
    monkeypatch.setattr("serial.tools.list_ports.comports", lambda: [info])
    monkeypatch.setattr(ports, "_USB_SERIAL", tmp_path / "usb-serial")
    return port, timer


def test_a_slow_latency_timer_is_named_with_its_fix(dongle):
    port, timer = dongle
    timer.write_text("16\n")
    (slow,) = doctor.ports()
    assert slow["result"] == "warn" and "latency timer" in slow["detail"] and str(timer) in slow["fix"]
    timer.write_text("1\n")
    assert [check["result"] for check in doctor.ports()] == ["ok"]
    assert [device["name"] for device in devices.devices() if device.get("plugged")] == [f"cyton:{port}"]


def test_bluetooth(tmp_path, monkeypatch):
    monkeypatch.setattr(doctor, "SYSTEM", tmp_path)
    monkeypatch.setattr("sys.platform", "linux")
    assert next(doctor.bluetooth())["result"] == "note"
    (tmp_path / "bluetooth/hci0").mkdir(parents=True)
    (stopped,) = doctor.bluetooth()
    assert stopped["result"] == "warn" and "BlueZ, is not running" in stopped["detail"]
    monkeypatch.setattr("sys.platform", "darwin")
    assert "Privacy" in next(doctor.bluetooth())["fix"]


def test_a_bad_config_is_found_and_hides_no_other_check(home):
    home.mkdir(mode=0o700)
    (home / "config.toml").write_text('sorce = "sim"\n')
    (misspelt,) = doctor.settings()
    assert misspelt["result"] == "warn" and "'source'" in misspelt["fix"]
    (home / "config.toml").write_text('[ask]\nmodle = "gemini"\nweb = false\n[bands]\nsmr = "12-15"\n')
    (misspelt,) = doctor.settings()
    assert "'ask.modle'" in misspelt["detail"] and "Did you mean 'model'" in misspelt["fix"]
    (home / "config.toml").write_text("source = \n")
    found = {check["name"]: check for check in checks()}
    assert found["config"]["result"] == "fail" and "line 1" in found["config"]["detail"]
    assert found["daemon"]["ok"] and found["brainflow"]["ok"]
    assert all(check["fix"] for check in found.values() if check["result"] != "ok")
