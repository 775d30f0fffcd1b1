import functools
import gzip
import hashlib
import io
import random
import zipfile

import polars as pl
import pytest
from pydantic import ValidationError

from etl_assets.core.errors import Held
from etl_assets.formats.reading import Reading
from etl_assets_tests.formats.test_parquet import parquet
from etl_assets_tests.formats.test_workbook import workbook

CSV = b"id,v\n1,a\n"


def zipped(members):
    with zipfile.ZipFile(out := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return out.getvalue()


@pytest.mark.parametrize("suffix", ["csv", "json", "jsonl", "parquet", "xlsx"])
def test_an_archive_around_any_format(read, suffix):
    content = {
        "csv": CSV,
        "json": b'[{"id":1,"v":"a"}]',
        "jsonl": b'{"id":1,"v":"a"}',
        "parquet": parquet(pl.DataFrame({"id": [1], "v": ["a"]})),
        "xlsx": workbook(data=[["id", "v"], [1, "a"]]),
    }[suffix]
    from_a_mac = zipped({"in/": "", f"in/a.{suffix}": content, "__MACOSX/in/._a": "x", "in/.DS_Store": "x"})
    assert read(gzip.compress(content), name=f"a.{suffix}.GZ").rows[0][1:] == ("1", "a")
    assert read(from_a_mac, name="a.zip").rows[0][1:] == ("1", "a")


@pytest.mark.parametrize(
    ("content", "name", "says"),
    [
        (gzip.compress(CSV)[:-6], "a.csv.gz", "cut off"),
        (gzip.compress(b""), "a.csv.gz", "empty"),
        (zipped({"a.csv": CSV})[:-30], "a.zip", "cut off"),
        (zipped({"a.csv": CSV, "b.csv": CSV}), "a.zip", r"2 files \(a.csv, b.csv\)"),
        (zipped({}), "a.zip", "empty"),
        (zipped({"a.csv": CSV}), "a.xlsx", "not an .xlsx workbook"),
        (gzip.compress(CSV * 10_000), "a.csv.gz", 'raise "unpacked_size"'),
        (zipped({"a.csv": CSV * 10_000}), "a.zip", 'raise "unpacked_size"'),
        (CSV, "a.dat", '"format"'),
        (CSV, "a.xlsx", "not a workbook"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "a.xls", "cut off"),
        (b"\x09\x00\x04\x00\x02\x00", "a.xls", "cut off"),
        (b"<table><tr><td>id", "a.xls", "web page"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "a.xlsx", "old .xls"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_their_cause(read, content, name, says):
    with pytest.raises(Held, match=says):
        read(content, name=name, limits={"unpacked_size": 50_000})


@pytest.mark.parametrize("content", [b"id\tv\n1\ta\n", workbook(data=[["id", "v"], [1, "a"]])], ids=["text", "xlsx"])
def test_a_file_named_xls_is_read_as_what_it_is(read, content):
    assert read(content, name="a.XLS").rows == [(2, "1", "a")]
    assert read(zipped({"a.xls": content}), name="b.zip").rows == [(2, "1", "a")]


def test_keys_are_checked_before_any_file_is_read():
    assert Reading(delimiter="tab").delimiter == Reading(delimiter="\\t").delimiter == "\t"
    assert Reading(encoding="Windows-1252").encoding == "cp1252"
    for keys in ({"delimiter": ""}, {"delimiter": '"'}, {"encoding": "ansi-ish"}, {"encoding": "zlib"}):
        with pytest.raises(ValidationError, match=next(iter(keys))):
            Reading(**keys)


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (gzip.compress(zipped({"a.csv": CSV})), "a.zip.gz"),
        (zipped({"a.csv.GZ": gzip.compress(CSV)}), "a.zip"),
        (zipped({"b.zip": zipped({"a.csv": CSV})}), "a.zip"),
        (gzip.compress(gzip.compress(CSV)), "a.csv.gz"),
    ],
    ids=["zip in gzip", "gzip in zip", "zip in zip", "gzip twice"],
)
def test_layers_come_in_any_order(read, content, name):
    outcome = read(content, name=name)
    assert (outcome.rows, outcome.info.content) == ([(2, "1", "a")], hashlib.sha256(CSV).hexdigest())


@pytest.mark.parametrize(
    ("content", "name", "says"),
    [
        (zipped({"a.csv.gz": gzip.compress(CSV * 10_000)}), "a.zip", "unpacked_size"),
        (
            gzip.compress(zipped({"a.csv": CSV, ".hidden": random.Random(1).randbytes(60_000)})),
            "a.zip.gz",
            "unpacked_size",
        ),
        (gzip.compress(gzip.compress(CSV) + bytes(60_000)), "a.csv.gz.gz", "unpacked_size"),
        (functools.reduce(lambda inner, _: gzip.compress(inner), range(6), CSV), "a.csv.gz", "more than 5 times"),
        (zipped({"a.csv.gz": gzip.compress(CSV)[:-6]}), "a.zip", "cut off"),
        (gzip.compress(zipped({"a.csv": CSV}))[:-6], "a.zip.gz", "cut off"),
    ],
    ids=["large inside", "large zip between", "large gzip between", "deep", "cut inside", "cut outside"],
)
def test_limits_and_damage_count_in_every_layer(read, content, name, says):
    with pytest.raises(Held, match=says):
        read(content, name=name, limits={"unpacked_size": 50_000})
