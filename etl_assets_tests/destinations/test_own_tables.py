"""Tables with keys, triggers, rules and row security of the user's own."""

import traceback

import polars as pl
import pytest

from etl_assets.core.errors import Failed
from etl_assets_tests.destinations.warehouse import BATCH, SNAPSHOT, UPSERT, every_mode

either_layout = pytest.mark.parametrize("key", ["", "primary key"])
SKIP = ("return null", "select raise(ignore)")
OLD = [(1, "a"), (2, "a")]


def with_notes(warehouse, columns, keys, rows=OLD):
    """A loaded table, and another with a row that points at each of its rows."""
    warehouse.sql(f"create table t ({columns})")
    warehouse.sql("create table notes (id integer references t (id) on delete cascade)")
    warehouse.load("a", rows, keys)
    warehouse.sql("insert into notes select id from t")


@every_mode
@either_layout
def test_a_delete_that_removes_nothing_fails(warehouse, keys, key):
    warehouse.sql(f"create table t (id bigint {key})")
    warehouse.load("a", OLD, keys)
    warehouse.trigger("before delete", *SKIP)
    with pytest.raises(Failed, match=r"kept \d of the rows that had to be deleted.*trigger"):
        warehouse.load("a", [(1, "b")], keys)
    with pytest.raises(Failed, match="kept 2 of the rows"):
        warehouse.withdraw("a", keys)
    assert (warehouse.rows(), warehouse.holds("a")) == (OLD, True)


@pytest.mark.parametrize("keys", [UPSERT, SNAPSHOT])
def test_so_does_one_of_outranked_rows(sqlite, keys):
    for batch in "ab":
        sqlite.load(batch, OLD, keys)
    sqlite.sql(f"create trigger keep before delete on _etl_t_aside begin {SKIP[1]}; end")
    for batch in "ab":
        with pytest.raises(Failed, match="kept a row that had to be deleted"):
            sqlite.withdraw(batch, keys)


@every_mode
@pytest.mark.parametrize("instead", ["nothing", "update t set v = 'gone' where id = old.id"])
def test_a_rule_in_place_of_a_delete_fails(postgres, keys, instead):
    postgres.load("a", OLD, keys)
    postgres.sql(f"create rule soft as on delete to t do instead {instead}")
    with pytest.raises(Failed, match="had to be deleted"):
        postgres.load("a", [(3, "b")], keys)
    assert postgres.rows() == OLD


@every_mode
@pytest.mark.parametrize(
    ("policies", "says"),
    [
        (["for select using (true)", "for insert with check (true)"], "had to be deleted"),
        (["using (v <> 'a') with check (true)"], "2 of the rows loaded before are deleted or hidden"),
        (["using (v <> 'b') with check (true)"], "has 0 rows where 1 were written"),
    ],
)
def test_row_security_doubles_nothing(postgres, keys, policies, says):
    postgres.load("a", OLD, keys)
    postgres.sql("alter table t enable row level security")
    for number, policy in enumerate(policies):
        postgres.sql(f"create policy p{number} on t {policy}")
    with pytest.raises(Failed, match=says):
        postgres.as_another_user().load("a", [(3, "b")], keys)
    assert postgres.rows() == OLD


@every_mode
def test_row_security_that_lets_all_pass_is_no_obstacle(postgres, keys):
    postgres.load("a", OLD, keys)
    postgres.sql("alter table t enable row level security; create policy everyone on t using (true)")
    postgres.as_another_user().load("a", [(1, "b")], keys)
    assert postgres.rows() == [(1, "b")]


