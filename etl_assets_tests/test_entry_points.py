"""One behaviour, whichever way the run is started."""

import dagster as dg
import pytest

from etl_assets_tests.orchestration.running import materialize
from etl_assets_tests.project import read_csv

TABLE = '{destination: "sqlite:///w.db", table: t}'


def through_python(project):
    return project.run("a.csv")[0].ok


def through_cli(project):
    return project.etl("run", "p.yaml", "inbox/a.csv").returncode == 0


def through_dagster(project):
    return materialize(project, dg.DagsterInstance.ephemeral(), "a.csv").success


pytestmark = pytest.mark.parametrize("run", [through_python, through_cli, through_dagster])


def reported(project):
    (path,) = project.folder.glob(".etl/**/1/rejects.csv")
    assert path.with_name("report.html").exists()
    return [row["line"] for row in read_csv(path)]


def test_a_rerun_and_a_correction_leave_the_current_rows(project, run):
    project.declare(load=f'"out/{{stem}}.csv", {TABLE}').deliver("id,v\n1,a\nx,b\n3,c\n")
    assert run(project)
    assert run(project)
    assert (project.query("select id, _line from t"), reported(project)) == ([(1, 2), (3, 4)], ["3"])
    project.deliver("id,v\n1,z\n")
    assert run(project)
    assert (project.query("select id, v from t"), project.rows()) == ([(1, "z")], [["1", "z"]])


def test_a_closed_gate_reports_loads_nothing_and_runs_no_user_code(project, run):
    project.write("spy.py", "import pathlib\ndef touch(v):\n    pathlib.Path(__file__).with_name('called').touch()\n")
    project.declare(gate="", transform="{python: {v: 'spy:touch'}}", load=f'"out/{{stem}}.csv", {TABLE}')
    project.deliver("id,v\n1,a\nx,b\n")
    assert not run(project)
    assert reported(project) == ["3"]
    assert [name for name in ("called", "out", "w.db") if (project.folder / name).exists()] == []
