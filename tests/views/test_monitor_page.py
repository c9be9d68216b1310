"""The monitor's page, in real Chromium."""

import contextlib
import os
import re
import signal
import socket
import threading
from pathlib import Path

import pytest
from browsers import page  # noqa: F401
from harness import wait_for
from llm_servers import Say, serve
from playwright.sync_api import expect

from neurocli.agent import consent
from neurocli.api import events, sessions, stim, streams
from neurocli.bridges import monitor
from neurocli.errors import RefusedError

# ruff: noqa: F811 - fixtures are named as arguments
MARKUP = '<img src=x onerror="document.title=1"><b>bold</b>'
TRACE_PIXELS = """() => {
  const canvas = document.getElementById("scope");
  const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let [count, sum] = [0, 0];
  for (let i = 0; i < data.length; i += 4) {
    if (data[i + 2] - data[i] > 50 && data[i + 1] > data[i + 2]) count++, sum += i;  // teal
  }
  return [count, sum];
}"""
WATCH_FOR_A_MIX_UP = """() => {
  window.mixUps = [];
  new MutationObserver(() => {
    const left = document.body.innerText.match(/quokka|p01/) ?? document.querySelector("#spectrum .curve")?.tagName;
    if (left && document.getElementById("source").textContent.includes("p02")) window.mixUps.push(`${left}`);
  }).observe(document.body, { subtree: true, childList: true, characterData: true });
}"""
NOTE_THE_SCOPES_TEXTS = """
  window.painted = new Set();
  const { fillText } = CanvasRenderingContext2D.prototype;
  CanvasRenderingContext2D.prototype.fillText = function (text, ...rest) {
    window.painted.add(text);
    fillText.call(this, text, ...rest);
  };
"""
STATE_AT_A_BREAK = """() => new Promise((resolve) => {
  window.ws.addEventListener("close", () => resolve(document.getElementById("state").textContent));
  window.ws.close();
})"""


@pytest.fixture(autouse=True)
def stepping(page):
    """Scrolling at full rate without a GPU would take most of the tests' time."""
    page.emulate_media(reduced_motion="reduce")


@pytest.fixture
def own_port():
    """Bound but not listening: a monitor can take it, and no other test is given it between two monitors."""
    with socket.socket() as reserved:
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


def player():
    return sessions.status()["player"]


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_it_draws_a_session_and_each_control_works(neuro, page):
    url = neuro("monitor", "--background").record["url"]
    page.goto(url)
    expect(page.locator("#banner")).to_contain_text("Waiting for a session")
    expect(page.locator("#stop")).to_be_disabled()

    sessions.start("sim", options={"script": "1.5:blink,2:flat:600"}, speed=4)
    expect(page.locator("#badges")).to_have_text("Simulated")
    expect(page.locator("#gesture")).to_have_text("blink")
    expect(page.locator("#legend")).to_have_text("3 good1 flat")
    expect(page.locator("#gauge-relaxation .value")).to_have_text(re.compile(r"\d\.\d\d"))
    expect(page.locator("#pose-text")).to_have_text(re.compile(r"pitch −?\d+° · roll −?\d+°"))
    expect(page.locator("#spectrum .curve")).to_be_visible()
    expect(page.locator("#bands .area")).to_be_visible()
    wait_for(lambda: page.evaluate(TRACE_PIXELS)[0] > 2000, "traces")
    drawn = page.evaluate(TRACE_PIXELS)[1]
    page.emulate_media(reduced_motion="no-preference")
    wait_for(lambda: page.evaluate(TRACE_PIXELS)[1] != drawn, "the scope to scroll")
    page.emulate_media(reduced_motion="reduce")

    press(page, "Pause")
    expect(page.locator("#state")).to_have_text("Paused")
    expect(page.locator("#ambient")).to_have_text(neuro("status", "--line").stdout.strip())
    paused_at = player()["position"]
    for way, ahead in (("forward", 10), ("forward", 20), ("back", 10)):
        press(page, f"Skip {way} 10 seconds")
        wait_for(lambda ahead=ahead: abs(player()["position"] - paused_at - ahead) < 0.2)
    page.get_by_label("Speed").select_option("0.25")
    wait_for(lambda: player()["speed"] == 0.25)
    page.get_by_label("Text of the mark").fill(MARKUP)
    page.get_by_label("Text of the mark").press("Enter")
    expect(page.locator("#marker")).to_have_text(MARKUP)
    assert MARKUP in [r.get("text") for r in streams.subscribe("label", last=3600, duration=0)]
    assert page.locator("main img").count() == 0

    press(page, "Play")
    wait_for(lambda: sessions.status()["state"] == "streaming")
    press(page, "Restart")
    wait_for(lambda: player()["position"] < 10)

    expect(page.locator("#disarm")).to_be_disabled()
    configure_a_box(neuro)
    wait_for(lambda: is_disarmed_by_its_button(page))
    expect(page.locator("#disarm")).to_be_disabled()
    expect(page.locator("#disarm")).to_be_focused()

    press(page, "Stop")
    expect(page.locator("#state")).to_have_text("No session")
    expect(page.locator("#gauge-relaxation .value")).to_have_text("—")
    page.dblclick("#report")
    expect(page.locator("#toast")).to_contain_text("Saved the report as")
    saved = page.inner_text("#toast").removeprefix("Saved the report as ")
    assert "<html" in (neuro.cwd / saved).read_text()
    assert page.faults == []
    assert all(asked.startswith(url.partition("?")[0]) for asked in page.requested)

    page.reload()
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open the report").click()
    report = opened.value
    expect(report.locator("body")).to_contain_text(MARKUP)
    expect(report.locator("main")).not_to_have_css("max-width", "none")  # its styles are let through
    address = report.url
    assert page.request.get(address.partition("?")[0]).status == 403
    assert page.request.get(address, headers={"Origin": "http://other.test"}).status == 403
    Path(saved).rename(Path(saved).with_name("other.html"))
    assert page.request.get(address).status == 404
    assert page.request.get(address.replace(Path(saved).name, "other.html")).status == 404


