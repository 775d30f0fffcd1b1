"""A small graph for tests."""

import pandas as pd

from etl_assets.ops import node

DEFAULT = "etl_assets_tests.ops.shop:changed"


@node()
def orders() -> pd.DataFrame:
    return pd.DataFrame({"id": [1, 2, 3, 4], "amount": [5, 50, 500, 70], "changed": [True, False, True, False]})


def large(df):
    return df[df["amount"] > 10]


def first_two(df):
    return df.head(2)


def changed(df: pd.DataFrame):
    return df[df["changed"]]


def ids_through(edge):
    @node(dependencies=[edge.alias("df")])
    def ids(df):
        return list(df["id"])

    return ids
