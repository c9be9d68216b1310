"""One whole frame, at any size. As the rows run out, what matters least goes first."""

import contextlib
from heapq import merge
from itertools import zip_longest

import numpy as np
from rich.text import Text

from neurocli.records.durations import format_duration
from neurocli.records.samples import Array
from neurocli.records.types import SAMPLE_TYPES, Record, is_dated, is_number
from neurocli.views.lines import record_line
from neurocli.views.metrics import SCORES, band_styles
from neurocli.views.signals import STYLES, decision_line, quality_line
from neurocli.views.text import BAND_LETTERS, BAND_STYLES, STATE_STYLES, bar, clock, number, plain, sparkline
from neurocli.views.top.board import GAUGES, MISSHAPEN, Board, Scope, braille, is_spoiled
from neurocli.views.top.screen import SCALES, Controls

_NAMES = {
    "cognitive_load": "load",
    "hr": "heart bpm",
    "rmssd": "RMSSD ms",
    "respiratory_rate": "breath/min",
    "blink_rate": "blinks/min",
    "apf": "α peak Hz",
    "faa": "α asymm.",
}
_SHARES = (*SCORES, "stillness")
_ROWS = len(BAND_STYLES)
_GAUGE_WIDTH = 26
_HEADROOM = 0.3  # full blocks would run into the sparkline above
_MARKS = {"gesture": "◇", "gap": "✂", "trigger": "▶", "label": "◆", "stim": "!"}
_TALLEST = 8
_WIDE = 130
_ALARM = "bold reverse red"
_LEAST_WAVES = 4
_GOOD_WAVES = 10


def cell(text: Text, width: int) -> Text:
    text = text.copy()
    text.truncate(max(1, width), overflow="ellipsis", pad=True)
    return text


def rule(title: str, width: int, note: str = "") -> Text:
    line = Text.assemble(("─ ", "dim"), (title, "bold"), plain(f" {note} " if note else " "))
    return cell(line.append("─" * (width - line.cell_len), "dim"), width)


def _part(record: Record, key: str) -> Record:
    return part if isinstance(part := record.get(key), dict) else {}


def channel_state(board: Board, name: str) -> str:
    verdict = _part(_part(board.quality, "channels"), name)
    return str(verdict.get("state") or _part(board.metrics, "bad").get(name) or "–")