def test_marks_and_readings_outlast_a_pause_and_a_reload(neuro, page):
    def own_marks():
        labels = streams.subscribe("label", last=3600, duration=0)
        return [label["text"] for label in labels if label.get("by") == "user"]

    texts = ["a\u00a0b\u3000می\u200cخواهم 👩\u200d🔬", *(f"mark {n}" for n in range(45))]
    sessions.start("sim:64x128", options={"script": "0:flat:600"}, speed=2)
    page.add_init_script(NOTE_THE_SCOPES_TEXTS)
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(monitor.start()["url"])
    expect(page.locator("#legend")).to_contain_text(re.compile(r"1 flat: \w+"))
    expect(page.locator("#bands .area")).to_be_visible()
    press(page, "Pause")
    expect(page.locator("#play")).to_be_focused()
    (flat,) = re.findall(r"1 flat: (\w+)", page.inner_text("#legend"))
    page.locator("#contact .flat").click()
    expect(page.locator("#toast")).to_contain_text(f"{flat}: flat")

    box = page.get_by_label("Text of the mark")
    box.fill(texts[0])
    page.dblclick("#mark", delay=50)
    page.wait_for_function("text => window.painted.has(text)", arg=texts[0])
    for refused in ("a" * 10_001, "a" * 70_000):
        box.fill(refused)
        box.press("Enter")
        expect(box).to_have_value(refused)
    assert own_marks() == texts[:1]

    for text in texts[1:]:
        events.label(text)
    events.publish({"type": "label", "text": "1", "by": "file"} for _ in range(300))
    page.reload()
    expect(page.locator("#events .own span")).to_have_text(texts[::-1])
    expect(page.locator("#legend")).to_contain_text(f"1 flat: {flat}")
    expect(page.locator("#bands .area")).to_be_visible()
    page.wait_for_function("text => window.painted.has(text)", arg=texts[-1])
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.faults == []


def is_disarmed_by_its_button(page):
    """It arms again whenever a hiccup of the machine has stalled the session, which disarms."""
    if not (status := stim.status())["armed"]:
        if status["why_disarmed"].get("box") == "disarmed by request":
            return True
        with contextlib.suppress(RefusedError):
            stim.arm("box", allow_replay=True)
    elif "Armed: box" in page.inner_text("#badges"):
        page.locator("#disarm").evaluate("b => { b.focus(); b.click(); }")  # no effect if it is disabled
    return False


