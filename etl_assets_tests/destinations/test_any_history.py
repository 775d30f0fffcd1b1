"""After any loads, corrections and withdrawals, each kind of table shows what a plain model of the mode does."""

import random

import polars as pl
import pytest

from etl_assets.destinations.tables import aside, buckets
from etl_assets_tests.histories.model import MODES, has_one_time, is_tied, shown

BATCHES = ["day1", "day2", "day9", "day10", "day11"]


def some_rows(chance, keys):
    while True:
        times = [chance.randrange(6)] if has_one_time(keys) else range(6)
        count = chance.randrange(has_one_time(keys), 6)
        rows = [(chance.randrange(4), chance.choice(times), chance.choice("aaaabd")) for _ in range(count)]
        if not is_tied(keys, rows):
            return rows


def play(warehouse, keys, seed, steps):
    chance, current = random.Random(seed), {}
    columns = 'id, "at", v, _batch, _line' + ", _valid_from, _valid_to" * (keys.get("mode") == "history")
    for _ in range(steps):
        batch = chance.choice(BATCHES)
        before = len(current.get(batch, []))
        if current and chance.random() < 0.3:
            assert warehouse.withdraw(batch, keys).removed == before
            current.pop(batch, None)
        else:
            current[batch] = rows = some_rows(chance, keys)
            frame = pl.DataFrame(rows, {"id": pl.Int64, "at": pl.Int64, "v": pl.String}, orient="row")
            written = warehouse.load(batch, frame, keys)
            assert (written.rows, written.removed) == (len(rows), before)
        assert warehouse.rows(columns) == shown(keys, {name: current[name] for name in BATCHES if name in current})
    assert all(map(warehouse.holds, current))


@pytest.mark.parametrize("mode", MODES)
def test_on_every_kind_of_table(anywhere, mode):
    play(anywhere, MODES[mode], f"{anywhere.kind} {mode}", 150 if anywhere.is_sqlite else 15)


@pytest.mark.parametrize("mode", MODES)
def test_in_many_buckets_and_segments(sqlite, mode, monkeypatch):
    monkeypatch.setattr(buckets, "BUCKET_BYTES", 100)
    monkeypatch.setattr(buckets, "_RUN", 1)
    monkeypatch.setattr(aside, "_SEGMENT_BYTES", 1)
    play(sqlite, MODES[mode], mode, 60)
