import polars as pl
import pytest

from etl_assets.core.spool import Spool


@pytest.mark.parametrize("in_memory", [0, 30, 2**20])
def test_kept_frames_come_back_in_order_with_their_own_types(tmp_path, in_memory):
    frames = [pl.DataFrame({"a": [value]}) for value in (1, 2, "x", 3, 4, 5, 6)]
    spool = Spool(tmp_path, in_memory).fill(frames)
    spool.keep(tmp_path / "kept")
    for each in (spool, Spool.kept(tmp_path / "kept", spool.height)):
        assert [value for frame in each for value in frame["a"]] == [1, 2, "x", 3, 4, 5, 6]
