"""A pseudo-terminal in place of a stimulator, and the real daemon to drive it."""

import contextlib
import os
import pty
import time
import tty

from harness import wait_for

from neurocli.api import sessions, stim
from neurocli.api.sending import Sender
from neurocli.daemon import client
from neurocli.errors import RefusedError
from neurocli.stim.ledger import read_log

STOP = b"S\n"
MARK = b"\xfe"
# No limit here depends on how quick the machine is.
BOX = {
    "backend": '"template_serial"',
    "templates": r'{ fire = "F {value}\n", stop = "S\n" }',
    "params": "{ value = 1 }",
    "unattended": "true",
    "check_signal": "false",
    "max_age": "30",
    "max_rate": "1e6",
}


def write_config(home, targets, allow=True):
    """Each target is a dict of TOML values, of which None is left out."""
    lines = ["[stim]", f"allow_hardware = {str(allow).lower()}"]
    for name, table in targets.items():
        lines += [f"[stim.targets.{name}]", *(f"{k} = {v}" for k, v in table.items() if v is not None)]
    home.mkdir(exist_ok=True)
    (home / "config.new").write_text("\n".join(lines))
    (home / "config.new").replace(home / "config.toml")


def start_crawling():
    """A session to arm on. At this speed a silence must last 12 s, not 2 s, to be a stall and disarm."""
    sessions.start("sim", options={"script": "none"}, speed=0.001)
    wait_for(lambda: sessions.status()["state"] == "streaming")


def make_log_patient(home):
    """Left alone, a train to `log` ends at a pulse that is 250 ms late."""
    with (home / "config.toml").open("a") as config:
        config.write("\n[stim.targets.log]\nmax_age = 30\n")


class Rig:
    """The target `box`, with every byte that reaches it."""

    def __init__(self, neuro):
        self.neuro, self._ours = neuro, None
        self.replug()

    def replug(self):
        self.unplug()
        self._ours, self._theirs = pty.openpty()
        tty.setraw(self._theirs)
        os.set_blocking(self._ours, False)
        self.port = os.ttyname(self._theirs)
        self._unread = b""
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.unplug()

    def unplug(self):
        if self._ours is not None:
            os.close(self._ours)
            os.close(self._theirs)
            self._ours = None

    def configure(self, allow=True, **settings):
        write_config(self.neuro.home, {"box": BOX | {"port": f'"{self.port}"'} | settings}, allow)

    def start(self, script="none"):
        self.sid = sessions.start("sim", options={"script": script})["sid"]

    def arm(self, **terms):
        stim.arm("box", allow_replay=True, **terms)
        assert self.received(STOP).replace(STOP, b"") == b""

    def received(self, ending=b""):
        """The bytes since the last call, once they end so."""

        def has_passed_the_mark():
            with contextlib.suppress(BlockingIOError):
                self._unread += os.read(self._ours, 65536)
            return MARK in self._unread

        def has_ended():
            os.write(self._theirs, MARK)  # a pty delivers late but in order, so all before this has then come
            wait_for(has_passed_the_mark, "the mark on the port")
            self._unread = self._unread.replace(MARK, b"")
            return self._unread.endswith(ending)

        wait_for(has_ended, f"{ending!r} on the port")
        taken, self._unread = self._unread, b""
        return taken

    def trigger(self, ahead=None, **fields):
        """One for this instant, or with an `at` that far ahead."""
        with client.connect() as connection:
            stamp = connection.request(
                "stim_send",
                session="default",
                attempt={"target": "log", "params": {}, "trigger": {}, "direct": True},
            )
        made = {"type": "trigger", "why": "test", **{key: stamp[key] for key in ("session", "sid", "t", "n")}}
        # While the driver is held up, this instant's sample has not come, and the gate would call it stale.
        made["n"] = min(made["n"], sessions.status()["samples"] - 1)
        return made | {"rx": time.time()} | ({} if ahead is None else {"at": made["t"] + ahead}) | fields

    def send(self, trigger=None, params=None, **options):
        """The `stim` record of one trigger, or of `--now`. It must be in the log too."""
        records = []
        sender = Sender("box", params or {}, records.append, **options)
        sender.feed(trigger) if trigger else sender.send_now()
        with contextlib.suppress(RefusedError):
            sender.finish()
        (record,) = records
        assert [entry["ok"] for entry in read_log() if entry.get("id") == record["id"]] == [record["ok"]]
        return record

    def fires(self, make_trigger=lambda: None, params=None, sends=b"F 1\n"):
        """A control. It is tried again for as long as a slow machine could be the cause of a refusal."""

        def went_out():
            record = self.send(make_trigger(), params)
            assert record["ok"] or record["code"] in ("too-fast", "too-late", "stale", "poor-signal"), record
            return record["ok"] and record

        record = wait_for(went_out, "the control pulse")
        assert self.received(sends) == sends
        return record

    def refuses(self, code, trigger=None, params=None):
        record = self.send(trigger, params)
        assert (record["ok"], record["sent"], record.get("code")) == (False, None, code), record
        assert self.received() == b""
        return record["reason"]

    def is_stopped_by(self, reason):
        assert self.received(STOP) == STOP
        assert reason in self.refuses("not-armed")
