"""Recognises recordings and neuro's records in a text file. It errs towards yes."""

import re
from pathlib import Path

from neurocli.records.types import DERIVED_TYPES, EVENT_TYPES, SAMPLE_TYPES

_SUFFIXES = {
    ".edf",
    ".bdf",
    ".gdf",
    ".xdf",
    ".fif",
    ".set",
    ".fdt",
    ".vhdr",
    ".vmrk",
    ".eeg",
    ".arff",
    ".muse",
}
_NAMES = re.compile(r"memory\.md|participants\.tsv|.*_(events|eeg|scans|channels)\.(tsv|json)")
_TYPES = (
    *(*SAMPLE_TYPES, *EVENT_TYPES, *DERIVED_TYPES, "header", "status", "session", "recording", "catalogued"),
    *("comparison", "sleep", "moment", "node", "psd", "epoch", "erp", "tokens", "umap", "baseline", "phase"),
    *(
        "evidence",
        "suggestion",
        "protocol_run",
        "feedback",
        "context",
        "reply",
        "tool_result",
        "style",
        "memory",
    ),
)
_TYPE = rf"""["']type["']\s{{0,9}}:\s{{0,9}}["'](?:{"|".join(_TYPES)})(?:_[a-z]+)?["']"""
_MEASURE = (
    r"\b(?:delta|theta|alpha|beta|gamma|focus|stress|relaxation|drowsiness|rmssd|tbr|faa|rem|n[123])(?:_abs)?"
)
_FIGURE = re.compile(rf"""({_MEASURE})["':=\s│|█▏▎▍▌▋▊▉░]{{1,60}}-?\d+[.%hm]""", re.IGNORECASE)
_SIGNATURES = re.compile(
    r"\A0 {7}.{160}\d\d\.\d\d\.\d\d|\ABrain ?Vision|^%OpenBCI|^@relation\s"
    r"|δ ?\d+ +θ ?\d+|^id +began +length|^match +label +when"  # saved from `sessions` and `search`
    r"|\[brain: [^\]\n]{0,80}\d|^digraph\b.{0,20}(neuro|search)",
    re.MULTILINE | re.IGNORECASE,
)
_COLUMNS = re.compile(
    rf"{_MEASURE}|onset|stage|sid|eeg.*|tp9|af[378]|fp[12]|o[12]|c[34z]|label|marker", re.IGNORECASE
)
_NUMBER = re.compile(r"[-+]?(?:\d[\d.:T-]*|\.\d+)(?:[eE][-+]?\d+)?")
_SEPARATORS = re.compile(r"""[\s,;"\[\]]+""")
_SOURCE_CODE = {".py", ".js", ".ts", ".c", ".h", ".cpp", ".rs", ".go", ".java", ".r", ".m", ".sh", ".css"}


def is_recording_by_name(path: Path) -> bool:
    suffixes = {suffix.lower() for suffix in path.suffixes}
    return bool(suffixes & _SUFFIXES or _NAMES.fullmatch(path.name.lower()))


def is_personal(path: Path, text: str) -> bool:
    lines = [line for line in text.splitlines() if line.strip()]
    if _SIGNATURES.search(text) or _has_records(text, lines) or _is_table(lines):
        return True
    is_code = path.suffix.lower() in _SOURCE_CODE  # where `alpha = 0.05` is an everyday line
    figures = [] if is_code else _FIGURE.findall(re.sub(r"(?:</?\w[^<>]{0,300}>)+", " ", text))
    return len({name.lower() for name in figures}) >= 2


def _has_records(text: str, lines: list[str]) -> bool:
    if text.lstrip().startswith(("{", "[")) and re.search(rf'{_TYPE}|"(sid|rx)":|"t": ?\d', text):
        return True
    return any(
        re.search(rf'\{{{_TYPE},"', line) or (line[0] == "{" and re.search(_TYPE, line)) for line in lines
    )


def _is_table(lines: list[str]) -> bool:
    """Mostly rows of numbers, or anything under a heading of channels, metrics or labels."""
    heading = [cell.strip(' "') for cell in re.split(r"[,;\t]", lines[0][:4000])] if lines else []
    if len(heading) > 1 and any(map(_COLUMNS.fullmatch, heading)):
        return True
    sample = lines[:: len(lines) // 200 + 1]
    numeric = sum(map(_is_numeric, sample))
    is_ample = numeric >= 3 or sum(len(line) for line in sample) > 100  # a whole series may be on one line
    return is_ample and numeric * 2 >= len(sample)


def _is_numeric(line: str) -> bool:
    cells = [cell for cell in _SEPARATORS.split(line[:2000]) if cell]
    return sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) * 2 > len(cells)
