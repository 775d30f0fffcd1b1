"""A large new batch goes into a database's transaction while it is read, and the gate holds it all the same."""

import gzip
import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

import etl_assets
from etl_assets.engine import head_start
from etl_assets.formats import reader
from etl_assets_tests.destinations.warehouse import UPSERT, warehouse_in

ROWS = 60_000
TRAILER = {
    "extract": "control: {tail: {matches: '^T,(?P<rows>\\d+)', columns: {rows: integer}}}",
    "validate": "totals: {all_there: count(*) = tail.rows}",
}


@pytest.fixture(params=["postgres", "duckdb"])
def table(request, tmp_path):
    return warehouse_in(tmp_path, request.param, request)


@pytest.fixture(autouse=True)
def starts(monkeypatch):
    """For each attempt, whether it took a head start. Chunks are small, so that a megabyte is a large file."""
    monkeypatch.setattr("etl_assets.formats.read", partial(reader.read, chunk_bytes=2**15))
    answers, is_due = [], head_start.is_due

    def noted(state):
        answers.append(answer := is_due(state))
        return answer

    monkeypatch.setattr(head_start, "is_due", noted)
    return answers


def large(start=0, rows=ROWS, end=""):
    return "id,v\n" + "".join(f"{at},{at * 7919 % 1000003:x}\n" for at in range(start, start + rows)) + end


def declare(project, table, keys=None, **sections):
    project.declare(load=json.dumps(table.declared(keys or {})), **{"gate": "max_error_rate: 0.05"} | sections)


def shown(table):
    return table.sql("select count(*) from t")[0][0] if table.has() else None


def test_it_is_loaded_with_its_receipt_and_can_be_corrected_and_undone(project, table, starts):
    declare(project, table)
    first, second = project.load(large(end="x,bad\n")), project.load(large(ROWS), "b.csv")
    assert (first.status, first.counts.loaded, first.counts.rejected, second.status) == ("loaded", ROWS, 1, "loaded")
    assert (starts, shown(table)) == ([True, True], 2 * ROWS)
    assert [result.status for result in project.run()] == ["unchanged"] * 2
    assert project.load(large(rows=ROWS - 5)).status == "loaded"
    etl_assets.undo(project.file, "b.csv")
    assert (starts[2:], shown(table)) == ([False], ROWS - 5)


@pytest.mark.parametrize(
    ("end", "sections", "said"),
    [
        ("x,bad\n" * 9000, {}, "max_error_rate"),
        (f"T,{ROWS + 1}\n", TRAILER, "all_there"),
        ("", TRAILER, "tail"),
        ('1,"never closed\n', {}, "never closed"),
        ("0,a\n" * 9000, {"transform": "{derive: {share: 1 / (id - 1000000 * (v <> 'a')::int)}}"}, "max_error_rate"),
    ],
    ids=["rejects", "total", "cut off", "damaged", "rejects of a step"],
)
def test_a_fault_at_its_end_holds_it_and_leaves_no_table(project, table, starts, end, sections, said):
    declare(project, table, **sections)
    held = project.load(large(end=end))
    assert (held.status, starts, shown(table)) == ("held", [True], None)
    assert said in held.message
    assert ([again.message for again in project.run()], starts[1:]) == ([held.message], [False])


def test_a_twin_that_only_the_table_knows_is_held(project, table, starts):
    declare(project, table)
    project.load(large())
    shutil.rmtree(project.folder / ".etl")
    held = project.load(gzip.compress(large().encode()), "b.csv.gz")
    assert (held.status, held.causes, starts, shown(table)) == ("held", ["duplicate"], [True, True], ROWS)


def test_the_receipt_of_a_packed_file_has_its_content(project, table, starts):
    declare(project, table)
    project.load(gzip.compress(large().encode()), "b.csv.gz")
    shutil.rmtree(project.folder / ".etl")
    assert (project.load(large()).causes, starts[0], shown(table)) == (["duplicate"], True, ROWS)


def test_of_twins_that_run_at_once_one_is_loaded(project, table):
    declare(project, table)
    files = [project.deliver(large(), name) for name in ("a.csv", "b.csv", "c.csv")]
    with ThreadPoolExecutor(3) as pool:
        statuses = sorted(result.status for [result] in pool.map(project.run, files))
    assert (statuses, shown(table)) == (["held", "held", "loaded"], ROWS)


def test_a_renamed_pipeline_is_held(project, table, starts):
    declare(project, table)
    project.load("id,v\n-1,a\n")
    declare(project, table, more="name: other")
    held = project.load(large(), "b.csv")
    assert (held.causes, starts[-1], shown(table)) == (["renamed_pipeline"], True, 1)


def test_a_hold_goes_before_the_failure_of_the_table(project, table, starts):
    table.sql("create table t (id date, v text)")
    declare(project, table)
    assert project.load(large(end="x,bad\n" * 9000)).status == "held"
    failed = project.load(large(), "b.csv")
    assert (failed.status, starts, shown(table)) == ("failed", [True, True], 0)
    assert '"id"' in failed.message


