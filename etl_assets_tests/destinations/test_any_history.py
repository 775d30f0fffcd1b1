"""After any loads, corrections and withdrawals, each kind of table shows what a plain model of the mode does."""

import itertools
import random

import polars as pl
import pytest

from etl_assets.destinations.tables import aside, buckets, by_key
from etl_assets_tests.histories.model import MODES, has_one_time, is_tied, shown

BATCHES = ["day1", "day2", "day9", "day10", "day11"]


def some_rows(chance, keys):
    """Few keys, times and values, so that records often tie and repeat each other."""
    while True:
        times = [chance.randrange(4)] if has_one_time(keys) else range(4)
        count = chance.randrange(has_one_time(keys), 5)
        rows = [(chance.randrange(3), chance.choice(times), chance.choice("aaabbd")) for _ in range(count)]
        if not is_tied(keys, rows):
            return rows


def play(warehouse, keys, seed, steps):
    """In the end all batches are withdrawn, which brings out whatever was kept aside."""
    chance, current, is_history = random.Random(seed), {}, keys.get("mode") == "history"
    columns = 'id, "at", v, _batch, _line' + ", _valid_from, _valid_to" * is_history
    declared = keys | {"ignore": "note"} if is_history else keys
    for step in itertools.count():
        if step >= steps and not current:
            return
        batch = chance.choice(BATCHES if step < steps else sorted(current))
        before = len(current.get(batch, []))
        if current and (step >= steps or chance.random() < 0.15):
            assert warehouse.withdraw(batch, declared).removed == before
            current.pop(batch, None)
        else:
            current[batch] = rows = some_rows(chance, keys)
            frame = pl.DataFrame(rows, {"id": pl.Int64, "at": pl.Int64, "v": pl.String}, orient="row")
            written = warehouse.load(batch, frame.with_columns(note=pl.lit(batch if is_history else "")), declared)
            assert (written.rows, written.removed) == (len(rows), before)
        assert warehouse.rows(columns) == shown(keys, {name: current[name] for name in BATCHES if name in current})
        assert not is_history or warehouse.sql("select 1 from t where note <> _batch") == []
        assert step != steps - 1 or all(map(warehouse.holds, current))


@pytest.mark.parametrize("mode", MODES)
def test_on_every_kind_of_table(anywhere, mode):
    play(anywhere, MODES[mode], f"{anywhere.kind} {mode}", 10)


@pytest.mark.parametrize("games", [10, pytest.param(150, marks=pytest.mark.faults)])
@pytest.mark.parametrize("mode", MODES)
def test_many_histories(sqlite, mode, games, monkeypatch):
    for game in range(games):
        with monkeypatch.context() as patched:
            if game % 5 == 0:
                patched.setattr(buckets, "BUCKET_BYTES", 100)
                patched.setattr(buckets, "_RUN", 1)
                patched.setattr(by_key, "_MANY", 0)
                patched.setattr(aside, "_SEGMENT_BYTES", 1)
            play(sqlite, MODES[mode], f"{mode} {game}", 12)
