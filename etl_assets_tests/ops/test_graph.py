import subprocess
import sys

import pandas as pd
import polars as pl
import pytest

from etl_assets.core.errors import PipelineError
from etl_assets.ops import node
from etl_assets_tests.ops.shop import ids_through, large, orders


def diamond(calls):
    def counted(name, *dependencies):
        return node(dependencies=dependencies, name=name)(
            lambda **inputs: calls.append(name) or sum(inputs.values(), 1)
        )

    top = counted("top")
    left, right = counted("left", top), counted("right", top)
    counted("unneeded", top)
    return left, right, counted("bottom", left, right)


def test_run_computes_each_needed_ancestor_once():
    calls = []
    assert diamond(calls)[-1].run() == 5
    assert calls == ["top", "left", "right", "bottom"]


def test_a_provided_input_spares_its_node_and_what_only_it_needs():
    calls = []
    left, right, bottom = diamond(calls)
    assert bottom.run(inputs={left: 10, right: 20}) == 31
    assert bottom.run(inputs={bottom: 7}) == 7
    assert calls == ["bottom"]


def test_func_is_the_bare_function():
    assert ids_through(orders.preprocess(large)).func(pd.DataFrame({"id": [1]})) == [1]


@pytest.mark.parametrize("library", [pd, pl])
def test_the_annotation_picks_the_frame_type(library):
    @node(dependencies=[orders.alias(name) for name in "abcd"])
    def kinds(a: pd.DataFrame, b: pl.DataFrame, c: "pl.DataFrame", d):
        return [type(frame) for frame in (a, b, c, d)]

    given = library.DataFrame({"id": [1]})
    assert kinds.run(inputs={orders: given}) == [pd.DataFrame, pl.DataFrame, pl.DataFrame, library.DataFrame]


@node(dependencies=[orders], outputs=["big", "small"])
def split(orders, limit: int = 60):
    return orders[orders["amount"] > limit], orders[orders["amount"] <= limit]


@node(dependencies=[split.output("big"), split.output("small").preprocess(large)])
def sizes(big, small):
    return len(big), len(small)


def test_named_outputs_and_parameters():
    assert {name: list(frame["id"]) for name, frame in split.run().items()} == {"big": [3, 4], "small": [1, 2]}
    assert sizes.run() == (2, 1)
    assert sizes.run(parameters={split: {"limit": 100}}) == (1, 2)


def test_named_outputs_can_be_provided_together_or_alone():
    four = orders.func()
    assert sizes.run(inputs={split: {"big": four, "small": four}}) == (4, 3)
    assert sizes.run(inputs={split.output("big"): four}) == (4, 1)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: node(dependencies=[orders, orders.select("id")])(lambda orders: 0), 'two inputs named "orders"'),
        (lambda: node(dependencies=[orders])(lambda df: 0), 'no parameter "orders"'),
        (lambda: node(dependencies=[large])(lambda large: 0), "not a function"),
        (lambda: node(dependencies=[split])(lambda split: 0), r'\.output\("big"\)'),
        (lambda: split.output("smal"), 'Did you mean "small"'),
        (lambda: node(outputs=["a", "b"])(orders.func).run(), "must give a, b"),
        (lambda: node()(lambda rate: 0).run(), 'Nothing feeds "rate"'),
        (lambda: sizes.run(parameters={split: {"limt": 1}}), 'Did you mean "limit"'),
        (lambda: orders.run(inputs={sizes: 1}), "inputs names sizes, which is no node of this graph"),
    ],
)
def test_errors_name_their_cause(mistake, message):
    with pytest.raises(PipelineError, match=message):
        mistake()


def test_importing_the_library_imports_neither_dagster_nor_pandas():
    code = "import sys, etl_assets.ops; print(*{'dagster', 'pandas', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