@pytest.mark.parametrize(
    ("content", "changes"),
    [
        (large(rows=100), {}),
        (large().replace("\n1", "\nx"), {}),
        (large(), {"keys": UPSERT}),
        (large(), {"columns": "id: {type: integer, unique: table}, v: text"}),
        (large(), {"extract": "batch: _received"}),
        (large(), {"transform": "{sort: v}"}),
        ("".join(f'{{"id": {at}, "v": "a"}}\n' for at in range(ROWS)), {"extract": "format: jsonl"}),
    ],
    ids=["small", "bad from its start", "by key", "unique", "by arrival", "read whole", "slow to read"],
)
def test_other_batches_wait_for_the_gate(project, table, starts, content, changes):
    declare(project, table, **changes)
    assert project.load(content).status in ("loaded", "held")
    assert starts == [False]


def test_a_twin_in_the_ledger_waits_for_the_gate(project, table, starts):
    declare(project, table)
    project.load(large())
    assert (project.load(large(), "b.csv").causes, starts) == (["duplicate"], [True, False])


def test_a_batch_that_another_state_folder_loaded_is_compared_with_the_table(project, table):
    declare(project, table)
    project.load(large())
    shutil.rmtree(project.folder / ".etl")
    assert (project.load(large(ROWS)).causes, shown(table)) == (["shrinking_correction"], ROWS)


def test_so_is_one_that_it_loads_while_this_run_reads_its_first_chunk(project, table, monkeypatch):
    declare(project, table)
    other, is_due = project.write("elsewhere/a.csv", large(ROWS, 100, "x,bad\n" * 50)), head_start.is_due
    elsewhere = {"ETL_HOME": str(other.with_name("state"))}
    assert "held" in project.etl("run", "p.yaml", other, env=elsewhere).stdout

    def overtaken(state):
        assert is_due(state)
        assert project.etl("release", "p.yaml", "a.csv", "--reason", "fine", env=elsewhere).returncode == 0
        return True

    monkeypatch.setattr(head_start, "is_due", overtaken)
    assert (project.load(large()).causes, shown(table)) == (["shrinking_correction"], 100)


@pytest.mark.parametrize("number", ["generated always as identity", "default nextval('t_number_seq')"])
def test_a_held_batch_moves_no_sequence(project, postgres_url, request, number):
    table = warehouse_in(project.folder, "postgres", request)
    if "nextval" in number:
        table.sql("create sequence t_number_seq")
    table.sql(f"create table t (number bigint {number}, id bigint, v text)")
    declare(project, table)
    assert project.load(large(end="x,bad\n" * 9000)).status == "held"
    assert table.sql("select is_called from t_number_seq") == [(False,)]


@pytest.mark.parametrize(
    ("columns", "early"),
    [
        ("id decimal(38,2), v text", True),
        ("id decimal(38,2)", False),
        ("id decimal(38,1), v text", False),
        ("id decimal(38,2), v text, own int default 1", False),
    ],
    ids=["as it is", "new column", "wider column", "default"],
)
def test_a_table_that_may_change_in_other_ways_waits_for_the_gate(project, table, starts, columns, early):
    table.sql(f"create table t ({columns})")
    declare(project, table, columns="id: decimal, v: text")
    assert (project.load(large()).status, starts) == ("loaded", [early])


def test_a_time_limit_does_not_count_the_reading(project, postgres_url, request, starts, monkeypatch):
    monkeypatch.setenv("PGOPTIONS", "-c statement_timeout=5min")
    declare(project, warehouse_in(project.folder, "postgres", request))
    assert (project.load(large()).status, starts) == ("loaded", [False])


@pytest.mark.parametrize("how", ["cancel", "terminate"])
def test_a_load_that_an_administrator_stops_stays_stopped(project, postgres_url, request, monkeypatch, how):
    table = warehouse_in(project.folder, "postgres", request)
    stop = f"select pg_{how}_backend(pid) from pg_stat_progress_copy where datname = current_database()"
    stopped = []

    def read(*arguments, **options):
        for chunk in reader.read(*arguments, **options, chunk_bytes=2**15):
            stopped.extend(() if stopped else table.sql(stop))
            yield chunk

    monkeypatch.setattr("etl_assets.formats.read", read)
    declare(project, table, **TRAILER)
    result = project.load(large(rows=4 * ROWS, end=f"T,{4 * ROWS}\n"))
    assert (result.status, shown(table)) == ("failed", None)
    assert how == "terminate" or "due to user request" in result.message
    assert [result.status for result in project.run()] == ["loaded"]


def test_a_query_can_read_the_table_that_gets_a_new_column(project, table, starts):
    table.sql("create table t (id bigint)")
    table.sql(f"insert into t select * from generate_series(0, {ROWS})")
    known = json.dumps({"source": table.url, "query": "select id from t"})
    columns = "id: {type: integer, references: known.id}, v: text"
    declare(project, table, columns=columns, more=f"inputs: {{known: {known}}}")
    assert (project.load(large()).status, starts) == ("loaded", [False])
