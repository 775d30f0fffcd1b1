import json
import os
import pty
import re
import subprocess
import sys
from importlib.metadata import packages_distributions

import pytest
from click.testing import CliRunner

from etl_assets.cli import main
from etl_assets_tests.project import BIN

FILE = "id,v\n1,A\nx,b\n3,skip\n"
STEPS = "{filter: v <> 'skip'}, {lower: v}, {derive: {twice: id * 2}}"


def test_json_is_one_line_per_batch(project):
    project.declare(transform=STEPS).deliver(FILE, "day10.csv")
    project.deliver("", "day9.csv")
    done = project.etl("run", "p.yaml", "--json")
    held, loaded = map(json.loads, done.stdout.splitlines())
    assert (done.returncode, held["batch"], held["status"], "ALERT" in done.stderr) == (1, "day9.csv", "held", True)
    assert (project.folder / loaded.pop("report")).is_file()
    assert (project.folder / loaded.pop("rejects")).is_file()
    counts = {"read": 3, "added": 0, "loaded": 1, "rejected": 1, "filtered": 1, "held": 0}
    assert loaded == {
        "pipeline": "p",
        "batch": "day10.csv",
        "status": "loaded",
        **counts,
        "message": "",
        "warnings": [],
    }


def test_a_dry_run_shows_rows_and_problems_and_leaves_no_trace(project):
    project.declare(transform=STEPS, load='"out/{stem}.csv", {destination: "sqlite:///w.db", table: t}').deliver(FILE)
    before = sorted(project.folder.rglob("*"))
    done = project.etl("run", "p.yaml", "--dry-run")
    assert done.returncode == 0
    assert [part in done.stdout for part in ("1 loaded", "id type (1)", "twice", "nothing was written")] == [True] * 4
    assert sorted(project.folder.rglob("*")) == before


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (("run", "q.yaml"), '"p.yaml"'),
        (("run", "inbox/a.csv"), "not a pipeline file"),
        (("run", "p.yaml", "inbox/aa.csv"), '"a.csv"'),
        (("run", "p.yaml", "--resend"), "Name the files"),
        (("undo", "p.yaml", "a.csv"), "etl run"),
        (("trace", "p.yaml", "idd=1"), '"id"'),
        (("trace", "p.yaml", "7"), "COLUMN=VALUE"),
        (("prune", "p.yaml", "--older-than", "soon"), "30s or 2d"),
        (("ui", "inbox"), "etl init"),
    ],
)
def test_a_wrong_call_exits_with_2_and_says_what_to_do(project, words, said):
    project.declare().deliver(FILE)
    done = project.etl(*words)
    assert (done.returncode, said in done.stderr) == (2, True), done.stderr


def test_trace_says_what_became_of_each_record(project):
    project.declare(transform=STEPS).load(FILE)
    project.declare(gate="", transform=STEPS).load("id,v\n1,z\nx,y\n", "b.csv")
    project.declare(transform=STEPS)

    def fates(*where):
        return [
            (found["batch"], found["line"], found["record"], found["fate"])
            for found in project.json("trace", "p.yaml", *where)
        ]

    assert fates("id=1.0") == [("a.csv", 2, "1,A", "loaded"), ("b.csv", 2, "1,z", "held")]
    assert fates("twice=2") == [("a.csv", 2, "1,A", "loaded")]
    assert fates("id=x", "v=b") == [("a.csv", 3, "x,b", "rejected")]
    assert fates("_batch=a.csv", "_line=4") == [("a.csv", 4, "3,skip", "filtered")]
    assert project.etl("trace", "p.yaml", "id=99").returncode == 1


def test_trace_shows_an_outranked_row(project):
    project.declare(load="{destination: 'sqlite:///w.db', table: t, mode: upsert, key: id, newest_by: _batch}")
    project.load("id,v\n1,old\n", "1.csv")
    project.load("id,v\n1,new\n", "2.csv")
    assert ["outranked" in found["fate"] for found in project.json("trace", "p.yaml", "id=1")] == [True, False]


def test_status_lists_states_and_who_released(project):
    project.declare(gate="").load(FILE)
    project.load("id,v\n1,a\n", "b.csv")
    project.load("", "b.csv")
    project.deliver(FILE, "c.csv")
    assert project.etl("release", "p.yaml", "a.csv", "--reason", "agreed", "--by", "ops").returncode == 0
    released, held, new = project.json("status", "p.yaml")
    assert (released["state"], released["loaded"], released["message"]) == ("loaded", 2, "Released by ops: agreed")
    assert (held["state"], held["deliveries"], "from an earlier run" in held["message"], new["state"]) == (
        "held",
        2,
        True,
        "new",
    )


def test_a_terminal_gets_a_progress_bar(project):
    project.declare().deliver(FILE)
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    subprocess.run(
        [BIN / "etl", "run", "p.yaml"], cwd=project.folder, stdout=theirs, stderr=theirs, env=environment, check=True
    )
    shown = os.read(ours, 65536).decode()
    assert ("━" in shown, "2 loaded" in shown) == (True, True)


def test_a_run_imports_neither_dagster_nor_pandas(project):
    project.declare(transform=STEPS, load='"out/{stem}.parquet"').deliver(FILE)
    heavy = {"dagster", "pandas", "pyarrow", "httpx", "psycopg"}
    code = f"import sys, etl_assets; etl_assets.run('p.yaml'); print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project.folder, text=True) == "set()\n"


