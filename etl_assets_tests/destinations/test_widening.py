"""A column grows with the pipeline's type where no value can change, and gets the pipeline's description."""

import json
from decimal import Decimal

import polars as pl
import pytest

from etl_assets.core.errors import Failed
from etl_assets_tests.destinations.warehouse import UPSERT, every_mode


def amounts(value, key=1):
    return pl.DataFrame({"id": [key], "day": 1, "amount": [value]})


def shown(table):
    return [Decimal(value) for (value,) in table.sql("select amount from t order by id")]


@every_mode
def test_an_integer_becomes_a_decimal_and_that_gets_more_places(database, keys):
    for batch, value in {"a": 7, "b": Decimal("1.25"), "c": Decimal("1.2345"), "d": Decimal("0.5")}.items():
        database.load(batch, amounts(value), keys)
    for batch in "db":
        database.withdraw(batch, keys)
    assert Decimal("1.2345") in shown(database)
    database.withdraw("c", keys)
    assert shown(database) == [7]


def test_more_places_start_no_new_version(database):
    keys = {"mode": "history", "key": "id", "newest_by": "day"}
    database.load("a", amounts(Decimal("1.5")), keys)
    assert database.load("b", amounts(Decimal("1.500")).with_columns(day=2), keys).unchanged == 1


def test_a_table_of_the_user_s_own_is_left_as_it_is(database):
    database.sql(f"create table t (amount {'integer' if database.is_sqlite else 'bigint'})")
    database.load("a", amounts(7))
    with pytest.raises(Failed, match="the pipeline's is decimal"):
        database.load("b", amounts(Decimal("1.5")))


def test_under_a_view_the_values_have_to_fit(postgres):
    postgres.load("a", amounts(Decimal("1.25")))
    postgres.sql("create view mine as select amount from t")
    postgres.load("b", amounts(Decimal("2.500"), 2))
    with pytest.raises(Failed, match="refuses line 2 of c"):
        postgres.load("c", amounts(Decimal("2.555"), 3))
    assert shown(postgres) == [Decimal("1.25"), Decimal("2.5")]


def test_a_column_is_not_widened_past_a_value_in_it(database):
    huge = Decimal("9" * 36 + ".25")
    database.load("a", amounts(huge))
    database.load("b", amounts(Decimal("2.500"), 2))
    assert shown(database) == [huge, Decimal("2.5")]


def test_a_lake_takes_what_fits_and_refuses_the_rest(lake):
    lake.load("a", amounts(Decimal("1.25")), UPSERT)
    lake.load("b", amounts(Decimal("2.500"), 2), UPSERT)
    lake.load("c", amounts(3, 3), UPSERT)
    for batch in "0d":  # The first would be outranked.
        with pytest.raises(Failed, match=f'refuses line 2 of {batch}: "amount" does not fit'):
            lake.load(batch, amounts(Decimal("2.555")), UPSERT)
    assert shown(lake) == [Decimal("1.25"), Decimal("2.5"), 3]


def comment(table):
    if table.kind == "delta":
        return table.open().schema().fields[0].metadata["comment"]
    if table.kind == "iceberg":
        return table.open().schema().fields[0].doc
    listed = {"postgres": "col_description('t'::regclass, 1)", "duckdb": "max(comment) from duckdb_columns()"}
    return table.sql(f"select {listed[table.kind]}")[0][0]


def test_a_description_is_the_column_s_comment(project, anywhere):
    for number, text in enumerate(["The order's number.", "100% ours"]):
        columns = f"id: {{type: integer, description: {json.dumps(text)}}}"
        project.declare(columns, transform="{rename: {id: order}}", load=json.dumps(anywhere.declared()))
        assert project.load(f"id\n{number}\n", f"{number}.csv").ok
        assert anywhere.is_sqlite or comment(anywhere) == text
