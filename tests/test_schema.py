"""The schema itself. Real output meets it in every test that runs `neuro`, through contract.py."""

import json

import pytest
import write_schema
from contract import SCHEMA, Contract
from jsonschema import Draft202012Validator

from neurocli.api.schema import schema
from neurocli.errors import UsageError

VALIDATOR = Draft202012Validator(SCHEMA)


def test_the_file_is_fresh():
    assert write_schema.FILE.read_text() == write_schema.schema(), "run: make docs"


def test_fields_are_described_also_where_they_are_inherited_or_explained_anew():
    assert "data clock" in schema("gap")["properties"]["t"]["description"]
    assert schema("sleep_epoch")["properties"]["t"]["description"] == "The epoch's start."
    assert "`moved`: It is known" in schema("imported")["properties"]["outcome"]["description"]


def test_a_whole_loop_satisfies_the_printed_schema(neuro):
    printed = json.loads(neuro("schema").stdout)
    Draft202012Validator.check_schema(printed)
    loop = "neuro replay sim --speed max --for 8s | neuro metrics --pass | neuro when 'alpha > 0' --pass"
    records = {record["type"]: record for record in neuro.sh(loop).records}
    assert {"header", "eeg", "ppg", "motion", "label", "metrics", "trigger"} <= set(records)
    for kind, record in records.items():
        Draft202012Validator(printed).validate(record)
        Draft202012Validator(schema(kind)).validate(record)


@pytest.mark.parametrize(
    ("record", "is_valid"),
    [
        ({"type": "of-my-own", "t": "any"}, True),
        ({"type": "trigger", "t": 1, "why": "x", "mine": []}, True),
        ({"type": "eeg", "t": 0, "data": [[1.5, None]]}, True),
        ({"type": "eeg", "t": 0, "data": "AAAAAA=="}, True),
        ({"t": 0}, False),
        ({"type": "eeg", "t": 0, "data": [1.5]}, False),
        ({"type": "metrics", "t": 0, "channels": {"O1": {"alpha": 1.5}}}, False),
        ({"type": "label", "t": 0, "text": "x", "by": "nobody"}, False),
        ({"type": "stim", "target": "log", "params": {}, "ok": False}, False),
        ({"type": "psd", "t": 0}, False),
    ],
)
def test_what_is_valid(record, is_valid):
    assert VALIDATOR.is_valid(record) == is_valid


def test_the_harness_catches_a_broken_record_unless_the_test_fed_it(tmp_path):
    contract, line = Contract(tmp_path), '{"type":"gap","t":1}\n'
    with pytest.raises(AssertionError, match="'stream' is a required property"):
        contract.check(line)
    contract.fed(line)
    contract.check(line)


def test_an_unknown_type_gets_a_guess():
    with pytest.raises(UsageError) as raised:
        schema("triger")
    assert "Did you mean 'trigger'" in raised.value.hint
