"""What a table records of one batch. Its texts are a stored format."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

from etl_assets.core.errors import Failed, in_newer_format
from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.tables.modes import MODES, Mode

FORMAT = 3


@dataclass(frozen=True)
class Entry:
    receipt: Receipt
    rows: int
    mode: Mode
    columns: Sequence[str] = ()
    """Those that it filled. Format 1 does not say."""
    aside: int = 0
    """How many of its rows are kept aside."""
    oldest: str = ""
    newest: str = ""
    """The least and the greatest value in the column `newest_by`, as text."""

    def stored(self) -> dict[str, str | int]:
        return {
            **self.receipt.as_texts(),
            "format": FORMAT,
            "row_count": self.rows,
            "rule": self.mode.model_dump_json(),
            "column_names": json.dumps(list(self.columns)),
            "aside_count": self.aside,
            "oldest": self.oldest,
            "newest": self.newest,
        }

    @classmethod
    def from_stored(cls, row: Mapping[str, Any]) -> Self:
        check_format(row["format"])
        mode, columns = _mode(row["rule"]), json.loads(row["column_names"])
        return cls(
            Receipt.from_texts(row), row["row_count"], mode, columns, row["aside_count"], row["oldest"], row["newest"]
        )


@cache
def _mode(rule: str) -> Mode:
    keys = json.loads(rule)
    return MODES[keys["mode"]](**keys)


def check_format(found: int) -> None:
    if found > FORMAT:
        raise Failed(in_newer_format(found, FORMAT))
