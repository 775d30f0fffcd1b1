import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from etl_assets import Column
from etl_assets.columns.checks import passing
from etl_assets.columns.unique import Unique

value = st.none() | st.integers(0, 8)


@given(st.lists(st.tuples(value, value), max_size=40), st.integers(1, 9), st.sampled_from(["a", "ab"]))
def test_the_first_valid_record_stays_at_any_chunk_size(rows, size, names):
    claimed, expected = set(), []
    for row in rows:
        claims = {(name, cell) for name, cell in zip(names, row, strict=False) if cell is not None}
        expected.append(not claims & claimed)
        claimed |= claims if expected[-1] else set()

    unique = Unique({name: Column(unique=True) for name in names})
    frame = pl.DataFrame(rows, {"a": pl.Int64, "b": pl.Int64}, orient="row").cast({"b": pl.String})
    stays = [flag for part in frame.iter_slices(size) for flag in passing(part.height, unique.apply(part, []))]
    assert stays == expected
