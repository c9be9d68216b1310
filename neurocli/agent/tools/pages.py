"""The text of a web page, and the results on DuckDuckGo's."""

import contextlib
import re
from dataclasses import dataclass
from html.parser import HTMLParser
from urllib.parse import parse_qs, urljoin, urlsplit

from neurocli.agent.tools.download import Download
from neurocli.errors import NeuroError

Attributes = list[tuple[str, str | None]]
_UNSEEN = {"script", "style", "noscript", "template", "svg", "iframe", "nav", "select"}
_VOID = {"img", "input", "br", "hr", "meta", "link", "source", "area", "embed", "col", "track", "wbr"}
_UNCLOSED = {*_VOID, "p", "li", "td", "th", "tr", "option", "dd", "dt"}
_BLOCKS = {
    "p",
    "div",
    "br",
    "tr",
    "pre",
    "title",
    "section",
    "article",
    "table",
    "blockquote",
    "dt",
    "dd",
    "ul",
    "ol",
}
_OPENINGS = {"li": "\n- ", "td": " | ", "th": " | ", **{f"h{n}": f"\n{'#' * n} " for n in range(1, 7)}}
_INDENT = "\x1f"  # stands for a space that must not be folded


@dataclass
class Result:
    url: str
    title: str = ""
    snippet: str = ""


def decoded(page: Download) -> str:
    kind = page.media_type
    if kind and not (kind.startswith("text/") or kind.endswith(("json", "xml", "javascript"))):
        raise NeuroError("not-text", f"the page is {kind[:40]!r}, not text")
    if page.body[:2] in (b"\xff\xfe", b"\xfe\xff"):
        return page.body.decode("utf-16", "replace")
    if b"\0" in page.body[:1024]:
        raise NeuroError("not-text", "the page is not text")
    declared = re.search(rb"<meta[^>]{0,200}charset=[\"']?([\w-]+)", page.body[:4096], re.IGNORECASE)
    charset = page.charset or (declared[1].decode() if declared else "utf-8")
    with contextlib.suppress(LookupError, ValueError):
        if charset.lower() not in ("punycode", "idna"):  # Python has these too, and they take for ever
            return page.body.decode(charset, "replace").removeprefix("\ufeff")
    return page.body.decode(errors="replace")


def text_and_links(page: Download) -> tuple[str, set[str]]:
    text = decoded(page)
    if "html" not in page.media_type and (page.media_type or not text.lstrip().startswith("<")):
        return text, set()
    reader = _Reader(page.url)
    _parse(reader, text)
    lines = (" ".join(filter(None, line.split(" "))) for line in "".join(reader.pieces).split("\n"))
    return "\n".join(filter(None, lines)).replace(_INDENT, " "), reader.links


def duckduckgo_results(html: str) -> list[Result]:
    _parse(reader := _Results(), html)
    return [result for result in reader.results if result.url]


def _parse(parser: HTMLParser, html: str) -> None:
    """Never closed: on a page of unfinished tags that takes quadratic time. The last tag flushes the text."""
    with contextlib.suppress(AssertionError):  # how the parser gives up on a malformed `<![`
        parser.feed(html + "<br>")


class _Reader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.links: set[str] = set()
        self._url, self._link = url, ""
        self._hidden_by, self._depth, self._is_verbatim = "", 0, False

    def handle_starttag(self, tag: str, attrs: Attributes) -> None:
        if not self._depth and (tag in _UNSEEN or ("hidden" in dict(attrs) and tag not in _UNCLOSED)):
            self._hidden_by = tag
            self._depth = 1
        elif self._depth:
            self._depth += tag == self._hidden_by
        else:
            self.pieces.append(_OPENINGS.get(tag, "\n" if tag in _BLOCKS else ""))
            self._is_verbatim |= tag == "pre"
            if tag == "a":
                self._link = self._absolute(dict(attrs).get("href") or "#")

    def handle_endtag(self, tag: str) -> None:
        if self._depth:
            self._depth -= tag == self._hidden_by
        elif tag == "a" and self._link:
            self.links.add(self._link)
            self.pieces.append(f" ({self._link})")
            self._link = ""
        elif tag in _BLOCKS or re.fullmatch(r"h\d", tag):
            self.pieces.append("\n")
            self._is_verbatim &= tag != "pre"

    def handle_data(self, data: str) -> None:
        if not self._depth:
            self.pieces.append(data.replace(" ", _INDENT) if self._is_verbatim else re.sub(r"\s+", " ", data))

    def _absolute(self, href: str) -> str:
        with contextlib.suppress(ValueError):
            url = urljoin(self._url, href.strip())
            if not href.startswith("#") and url.startswith(("http://", "https://")) and len(url) < 500:
                return url
        return ""


class _Results(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.results: list[Result] = []
        self._field, self._until = "", ""

    def handle_starttag(self, tag: str, attrs: Attributes) -> None:
        classes = (dict(attrs).get("class") or "").split()
        if "result__a" in classes:
            self.results.append(Result(_destination(dict(attrs).get("href") or "")))
            self._field, self._until = "title", tag
        elif "result__snippet" in classes and self.results:
            self._field, self._until = "snippet", tag

    def handle_endtag(self, tag: str) -> None:
        if tag == self._until:
            self._field = ""

    def handle_data(self, data: str) -> None:
        if self._field == "title":
            self.results[-1].title += data
        elif self._field:
            self.results[-1].snippet += data


def _destination(href: str) -> str:
    """A result may be wrapped in the engine's redirect. An advertisement stays on the engine's host."""
    with contextlib.suppress(ValueError):
        url = parse_qs(urlsplit(href).query).get("uddg", [href])[0]
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and (parts.hostname, parts.path) != ("duckduckgo.com", "/y.js"):
            return url
    return ""