def quality_rows(board: Board, width: int, most: int) -> list[Text]:
    """A summary; and each channel by name, when there are no traces to carry that."""
    rows = []
    with contextlib.suppress(*MISSHAPEN):
        rows.append(Text.assemble(("quality ", "bold"), quality_line(board.quality)))
    names = list(_part(board.quality, "channels") or _part(board.metrics, "channels"))
    if "eeg" in board.scopes or not names:
        return rows or [Text.assemble(("quality ", "bold"), ("– not known", "dim"))] * ("eeg" in board.scopes)
    cells = []
    for name in sorted(names, key=lambda name: channel_state(board, name) in ("good", "–")):
        state = channel_state(board, name)
        if state == "–" and not board.quality:
            state = str(_part(board.metrics, "artifacts").get(name, "usable"))
        cells.append(cell(Text.assemble(plain(f"{name} ", "bold"), plain(state, STYLES.get(state, ""))), 13))
    across = max(1, width // 13)
    return [*rows, *(Text().join(cells[i : i + across]) for i in range(0, len(cells), across))][:most]


def reading_panel(board: Board, width: int) -> list[Text]:
    """Bands on the left, and as many columns of scores as fit."""
    metrics = board.metrics
    has_bands = "alpha" in metrics or "eeg" in board.header["streams"]
    left = min(44, max(22, width * 3 // 10)) * has_bands
    keys = [key for key in GAUGES if any(map(is_number, board.history[key])) or _is_due(board, key)]
    across = min((width - left) // _GAUGE_WIDTH, -(-len(keys) // _ROWS)) or 1
    each = (width - left) // across
    columns = [[cell(_band(board, band, left), left) for band in band_styles(metrics)]] * has_bands
    title = rule("bands", left, "share of power" * (left > 23)) if has_bands else Text()
    if width - left >= 16:
        title.append(rule("scores", width - left, _remark(board, keys[: across * _ROWS])))
        gauges = [cell(_gauge(board, key, each), each) for key in keys[: across * _ROWS]]
        columns += [gauges[i : i + _ROWS] for i in range(0, len(gauges), _ROWS)]
    return [title, *(Text().join(row) for row in zip_longest(*columns, fillvalue=Text()))]


def _is_due(board: Board, key: str) -> bool:
    """It keeps its place while it is null, so that the others do not move."""
    streams = board.header["streams"]
    is_expected = ("eeg" in streams or not streams) if key in SCORES else key == "hr" and "ppg" in streams
    return is_expected and bool(board.history[key])


def _is_doubtful(board: Board, key: str) -> bool:
    return is_spoiled(board.metrics, key) or (
        board.is_poor and key in (*SCORES, *band_styles(board.metrics), "apf", "faa")
    )


def _band(board: Board, band: str, width: int) -> Text:
    share, style = board.metrics.get(band), band_styles(board.metrics)[band]
    figure = f"{share:4.0%}{'?' * _is_doubtful(board, band)}" if is_number(share) else "   –"
    picture = bar(share if is_number(share) else 0, width - 15, style)
    name = plain(f"{BAND_LETTERS[band]} " if band in BAND_LETTERS else "", style)
    return Text.assemble(cell(name + plain(band), 7), " ", picture, f" {figure}")


def _gauge(board: Board, key: str, width: int) -> Text:
    value, is_doubtful = board.metrics.get(key), _is_doubtful(board, key)
    is_doubtful = is_doubtful and is_number(value)
    figure = "–" if not is_number(value) else f"{value:.2f}" if key in (*_SHARES, "faa") else number(value)
    past = list(board.history[key])[-max(1, width - 18) :]
    known = [value for value in past if is_number(value)] or [0.0]
    spare = 0.05 * abs(max(known))
    low, high = (0.0, 1.0) if key in _SHARES else (min(known) - spare, max(known) + spare)
    return Text.assemble(
        f"{_NAMES.get(key, key):<10}",
        (f"{figure:>5}", "bold" if is_number(value) and not is_doubtful else "dim"),
        ("?" if is_doubtful else " ", "yellow"),
        (sparkline(past, low, high + _HEADROOM * (high - low)), "green" if key in SCORES else "magenta"),
    )


def _remark(board: Board, keys: list[str]) -> str:
    """Why a value is doubtful or absent."""
    metrics = board.metrics
    if not metrics:
        return "none yet" if not any(board.history.values()) else "none that are current"
    if board.is_poor:
        return "? poor signal"
    if spoiled := [key for key in (*keys, *BAND_STYLES) if is_spoiled(metrics, key)]:
        sign = "?" if any(is_number(metrics.get(key)) for key in spoiled) else "–"
        causes = ", ".join(dict.fromkeys(map(str, _part(metrics, "artifacts").values())))
        return f"{sign} spoiled by {causes or 'an artefact'}"
    for key in keys:
        if why := _part(metrics, "missing").get(key):
            return f"{_NAMES.get(key, key).split()[0]}: {why}"
    return f"by {metrics['vendor']}" if metrics.get("vendor") else ""


def event_panel(board: Board, width: int, height: int) -> list[Text]:
    """The newest last. Blinks and the like come so often that only the latest is listed."""
    listed: list[Record] = []
    arms = ({**event, "t": event["logged"], "rx": event["logged"]} for event in reversed(board.arm_events))
    for event in merge(arms, reversed(board.events), key=_arrival, reverse=True):
        if len(listed) < height - 1 and not (_is_idle(event) and any(map(_is_idle, listed))):
            listed.append(event)
    lines = [record_line(event) for event in reversed(listed)]
    return [rule("events", width), *(lines or [Text("none yet", "dim")])][:height]


def _arrival(event: Record) -> float:
    return rx if is_number(rx := event.get("rx")) else 0.0


def _is_idle(event: Record) -> bool:
    return event["type"] == "gesture" and not event.get("action")


def wave_panel(board: Board, controls: Controls, width: int, height: int) -> list[Text]:
    """At most `height` rows, of which the title and the axis take two."""
    scopes = [board.scopes[kind] for kind in SAMPLE_TYPES if kind in board.scopes]
    scope = scopes[controls.stream % len(scopes)]
    room, count = height - 2, len(scope.names)
    rows = min(_TALLEST, room // count) or (2 if room >= 8 else 1)
    controls.page = min(count, room // rows)
    controls.first = min(controls.first, count - controls.page)
    shown = slice(controls.first, controls.first + controls.page)
    name_width = min(10, max(len(name) for name in scope.names))
    gutter = max(name_width, 6) + 1 if rows > 1 else name_width + 8
    seconds, columns = 10 if width >= _WIDE else 5, max(1, width - gutter - 1)
    low, high = scope.envelope(shown, seconds, 2 * columns)
    limits = _limits(scope, controls, np.fmax(-low, high))
    lines = [_waves_title(scope, controls, width)]
    for index, name in enumerate(scope.names[shown]):
        state = channel_state(board, name) if scope.kind == "eeg" else ""
        margin = [plain(name, "bold"), plain(state, STYLES.get(state, "dim"))]
        if rows == 1:
            margin = [Text.assemble(cell(margin[0], name_width), " ", margin[1])]
        margin = [Text()] * ((rows - 1) // 2) + margin + [Text()] * rows
        style = STYLES.get(state, "") if state not in ("good", "") else ("cyan", "bright_blue")[index % 2]
        for row, dots in enumerate(braille(low[index], high[index], limits[index], rows)):
            edge = "│" if rows == 1 or 0 < row < rows - 1 else "╭" if row == 0 else "╰"
            lines.append(Text.assemble(cell(margin[row], gutter), (edge, "dim"), (dots, style)))
    return [*lines, Text.assemble(" " * (gutter + 1), _axis(board, scope, seconds, columns))]


def _limits(scope: Scope, controls: Controls, sizes: Array) -> list[float]:
    """EEG shares one scale, set by the middling channel, so that a bad one looks bad."""
    known = [row[np.isfinite(row)] for row in sizes]
    if scope.kind != "eeg":
        return [max(float(row.max(initial=0)), 1e-9) for row in known]
    usual = sorted(size for row in known if row.size and (size := float(np.percentile(row, 85))) > 0.01)
    wanted = 1.4 * usual[(len(usual) - 1) // 2] if usual else controls.scale
    if controls.is_auto and not 0.55 * controls.scale < wanted < 1.1 * controls.scale:
        controls.scale = next((scale for scale in SCALES if scale >= wanted), SCALES[-1])
    return [controls.scale] * len(known)


def _waves_title(scope: Scope, controls: Controls, width: int) -> Text:
    scale = f"±{controls.scale} µV{'' if controls.is_auto else ' fixed'}"
    facts = [scale if scope.kind == "eeg" else "each to its own scale"]
    facts += [f"{scope.band[0]:g}–{scope.band[1]:g} Hz"] if scope.band else []
    if controls.page < len(scope.names):
        facts.append(f"channels {controls.first + 1}–{controls.first + controls.page} of {len(scope.names)}")
    return rule(scope.kind.upper(), width, " · ".join(facts))


def _axis(board: Board, scope: Scope, seconds: int, columns: int) -> Text:
    marks = {}
    for event in board.events:
        if event["type"] in _MARKS and is_number(event.get("t")) and event.get("ok", True):
            share = 1 - ((scope.end or 0) - event["t"]) / seconds
            if 0 < share <= 1 and (event["type"] != "gesture" or int(columns * share) not in marks):
                marks[min(columns - 1, int(columns * share))] = _MARKS[event["type"]]
    places = [marks.get(at, " ") for at in range(columns)]
    for ago in range(seconds, 0, -1 if columns >= 8 * seconds else -seconds):
        at, tick = round(columns * (1 - ago / seconds)), f"-{ago}s"
        if places[at : at + len(tick)] == [" "] * len(tick):
            places[at : at + len(tick)] = tick
    return Text.assemble(*((sign, "bold" if at in marks else "dim") for at, sign in enumerate(places)))


class Frames:
    def __init__(self, board: Board, controls: Controls) -> None:
        self._board, self._controls = board, controls
        self._body: list[Text] = []
        self._drawn_for = (0, 0, 0)

    def draw(self, width: int, height: int) -> list[Text]:
        """At most `height` rows. Freezing holds the panels, never the state or an arm, and not past their input."""
        board, controls = self._board, self._controls
        with board.lock:
            arms = _arm_banners(board, controls, width)
            head = [*arms, _title(board, controls, width), *_state_banner(board, width), plain(board.ambient)]
            has_foot = controls.has_keys and height > len(head)
            room = max(0, height - len(head) - has_foot)
            if not controls.frozen or self._drawn_for != (width, height, board.signals):
                self._body = _body(board, controls, width, room)
                self._drawn_for = width, height, board.signals
            foot = [_footer(board, controls, width)] * has_foot
        body = (self._body + [Text()] * room * len(foot))[:room]
        rows = [Text.assemble(row) for row in (*head, *body, *foot)][:height]
        for row in rows:
            row.truncate(width, overflow="ellipsis")
        return rows


def _body(board: Board, controls: Controls, width: int, room: int) -> list[Text]:
    quality, readings = quality_rows(board, width, max(1, room // 3)), reading_panel(board, width)
    if decisions := board.decisions[:_ROWS]:
        readings = [rule("decisions", width), *map(decision_line, decisions), *readings]
    spare = room - len(quality) - len(readings)
    for_events = max(min(4, spare - _GOOD_WAVES), spare // 5)
    for_waves = spare - for_events * (for_events > 1)
    waves = (
        wave_panel(board, controls, width, for_waves) if board.scopes and for_waves >= _LEAST_WAVES else []
    )
    spare -= len(waves)
    return [*waves, *quality, *readings, *(event_panel(board, width, spare) if spare > 1 else ())]


def _title(board: Board, controls: Controls, width: int) -> Text:
    state, kind = board.state, board.kind
    facts = [plain(f"● {state}", f"bold {STATE_STYLES.get(state, '')}")]
    if kind:
        facts.append(Text("live", "green") if kind == "live" else Text(kind.upper(), "bold yellow"))
    if controls.frozen:
        facts.append(Text(" FROZEN ", "bold reverse"))
    right = [Text("not armed", "dim")] * (board.arms == [] and not board.is_unanswered)
    status = {} if board.is_unanswered else board.status
    if recording := status.get("recording"):
        right.insert(0, Text(f"● REC {format_duration(round(recording['duration']))}", "bold red"))
    elif status:
        right.insert(0, Text("not recording", "dim"))
    if board.now is not None and width >= 80:
        right.append(
            Text(clock(board.now).strip().rpartition(".")[0] + "s" * (not is_dated(board.now)), "dim")
        )
    left, end = Text("  ").join(facts), Text("  ").join(right)
    source = str(board.header.get("source") or board.name).rpartition("/")[2]
    session = board.header.get("session", "default")
    whose = f"{subject} · " if (subject := board.header.get("subject")) else ""
    name = plain(f"  {whose}{source}" if session == "default" else f"  {whose}{session}: {source}", "bold")
    room = width - left.cell_len - end.cell_len - 1
    return Text.assemble(left, cell(name, room) if room > 3 else " ", " ", end)


def _arm_banners(board: Board, controls: Controls, width: int) -> list[Text]:
    if board.is_unanswered:
        return [_banner("ARM STATE UNKNOWN: the daemon does not answer", width, _ALARM)]
    if not board.arms:
        return []
    arms = ", ".join(
        f"{arm['target']} ({format_duration(round(arm['expires_in']))} left)" for arm in board.arms
    )
    how = "press d to disarm" if controls.has_keys and controls.typed is None else "neuro stim disarm"
    return [_banner(f"⚡ ARMED: {arms} · {how}", width, _ALARM)]


def _state_banner(board: Board, width: int) -> list[Text]:
    state = board.state
    if state in ("streaming", "waiting"):
        return []
    silence = f"no data for {format_duration(round(board.silence))}" if state == "stalled" else None
    words = ": ".join(map(str, filter(None, (state.upper(), silence, board.reason))))
    return [_banner(words, width, "bold reverse" if state in ("ended", "paused") else "bold reverse yellow")]


def _banner(words: str, width: int, style: str) -> Text:
    return cell(plain(f" {words}", style), width)


def _footer(board: Board, controls: Controls, width: int) -> Text:
    if controls.typed is not None:
        typed = plain(controls.typed[-max(8, width - 40) :])
        return Text.assemble(("label: ", "bold"), typed, "█", ("  Enter marks, Esc cancels", "dim"))
    if controls.notice:
        return plain(controls.notice, "bold")
    keys = {
        "q quit": True,
        "m mark": board.status,
        "d disarm": board.arms or board.is_unanswered,
        "f resume" if controls.frozen else "f freeze": True,
        "↑↓ channels": any(len(s.names) > controls.page for s in board.scopes.values() if s.kind == "eeg"),
        "+- scale": "eeg" in board.scopes,
        "a auto": not controls.is_auto,
        "s stream": len(board.scopes) > 1,
    }
    offered = (hint.partition(" ") for hint, applies in keys.items() if applies)
    return Text("  ").join(Text.assemble((key, "bold"), (f" {does}", "dim")) for key, _, does in offered)
