import datetime as dt
import json
from decimal import Decimal

import pytest

from etl_assets import Feed, PipelineError
from etl_assets.engine import references
from etl_assets_tests.destinations.warehouse import Warehouse, warehouse_in
from etl_assets_tests.project import rejects

REFERS = "id: {type: integer, references: c.id}"


@pytest.fixture(params=["sqlite", "postgres", "duckdb"])
def database(request, tmp_path):
    found = warehouse_in(tmp_path, request.param, request)
    found.sql("create table c (id integer, name text, price decimal(12, 3), since date)")
    found.sql("insert into c values (1, 'O''Hara', 0.125, '2026-01-31'), (3, null, 123456789.001, null)")
    return found


def declare(project, url, columns=REFERS, query="select * from c; -- all", keys=None, **sections):
    source = {"source": url, "query": query} | (keys or {})
    sections = {"load": json.dumps({"destination": url, "table": "t"})} | sections
    return project.declare(columns, more=f"inputs: {json.dumps({'c': source})}", **sections)


@pytest.mark.parametrize("keys", [{}, {"columns": {"id": "integer"}}], ids=["plain", "declared"])
def test_references_to_the_database_that_is_loaded(project, database, keys):
    declare(project, database.url, keys=keys)
    assert rejects(project.load("id\n1\n2\n")) == [("3", "id", "references")]
    database.sql("insert into c (id) values (9)")
    assert project.run(stale=True)[0].status == "unchanged"
    database.sql("update c set id = 2 where id = 1")
    feed = Feed(project.file)
    assert ([one.state for one in feed.status()], feed.rows(["a.csv"])["id"].to_list()) == (["loaded"], [1])
    assert (project.run(stale=True)[0].status, database.rows("id")) == ("loaded", [(2,)])


@pytest.mark.parametrize("small", [0, 10])
def test_text_is_compared_exactly_in_a_batch_of_any_size(project, database, monkeypatch, small):
    monkeypatch.setattr(references, "_SMALL_BATCH", small)
    declare(project, database.url, "name: {references: c.name}, id: {references: c.id}")
    result = project.load("name,id\nO'Hara,1\no'hara,3\n,03\n'); drop table c; --,x\n")
    assert rejects(result, "line", "column") == [("3", "name"), ("4", "id"), ("5", "name"), ("5", "id")]


def test_a_small_batch_does_not_read_other_rows(project):
    project.execute("create table c (id integer); insert into c values (1), ('no integer')")
    assert declare(project, "sqlite:///w.db").load("id\n1\n").counts.loaded == 1


def test_lookups_and_sections_get_exact_types(project, database):
    lookup = "{lookup: {input: c, key: id, take: [price, since]}}"
    document = "{destination: 'out/{stem}.json', sections: {customers: {input: c}}}"
    declare(project, database.url, "id: integer", enrich=lookup, load=document).load("id\n1\n3\n")
    assert Feed(project.file).rows(["a.csv"])[["price", "since"]].rows() == [
        (Decimal("0.125"), dt.date(2026, 1, 31)),
        (Decimal("123456789.001"), None),
    ]
    assert [row["name"] for row in json.loads((project.folder / "out/a.json").read_text())["customers"]] == [
        "O'Hara",
        None,
    ]
    assert project.run(stale=True)[0].status == "unchanged"
    database.sql("update c set price = 1")
    assert project.run(stale=True)[0].status == "loaded"


def test_a_query_cannot_write(project, database):
    for query in (
        "delete from c returning id",
        "select id from c; delete from c",
        "select id from c) as a; commit; delete from c; select * from (select id from c",
        "with gone as (delete from c returning id) select id from gone",
    ):
        result = declare(project, database.url, query=query).load("id\n1\n")
        assert (result.status, result.message[:26]) == ("failed", "inputs.c: the query failed")
        assert database.rows("id", "c") == [(1,), (3,)]


def test_duckdb_says_that_a_function_tried_to_write(project, request):
    database = warehouse_in(project.folder, "duckdb", request)
    database.sql("create sequence s")
    assert "tries to write" in declare(project, database.url, query="select nextval('s') id").load("id\n1\n").message


def test_an_input_that_does_not_fit_leaves_the_database_free(project, database):
    declare(project, database.url, "id: {type: date, references: c.id}")
    assert "cannot be compared" in project.load("id\n2026-01-01\n").message
    declare(project, database.url, keys={"columns": {"id": {"type": "integer", "max": 2}}})
    assert project.load("id\n1\n").message.startswith("inputs.c: the query, line 2, id: max")
    assert declare(project, database.url).load("id\n1\n").status == "loaded"


def test_what_only_a_server_has(project, postgres_server, postgres_url):
    server = Warehouse(project.folder, postgres_url)
    server.sql("""create table c as select 1 as id, 1.10::numeric as n, 'a'::char(3) as code, array[1.5] as list;
        create function f() returns int language sql as 'delete from c returning id'""")
    lookup = "{lookup: {input: c, key: id, take: [n, code, list]}}"
    declare(project, postgres_url, f"{REFERS}, c: {{references: c.code}}", enrich=lookup).load("id,c\n1,a\n")
    assert server.rows("n::text, code, list") == [("1.10", "a", "{1.5}")]
    assert declare(project, postgres_url).load("id\n1\n2\n").counts.loaded == 1
    for query in ("select f() as id", "select id from c) as a; commit; delete from c; select * from (select id from c"):
        assert declare(project, postgres_url, query=query).load("id\n1\n", "b.csv").status == "failed"
    assert server.rows("id", "c") == [(1,)]
    wrong = postgres_url.replace(postgres_server.password, "hunter2x")
    result = declare(project, wrong, load="'out/{stem}.csv'").load("id\n1\n", "b.csv")
    assert ("authentication failed" in result.message, "hunter2x" in result.message) == (True, False)


def test_a_missing_file_is_not_made(project):
    result = declare(project, "sqlite:///no.db", load="'out/{stem}.csv'").load("id\n1\n")
    assert ("no such file" in result.message, (project.folder / "no.db").exists()) == (True, False)


@pytest.mark.parametrize(
    ("url", "keys", "cause"),
    [
        ("sqlite:///w.db", {"query": None}, 'needs a "query"'),
        ("c.csv", {}, '"query" needs a "source"'),
        ("sqlite:///w.db", {"delimiter": ";"}, "is for files"),
        ("postgresql://me:hunter/2x@127.0.0.1/db", {}, "write / as %2F"),
    ],
)
def test_a_wrong_declaration_is_refused(project, url, keys, cause):
    with pytest.raises(PipelineError, match=cause) as raised:
        declare(project, url, keys=keys, load="'out/{stem}.csv'").run()
    assert "hunter" not in str(raised.value)
