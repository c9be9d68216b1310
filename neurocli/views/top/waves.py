"""The panel of traces: each channel's name, quality and wave, above an axis with the events' marks."""

import numpy as np
from rich.text import Text

from neurocli.records.samples import Array
from neurocli.records.types import SAMPLE_TYPES, is_number
from neurocli.views.quality import STYLES
from neurocli.views.text import plain
from neurocli.views.top.board import Board
from neurocli.views.top.controls import SCALES, Controls
from neurocli.views.top.panels import cell, channel_state, rule
from neurocli.views.top.scope import Scope, braille

_MARKS = {"gesture": "◇", "gap": "✂", "trigger": "▶", "label": "◆", "stim": "!"}
_TALLEST = 8
_WIDE = 130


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
    lines = [_title(scope, controls, width)]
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


def _title(scope: Scope, controls: Controls, width: int) -> Text:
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
