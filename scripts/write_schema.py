"""Writes schema/records.schema.json from record_fields.py. Run it with: make docs"""

import json
from pathlib import Path

from record_fields import ALWAYS_HAS, EXACT, Schema

FILE = Path(__file__).resolve().parents[1] / "schema" / "records.schema.json"
DESCRIPTION = (
    "One line of what neuro writes; neuro-records(5) says what the fields mean. Unknown types and fields are "
    "allowed. neuro reads less complete records too, and a stage passes those on as they came."
)


def definition(kind: str, shape: Schema) -> Schema:
    return shape | {
        "type": "object",
        "required": ["type", *shape["required"]],
        "properties": {"type": {"const": kind}, **shape.get("properties", {})},
    }


def schema() -> str:
    shapes = EXACT | {kind: {"required": names.split()} for kind, names in ALWAYS_HAS.items()}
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
