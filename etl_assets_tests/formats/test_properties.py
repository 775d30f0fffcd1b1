"""Whatever Python's csv and json modules write reads back, and no damage makes a record vanish."""

import csv
import gzip
import io
import json
import os
import random
import re

import pytest

from etl_assets.core.errors import Held

SEEDS = range(int(os.environ.get("ETL_TEST_SEEDS", "60")))
PIECES = [*"ab1 ,;|\t\"'\\{}[]:é€😀", "\n", "\r\n", "\r", '""', '","', "x^", ', "', "null", "NaN"]


def text(rng):
    return "".join(rng.choices(PIECES, k=rng.choice([0, 1, 1, 2, 5])))


def chunk_size(rng):
    return rng.choice([7, 50, 300, 2**20])


def written_csv(rng, rows):
    """The file, and the line on which each row starts."""
    dialect = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}
    end, content, lines = rng.choice(["\n", "\r\n", "\r"]), "", []
    for row in rows:
        out = io.StringIO()
        csv.writer(out, **dialect).writerow(row)
        content += end * rng.choice([0, 0, 0, 1])
        lines.append(len(re.findall("\r\n?|\n", content)) + 1)
        content += out.getvalue().removesuffix("\r\n") + end
    return content.removesuffix(rng.choice(["", end])), lines


@pytest.mark.parametrize("seed", SEEDS)
def test_csv_reads_back(read, seed):
    rng = random.Random(seed)
    names = [f"c{at}" for at in range(rng.randint(1, 5))]
    rows = [[text(rng) for _ in names] for _ in range(rng.randint(0, 25))]
    content, lines = written_csv(rng, [names, *rows])
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"])
    given = {"delimiter": csv_delimiter(content, rows)} if len(names) == 1 else {}
    given |= {"encoding": encoding, "chunk_bytes": chunk_size(rng)}
    result = read(content.encode(encoding), " ".join(names), **given)
    if result.faults["record"].str.contains(r'(?:^|[,;\t|]) *" *(?:$|[,;\t|])').any():
        # By chance, a value's quotes stand like ditto marks.
        result = read(content.encode(encoding), " ".join(names), quote='"', **given)
    assert result.rows == [(line, *row) for line, row in zip(lines[1:], rows, strict=True) if "".join(row).strip()]
    assert result.rejects == []


def csv_delimiter(content, rows):
    """One column does not show its delimiter: any under which Python reads the same rows will do."""
    expected = [["c0"], *rows]
    return next(
        each for each in ",;\t|" if list(filter(None, csv.reader(io.StringIO(content, ""), delimiter=each))) == expected
    )


def json_value(rng, depth=0):
    kind = rng.randrange(8 if depth < 3 else 5)
    if kind < 5:
        return [text(rng), text(rng), rng.randint(-(10**25), 10**25), rng.random() * 10 ** rng.randint(-9, 20), None][
            kind
        ]
    if kind == 5:
        return rng.random() < 0.5
    items = [json_value(rng, depth + 1) for _ in range(rng.randint(0, 3))]
    return items if kind == 6 else {text(rng): item for item in items}


def written_json(rng, records):
    """The file, and how to read it."""
    style = {"ensure_ascii": rng.random() < 0.5, "separators": rng.choice([(",", ":"), (", ", ": "), (" , ", " : ")])}
    shape = rng.choice(["lines", "list", "envelope"])
    if shape == "lines":
        return "".join(json.dumps(each, **style) + rng.choice(["\n", "\r\n"]) for each in records), {"name": "a.jsonl"}
    style["indent"] = rng.choice([None, 2, "\t"])
    if shape == "list":
        return json.dumps(records, **style), {"name": "a.json"}
    envelope = {"before": json_value(rng), "in": {"x": json_value(rng), "items": records}, "after": json_value(rng)}
    return json.dumps(envelope, **style), {"name": "a.json", "records": "in.items"}


@pytest.mark.parametrize("seed", SEEDS)
def test_json_reads_back(read, seed):
    rng = random.Random(seed)
    keys, depth = ["t", "j", "k", f"k{text(rng)}k", f"{text(rng)}o{text(rng)}"], rng.choice([0, 3])
    chosen = (keys if rng.random() < 0.7 else rng.sample(keys, rng.randint(0, 5)) for _ in range(rng.randint(1, 15)))
    records = [{key: text(rng) if key == "t" else json_value(rng, depth) for key in each} for each in chosen]
    content, how = written_json(rng, records)
    result = read(content, {"t": "text", "j": "json"}, keep=True, chunk_bytes=chunk_size(rng), **how)
    assert result.frame["_line"].to_list() == list(range(1, len(records) + 1))
    assert result.frame["t"].to_list() == [record.get("t") for record in records]
    for key in {key for record in records for key in record} - {"t"}:
        assert [value and json.loads(value) for value in result.frame[key]] == [each.get(key) for each in records]
    assert list(map(json.loads, result.records)) == records


def damaged(rng, data):
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        inserted = rng.choice([b"", b"", b'"', b'"', b",", b"\n", b"\r", b"\0", b"\xff", b"{", b"]", b"\\"])
        data = data[:at] + inserted + data[at + rng.choice([0, 0, 1, 1, 3, 10**6]) :]
    return data


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_csv_accounts_for_every_line_or_is_held(read, seed):
    rng = random.Random(seed)
    body = damaged(rng, "".join(f'{at},"a, b",c{at}\n' for at in range(12)).encode())
    try:
        result = read(b"id,v,w\n" + body, {"id": "integer", "v": "text", "w": "text"}, chunk_bytes=chunk_size(rng))
    except Held:
        return
    found = sorted(
        [*zip(result.frame["_line"], result.records, strict=True), *result.faults.select("line", "record").rows()]
    )
    covered = [(first + at, part) for first, record in found for at, part in enumerate(re.split("\r\n?|\n", record))]
    lines = enumerate(re.split("\r\n?|\n", body.decode()), 2)
    assert [each for each in covered if each[1].strip(', "')] == [each for each in lines if each[1].strip(', "')]


@pytest.mark.parametrize("seed", SEEDS)
def test_damaged_json_agrees_with_python_or_is_held(read, seed):
    rng = random.Random(seed)
    content, how = written_json(rng, [{"id": at, "v": text(rng), "n": json_value(rng, 2)} for at in range(8)])
    data = damaged(rng, content.encode())
    try:
        result = read(data, chunk_bytes=chunk_size(rng), **how)
    except Held:
        return
    counted = len(result.rows) + len(result.rejects)
    if how["name"] == "a.jsonl":
        assert counted == sum(bool(line.strip(b" \t")) for line in data.splitlines())
    elif "records" not in how:
        assert counted == len(json.loads(data))
    for (_, _, value), record in zip(result.rows, map(json.loads, result.records), strict=True):
        assert not isinstance(record.get("v"), str) or value == record["v"]


@pytest.mark.parametrize("seed", SEEDS[:20])
def test_damaged_gzip_is_whole_or_held(read, seed):
    whole = gzip.compress(b"id,v\n" + b"1,a\n" * 50, mtime=0)
    try:
        result = read(damaged(random.Random(seed), whole), name="a.csv.gz")
    except Held:
        return
    assert result.rows == [(line, "1", "a") for line in range(2, 52)]