def configure_a_box(neuro):
    _, device = os.openpty()
    (neuro.home / "config.toml").write_text(
        "[stim]\nallow_hardware = true\n[stim.targets.box]\n"
        f'backend = "serial_ttl"\nport = "{os.ttyname(device)}"\nunattended = true\n'
    )


def test_read_only_on_a_device_that_stalls_and_a_monitor_that_goes(neuro, page, own_port):
    sessions.start("synthetic")
    events.label("before the page")
    running = monitor.start(read_only=True, port=own_port)
    assert page.goto(running["url"] + "x").status == 403
    page.goto(running["url"])
    expect(page.locator("#badges")).to_contain_text("Read-only")
    expect(page.locator("#marker")).to_have_text("before the page")
    assert page.locator("button:enabled:visible, input:enabled").count() == 1  # light or dark
    light = page.evaluate("getComputedStyle(document.body).backgroundColor")
    page.click("#theme")
    expect(page.locator("body")).not_to_have_css("background-color", light)
    page.set_viewport_size({"width": 380, "height": 700})
    wait_for(lambda: page.evaluate("document.documentElement.scrollWidth") <= 380)

    def signal_the_driver(number):
        with contextlib.suppress(ProcessLookupError):
            if pid := sessions.status()["driver_pid"]:
                os.kill(pid, number)

    def shows_a_stall():
        if sessions.status()["state"] == "streaming":  # also once the daemon has replaced the driver
            signal_the_driver(signal.SIGSTOP)
        return "The signal has stalled" in page.inner_text("#banner")

    wait_for(shows_a_stall)
    signal_the_driver(signal.SIGCONT)
    expect(page.locator("#state")).to_have_text("Streaming")

    sessions.stop()
    sessions.start("sim:3x100")
    expect(page.locator("#scope-note")).to_contain_text("3 channels at 100 Hz")
    expect(page.locator("#pose-text")).to_have_text("No motion sensor")
    expect(page.locator("#marker")).not_to_have_text("before the page")

    monitor.stop()
    expect(page.locator("#state")).to_have_text("Reconnecting")
    monitor.start(port=own_port)
    expect(page.locator("#banner")).to_contain_text("This link has expired")


def test_a_new_session_clears_every_panel_and_a_failed_one_leaves_a_report(neuro, page):
    page.goto(monitor.start()["url"])
    sessions.start("sim", options={"script": "none"}, subject="p01", speed=4)
    page.get_by_label("Text of the mark").fill("quokka")
    press(page, "Mark")
    page.get_by_label("Your question").fill("is a quokka calm?")
    press(page, "Send")
    expect(page.locator("#turns")).to_contain_text("quokka")
    expect(page.locator("#marker")).to_have_text("quokka")
    expect(page.locator("#spectrum .curve")).to_be_visible()
    wait_for(lambda: page.evaluate(TRACE_PIXELS)[0] > 2000, "traces")
    sessions.stop()
    expect(page.locator("#state")).to_have_text("No session")

    page.evaluate(WATCH_FOR_A_MIX_UP)
    starting = neuro.spawn("start", "cyton:/no/such/port", "--subject", "p02", "--wait", "10m")
    expect(page.locator("#source")).to_contain_text("p02")
    assert page.evaluate("window.mixUps") == []
    wait_for(lambda: page.evaluate(TRACE_PIXELS)[0] == 0, "an empty scope")
    assert page.inner_text("#legend") == page.inner_text("#scope-note") == ""
    starting.process.kill()
    wait_for(lambda: sessions.status()["state"] == "none")
    press(page, "Save a report")
    expect(page.locator("#toast")).to_contain_text("Saved p01's report as")
    assert page.faults == []


