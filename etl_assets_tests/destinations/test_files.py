import csv
import datetime as dt
import json
import os
import shutil
from decimal import Decimal
from pathlib import Path

import openpyxl
import polars as pl
import pytest

from etl_assets.core.errors import Failed, Held
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Payload
from etl_assets.destinations.files import workbook
from etl_assets.destinations.publisher import Publisher
from etl_assets_tests.destinations.sending import EVERY_TYPE, begin, begun, publish, receipt_for

SUFFIXES = ["parquet", "csv", "json", "jsonl", "xlsx"]
PIECES = [EVERY_TYPE.clear(), EVERY_TYPE.head(1), EVERY_TYPE.clear(), EVERY_TYPE.tail(-1)]
AS_JSON = {
    "text": '=1+"é"\r\n,x',
    "integer": 2**63 - 1,
    "decimal": Decimal("12345678901234567.89"),
    "float": Decimal("0.1"),
    "boolean": True,
    "date": "2026-01-31",
    "timestamp": "2026-01-31T01:02:03.000004+00:00",
    "json": {"a": [1, "x\ny"]},
}


def write(folder, suffix, frames, **payload):
    [written] = publish(folder, [{"destination": f"out/{{stem}}.{suffix}"}], Payload(iter(frames), **payload))
    return folder / f"out/jan.{suffix}", written.rows


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def cells(path):
    return [list(row) for row in openpyxl.load_workbook(path).active.iter_rows(values_only=True)]


@pytest.mark.parametrize("frames", [[EVERY_TYPE], PIECES])
def test_parquet_keeps_types_and_order(tmp_path, frames):
    path, rows = write(tmp_path, "parquet", frames)
    assert rows == 2
    assert pl.read_parquet(path).equals(EVERY_TYPE.drop("_line").cast({"json": pl.String}))


def test_csv_holds_values_unaltered(tmp_path):
    path, rows = write(tmp_path, "csv", PIECES)
    with path.open(newline="", encoding="utf-8") as lines:
        first, second = csv.DictReader(lines)
    assert rows == 2
    assert first == {name: str(value) for name, value in AS_JSON.items()} | {
        "boolean": "true",
        "json": '{"a":\n [1, "x\\ny"]}',
    }
    assert set(second.values()) == {""}


def test_a_null_in_the_only_column_is_not_an_empty_line(tmp_path):
    path, _ = write(tmp_path, "csv", [pl.DataFrame({"a": [None, 1]})])
    assert path.read_text() == 'a\n""\n1\n'


def test_json_and_json_lines_keep_every_digit(tmp_path):
    expected = [AS_JSON, dict.fromkeys(AS_JSON)]
    assert json.loads(write(tmp_path, "json", PIECES)[0].read_bytes(), parse_float=Decimal) == expected
    lines = write(tmp_path, "jsonl", PIECES)[0].read_bytes().splitlines()
    assert [json.loads(line, parse_float=Decimal) for line in lines] == expected


def test_a_document_holds_the_summary_and_its_sections(tmp_path):
    sections = {"some": [pl.DataFrame({"a": [1], "_line": [2]}), pl.DataFrame({"a": [2]})], "none": PIECES[:1]}
    path, rows = write(tmp_path, "json", [], sections=sections, summary={"ok": True, "counts": {"read": 2}})
    assert json.loads(path.read_text()) == {"ok": True, "counts": {"read": 2}, "some": [{"a": 1}, {"a": 2}], "none": []}
    assert rows == 2


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_odd_names_odd_types_and_no_rows(tmp_path, suffix):
    odd = pl.DataFrame({"*": [[1]], '^"a.*$': [dt.time(1)], "%s": [None], "d": [dt.timedelta(1)]})
    assert write(tmp_path, suffix, [odd, odd])[1] == 2
    assert write(tmp_path, suffix, [odd.clear()])[1] == 0


def test_a_workbook_holds_as_text_what_excel_would_alter(tmp_path):
    frame = pl.DataFrame(
        {
            "text": ["=1+1", "007", "<r>&</r>"],
            "id": [10**15 - 1, 10**15 + 1, None],
            "amount": [Decimal("-0.10"), Decimal("12345678901234.56"), Decimal("100000000000000.00")],
            "day": [dt.date(2026, 1, 31), dt.date(1900, 2, 28), None],
        }
    )
    path, _ = write(tmp_path, "xlsx", [frame])
    assert cells(path) == [
        ["text", "id", "amount", "day"],
        ["=1+1", 10**15 - 1, -0.1, dt.datetime(2026, 1, 31)],  # noqa: DTZ001
        ["007", "1000000000000001", "12345678901234.56", "1900-02-28"],
        ["<r>&</r>", None, 10**14, None],
    ]
    assert openpyxl.load_workbook(path).active["A2"].data_type == "s"


