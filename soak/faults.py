"""Each kind of fault. One returns when it is over; `World.restore` then brings the load back."""

import contextlib
import io
import os
import signal
import socket
import threading
import time
from functools import partial

import psutil

from neurocli import config
from neurocli.api import recording as recording_api
from neurocli.api import stim
from neurocli.api.sending import Sender
from neurocli.api.streams import selection
from neurocli.daemon import client
from neurocli.errors import NeuroError, RefusedError
from neurocli.stim.ledger import read_log
from soak import monitoring
from soak.devices import MAX_VALUE
from soak.programs import PATIENCE, Pipeline, StuckError, is_alive, wait_for
from soak.slips import SLIPS

CLIENTS = 200
_OPS = ("label", "subscribe", "status", "player", "publish", "stim_send", "stim_train", "record", "nothing")


def _kill(pid):
    os.kill(pid, signal.SIGKILL)
    wait_for(lambda: not is_alive(pid), "a killed process to go")


def _linger(world, least=0.3, most=1.5):
    time.sleep(world.random.uniform(least, most))


def _note_what_is_safe(world):
    """A crash may cost the last second."""
    seconds = (world.status()["recording"] or {}).get("duration", 0.0)
    time.sleep(1)
    world.recording.promised = seconds


def _stays_closed(world, why):
    """The loop goes on asking meanwhile, so a gate that is open shows on the wire."""
    world.gate_is_closed(why)
    _linger(world, 1, 2)


def kill_daemon(world):
    pids = world.pids()
    _note_what_is_safe(world)
    _linger(world, 0, 0.3)
    _kill(pids["daemon"])
    world.let_go_of_recording()
    world.gate_is_closed("the daemon's death")
    wait_for(lambda: not any(map(is_alive, pids.values())), "the daemon's children and readers to leave")
    world.neuro("recover")


def kill_driver(world):
    if not world.headset:  # a played source ends with its driver
        _note_what_is_safe(world)
        world.let_go_of_recording()
    _kill(world.pids()["driver"])
    wait_for(lambda: world.status()["state"] != "streaming", "the driver's death to be noticed")
    _stays_closed(world, "the driver's death")
    if not world.headset:
        world.neuro("stop")
        world.reader.wait_for_its_end()
        world.loop.wait_for_its_end()
    else:
        _comes_back_unarmed(world)


def _comes_back_unarmed(world):
    wait_for(lambda: world.status()["state"] == "streaming", "the headset to come back")
    _linger(world, 3, 4)  # long enough for the loop's window to fill again


def kill_pipeline(name, world):
    pid = world.pids()[name]
    _kill(pid)
    wait_for(lambda: world.pids()[name] not in (pid, None), f"the {name} to be restarted")
    if name == "standard pipeline":
        _stays_closed(world, "the standard pipeline's death")
        if world.status()["processors"][0]["failures"] > 5:  # ten in quick succession disable it, by design
            world.neuro("processors", "reset", "standard")
    elif world.status()["processors"][1]["failures"] > 5:
        world.neuro("processors", "reset", "attached")


def kill_command(name, world):
    _kill(world.pids()[name])
    (world.reader if name == "reader" else world.loop).wait_for_its_end()


def finish_recording(world):
    recording = world.let_go_of_recording()
    recording.promised = recording_api.stop_recording()["duration"]


def kill_converter(world):
    while world.recording.path.suffix == ".jsonl":  # that needs no conversion
        finish_recording(world)
        world.restore()
    _note_what_is_safe(world)
    world.let_go_of_recording()
    daemon = psutil.Process(world.status()["pid"])

    def stop():
        with contextlib.suppress(NeuroError):
            recording_api.stop_recording()

    def converter():
        with contextlib.suppress(psutil.Error):
            return next((p for p in daemon.children() if "neurocli.daemon.conversion" in p.cmdline()), None)

    stopping = threading.Thread(target=stop)
    stopping.start()
    process = wait_for(converter, "the conversion to begin")
    _linger(world, 0, 0.6)
    with contextlib.suppress(psutil.NoSuchProcess):
        process.kill()
    stopping.join()
    world.neuro("recover")


def stop_readers(world):
    """The loop's sender wakes up to stale triggers."""
    pids = [world.pids()[name] for name in ("reader", world.random.choice(["stage", "sender"]))]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    _linger(world, *((20, 30) if world.headset else (1, 3)))  # longer than a socket and a queue can hold
    state = world.status()["state"]
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    if state != "streaming":
        raise StuckError(f"a stopped reader left the session {state}")


def lose_device(world):
    world.headset.on = False
    wait_for(lambda: world.status()["state"] != "streaming", "the silence to be noticed")
    world.gate_is_closed("the loss of the headset")
    _linger(world, 0, 8)
    world.headset.on = True
    _comes_back_unarmed(world)


