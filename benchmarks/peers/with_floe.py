"""Floe validates, and writes rejects and a report. It has no transform, and reads the amount as a float."""

import json
from pathlib import Path

import floe

TYPES = {"id": "int64", "amount": "float64", "quantity": "int64", "date": "date"}
NAMES = ["id", "email", "name", "amount", "quantity", "date", "category", "region", "zip", "note"]
REQUIRED = ("id", "email", "amount", "date")

if __name__ == "__main__":
    entity = {
        "name": "orders",
        "source": {"format": "csv", "path": "inbox", "options": {"separator": ",", "null_values": [""]}},
        "sink": {
            "accepted": {"format": "parquet", "path": "out"},
            "rejected": {"format": "csv", "path": ".etl/rejected"},
        },
        "policy": {"severity": "reject"},
        "schema": {
            "columns": [
                {"name": name, "type": TYPES.get(name, "string"), "nullable": name not in REQUIRED} for name in NAMES
            ]
        },
    }
    Path("floe.yml").write_text(json.dumps({"version": "0.1", "report": {"path": ".etl/report"}, "entities": [entity]}))
    floe.run("floe.yml")
