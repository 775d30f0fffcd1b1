"""A dry run of several batches says what the run would."""

import json

import pytest

from etl_assets_tests.destinations.warehouse import warehouse_in

UNIQUE = "id: integer, v: {unique: table}"


@pytest.fixture(params=["sqlite", "duckdb", "delta"])
def declare(project, request, tmp_path):
    table = warehouse_in(tmp_path, request.param, request)
    return lambda columns, keys: project.declare(columns, load=json.dumps(table.declared(keys)))


def statuses(project, **files):
    for name, rows in files.items():
        project.deliver("id,v\n" + "".join(f"{row}\n" for row in rows), f"{name}.csv")
    dry, real = project.run(dry_run=True), project.run()
    assert [(one.status, one.causes) for one in dry] == [(one.status, one.causes) for one in real]
    assert all(one.message in other.message for one, other in zip(real, dry, strict=True) if one.causes)
    return [one.status for one in real]


@pytest.mark.parametrize("keys", [{}, {"mode": "upsert", "key": "id", "newest_by": "_batch"}], ids=["batch", "upsert"])
def test_a_value_that_an_earlier_batch_takes(project, declare, keys):
    declare(UNIQUE, keys)
    assert statuses(project, a=["1,x"], b=["2,x", "3,y"], c=["4,y"]) == ["loaded", "held", "loaded"]


def test_a_value_that_a_correction_gives_up(project, declare):
    declare(UNIQUE, {}).load("id,v\n1,x\n")
    assert statuses(project, a=["1,y"], b=["2,x"]) == ["loaded", "loaded"]


@pytest.mark.parametrize(
    "keys",
    [{"mode": "snapshot", "newest_by": "_batch"}, {"mode": "history", "full": True, "key": "id", "newest_by": "v"}],
    ids=["snapshot", "history"],
)
def test_a_snapshot_is_compared_with_the_one_before_it(project, declare, keys):
    declare("id: integer, v: date", keys)
    sizes = {"2026-01-01": 100, "2026-01-02": 60, "2026-01-03": 35, "2026-01-04": 10}
    files = {name: [f"{at},{name}" for at in range(size)] for name, size in sizes.items()}
    assert statuses(project, **dict(list(files.items())[:1])) == ["loaded"]
    assert statuses(project, **files) == ["unchanged", "loaded", "loaded", "held"]
