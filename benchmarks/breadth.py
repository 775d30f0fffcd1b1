"""Every format, destination, mode and step, and awkward files, each beside the plain orders workload."""

import gzip
import sys
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import polars as pl

from benchmarks import orders
from benchmarks.measure import ETL_RUN, Entry, Settings, compare
from etl_assets_tests.postgres import PostgresServer

_FUNCTIONS = """
import polars as pl
from etl_assets.ops import Transformer

def in_pandas(frame):
    return frame.assign(email=frame["email"].str.lower())

def in_polars(frame: pl.DataFrame):
    return frame.with_columns(pl.col("email").str.to_lowercase())

class Lower(Transformer):
    def transform(self, item):
        return item | {"email": item["email"].lower()}
"""
_FOLDERS = count()


class Variants:
    """Each variant is a project of its own, with the same orders unless it writes others."""

    def __init__(self, settings: Settings, rows: int) -> None:
        self.settings = settings
        self.frame, self.total = orders.generate(rows)
        self.entries: list[Entry] = []
        self._plain = settings.scratch / f"plain{rows}.csv"
        self.frame.write_csv(self._plain)
        self.add("CSV to Parquet")

    def add(
        self, name: str, file: str = "orders.csv", write: Callable[[Path], object] | None = None, **changes: Any
    ) -> Entry:
        folder = self.settings.scratch / str(next(_FOLDERS))
        orders.declare(folder, **changes)
        (folder / "functions.py").write_text(_FUNCTIONS)
        (folder / "inbox").mkdir()
        (write or (lambda path: path.hardlink_to(self._plain)))(folder / "inbox" / file)
        entry = Entry(name, ETL_RUN, folder)
        if "load" not in changes:
            entry.is_right = lambda: orders.in_parquet(folder) == self.total
        self.entries.append(entry)
        return entry

    def rewritten(self, name: str, *columns: pl.Expr, encoding: str = "utf-8", csv: Any = None, **changes: Any) -> None:
        def write(path: Path) -> None:
            path.write_bytes(self.frame.with_columns(*columns).write_csv(**csv or {}).encode(encoding))

        self.add(name, write=write, **changes)

    def show(self, title: str) -> None:
        compare(f"{self.frame.height:,} rows: {title}", self.entries, min(self.settings.rounds, 3))