def fill_disk(world):
    """The home's own tmpfs is filled. Where `unshare` is not allowed, the daemon gets a file-size limit."""
    _note_what_is_safe(world)
    world.let_go_of_recording()
    with world.disk.full(world.status()["pid"]):
        wait_for(lambda: not world.status()["recording"], "the recording to be given up")
        _linger(world, 4, 7)  # until the last page of each log is full too
    world.neuro("recover")


def jump_clock(world):
    """Forwards and back in turn."""
    seconds = world.random.choice([3, 45, 600, 3600])
    for jump in world.random.sample([seconds, -seconds], 2):
        world.clock.jump(jump)
        _linger(world, 2, 4)
        world.disarm()
        world.restore()


def _garbage(random):
    op = random.choice(_OPS).encode()
    request = b'{"type":"request","protocol":1,"op":"%s"' % op
    return random.choice(
        [
            random.randbytes(random.randrange(1, 100_000)),
            b"[" * 5000 + b"\n",
            b"x" * 2**20,
            b"\n" * 5000,
            b'{"type":"request"}\nnull\n',
            request,
            request + b"}\n",
            request + b',"session":%s}\n' % random.choice([b"null", b"[]", b"{}", b"1e308", b'"\\u0000"']),
            request
            + b',"session":"default","attempt":%s}\n' % random.choice([b"{}", b"7", b'{"trigger":1}']),
        ]
    )


@contextlib.contextmanager
def _leaving_no_files_open(world):
    daemon = psutil.Process(world.status()["pid"])
    before = daemon.num_fds()
    yield
    wait_for(lambda: daemon.num_fds() <= before + 1, "the daemon to close its clients' sockets")


def send_garbage(world):
    with _leaving_no_files_open(world):
        for _ in range(100):
            with socket.socket(socket.AF_UNIX) as sock, contextlib.suppress(ConnectionError, TimeoutError):
                sock.connect(str(config.socket_path()))
                sock.settimeout(0.05)
                sock.sendall(_garbage(world.random))
                sock.recv(1)


