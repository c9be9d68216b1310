"""The tables that neuro-mcp 0.1.4 reads. Each also has `id` and `created_at`.

After a column's type, `?` allows null, `*` asks for an index, `!` for a unique one, and `>` names a parent table.
"""

from collections.abc import Iterator

_VERSIONED = {
    "logical_id": "VARCHAR(64) *",
    "version": "INTEGER",
    "status": "VARCHAR(32) *",
    "author": "VARCHAR(128)",
    "note": "TEXT ?",
}
_TABLES = {
    "subjects": {"external_id": "VARCHAR(128) !", "demographics": "JSON"},
    "datasets": {
        "name": "VARCHAR(256) !",
        "source": "VARCHAR(128) ?",
        "bids_root": "TEXT ?",
        "dataset_metadata": "JSON",
    },
    "recordings": {
        "dataset_id": "INTEGER ? * >datasets",
        "subject_id": "INTEGER ? * >subjects",
        "bids_path": "TEXT ?",
        "source_path": "TEXT ?",
        "modality": "VARCHAR(32)",
        "sfreq": "FLOAT ?",
        "n_channels": "INTEGER ?",
        "duration_sec": "FLOAT ?",
        "provenance": "JSON",
    },
    "annotations": {
        **_VERSIONED,
        "supersedes_id": "INTEGER ? >annotations",
        "recording_id": "INTEGER * >recordings",
        "onset": "FLOAT",
        "duration": "FLOAT",
        "label": "VARCHAR(256)",
        "channels": "JSON",
        "payload": "JSON",
        "source": "VARCHAR(32)",
    },
    "ehr_records": {
        **_VERSIONED,
        "supersedes_id": "INTEGER ? >ehr_records",
        "subject_id": "INTEGER * >subjects",
        "resource_type": "VARCHAR(64)",
        "fhir": "JSON",
    },
    "derivatives": {
        "recording_id": "INTEGER * >recordings",
        "kind": "VARCHAR(32)",
        "params": "JSON",
        "uri": "TEXT ?",
    },
    "audit_log": {
        "actor": "VARCHAR(128) *",
        "action": "VARCHAR(32)",
        "target_table": "VARCHAR(64) *",
        "target_id": "INTEGER *",
        "before": "JSON ?",
        "after": "JSON ?",
    },
}


def statements() -> Iterator[str]:
    for table, columns in _TABLES.items():
        own = ", ".join(_column(name, *spec.split()) for name, spec in columns.items())
        every = f"id INTEGER NOT NULL PRIMARY KEY, {own}, created_at DATETIME NOT NULL"
        yield f"CREATE TABLE IF NOT EXISTS {table} ({every})"
        for name, spec in columns.items():
            if "*" in spec or "!" in spec:
                yield f"CREATE {'UNIQUE ' * ('!' in spec)}INDEX IF NOT EXISTS ix_{table}_{name} ON {table} ({name})"


def _column(name: str, kind: str, *marks: str) -> str:
    parents = "".join(f" REFERENCES {mark[1:]} (id)" for mark in marks if mark.startswith(">"))
    return f'"{name}" {kind}{" NOT NULL" * ("?" not in marks)}{parents}'