def test_a_workbook_refuses_what_it_cannot_hold(tmp_path, monkeypatch):
    with pytest.raises(Held, match=r'32,767 characters, and "note"'):
        write(tmp_path, "xlsx", [pl.DataFrame({"note": ["x" * 32_768]})])
    monkeypatch.setattr(workbook, "MAX_ROWS", 1)
    with pytest.raises(Held, match="at most 1 rows"):
        write(tmp_path, "xlsx", PIECES)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("error", [Held("late"), OSError("of the source"), KeyboardInterrupt()])
def test_an_error_of_the_rows_comes_out_unchanged_and_leaves_nothing(tmp_path, suffix, error):
    def rows():
        yield from PIECES
        raise error

    with pytest.raises(type(error)) as raised:
        write(tmp_path, suffix, rows())
    assert raised.value is error
    assert files_in(tmp_path) == ["scratch"]


def test_nothing_shows_before_the_commit(tmp_path):
    destination, receipt = parse_destination({"destination": "out/{batch}.csv"}), receipt_for()
    with begun(tmp_path, destination) as publisher:
        destination.stage(receipt, Payload(PIECES), publisher)
        assert not (tmp_path / "out").exists()
        assert not destination.holding("orders", "jan.csv", publisher)
        publisher.commit()
        assert destination.holding("orders", "jan.csv", publisher)
        begin(publisher, destination)
        destination.withdraw(receipt, publisher)
        assert files_in(tmp_path / "out") == ["jan.csv.csv"]
        publisher.commit()
    assert files_in(tmp_path / "out") == []


def test_a_file_carries_its_receipt(tmp_path):
    declared, arrived = {"destination": "out/{stem}/rows.csv"}, dt.datetime(2026, 1, 1, tzinfo=dt.UTC)
    publish(tmp_path, [declared], Payload(PIECES), batch="2026/feb.csv", pipeline="other", content="b")
    publish(tmp_path, [declared], Payload(PIECES), arrived=arrived, content="a")
    shutil.copytree(tmp_path / "out/jan", tmp_path / "out/copy")
    destination, publisher = parse_destination(declared), Publisher(tmp_path)
    assert destination.holding("orders", "jan.csv", publisher).receipt == receipt_for(arrived=arrived, content="a")
    assert destination.holding("orders", "2026/feb.csv", publisher).receipt.pipeline == "other"
    assert [receipt.batch for receipt in destination.receipts(publisher)] == ["jan.csv", "2026/feb.csv"]
    assert [receipt.batch for receipt in destination.receipts(publisher, content="b")] == ["2026/feb.csv"]


def test_a_file_without_room_for_a_receipt_is_written_without_one(tmp_path):
    declared = {"destination": "a.csv"}
    publish(tmp_path, [declared], Payload(PIECES))
    assert len(parse_destination(declared).receipts(Publisher(tmp_path))) == 1
    publish(tmp_path, [declared], Payload(PIECES), origin="x" * 70_000)
    assert parse_destination(declared).holding("orders", "jan.csv", Publisher(tmp_path)).receipt is None


def test_one_bad_target_stops_them_all(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(Failed, match=r"taken/a\.csv"):
        publish(tmp_path, [{"destination": "new/deep/a.csv"}, {"destination": "taken/a.csv"}], Payload(PIECES))
    assert not (tmp_path / "new").exists()


def test_results_have_ordinary_permissions(tmp_path):
    before = os.umask(0o027)
    try:
        path, _ = write(tmp_path, "parquet", PIECES)
    finally:
        os.umask(before)
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("batch", ["../x.csv", "/etc/x.csv", "a/../../x", "..", "...csv", "{stem}", "~/x"])
@pytest.mark.parametrize("template", ["{stem}/a.csv", "{batch}.csv", ".{stem}/a.csv"])
def test_a_batch_name_never_leads_out_of_the_folder(tmp_path, template, batch):
    assert tmp_path in Path(parse_destination({"destination": template}).label(tmp_path, batch)).parents
