"""`etl status`, `etl run` and `etl check` over a folder."""

import json

import pytest

import etl_assets
from etl_assets_tests.project import command

GOOD, BAD = "id\n1\n", "id\nx\n"
ALONE = "extract: in/good/*\nvalidate: {columns: {a: text}}\nload: '{stem}.csv'"


def feed(project, name, *files, more="", folder="pipelines"):
    for number, text in enumerate(files, 1):
        project.write(f"{folder}/in/{name}/{number}.csv", text)
    (project.folder / folder / "in" / name).mkdir(parents=True, exist_ok=True)
    text = f"extract: in/{name}/*.csv\nvalidate: {{columns: {{id: integer}}}}\nload: out/{name}/{{stem}}.csv\n{more}"
    return project.write(f"{folder}/{name}.yaml", text)


def test_status_gives_each_feed_a_line_worst_first(project):
    etl_assets.run(feed(project, "a_loaded", GOOD))
    etl_assets.run(feed(project, "b_stale", GOOD))
    feed(project, "b_stale", more="transform: {filter: id > 0}")
    etl_assets.run(feed(project, "c_late", GOOD, more="expect_every: 0.001s"))
    etl_assets.run(feed(project, "d_held", BAD, BAD + "y\n", GOOD, more="expect_every: 0.001s"))
    etl_assets.run(feed(project, "e_no_inbox", GOOD))
    (project.folder / "pipelines/in/e_no_inbox").rename(project.folder / "gone")
    feed(project, "f_broken", more="lod: x")
    feed(project, "g_new", GOOD)
    feed(project, "h_empty")
    lines = {line["pipeline"]: line for line in project.json("status")}
    assert [(name, line["state"]) for name, line in lines.items()] == [
        ("f_broken", "broken"),
        ("e_no_inbox", "failed"),
        ("d_held", "held"),
        ("c_late", "late"),
        ("b_stale", "stale"),
        ("g_new", "new"),
        ("a_loaded", "loaded"),
        ("h_empty", "empty"),
    ]
    held = lines["d_held"]
    assert (held["batch"], held["batches"], held["late"]) == ("2.csv", {"held": 2, "loaded": 1}, True)
    assert (lines["e_no_inbox"]["batches"], "Cannot list" in lines["e_no_inbox"]["message"]) == ({"loaded": 1}, True)
    done = project.etl("status", "pipelines")
    assert [line.split()[0] for line in done.stdout.splitlines()] == ["pipeline", *lines]
    assert (done.returncode, "held, late" in done.stdout, 'Did you mean "load"' in done.stdout) == (0, True, True)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.yaml", "extract: [", "not valid YAML"),
        ("a.yaml", "self: 1", "a.yaml"),
        ("a.yaml", f"{ALONE}\ninputs: {{b: b.csv}}\nenrich: {{lookup: {{input: b, key: a, take: c}}}}", "inputs.b"),
        ("a_pipeline.py", "raise SystemExit(0)", "SystemExit"),
        ("z.yaml", f"{ALONE}\nname: good", 'named "good" too'),
        ("a.yaml", f"{ALONE}\nname: good", 'good.yaml is named "good" too'),
    ],
)
def test_a_broken_file_stops_no_other_feed(project, name, text, cause):
    feed(project, "good", GOOD)
    project.write(f"pipelines/{name}", text)
    broken, good = etl_assets.summaries(project.folder / "pipelines")
    assert (broken.state, cause in broken.message, good.state) == ("broken", True, "new")
    done = project.etl("run")
    assert (done.returncode, cause in done.stderr, "good/1.csv  loaded" in done.stdout) == (2, True, True)


def test_the_status_of_one_feed_says_that_it_is_late(project):
    etl_assets.run(feed(project, "late", GOOD, more="expect_every: 0.001s"))
    assert project.etl("status", "pipelines/late.yaml").stdout.splitlines()[-1].startswith("Nothing has arrived since")


def test_run_goes_on_after_a_held_batch_a_missing_inbox_and_a_damaged_ledger(project):
    feed(project, "a", BAD)
    feed(project, "b")
    (project.folder / "pipelines/in/b").rmdir()
    feed(project, "c", GOOD)
    project.write("pipelines/.etl/pipelines/c/ledger/x.json", "{")
    feed(project, "d", GOOD)
    done = project.etl("run", "pipelines", "--json")
    results = [(line["pipeline"], line["status"]) for line in map(json.loads, done.stdout.splitlines())]
    assert (done.returncode, results) == (1, [("a", "held"), ("d", "loaded")])
    assert ["b has stopped. Cannot list" in done.stderr, "c has stopped. The ledger" in done.stderr] == [True, True]
    assert project.etl("run").stdout.endswith("a: 1 held.\nd: 1 unchanged.\n")
    assert [line["state"] for line in project.json("status")] == ["failed", "failed", "held", "loaded"]


def test_check_exits_with_the_worst_and_gives_each_cause(project):
    feed(project, "good", GOOD)
    assert ((done := project.etl("check")).returncode, done.stdout) == (0, "good  ok\n")
    feed(project, "bad")
    (project.folder / "pipelines/in/bad").rmdir()
    done = project.etl("check", "pipelines/bad.yaml")
    assert (done.returncode, done.stdout.startswith("bad  failed\n  extract: Cannot list")) == (1, True)
    feed(project, "broken", more="lod: x")
    done = project.etl("check", "--json")
    failed = [(line["pipeline"], line["part"]) for line in map(json.loads, done.stdout.splitlines()) if not line["ok"]]
    assert (done.returncode, failed, '"good"' in done.stdout) == (2, [("bad", "extract"), ("broken", "pipeline")], True)
    assert sorted(path.name for path in (project.folder / "pipelines").iterdir() if path.is_dir()) == ["in"]


@pytest.mark.parametrize("command", ["status", "run", "check"])
def test_the_default_is_etl_pipelines_and_an_empty_folder_is_refused(project, command):
    feed(project, "near", GOOD)
    feed(project, "far", GOOD, folder="elsewhere")
    shown = project.etl(command, env={"ETL_PIPELINES": "elsewhere"}).stdout
    assert ("far" in shown, "near" in shown) == (True, False)
    empty, absent = project.etl(command, "inbox"), project.etl(command, env={"ETL_PIPELINES": "absent"})
    assert (empty.returncode, "etl init" in empty.stderr) == (2, True)
    assert (absent.returncode, "ETL_PIPELINES" in absent.stderr) == (2, True)


def test_files_cannot_be_named_for_a_folder(project):
    feed(project, "a", GOOD)
    done = project.etl("run", "pipelines", "1.csv")
    assert (done.returncode, "Name its file" in done.stderr) == (2, True)


def test_each_pipeline_of_a_python_file_is_a_feed(tmp_path):
    (tmp_path / "inbox").mkdir()
    (tmp_path / "inbox/a.csv").write_text("id\n1\n")
    (tmp_path / "both_pipeline.py").write_text(
        "from etl_assets import Pipeline\n"
        "keys = {'extract': 'inbox/*', 'validate': {'columns': {'id': 'integer'}}}\n"
        "feeds = [Pipeline(name=name, load=name + '/{stem}.csv', **keys) for name in ('north', 'south')]\n"
    )
    assert command("etl", "run", ".", cwd=tmp_path).returncode == 0
    assert sorted(path.parent.name for path in tmp_path.glob("*th/a.csv")) == ["north", "south"]