def _typed(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(pl.col("id", "quantity").cast(int), pl.col("amount").cast(float, strict=False))


def formats(settings: Settings) -> None:
    variants = Variants(settings, settings.rows)
    frame, typed = variants.frame, _typed(variants.frame)
    variants.add("JSON Lines", "orders.jsonl", typed.write_ndjson)
    variants.add("JSON list", "orders.json", typed.write_json)
    variants.add("Parquet", "orders.parquet", typed.write_parquet)
    variants.add(
        "gzipped CSV", "orders.csv.gz", lambda path: path.write_bytes(gzip.compress(frame.write_csv().encode(), 1))
    )
    variants.show("source formats")


def workbook(settings: Settings) -> None:
    code = "import python_calamine as c; c.load_workbook('inbox/orders.xlsx').get_sheet_by_index(0).to_python()"
    for rows in (settings.rows // 10, settings.rows // 2):
        variants = Variants(settings, rows)
        ours = variants.add("`etl run`", "orders.xlsx", _typed(variants.frame).write_excel)
        variants.entries = [Entry("python-calamine alone", (sys.executable, "-c", code), ours.folder), ours]
        variants.show("a workbook")


def awkward(settings: Settings) -> None:
    variants = Variants(settings, settings.rows // 2)
    amount, date = pl.col("amount"), pl.col("date")
    day_first = date.str.replace(r"(\d+)-(\d+)-(\d+)", "$3/$2/$1")
    variants.rewritten(
        "cp1252, CRLF", encoding="cp1252", csv={"line_terminator": "\r\n"}, extract={"encoding": "cp1252"}
    )
    variants.rewritten("every field quoted", csv={"quote_style": "always"})
    variants.rewritten(
        "semicolons, decimal commas, day first",
        amount.str.replace(".", ",", literal=True),
        day_first,
        csv={"separator": ";"},
        validate={"decimal_mark": ","},
        columns={"date": {"type": "date", "required": True, "format": "%d/%m/%Y"}},
    )
    variants.rewritten(
        "a currency sign", "£" + amount.alias("amount"), columns={"amount": {"type": "decimal", "unit": "£"}}
    )
    seconds = pl.from_epoch(pl.col("id").cast(int) * 37 + 1_700_000_000)
    variants.rewritten(
        "distinct ISO timestamps", seconds.dt.to_string("%FT%TZ").alias("at"), columns={"at": "timestamp"}
    )
    variants.rewritten(
        "distinct spelled timestamps", seconds.dt.to_string("%d %b %Y %T").alias("at"), columns={"at": "timestamp"}
    )
    variants.rewritten("300 characters with line breaks", pl.lit('a line, with "quotes"\n' * 14).alias("note"))
    variants.show("awkward files")

    variants = Variants(settings, settings.rows // 20)
    more = {f"c{at}": ("quantity", "zip", "name")[at % 3] for at in range(290)}
    types = {name: "integer" if source == "quantity" else "text" for name, source in more.items()}
    variants.rewritten(
        "300 columns: 30 times the cells", *(pl.col(old).alias(new) for new, old in more.items()), columns=types
    )
    variants.show("a wide file")


def steps(settings: Settings) -> None:
    variants = Variants(settings, settings.rows // 2)
    table = settings.scratch / "people.csv"
    pl.select(key=pl.int_range(10**6).shuffle(1)).with_columns(label=pl.format("label {}", "key")).write_csv(table)
    variants.add(
        "`unique` id and a rule",
        columns={"id": {"type": "integer", "unique": True}},
        validate={"rules": {"r": "amount < 1e5"}},
    )
    variants.add(
        "`matches`, `min`, `one_of`",
        columns={
            "email": {"required": True, "matches": ".+@.+"},
            "quantity": {"type": "integer", "min": 0},
            "region": {"one_of": ["US", "UK", "DE", "JP"]},
        },
    )
    variants.add("`other_columns: keep`", validate={"other_columns": "keep"})
    for name, transform in {
        "`derive`, `round`, `filter`": [
            {"derive": {"unit": "amount / quantity"}},
            {"round": {"unit": 2}},
            {"filter": "id > 0"},
        ],
        "`upper`, `replace`, `rename`, `drop`": [
            {"upper": "name"},
            {"replace": {"region": {"JP": "US"}}},
            {"rename": {"zip": "code"}},
            {"drop": "note"},
        ],
        "`dedupe`": [{"dedupe": ["id", "email"]}],
        "`sort`": [{"sort": "email"}],
        "`fill_down`": [{"fill_down": "category"}],
        "a Python function per value": [{"python": {"email": "str.lower"}}],
        "a function of a Polars frame": [{"python": "functions:in_polars"}],
        "a function of a pandas frame": [{"python": "functions:in_pandas"}],
        "an item node": [{"node": "functions:Lower"}],
    }.items():
        variants.add(name, transform=transform)
    lookup = {"lookup": {"key": "id", "input": "people", "match": "key", "take": "label"}}
    variants.add("a million-row lookup table", enrich=[lookup], inputs={"people": str(table)})
    nested = variants.frame.with_columns(items=pl.concat_list(pl.struct(sku="zip", n="quantity")))
    explode = {"explode": {"column": "items", "columns": {"sku": "text", "n": "integer"}}}
    variants.add(
        "JSON Lines with `explode`", "orders.jsonl", nested.write_ndjson, columns={"items": "json"}, transform=[explode]
    )
    variants.show("steps")


def destinations(settings: Settings) -> None:
    variants = Variants(settings, settings.rows // 4)
    totals = {"aggregate": {"by": "region", "columns": {"amount": "sum(amount)"}}}
    for suffix in ("csv", "json", "jsonl"):
        variants.add(f".{suffix}", load=f"out/{{stem}}.{suffix}")
    variants.add("`aggregate` to .csv", load={"destination": "out/{stem}.csv", "preprocess": [totals]})
    modes = {"batch": {}, "upsert": {"key": "id", "newest_by": "date"}, "snapshot": {"newest_by": "_batch"}}
    with PostgresServer(durable=True) as server:
        for mode, keys in modes.items():
            table = {"table": "orders", "mode": mode, **keys}
            variants.add(f"SQLite, {mode}", load={"destination": "sqlite:///out/w.db", **table})
            entry = variants.add(f"Postgres, {mode}", load={"destination": "${WAREHOUSE}", **table})
            entry.before = lambda entry=entry: setattr(entry, "env", {"WAREHOUSE": server.new_database()})
            entry.is_right = lambda entry=entry: orders.in_postgres(entry.env["WAREHOUSE"]) == variants.total
        variants.show("destinations")
    variants = Variants(settings, settings.rows // 40)
    variants.add(".xlsx", load="out/{stem}.xlsx")
    variants.show("to a workbook")
