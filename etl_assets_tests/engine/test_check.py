"""`Feed.check` finds what would stop a run, and leaves nothing behind."""

import psycopg
import pytest

from etl_assets import Feed
from etl_assets_tests.remote.web import Reply, Web
from etl_assets_tests.webhook import webhook

FILE = "id,v\n1,a\n"
SQLITE = "{destination: 'sqlite:///w.db', table: t}"
MODES = ["", "mode: upsert, key: id, newest_by: _batch", "mode: snapshot, newest_by: _batch"]


def failures(project):
    def everything():
        return {path: path.is_file() and path.read_bytes() for path in project.folder.rglob("*")}

    before, trials = everything(), Feed(project.file).check()
    assert everything() == before
    return {trial.part: trial.message for trial in trials if not trial.ok}


def fails(project, part, cause):
    found = failures(project)
    assert list(found) == [part]
    assert cause in found[part]


@pytest.mark.parametrize("transform", ["", "{python: 'mine:same'}"], ids=["typed", "types unknown"])
@pytest.mark.parametrize("mode", MODES)
def test_a_good_pipeline_passes_before_and_after_a_load(project, postgres_url, mode, transform):
    project.write("mine.py", "def same(frame):\n    return frame\n")
    files = [f"'out/{{stem}}.{suffix}'" for suffix in ("csv", "parquet", "json", "jsonl", "xlsx")]
    tables = [f"{{destination: '{url}', table: raw.t, {mode}}}" for url in ("sqlite:///db/w.db", postgres_url)]
    project.declare(transform=transform, load=", ".join(files + tables)).deliver(FILE)
    with psycopg.connect(postgres_url, autocommit=True) as database:
        assert failures(project) == {}
        assert database.execute("select to_regnamespace('raw')").fetchall() == [(None,)]
        assert project.run()[0].status == "loaded"
        assert failures(project) == {}
        assert database.execute("select id from raw.t").fetchall() == [(1,)]
    assert project.run()[0].status == "unchanged"


def test_each_failing_part_is_named(project):
    inputs = "inputs: {good: good.csv, absent: absent.csv}"
    project.declare(load="'out/{stem}.csv', 'file/{stem}.csv', " + SQLITE.replace("w.db", "file/w.db"), more=inputs)
    project.write("good.csv", FILE)
    project.write("file", "")
    (project.folder / "inbox").rmdir()
    found = failures(project)
    assert list(found) == ["extract", "inputs.absent", "load[2]", "load[3]"]
    assert ["Cannot list" in found["extract"], "Not a directory" in found["load[3]"]] == [True, True]


def test_a_state_folder_that_cannot_be_made(project, monkeypatch):
    monkeypatch.setenv("ETL_HOME", str(project.write("file", "") / "state"))
    fails(project.declare(), "state", "Not a directory")


def test_an_input_that_does_not_fit_its_step(project):
    project.write("names.csv", "code,name\n1,a\n")
    project.declare(enrich="{lookup: {input: names, key: id, take: name}}", more="inputs: {names: names.csv}")
    fails(project, "inputs", '"id"')


def test_a_column_of_another_type_as_the_preprocess_leaves_it(project):
    project.execute("create table t (id integer, twice date)")
    assert failures(project.declare(load=SQLITE)) == {}
    project.declare(load=SQLITE[:-1] + ", preprocess: [{derive: {twice: id * 2}}]}")
    fails(project, "load[1]", 'its column "twice" is DATE')


def test_destinations_that_clash(project):
    fails(project.declare(load=f"{SQLITE}, {SQLITE}"), "load", "twice")


def test_a_wrong_password_is_named_and_not_shown(project, postgres_server, postgres_url):
    url = postgres_url.replace(f":{postgres_server.password}@", ":not-the-password@")
    fails(project.declare(load=f"{{destination: '{url}', table: t}}"), "load[1]", "password authentication failed")
    assert "not-the-password" not in str(Feed(project.file).check())


@pytest.mark.parametrize("mode", MODES)
def test_a_missing_right_to_create_or_to_insert(project, postgres_server, postgres_url, mode):
    role = f"writer_{postgres_url.rpartition('/')[2]}"
    url = postgres_url.replace(f"{postgres_server.user}:{postgres_server.password}@", f"{role}:its-password@")
    with psycopg.connect(postgres_url, autocommit=True) as database:
        database.execute(
            f"create role {role} login password 'its-password'; revoke create on schema public from public"
        )
        fails(project.declare(load=f"{{destination: '{url}', table: t, {mode}}}"), "load[1]", "permission denied")
        project.declare(load=f"{{destination: '{postgres_url}', table: t, {mode}}}").load(FILE)
        database.execute(f"grant all on all tables in schema public to {role}")
        assert failures(project.declare(load=f"{{destination: '{url}', table: t, {mode}}}")) == {}
        database.execute(f"revoke insert on t from {role}")
        fails(project, "load[1]", "permission denied for table t")


def test_a_url_is_fetched(project):
    web = Web(lambda request: [{"id": 1}] if request.headers["Authorization"] == "Bearer right" else Reply(status=401))
    try:
        text = project.declare(extract="token: TOKEN").file.read_text().replace("inbox/*", f"{web.url}/orders")
        project.write("p.yaml", text.replace("TOKEN", "right"))
        assert failures(project) == {}
        project.write("p.yaml", text.replace("TOKEN", "wrong"))
        fails(project, "extract", 'Check "token"')
        assert (project.run()[0].status, Feed(project.file).summary().state) == ("failed", "failed")
    finally:
        web.close()


def test_only_the_start_of_a_query_is_read(project):
    project.execute("create table t (id integer)")
    rows = "with recursive n(id) as (select 1 union all select id + 1 from n limit 5000) select id from n"
    source = f"source: 'sqlite:///w.db', query: '{rows}'"
    assert (
        failures(project.declare(more=f"inputs: {{n: {{{source}, columns: {{id: {{type: integer, max: 4000}}}}}}}}"))
        == {}
    )
    project.declare(more=f"inputs: {{n: {{{source}, columns: {{id: date}}}}}}")
    fails(project, "inputs.n", "line 1")


def test_an_alert_url_is_checked_and_neither_used_nor_shown(project):
    with webhook() as hook:
        project.declare(more=f"alerts: ['{hook.url}', 'slak://hush/hush']")
        fails(project, "alerts[2]", "Apprise cannot use")
    assert (hook.received, "hush" in str(Feed(project.file).check())) == ([], False)


@pytest.mark.parametrize(("cron", "ok"), [("0 6 * * mon-sun", True), ("0 25 * * *", False)])
def test_the_command_checks_a_schedule(project, cron, ok):
    trials = project.declare(more=f"schedule: {cron}").json("check", "p.yaml")
    assert {trial["part"]: trial["ok"] for trial in trials}["schedule"] == ok