@every_mode
@either_layout
@pytest.mark.parametrize("batch", ["a", "b"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_an_insert_that_is_dropped_fails(warehouse, keys, key, batch, when):
    warehouse.sql(f"create table t (id bigint {key})")
    warehouse.load("a", OLD, keys)
    undo = "delete from t where id = new.id"
    warehouse.trigger(f"{when} insert", *SKIP if when == "before" else (f"{undo}; return null", undo))
    with pytest.raises(Failed, match="has 0 rows where 1 were written"):
        warehouse.load(batch, [(3, "b")], keys)
    assert warehouse.rows() == OLD


@pytest.mark.parametrize("keys", [UPSERT, SNAPSHOT])
def test_an_outranked_row_that_cannot_come_back_fails_the_withdrawal(warehouse, keys):
    for batch in "ab":
        warehouse.load(batch, [(1, batch)], keys)
    warehouse.trigger("before update" if keys is UPSERT else "before insert", *SKIP)
    with pytest.raises(Failed, match="Look for a trigger"):
        warehouse.withdraw("b", keys)
    assert warehouse.rows() == [(1, "b")]


@every_mode
@pytest.mark.parametrize("outcome", ["null", "old"])
def test_an_update_that_is_dropped_fails(warehouse, keys, outcome):
    with_notes(warehouse, "id integer primary key", keys)
    warehouse.trigger("before update of v", f"return {outcome}", SKIP[1])
    with pytest.raises(Failed, match="left 1 of the rows that had to be updated"):
        warehouse.load("a", [(1, "a"), (2, "b")], keys)


@every_mode
def test_a_trigger_may_tidy_a_value(postgres, keys):
    postgres.sql("create table t (id integer primary key)")
    postgres.trigger("before insert or update", "new.v = upper(new.v); return new")
    for _ in range(2):
        postgres.load("a", OLD, keys)
    assert postgres.rows("id, v, _line") == [(1, "A", 2), (2, "A", 3)]


@every_mode
@pytest.mark.parametrize("key", ["primary key", "unique"])
def test_rows_that_stay_keep_their_children_and_own_columns(warehouse, keys, key):
    with_notes(warehouse, f"id integer {key}, own text", keys)
    warehouse.sql("update t set own = 'mine'")
    written = warehouse.load("a", [(1, "b"), (3, "b")], keys)
    assert (written.rows, written.removed) == (2, 2)
    assert warehouse.rows("id, v, own") == [(1, "b", "mine"), (3, "b", None)]
    assert warehouse.rows("id", "notes") == [(1,)]


@pytest.mark.parametrize("keys", [UPSERT, SNAPSHOT])
def test_children_outlast_a_newer_batch_and_its_withdrawal(warehouse, keys):
    with_notes(warehouse, "id integer primary key", keys)
    warehouse.load("b", [(1, "b"), (2, "b")], keys)
    warehouse.withdraw("b", keys)
    assert (warehouse.rows(), warehouse.rows("id", "notes")) == (OLD, [(1,), (2,)])


def test_children_outlast_a_change_of_mode_or_of_an_upsert_s_key(warehouse):
    with_notes(warehouse, "id integer primary key", BATCH, [(1, "a")])
    for value in ("a", "corrected"):
        warehouse.load("a", [(1, value)], UPSERT | {"key": "v"})
    assert (warehouse.rows(), warehouse.rows("id", "notes")) == ([(1, "corrected")], [(1,)])


@every_mode
@pytest.mark.parametrize("rest", [{}, {"v": None}])
def test_a_column_that_a_correction_leaves_blank_loses_its_value(warehouse, keys, rest):
    with_notes(warehouse, "id integer primary key", keys)
    warehouse.load("a", pl.DataFrame({"id": [1]} | rest), keys)
    assert warehouse.rows() == [(1, None)]


@pytest.mark.parametrize("change", [{"v": "A"}, {"ratio": 0.1 + 0.2}, {"nested": b"[2]"}, {"v": None}])
def test_only_rows_that_differ_are_updated_however_little(warehouse, change):
    kinds = "v text collate nocase" if warehouse.is_sqlite else "nested json"
    first = {"id": 1, "v": "a", "ratio": 0.3, "nested": b"[1]"}
    with_notes(warehouse, f"id integer primary key, {kinds}", BATCH, pl.DataFrame([first, first | {"id": 2}]))
    note = "insert into notes values (new.id)"
    warehouse.trigger("after update", f"{note}; return null", note)
    warehouse.load("a", pl.DataFrame([first, first | {"id": 2} | change]))
    assert warehouse.rows("id", "notes") == [(1,), (2,), (2,)]


@pytest.mark.parametrize("keys", [BATCH, SNAPSHOT])
def test_a_key_twice_is_refused_also_where_its_row_stays(warehouse, keys):
    with_notes(warehouse, "id integer primary key", keys)
    with pytest.raises(Failed, match="line 4 of a: an earlier row has the same id"):
        warehouse.load("a", [(1, "b"), (2, "b"), (1, "c")], keys)


@pytest.mark.parametrize("keys", [BATCH, SNAPSHOT])
def test_rows_may_swap_a_unique_value_unless_that_would_cost_children(warehouse, keys):
    with_notes(warehouse, "id integer primary key, v text unique", keys, [(1, "a"), (2, "b")])
    with pytest.raises(Failed, match=r"(?i)unique"):
        warehouse.load("a", [(1, "b"), (2, "a")], keys)
    warehouse.sql("drop table notes")
    warehouse.load("a", [(1, "b"), (2, "a")], keys)
    assert warehouse.rows() == [(1, "b"), (2, "a")]


@every_mode
def test_a_row_may_point_at_a_new_row_of_its_own_table(warehouse, keys):
    columns = "id integer primary key, boss integer references t (id) on delete cascade"
    with_notes(warehouse, columns, keys, pl.DataFrame({"id": [1, 2], "boss": [2, None]}))
    warehouse.load("a", pl.DataFrame({"id": [1, 3], "boss": [3, None]}), keys)
    assert (warehouse.rows("id, boss"), warehouse.rows("id", "notes")) == ([(1, 3), (3, None)], [(1,)])


@pytest.mark.parametrize("keys", [BATCH, SNAPSHOT, UPSERT | {"key": "v"}])
@pytest.mark.parametrize("batch", ["a", "b"])
@pytest.mark.parametrize("ids", [[7, None], [None, None]])
def test_a_blank_primary_key_gets_no_invented_number(warehouse, keys, batch, ids):
    warehouse.sql(f"create table t (id {'integer' if warehouse.is_sqlite else 'serial'} primary key)")
    warehouse.load("a", [(1, "a")], keys)
    with pytest.raises(Failed, match=f"refuses line {ids.index(None) + 2} of {batch}"):
        warehouse.load(batch, pl.DataFrame({"id": ids, "v": ["x", "y"]}), keys)


def test_a_primary_key_that_the_pipeline_lacks_is_numbered_by_the_table(sqlite):
    sqlite.sql("create table t (own integer primary key)")
    sqlite.load("a", OLD)
    assert sqlite.rows("own") == [(1,), (2,)]


@every_mode
def test_foreign_keys_hold(warehouse, keys):
    warehouse.sql("create table parents (id integer primary key)")
    warehouse.sql("insert into parents values (1)")
    warehouse.sql("create table t (id integer references parents)")
    with pytest.raises(Failed, match=r"(?i)line 3 of a: foreign key"):
        warehouse.load("a", OLD, keys)


def assert_fails_without_the_value(warehouse, value="s3cret"):
    with pytest.raises(Failed) as raised:
        warehouse.load("a", [(1, value)])
    assert value not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


@pytest.mark.parametrize(
    "statement",
    [
        *(f"raise '%', new.v using errcode = '{code}'" for code in ("P0001", "42501", "53100", "XX000", "ZZ999")),
        "raise unique_violation using constraint = new.v",
        "execute 'select ' || new.v",
        "perform current_setting(new.v)",
    ],
)
def test_postgres_errors_carry_no_value(postgres, statement):
    postgres.sql("create table t (id bigint)")
    postgres.trigger("before insert", statement)
    assert "line 2 of a" in assert_fails_without_the_value(postgres)


def test_nor_does_one_of_a_check_or_of_a_deferred_trigger(postgres):
    postgres.sql("create table t (v text constraint named check (v::regclass is not null))")
    assert "undefined table" in assert_fails_without_the_value(postgres)
    postgres.trigger("before delete", "raise sqlstate '40001' using message = new.v")
    postgres.sql("""alter table t drop constraint named;
        create constraint trigger late after insert on t initially deferred for each row execute function mine()""")
    assert_fails_without_the_value(postgres)


@pytest.mark.parametrize(
    "statement",
    ["select raise(abort, 'not s3cret')", "select raise(rollback, 's3cret')", "select json_extract('{}', new.v)"],
)
def test_sqlite_errors_carry_no_value(sqlite, statement):
    sqlite.sql("create table t (v text)")
    sqlite.trigger("before insert", None, statement)
    assert "trigger" in assert_fails_without_the_value(sqlite)


def test_an_error_that_has_no_value_keeps_its_words(sqlite, postgres):
    sqlite.sql("create table t (v text)")
    sqlite.trigger("before insert", None, "insert into audit values (new.v)")
    assert "no such table: main.audit" in assert_fails_without_the_value(sqlite)
    postgres.load("a", [])
    other = postgres.as_another_user()
    postgres.sql("revoke all on t from public")
    assert "permission denied for table t" in assert_fails_without_the_value(other)
