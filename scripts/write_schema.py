"""Writes schema/records.schema.json from the classes in neurocli/records. Run it with: make docs

pydantic's TypeAdapter refuses `typing.TypedDict` before Python 3.12, so the annotations are read here.
"""

import ast
import json
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from inspect import getsource
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin, is_typeddict

from glossary import Entries, entries, spelt, summary

from neurocli.records import declared
from neurocli.records.types import INTERNAL, Samples

Schema = dict[str, Any]
FILE = Path(__file__).resolve().parents[1] / "schema" / "records.schema.json"
DESCRIPTION = (
    "One line of what neuro writes. Unknown types and fields are allowed. neuro reads less complete records too, "
    "and a stage passes those on as they came."
)
PLAIN = {str: "string", float: "number", int: "integer", bool: "boolean", NoneType: "null"}
# What an annotation cannot say.
RULES = {"stim": {"if": {"properties": {"ok": {"const": False}}}, "then": {"required": ["reason"]}}}


@cache
def class_statements(module: str) -> dict[str, ast.ClassDef]:
    statements = ast.parse(getsource(sys.modules[module])).body
    return {each.name: each for each in statements if isinstance(each, ast.ClassDef)}


def meanings(shape: Any) -> Entries:
    """With those of its bases, which only the source names before Python 3.12."""
    if not (statement := class_statements(shape.__module__).get(shape.__name__)):
        return {}
    found: Entries = {}
    bases = [getattr(sys.modules[shape.__module__], ast.unparse(base)) for base in statement.bases]
    for newer in (*map(meanings, filter(is_typeddict, bases)), entries(shape.__doc__)):
        taken = {name for names in newer for name in names}
        found = {tuple(n for n in names if n not in taken): text for names, text in found.items()} | newer
    return {names: text for names, text in found.items() if names}


def description(*sentences: str) -> Schema:
    text = re.sub(r"\[([^]]+)\]\([^)]+\)", r"\1", " ".join(filter(None, sentences)))
    return {"description": text} if text else {}


def field_description(shape: Any, name: str) -> Schema:
    own = [
        f"{spelt(names)}: " * (len(names) > 1) + text
        for names, text in meanings(shape).items()
        if name in names
    ]
    values = [f"{spelt(names)}: {text}" for names, text in entries(shape.__doc__, name).items()]
    return description(*own, *values)


def described(annotation: Any) -> Schema:
    origin, args = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return {}
    if annotation == Samples:
        written = described(list[list[float | None]] | str)
        return written | {"contentEncoding": "base64"}
    if is_typeddict(annotation):
        fields = {
            name: described(kind) | field_description(annotation, name)
            for name, kind in annotation.__annotations__.items()
        }
        required = [name for name in fields if name in annotation.__required_keys__]
        whole = {"type": "object", "required": required, "properties": fields}
        return description(summary(annotation.__doc__)) | whole
    if origin in (Annotated, NotRequired):
        return described(args[0]) | dict(note for note in args[1:] if isinstance(note, tuple))
    if origin is Literal:
        return {"enum": list(args)}
    if origin in (Union, UnionType):
        return either([described(arg) for arg in args])
    if origin in (list, Sequence):
        return {"type": "array"} | ({"items": items} if (items := described(args[0])) else {})
    if origin in (dict, Mapping):
        return {"type": "object"} | ({"additionalProperties": each} if (each := described(args[1])) else {})
    return {"type": PLAIN[annotation]}


def either(choices: list[Schema]) -> Schema:
    """A keyword bears only on values of its own kind, so choices of different kinds can share one schema."""
    if any("enum" in choice for choice in choices):
        return {"enum": [value for choice in choices for value in choice.get("enum", [None])]}
    merged = {keyword: value for choice in choices for keyword, value in choice.items()}
    return merged | {"type": [choice["type"] for choice in choices]}


def definition(kind: str, shape: Any) -> Schema:
    whole = described(shape)
    whole["properties"]["type"] = {"const": kind}
    return whole | RULES.get(kind, {})


def printed_shapes() -> dict[str, Any]:
    internal = declared(INTERNAL)
    return {kind: shape for kind, shape in declared().items() if kind not in internal}


def schema() -> str:
    shapes = printed_shapes()
    whole = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "title": "A record of neuro",
        "description": DESCRIPTION,
        "type": "object",
        "required": ["type"],
        "properties": {"type": {"type": "string"}},
        "allOf": [
            {
                "if": {"required": ["type"], "properties": {"type": {"const": kind}}},
                "then": {"$ref": f"#/$defs/{kind}"},
            }
            for kind in shapes
        ],
        "$defs": {kind: definition(kind, shape) for kind, shape in shapes.items()},
    }
    return json.dumps(whole, indent=2) + "\n"


if __name__ == "__main__":
    FILE.write_text(schema(), encoding="utf-8")