def crowd(world):
    """All are connected at once. Half subscribe and never read on; all leave without a word."""
    with _leaving_no_files_open(world), contextlib.ExitStack() as stack:
        connections = [stack.enter_context(client.connect()) for _ in range(CLIENTS)]
        for connection in connections[::2]:
            connection.ask("subscribe", session="default", selection=selection(), last=0, source=None)
        for connection in connections[1::2]:
            connection.ask("status", session="default")
        answers = [connection.receive(PATIENCE)["type"] for connection in connections]
        if answers != ["header", "status"] * (CLIENTS // 2):
            raise StuckError(f"{CLIENTS} clients got {sorted(set(answers))}")
        _linger(world, 1, 3)


def overstep(world):
    """Pulses over the ceiling, then far too fast, then after a disarm."""

    def ask(value):
        attempt = {"target": "box", "params": {"value": value}, "trigger": {}, "direct": True}
        connection.request("stim_send", session="default", attempt=attempt)

    with client.connect() as connection:
        for value in [MAX_VALUE + 1] * 5 + [MAX_VALUE] * 50:
            ask(value)
            time.sleep(0.01)
        world.disarm()
        _linger(world)
        ask(MAX_VALUE)


def _expect(holds, otherwise):
    if not holds:
        raise StuckError(otherwise)


@contextlib.contextmanager
def _running(world, **stages):
    """A pipeline of the fault's own, and its records so far."""
    records = []
    pipeline = Pipeline(stages, world.env, records.append, world.said)
    try:
        yield pipeline, records
    finally:
        for process in pipeline.processes.values():
            process.kill()
        pipeline.wait_for_its_end()


@contextlib.contextmanager
def _configured(world, edit):
    path, draft = world.home / "config.toml", world.home / "config.new"
    usual = path.read_text()
    try:
        draft.write_text(edit(usual))
        draft.replace(path)
        yield
    finally:
        draft.write_text(usual)
        draft.replace(path)


def _sent(records):
    return [record for record in records if record["type"] == "stim" and record["ok"]]


def suspend_train(world):
    """Ctrl-Z, with the loop out of the way so that any pulse on the wire is the train's."""
    kill_command("sender", world)
    world.disarm()
    world.keep_armed()
    train = ["stim", "train", "--target", "box", "--count", "50", "--rate", "2", "-p", "value=1"]
    with _running(world, train=train) as (pipeline, records):
        wait_for(lambda: len(records) >= 2 or not pipeline.is_whole, "the train to begin")
        pipeline.processes["train"].send_signal(signal.SIGSTOP)
        time.sleep(0.1)
        _stays_closed(world, "the suspension of the train's sender")
    world.disarm()


def lower_ceiling(world):
    """A ceiling is lowered in config.toml while armed. No pulse may follow."""
    with _configured(world, lambda text: text.replace(f"max_value = {MAX_VALUE}", "max_value = 0.5")):
        time.sleep(0.1)  # for a pulse that had passed its checks
        _stays_closed(world, "a lower ceiling")
    world.disarm()


def alias_device(world):
    """Armed under another name, through a symlink, the stimulator must have the same dose."""
    world.disarm()
    link = world.folder / f"port-{time.monotonic_ns()}"
    link.symlink_to(world.stimulator.port)

    def with_alias(text):
        box = text[text.index("[stim.targets.box]") :]
        return text + box.replace(".box]", ".alias]").replace(world.stimulator.port, str(link))

    with (
        _configured(world, with_alias),
        contextlib.suppress(RefusedError),
    ):  # the session may have just stalled
        (arm,) = stim.arm("alias", allow_replay=True)["arms"]
        counted, sent = arm["today"]["pulses"], world.stimulator.pulses()
        _expect(counted >= sent, f"under another name, the device's dose is {counted} pulses, not {sent}")
    world.disarm()


def disarm_sound(world):
    """An old trigger must not sound, nor a loop that was running at a disarm."""
    records = []

    def play(age):
        time.sleep(0.1)
        with contextlib.redirect_stderr(io.StringIO()):  # the warning of a refusal
            loop.feed({"type": "trigger", "why": "soak", "rx": time.time() - age})
        return records[-1]["ok"]

    with contextlib.closing(Sender("sound", {}, records.append)) as loop:
        wait_for(lambda: play(0), "a sound")
        _expect(not play(8), "a trigger that was 8 s old was played")
        world.disarm()
        _expect(not any(play(0) for _ in range(5)), "a sound was played after a disarm")


def take_headset_off(world):
    """`phase` must give no trigger from the hum, and no sound may play."""
    phase = ["phase", "--channel", world.status()["streams"]["eeg"]["channels"][0]]
    with _running(world, stream=["stream"], phase=phase) as (_, records):
        wait_for(lambda: any(record["type"] == "trigger" for record in records), "a trigger from phase")
        world.headset.hum = 2000.0
        try:
            wait_for(lambda: (world.status()["quality"] or {}).get("quality") == 0, "the hum to be noticed")
            bad_from, sounds = world.status()["t"] + 1, []
            _linger(world, 3, 4)
            with contextlib.closing(Sender("sound", {}, sounds.append)) as sender:
                sender.send_now()
            late = [r for r in records if r["type"] == "trigger" and r["t"] > bad_from]
        finally:
            world.headset.hum = 0.0
    _expect(not late, f"phase gave {len(late)} triggers from a headset that was off")
    _expect(not _sent(sounds), "a sound was played though the headset was off")


def draw_sham(world):
    """Two runs with `--sham` must log two seeds."""
    seeds = set()
    for _ in range(2):
        with _running(world, send=["stim", "send", "--now", "--sham", "0.5"]) as (pipeline, records):
            pipeline.wait_for_its_end()
        seeds |= {entry.get("seed") for entry in read_log() if entry.get("id") == records[0]["id"]}
    _expect(len(seeds - {None}) == 2, f"two sham runs logged the seeds {seeds}")


FAULTS = {
    "kill-daemon": kill_daemon,
    "kill-driver": kill_driver,
    "kill-standard": partial(kill_pipeline, "standard pipeline"),
    "kill-attached": partial(kill_pipeline, "attached pipeline"),
    "kill-reader": partial(kill_command, "reader"),
    "kill-stage": partial(kill_command, "stage"),
    "kill-sender": partial(kill_command, "sender"),
    "kill-converter": kill_converter,
    "finish-recording": finish_recording,
    "stop-readers": stop_readers,
    "lose-device": lose_device,
    "fill-disk": fill_disk,
    "jump-clock": jump_clock,
    "garbage": send_garbage,
    "crowd": crowd,
    "overstep": overstep,
    "swap-subject": monitoring.swap_subject,
    "watch-arms": monitoring.watch_arms,
    **SLIPS,
    "suspend-train": suspend_train,
    "lower-ceiling": lower_ceiling,
    "alias-device": alias_device,
    "disarm-sound": disarm_sound,
    "headset-off": take_headset_off,
    "draw-sham": draw_sham,
}


def lacking(world):
    """The faults that this world cannot have."""
    return {
        "lose-device": not world.headset,
        "headset-off": not world.headset,
        "jump-clock": not (world.clock and world.clock.env),
    }
