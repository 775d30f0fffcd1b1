from dataclasses import dataclass

import polars as pl
import pytest

from etl_assets import formats
from etl_assets.columns.column import Column, Spelling
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.reading import Reading


@dataclass
class Outcome:
    frame: pl.DataFrame
    faults: pl.DataFrame
    records: list[str]
    info: FileInfo

    @property
    def rows(self):
        """Each row with its line first. Readers give a blank as "" or null alike."""
        return [tuple("" if value is None else value for value in row) for row in self.frame.rows()]

    @property
    def rejects(self):
        return self.faults.select("line", "rule").rows()


def layout_of(columns, keep=False, mark="."):
    declared = dict.fromkeys(columns.split(), "text") if isinstance(columns, str) else columns
    return Layout(
        {name: Column.model_validate(column) for name, column in declared.items()}, keep, Spelling(decimal_mark=mark)
    )


@pytest.fixture
def read(tmp_path):
    def read(content, columns="id v", name="a.csv", *, keep=False, mark=".", chunk_bytes=2**20, **reading):
        path = tmp_path / "kept [copy]"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        info = FileInfo()
        layout = layout_of(columns, keep, mark)
        chunks = list(formats.read(path, name, Reading(**reading), layout, info, tmp_path, chunk_bytes))
        return Outcome(
            pl.concat([chunk.rows for chunk in chunks], how="diagonal"),
            pl.concat([chunk.faults for chunk in chunks]),
            [record for chunk in chunks for record in chunk.records(chunk.rows["_line"])],
            info,
        )

    return read
