import datetime as dt
from decimal import Decimal

import polars as pl
import pytest

from etl_assets.core.errors import Failed
from etl_assets.destinations.contract import Payload
from etl_assets_tests.destinations.sending import EVERY_TYPE, publish
from etl_assets_tests.destinations.warehouse import BATCH, SNAPSHOT, UPSERT

NOON = dt.datetime(2026, 1, 31, 12, 0, 0, 500, dt.UTC)


def test_postgres_holds_every_type(postgres):
    postgres.load("a", EVERY_TYPE)
    first, second = postgres.sql("select * from t order by _line")
    assert first == (*EVERY_TYPE.row(0)[:7], {"a": [1, "x\ny"]}, "orders", "a", 2)
    assert second == (*[None] * 8, "orders", "a", 4)


def test_sqlite_holds_every_type(sqlite):
    sqlite.load("a", EVERY_TYPE)
    assert sqlite.sql("select * from t")[0][1:8] == (
        *(2**63 - 1, "12345678901234567.89", 0.1, 1),
        *("2026-01-31", "2026-01-31T01:02:03.000004+00:00", '{"a":\n [1, "x\\ny"]}'),
    )


@pytest.mark.parametrize("keys", [BATCH, UPSERT | {"key": ['a"%s', "*"]}, SNAPSHOT])
def test_odd_names_stay_names(database, keys):
    keys = keys | {"table": "x'; \"%" + "é" * 28}
    frame = pl.DataFrame({'a"%s': [1], "*": ["'\\"], "^b.*$": [dt.time(1)], "rowid": [7], "place": [b"1"]})
    for batch in ("1'\\%s?", "2"):
        database.load(batch, frame, keys, pipeline="it's")
    database.withdraw("2", keys, pipeline="it's")
    [row] = database.sql('select * from "' + keys["table"].replace('"', '""') + '"')
    assert (*row[:4], *row[5:]) == (1, "'\\", "01:00:00", 7, "it's", "1'\\%s?", 2)


def test_a_schema_is_made_and_keeps_the_bookkeeping(postgres):
    postgres.load("a", [(1, "a")], {"table": "Sales.t"})
    assert postgres.rows(table='"Sales".t') == [(1, "a")]
    assert postgres.sql("select tablename from pg_tables where schemaname = 'public'") == []


def test_rows_without_lines_load(anywhere):
    publish(anywhere.folder, [anywhere.declared(UPSERT)], Payload([pl.DataFrame({"id": [1], "none": [None]})]))
    assert anywhere.rows("*") == [(1, "orders", "jan.csv", None)]


def test_a_new_column_is_added_and_views_survive(database):
    database.load("a", [(1, "a")], UPSERT)
    database.sql("create view mine as select id, v from t")
    database.load("b", pl.DataFrame({"id": [1], "extra": [5]}), UPSERT)
    assert database.rows("id, v, extra") == [(1, None, 5)]
    database.withdraw("b", UPSERT)
    assert (database.rows("extra"), database.rows(table="mine")) == ([(None,)], [(1, "a")])


def test_another_type_is_refused(anywhere):
    anywhere.load("a", [(1, "a")])
    with pytest.raises(Failed, match=r'column "id" is \w+, and the pipeline\'s is text'):
        anywhere.load("b", pl.DataFrame({"id": ["007"]}))


@pytest.mark.parametrize("keys", [BATCH, UPSERT, SNAPSHOT])
def test_a_table_of_the_user_s_own_takes_rows(postgres, keys):
    postgres.sql("""create table t (own serial primary key, made date not null default now(), id int4 unique,
        v varchar(3), amount numeric(5,1), at timestamp, ratio real)""")
    frame = pl.DataFrame({"id": [1], "V": ["abc"], "amount": [Decimal("1.50")], "at": [NOON], "ratio": [0.1]})
    postgres.load("a", frame, keys)
    postgres.load("a", frame, keys, hash="v2")
    assert postgres.rows("id, v, amount, at, ratio") == [(1, "abc", Decimal("1.5"), NOON.replace(tzinfo=None), 0.1)]
    assert postgres.rows("own") == [(1,)]


@pytest.mark.parametrize(
    ("kind", "good", "bad"),
    [
        ("int4", 1, 2**31 + 777),
        ("varchar(3)", "abc", "abc777"),
        ("varchar(3)", "abc", "abc "),
        ("numeric(5,1)", Decimal("1.500"), Decimal("1.777")),
        ("numeric(5,1)", Decimal("1.0"), Decimal("77777.0")),
        ("real", 0.5, 0.777777777777),
        ("float8", 2**53, 2**53 + 1),
        ("timestamp(0)", NOON.replace(microsecond=0), NOON),
        ("uuid", "A0EEBC99-9C0B-4EF8-BB6D-6BB9BD380A11", "777"),
        ("text", "a", "777\0"),
        ("jsonb", b"1", b'"777\\u0000"'),
    ],
)
@pytest.mark.parametrize("keys", [BATCH, UPSERT])
def test_postgres_never_rounds_or_cuts(postgres, keys, kind, good, bad):
    postgres.sql(f"create table t (v {kind})")
    with pytest.raises(Failed, match="refuses line 5") as raised:
        postgres.load("a", pl.DataFrame({"id": range(5), "v": [good, good, good, bad, good]}), keys)
    assert "777" not in str(raised.value).partition("(table t)")[2]
    assert postgres.sql("select * from t") == []


def test_sqlite_never_rounds(sqlite):
    sqlite.sql("create table T (Amount decimal(20, 2))")
    sqlite.load("a", pl.DataFrame({"amount": [Decimal("1.10")]}))
    with pytest.raises(Failed, match="refuses line 3"):
        sqlite.load("b", pl.DataFrame({"amount": [Decimal("1.10"), Decimal("12345678901234567.89")]}))
    assert sqlite.rows("amount") == [(1.1,)]


@pytest.mark.parametrize("keys", [BATCH, UPSERT, SNAPSHOT])
@pytest.mark.parametrize(("constraint", "bad"), [("check (v <> 'hush')", "hush"), ("not null", None), ("unique", "3")])
def test_a_constraint_names_the_line_and_no_value(warehouse, keys, constraint, bad):
    warehouse.sql(f"create table t (id integer, v text {constraint})")
    warehouse.load("a", [(0, "kept")], keys)
    with pytest.raises(Failed, match="refuses line 39 of b") as raised:
        warehouse.load("b", [(n, bad if n == 37 else str(n)) for n in range(100)], keys)
    assert "hush" not in str(raised.value)
    assert warehouse.rows() == [(0, "kept")]


def test_a_user_who_does_not_own_the_table_can_load_it(postgres, postgres_server):
    postgres.sql("""create table t (id bigint, v text, _pipeline text, _batch text, _line bigint);
        create role loader login password 'for tests'; grant select, insert, update, delete on t to loader;
        grant create on schema public to loader""")
    postgres.url = postgres.url.replace(f"etl:{postgres_server.password}", "loader:for%20tests")
    for batch in "ab":
        postgres.load(batch, [(1, batch)], UPSERT)
    assert postgres.rows() == [(1, "b")]
