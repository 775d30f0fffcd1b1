"""With `keep_empty`, empty text and null stay apart from the file to the destination."""

import json

import polars as pl
import pytest

from etl_assets.core.errors import PipelineError
from etl_assets_tests.formats.test_parquet import parquet

RECORDS = [{"id": 1, "v": ""}, {"id": 2, "v": None}, {"id": 3, "v": " a "}]
CSV = 'id,v\n1,""\n2,\n3, a \n'


def values(project, content, name, keys, extract=""):
    project.write(
        "p.yaml",
        f"extract: {{source: 'inbox/*', {extract}}}\nvalidate: {{columns: {{id: integer, v: {{{keys}}}}}}}\n"
        "load: [{destination: 'out/{stem}.parquet'}, {destination: 'out/{stem}.csv'}]\n",
    )
    project.load(content, name)
    return pl.read_parquet(project.folder / "out/a.parquet")["v"].to_list()


@pytest.mark.parametrize(
    ("name", "content", "extract"),
    [
        ("a.csv", CSV, ""),
        ("a.csv", CSV.replace("\n", "\r\n"), ""),
        ("a.csv", CSV.replace('""', ' "" ').replace("2,", ' "2",'), ""),
        ("a.csv", CSV.replace(",", "¦"), "delimiter: ¦"),
        ("a.csv", CSV.replace(",", "||"), "delimiter: '||'"),
        ("a.csv", CSV.replace("2,", "2"), "short_rows: pad"),
        ("a.json", json.dumps(RECORDS), ""),
        ("a.jsonl", "\n".join(map(json.dumps, RECORDS)).replace(', "v": null', ""), ""),
        ("a.parquet", parquet(pl.DataFrame(RECORDS)), ""),
    ],
    ids=range(9),
)
def test_empty_text_stays_apart_from_null(project, name, content, extract):
    assert values(project, content, name, "keep_empty: true", extract) == ["", None, "a"]
    assert (project.folder / "out/a.csv").read_text("utf-8-sig").splitlines()[1:3] == ['1,""', "2,"]


def test_a_default_fills_only_the_null(project):
    assert values(project, CSV, "a.csv", "keep_empty: true, default: x, required: true") == ["", "x", "a"]


def test_without_the_key_both_are_null(project):
    assert values(project, CSV, "a.csv", "type: text") == [None, None, "a"]


def test_the_key_is_for_text(project):
    with pytest.raises(PipelineError, match='"keep_empty" is for text'):
        project.declare("id: {type: integer, keep_empty: true}").run()
