"""A batch that a table has lost is not said to be loaded."""

import duckdb

from etl_assets import Feed
from etl_assets.engine.needs import Memory, version_of
from etl_assets.engine.session import Request
from etl_assets_tests.webhook import webhook

TABLE = "{destination: 'sqlite:///w.db', table: t}"


def states(project):
    return [line["state"] for line in project.json("status", "p.yaml")]


def test_status_asks_the_tables(project):
    project.declare(load=TABLE).load("id,v\n1,a\n")
    project.execute("drop table t")
    assert states(project) == ["failed"]
    project.run()
    assert states(project) == ["loaded"]


def test_status_waits_for_no_table(project):
    project.declare(load="{destination: 'duckdb:///w.duckdb', table: t}").load("id,v\n1,a\n")
    with duckdb.connect(project.folder / "w.duckdb"):
        done = project.etl("status", "p.yaml")
    assert ("loaded" in done.stdout, "could not be asked" in done.stderr) == (True, True)


def test_an_unattended_run_finds_what_a_table_has_lost(project):
    with webhook() as hook:
        project.declare(load=TABLE, more=f"alerts: {hook.url}").load("id,v\n1,a\n")
        project.execute("delete from t")
        feed = Feed(project.file)
        watcher = feed.watched_by("ui")
        for name in ("b.csv", "c.csv"):
            project.deliver(f"id,v\n2,{name}\n", name)
            ready = set(map(version_of, feed.pipeline.extract.open(project.folder).offers()))
            assert [one.status for one in watcher.run([name], Request(), ready)] == ["loaded"]
    assert [alert["title"] for alert in hook.received] == ["p has batches that are missing from a table"]
    assert (feed.summary().state, feed.summary().batch) == ("failed", "a.csv")
    assert watcher.look(Memory(), 0).waiting["a run by hand, as a table has lost rows"] == 1
    project.run()
    assert (feed.summary().state, project.query("select count(*) from t")) == ("loaded", [(3,)])