def test_csv_to_parquet_imports_only_the_libraries_that_it_uses(project):
    steps = "{lower: v}, {lookup: {key: v, into: w, values: {a: x}}}, {timestamp: at}"
    project.declare("id: integer, v: text, m: decimal, day: date", transform=steps, load='"out/{stem}.parquet"')
    project.deliver("id,v,m,day\n1,A,1.50,2026-01-31\nx,b,abc,2026-02-30\n")
    done = project.etl("run", "p.yaml", env={"PYTHONVERBOSE": "1"})
    assert "1 loaded, 1 rejected" in done.stdout
    packages = packages_distributions()
    imported = re.findall(r"^import '(\w+)'", done.stderr.partition("import 'site'")[2], re.MULTILINE)
    libraries = {name.lower().replace("_", "-") for package in imported for name in packages.get(package, ())}
    used = {"click", "filelock", "jinja2", "msgspec", "polars", "pydantic", "pyyaml"}
    theirs = {"annotated-types", "markupsafe", "pydantic-core", "typing-extensions", "typing-inspection"}
    assert {name for name in libraries - theirs if not name.startswith(("polars-runtime", "etl-assets"))} == used


def test_every_help_has_an_example():
    assert [name for name, command in main.commands.items() if f"etl {name} " not in command.help] == []


def test_trace_and_undo_say_what_became_of_a_row(project):
    project.declare(load="{destination: 'sqlite:///w.db', table: t, mode: upsert, key: id, newest_by: _batch}")
    project.load("id,v\n1,old\n", "a.csv")
    project.load("id,v\n1,new\n", "b.csv")
    assert "outranked in w.db (table t)" in project.etl("trace", "p.yaml", "v=old").stdout
    assert "None of this batch's rows are loaded now." in project.etl("undo", "p.yaml", "b.csv").stdout
    assert project.query("select v from t") == [("old",)]


@pytest.mark.parametrize(
    ("ids", "status", "head", "said"),
    [
        ("1", "undone", "undone", "a.csv. None of this batch's rows are loaded now. To load the undone delivery"),
        ("x", "unchanged", "undone", "a.csv, which never loaded. The batch has no rows."),
        ("12", "loaded", "went back  1 read, 1 loaded, 0 rejected", "a.csv. The earlier version of the batch is"),
        ("1x", "unchanged", "went back  1 read, 1 loaded, 0 rejected", "a.csv, which never loaded. The rows that"),
    ],
)
def test_an_undo_says_what_it_withdrew_and_what_is_loaded_now(project, ids, status, head, said):
    project.declare(gate="")
    for one in ids:
        project.load(f"id,v\n{one},a\n")
    first, second, *_ = project.etl("undo", "p.yaml", "a.csv").stdout.splitlines()
    assert first == f"a.csv  {head}"
    assert second.startswith(f"  Withdrew the last delivery of {said}")
    project.run("a.csv", resend=True)
    assert project.json("undo", "p.yaml", "a.csv")[0]["status"] == status


def test_a_release_is_not_suggested_for_a_duplicate(project):
    project.declare().load("id,v\n1,a\n")
    project.deliver("id,v\n1,a\n", "b.csv")
    said = project.etl("run", "p.yaml").stdout
    assert ("b.csv  held" in said, "etl release" in said) == (True, False)


def test_what_a_users_code_prints_stays_out_of_json(project):
    project.write("mine.py", "print('imported')\n\ndef same(value):\n    print('called')\n    return value\n")
    project.declare(transform="{python: {v: 'mine:same'}}").deliver("id,v\n1,a\n")
    done = project.etl("run", "p.yaml", "--json")
    assert (json.loads(done.stdout)["status"], done.stderr.split()) == ("loaded", ["imported", "called"])
    for words in (["status"], ["check"], ["trace", "p.yaml", "id=1"]):
        assert project.json(*words)


def test_what_a_child_process_prints_stays_out_of_json(project):
    code = "import atexit, os\natexit.register(print, 'ended')\n\ndef same(value):\n    os.system('echo child')\n"
    project.write("mine.py", f"{code}    return value\n")
    project.declare(transform="{python: {v: 'mine:same'}}").deliver("id,v\n1,a\n")
    done = project.etl("run", "p.yaml", "--json")
    assert (json.loads(done.stdout)["status"], done.stderr.split()) == ("loaded", ["child", "ended"])


def test_status_shortens_paths_as_a_run_does(project):
    project.declare(load="{destination: 'sqlite:///w.db', table: t}").load("id,v\n1,a\n")
    project.load("id,v\n1,b\n")
    assert "earlier rows in w.db (table t)" in project.etl("status", "p.yaml").stdout


def test_json_reaches_a_caller_in_the_same_process(project):
    project.declare().load("id,v\n1,a\n")
    said = CliRunner().invoke(main, ["status", str(project.file), "--json"])
    assert json.loads(said.stdout)["batch"] == "a.csv"


def test_trace_says_that_it_cannot_search_a_stale_batch_by_a_steps_column(project):
    project.declare(transform="{rename: {id: key}}").load("id,v\n7,a\n")
    assert "Stale" not in project.etl("trace", "p.yaml", "key=8").stderr
    project.declare(transform="{rename: {id: key}}, {upper: v}")
    assert "Stale batches were searched" in project.etl("trace", "p.yaml", "key=7").stderr
