import datetime as dt
import itertools
from decimal import Decimal

import pandas as pd
import polars as pl
import pytest

from etl_assets.core.errors import Failed, PipelineError
from etl_assets.ops import PreprocessMode, node
from etl_assets_tests.ops.shop import DEFAULT, first_two, ids_through, large, orders

ACTIVE, DISABLE = PreprocessMode.ACTIVE, PreprocessMode.DISABLE
ALL = [1, 2, 3, 4]


def received(frame, *steps):
    source = node(name="df")(lambda: frame)
    return node(dependencies=[source.preprocess(*steps)])(lambda df: df).run()


def test_preprocess_runs_left_to_right():
    assert ids_through(orders.preprocess(large, first_two)).run() == [2, 3]
    assert ids_through(orders.preprocess(first_two).preprocess(large)).run() == [2]


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_the_methods_chain_in_any_order_and_preprocess_sees_unselected_columns(order):
    methods = [lambda edge: edge.preprocess(large), lambda edge: edge.select("id"), lambda edge: edge.alias("df")]
    edge = orders
    for at in order:
        edge = methods[at](edge)
    assert node(dependencies=[edge])(lambda df: df.to_dict("list")).run() == {"id": [2, 3, 4]}


def test_each_method_returns_a_new_edge():
    base = orders.preprocess(large)
    base.preprocess(first_two), base.select("amount"), base.alias("other"), base.preprocess(DISABLE)
    assert node(dependencies=[base])(lambda orders: list(orders["id"])).run() == [2, 3, 4]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_change_in_place_stays_on_its_edge(library):
    frame = library.DataFrame({"id": [1], "tags": [["a"]]})

    def spoil(df):
        if library is pd:
            df.loc[0, "id"] = 9
            df["tags"][0].append("b")
        else:
            df[0, "id"] = 9
        return df

    @node(dependencies=[orders.preprocess(spoil).alias("spoilt"), orders])
    def both(spoilt, orders):
        return spoilt["id"][0], orders["id"][0], list(orders["tags"][0])

    assert both.run(inputs={orders: frame}) == (9, 1, ["a"])
    assert frame["id"][0] == 1


def test_pandas_keeps_its_index_and_types_among_pandas_functions():
    frame = pd.DataFrame({"kind": pd.Categorical(["a", "b"]), "n": pd.array([1, 2], "int8")}, index=["x", "y"])
    pd.testing.assert_frame_equal(received(frame, lambda df: df, first_two), frame)


def test_a_preprocess_gets_the_receivers_kind_unless_it_names_its_own():
    seen = []

    def plain(df):
        seen.append(type(df))
        return df

    def in_pandas(df: pd.DataFrame):
        return plain(df)

    @node(dependencies=[orders.preprocess(plain, in_pandas, plain)])
    def receiver(orders: pl.DataFrame):
        return type(orders)

    assert [receiver.run(), *seen] == [pl.DataFrame, pl.DataFrame, pd.DataFrame, pl.DataFrame]


@pytest.mark.parametrize("library", [pd, pl])
def test_built_in_steps_mix_with_functions(library):
    frame = library.DataFrame({"team": ["A", "b", "B", "a", "c"], "n": [1, 2, 3, 4, 5]})
    steps = [{"team": str.upper}, {"filter": "n < 5"}, {"aggregate": {"by": "team", "columns": {"n": "sum(n) * 2"}}}]
    result = received(frame, *steps, lambda df: df.head(1))
    assert isinstance(result, library.DataFrame)
    assert (list(result["team"]), list(result["n"])) == (["A"], [10])


def test_a_built_in_step_leaves_the_other_columns_and_local_times_as_they_are():
    moments = [dt.datetime.fromisoformat(day) for day in ("2026-02-01", "2026-01-01")]
    frame = pl.DataFrame(
        {"at": moments, "tags": [[1], [2]], "raw": [b"\xff", b""], "n": pl.Series([1, 2], dtype=pl.Int8)}
    )
    assert received(frame, {"sort": "at"}).equals(frame.reverse())
    assert received(frame, {"sort": "at"}).schema == frame.schema


def test_conversion_keeps_long_integers_decimals_and_bytes():
    frame = pl.DataFrame({"id": [2**62 + 1, None], "price": [Decimal("0.10"), None], "raw": [b"\xff", None]})

    def first(df: pd.DataFrame):
        return [df[name][0] for name in df]

    row = node(dependencies=[orders.alias("df")])(first).run(inputs={orders: frame})
    assert row == [2**62 + 1, Decimal("0.10"), b"\xff"]


def test_a_function_may_add_rows():
    def twice(frame: pd.DataFrame):
        return pd.concat([frame, frame])

    assert len(ids_through(orders.preprocess(twice)).run()) == 2 * len(orders.run())


