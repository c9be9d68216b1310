"""Markdown as the roff of a man page."""

import re
from collections.abc import Iterable

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode as Node

_PARSER = MarkdownIt("commonmark", {"html": True}).enable("table")
_SPECIAL = {"\\": r"\e", "-": r"\-", "'": r"\(aq", "`": r"\(ga", '"': r"\(dq", "^": r"\(ha", "~": r"\(ti"}
_FONTS = {"strong": "B", "em": "I"}
_MAN_PAGES = {
    "records.md": "neuro-records(5)",
    "settings.md": "neuro-config(5)",
    "safety.md": "neuro-safety(7)",
}


def escaped(text: str) -> str:
    """Quotes and dashes stay ASCII, so that an example can be copied."""
    return "".join(_SPECIAL.get(c) or (c if c.isascii() else rf"\[u{ord(c):04X}]") for c in text)


def bold(text: str) -> str:
    return rf"\fB{escaped(text)}\fR"


def line(roff: str) -> str:
    """A full stop at the start would make it a request."""
    return (r"\&" if roff.startswith(".") else "") + roff + "\n"


def paragraphs(text: str) -> str:
    return "".join(".PP\n" + line(escaped(" ".join(part.split()))) for part in text.split("\n\n"))


def tagged(tag: str, body: str) -> str:
    return ".TP\n" + line(tag) + line(body or r"\&")


def verbatim(lines: Iterable[str]) -> str:
    return ".PP\n.RS 2\n.nf\n" + "".join(line(escaped(each)) for each in lines) + ".fi\n.RE\n"


def heading(text: str, request: str = "SH") -> str:
    return f'.{request} "{escaped(text)}"\n'


def from_markdown(text: str) -> str:
    """Its title becomes the heading DESCRIPTION."""
    return "".join(map(_block, Node(_PARSER.parse(text)).children))


def _block(node: Node) -> str:
    match node.type:
        case "heading":
            title = "Description" if node.tag == "h1" else node.children[0].content.replace("`", "")
            return heading(title.upper()) if node.tag in ("h1", "h2") else heading(title, "SS")
        case "paragraph":
            return ".PP\n" + line(_inline(node))
        case "fence" | "code_block":
            return verbatim(node.content.splitlines())
        case "bullet_list" | "ordered_list":
            return "".join(_item(item, number) for number, item in enumerate(node.children, 1))
        case "table":
            return _table(node)
        case "html_block":
            return ""
    raise ValueError(f"a man page cannot show Markdown's {node.type}")


def _item(item: Node, number: int) -> str:
    mark = r"\(bu 2" if item.markup in "-*+" else f"{number}. 4"
    first, *rest = item.children
    more = ".RS\n" + "".join(map(_block, rest)) + ".RE\n" if rest else ""
    return f".IP {mark}\n" + line(_inline(first)) + more


def _table(table: Node) -> str:
    """A list, since cells of prose do not fit side by side in 80 columns."""
    (names,), rows = ([list(map(_inline, row.children)) for row in part.children] for part in table.children)
    is_pair = len(names) == 2
    page = (
        ".PP\n" + line(rf"\fI{names[0]}\fR / \fI{names[1]}\fR") if is_pair and names[1] != "Meaning" else ""
    )
    if names[1:] == ["Kind", "Meaning"]:
        return "".join(tagged(rf"{tag} \fI({kind})\fR", meaning) for tag, kind, meaning in rows)
    for tag, *cells in rows:
        named = [
            cell if is_pair else f"{name}: {cell}"
            for name, cell in zip(names[1:], cells, strict=True)
            if cell
        ]
        page += tagged(tag, "\n.br\n".join(line(each).rstrip("\n") for each in named))
    return page


def _inline(node: Node) -> str:
    inner = "".join(map(_inline, node.children))
    match node.type:
        case "text" | "html_inline":
            return escaped(node.content)
        case "code_inline":
            return bold(node.content)
        case "softbreak" | "hardbreak":
            return " "
        case "strong" | "em":
            return rf"\f{_FONTS[node.type]}{inner}\fR"
        case "link":
            return inner + _where(str(node.attrs["href"]))
    return inner


def _where(target: str) -> str:
    if not (page := target.partition("#")[0]):
        return ""
    if re.fullmatch(r"[\w-]+\.md", page):
        target = _MAN_PAGES.get(page) or f"neuro help {target.replace('.md', '').replace('#', ' ')}"
    return escaped(f" ({target})")