def test_arms_are_listed_and_unknown_without_a_connection(neuro, page):
    def listed():
        return [" ".join(text.split()[1:]) for text in page.locator("#events li").all_inner_texts()]

    running = monitor.start()
    page.goto(running["url"])
    expect(page.locator("#state")).to_have_text("No session")
    stim.arm("log", seconds=600)
    expect(page.locator("#badges")).to_contain_text("Armed: log")
    stim.disarm()
    expect(page.locator("#events li")).to_have_count(2)
    assert listed() == ["disarmed log: disarmed by request", "armed log, for 10:00"]

    stim.arm("log", seconds=600)
    expect(page.locator("#events li")).to_have_count(3)
    expect(page.locator("#badges")).to_contain_text("Armed: log")
    os.kill(sessions.daemon_status()["pid"], signal.SIGKILL)
    wait_for(lambda: listed()[0] == "disarmed log: the daemon died")

    stim.arm("log", seconds=600)
    expect(page.locator("#badges")).to_contain_text("Armed: log")
    os.kill(running["pid"], signal.SIGSTOP)
    expect(page.locator("#badges")).to_have_text("Arm state unknown")
    os.kill(running["pid"], signal.SIGCONT)
    expect(page.locator("#badges")).to_contain_text("Armed: log")


@pytest.mark.parametrize("was_armed", [False, True])
def test_a_page_whose_monitor_has_stopped_does_not_know_what_is_armed(neuro, page, own_port, was_armed):
    if was_armed:
        stim.arm("log")
    page.goto(monitor.start(port=own_port)["url"])
    expect(page.locator("#state")).to_have_text("No session")
    monitor.stop()
    expect(page.locator("#state")).to_have_text("Reconnecting")
    assert page.inner_text("#badges") == "Arm state unknown"


def test_chat_after_a_lost_connection(neuro, page, monkeypatch):
    held = threading.Event()
    neuro("memory", "add", "fond of puffins")
    markdown = "# Calm\n\n- **alpha** ![up](/leak.png) [see](/leak)\n\n| a |\n|--:|\n| 1 |\n\n" + MARKUP
    with serve("anthropic", markdown, Say("Let me", hold=held), Say("Half", end="cut")) as model:
        for name, value in model.env.items():
            monkeypatch.setenv(name, value)
        page.add_init_script(
            "window.sent = []; window.WebSocket = class extends WebSocket {"
            "  constructor(u) { super(u); window.ws = this; }"
            "  send(m) { window.sent.push(JSON.parse(m).type); super.send(m); } }"
        )
        page.goto(monitor.start(model=model.id, base_url=model.url)["url"])
        expect(page.locator("#state")).to_have_text("No session")
        assert page.evaluate(STATE_AT_A_BREAK) == "Reconnecting"

        page.get_by_label("Your question").fill("how am I?")
        press(page, "Send")
        expect(page.locator("#turns .answer p")).to_have_text(MARKUP)
        expect(page.locator("#turns li")).to_have_text("alpha up (/leak.png) see (/leak)")
        assert page.locator("#turns :is(h3, strong, td)").all_inner_texts() == ["Calm", "alpha", "1"]
        expect(page.get_by_label("Your question")).to_be_focused()
        expect(page.locator("#turns")).to_contain_text(
            "withheld. To share them, run: neuro consent grant anthropic"
        )
        assert page.locator("main :is(img, a)").count() == 0
        assert "fond of puffins" not in model.sent
        assert not {"shell", "edit"} & {tool["name"] for tool in model.bodies[0]["tools"]}

        consent.set_answer("anthropic", None, True)
        page.get_by_label("Your question").fill("go on")
        press(page, "Send")
        expect(page.locator("#turns")).to_contain_text("Let me")
        page.hover("#cancel")
        page.mouse.down(click_count=2)  # the second half of a double click on Send
        page.mouse.up(click_count=2)
        assert page.evaluate("window.sent") == ["chat", "chat"]
        assert "fond of puffins" in model.sent
        press(page, "Cancel")
        expect(page.locator("#turns")).to_contain_text("Cancelled.")
        held.set()

        page.get_by_label("Your question").fill("and then?")
        press(page, "Send")
        expect(page.locator("#turns .bad")).to_contain_text("cut off before its end. Ask again.")
        assert page.faults == [] and not [asked for asked in page.requested if "leak" in asked]


def test_the_page_never_makes_markup_from_text():
    scripts = list((Path(monitor.__file__).parents[2] / "views" / "monitor").glob("*.js"))
    assert scripts
    assert [
        s.name for s in scripts if re.search(r"innerHTML|outerHTML|insertAdjacentHTML", s.read_text())
    ] == []