def test_a_preprocess_cannot_reject():
    with pytest.raises(Failed, match="cannot reject"):
        ids_through(orders.preprocess({"derive": {"share": "1 / (id - 1)"}})).run()


def test_preprocess_applies_to_provided_inputs():
    given = pd.DataFrame({"id": [7, 8], "amount": [1, 100]})
    assert ids_through(orders.preprocess(large)).run(inputs={orders: given}) == [8]


def test_disabling_every_edge_or_one():
    one = ids_through(orders.preprocess(large).select("id"))

    @node(dependencies=[one, orders.preprocess(large).alias("a"), orders.preprocess(first_two).alias("b")])
    def sizes(ids, a, b):
        return len(ids), len(a), len(b)

    assert sizes.run() == sizes.run(preprocess={sizes: {orders: ACTIVE}}) == (3, 3, 2)
    assert sizes.run(preprocess=DISABLE) == (4, 4, 4)
    assert sizes.run(preprocess={one: {orders: DISABLE}}) == sizes.run(preprocess={one: DISABLE}) == (4, 3, 2)
    assert sizes.run(preprocess={sizes: {orders: DISABLE}}) == (3, 4, 4)
    assert sizes.run(preprocess={sizes: {"b": DISABLE}}) == (3, 3, 4)
    assert sizes.run(preprocess={sizes: {orders.alias("a"): DISABLE}}) == (3, 4, 2)


def test_an_edge_that_two_nodes_share_is_disabled_for_one():
    edge = orders.preprocess(large)
    left, right = (node(dependencies=[edge], name=name)(lambda orders: len(orders)) for name in ("left", "right"))
    both = node(dependencies=[left, right])(lambda left, right: (left, right))
    assert both.run(preprocess={left: {orders: DISABLE}}) == (4, 3)


@pytest.mark.parametrize(
    ("edge", "mode", "expected"),
    [
        (orders, ACTIVE, [1, 3]),
        (orders.preprocess(ACTIVE), ACTIVE, [1, 3]),
        (orders.preprocess(large), ACTIVE, [2, 3, 4]),
        (orders, DISABLE, ALL),
        (orders.preprocess(DISABLE), ACTIVE, ALL),
        (orders.preprocess(DISABLE).preprocess(ACTIVE, large), ACTIVE, ALL),
    ],
)
def test_the_default_never_stacks_and_any_disable_wins(monkeypatch, edge, mode, expected):
    ids = ids_through(edge)
    monkeypatch.setenv("ETL_DEFAULT_PREPROCESS", DEFAULT)
    assert ids.run(preprocess=mode) == ids.run(preprocess={ids: {orders: mode}}) == expected


def test_the_default_leaves_alone_what_is_no_frame(monkeypatch):
    monkeypatch.setenv("ETL_DEFAULT_PREPROCESS", DEFAULT)
    assert node(dependencies=[ids_through(orders)])(lambda ids: sum(ids)).run() == 4


@pytest.mark.parametrize("reference", ["no_such_module:f", "etl_assets_tests.ops.shop:absent", "math:pi"])
def test_a_default_that_cannot_be_used_is_an_error(monkeypatch, reference):
    monkeypatch.setenv("ETL_DEFAULT_PREPROCESS", reference)
    with pytest.raises(PipelineError, match=r"ETL_DEFAULT_PREPROCESS: (cannot load|A float is not callable)"):
        ids_through(orders).run()


def forgets_to_return(df):
    df.dropna()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: orders.preprocess(), "is empty"),
        (lambda: orders.preprocess("large"), "A str is not callable"),
        (lambda: orders.preprocess(None), "A NoneType is not callable"),
        (lambda: orders.preprocess({"flter": "id > 1"}), 'Did you mean "filter"'),
        (lambda: orders.preprocess({"sort": {"bye": "id"}}), 'sort: unknown key "bye"'),
        (lambda: orders.select(), "at least one column"),
        (
            lambda: ids_through(orders.preprocess(forgets_to_return)).run(),
            "orders to ids: python: forgets_to_return returned",
        ),
        (lambda: ids_through(orders.select("amont")).run(), 'unknown column "amont". Did you mean "amount"'),
        (lambda: ids_through(orders.preprocess({"lower": "amont"})).run(), 'unknown column "amont"'),
        (lambda: ids_through(ids_through(orders).preprocess(large)).run(), "ids gave a list, where a frame is needed"),
        (lambda: (ids := ids_through(orders)).run(preprocess={ids: {ids: DISABLE}}), "names no edge from ids to ids"),
        (lambda: orders.run(preprocess={ids_through(orders): {orders: DISABLE}}), "ids, which is no node of this"),
        (lambda: ids_through(orders).run(preprocess=False), "takes PreprocessMode.DISABLE"),
    ],
)
def test_errors_name_their_cause(mistake, message):
    with pytest.raises(PipelineError, match=message):
        mistake()
