import io
import re
import zipfile

import pytest

from etl_assets import Feed, PipelineError
from etl_assets.desk import pages
from etl_assets.engine import examples, missing
from etl_assets.store.batch import Batch
from etl_assets_tests.desk.serving import BAD, GOOD, WAITING_STEP, WHO, serving, words
from etl_assets_tests.sheets import Sheet
from etl_assets_tests.unattended.services import wait_for
from etl_assets_tests.webhook import webhook

TABLE = "{destination: 'sqlite:///w.db', table: t}"


def as_shown(feed):
    return WHO | {"etag": feed.batch("a.csv").etag}


@pytest.mark.parametrize("load", [TABLE, "'out/{stem}.csv'"])
@pytest.mark.parametrize("unique", ["false", "table"])
def test_the_preview_of_an_undo_tells_what_it_then_does(project, load, unique):
    project.declare(f"id: {{type: integer, unique: {unique if load == TABLE else 'false'}}}, v: text", load=load)
    project.load(GOOD)
    project.load(GOOD + "3,c\n")
    feed = Feed(project.file)
    for before, after in ((3, 2), (2, 0)):
        change = feed.preview("undo", "a.csv")
        assert list(change.moved.values()) == [(before, after)]
        assert len(project.query("select * from t") if load == TABLE else project.rows()) == before
        assert feed.undo("a.csv").counts.loaded == after


@pytest.mark.parametrize("action", pages.ACTIONS)
def test_an_action_is_refused_once_another_delivery_has_arrived(project, held, desk, action):
    form = as_shown(held)
    project.load(BAD + "5,e\n")
    sheet = Sheet(held).type(5, id="4").saved()
    answer = desk.post(f"/p/a.csv/{action}", data=form, files={"sheet": sheet})
    assert (answer.status_code, "Another delivery of a.csv has arrived" in words(answer)) == (409, True)
    assert (project.rows(), held.batch("a.csv").decisions) == ([], [])


@pytest.mark.parametrize(
    ("mode", "release", "undo"),
    [("snapshot", (3, 1), (1, 3)), ("upsert, key: id", (1, 1), (1, 1)), ("replace, key: id", (1, 1), (1, 1))],
)
def test_a_preview_counts_the_rows_of_other_batches_too(project, desk, mode, release, undo):
    project.declare(gate="", load=f"{TABLE[:-1]}, mode: {mode}, newest_by: _batch}}").load(GOOD + "3,c\n", "1.csv")
    assert project.load("id,v\n1,z\nx,y\n", "2.csv").status == "held"
    for action, (out, put), word in (("release", release, "in"), ("undo", undo, "back")):
        before, page = len(project.query("select * from t")), words(desk.get(f"/p/2.csv/{action}"))
        assert re.search(rf"This takes {out} rows? out of w.db \(table t\), and puts {put} {word}\.", page)
        desk.post(f"/p/2.csv/{action}", data=WHO)
        assert len(project.query("select * from t")) == before - out + put


def form_of(page):
    return WHO | {"etag": re.search('name="etag" value="(.+?)"', page.text)[1]}


@pytest.mark.parametrize("action", ["release", "run", "undo"])
def test_an_action_is_refused_once_a_file_has_arrived_that_no_run_has_seen(project, held, desk, action):
    form = form_of(desk.get(f"/p/a.csv/{action}"))
    project.deliver(GOOD)
    assert desk.post(f"/p/a.csv/{action}", data=form).status_code == 409
    assert (project.rows(), held.batch("a.csv").decisions) == ([], [])
    assert "A newer file is waiting" in words(desk.get("/p/a.csv"))
    assert "A newer file is waiting" in words(desk.get("/p/a.csv/release"))
    desk.post("/p/a.csv/run", data=form_of(desk.get("/p/a.csv/run")))
    assert (len(project.rows()), "waiting" in words(desk.get("/p/a.csv"))) == (2, False)


def test_a_new_file_that_changes_after_its_preview_is_not_run(project, desk):
    project.declare().deliver(GOOD)
    form = form_of(desk.get("/p/a.csv/run"))
    project.deliver(GOOD + "3,c\n")
    assert (desk.post("/p/a.csv/run", data=form).status_code, project.rows()) == (409, [])


def test_an_action_is_refused_once_the_pipeline_has_changed(project, held, desk):
    form = form_of(desk.get("/p/a.csv/release"))
    project.declare(gate="", transform="{filter: id = 1}")
    assert (desk.post("/p/a.csv/release", data=form).status_code, project.rows()) == (409, [])


def test_going_back_after_an_action_leads_to_the_batch(held, desk):
    form = as_shown(held)
    desk.post("/p/a.csv/release", data=form)
    assert desk.get("/p/a.csv/release", params={"etag": form["etag"]}).headers["location"] == "/p/a.csv"


def test_an_undone_file_can_be_loaded_again(project, desk):
    project.declare().load(GOOD)
    assert "It withdraws delivery 1." in words(desk.get("/p/a.csv/undo"))
    desk.post("/p/a.csv/undo", data=WHO)
    assert Feed(project.file).batch("a.csv").actions == ["resend"]
    page = desk.get("/p/a.csv/resend")
    assert "This puts 2 rows into" in words(page)
    desk.post("/p/a.csv/resend", data=form_of(page))
    assert (len(project.rows()), "Ann loaded the file again" in words(desk.get("/p/a.csv"))) == (2, True)


def test_only_the_last_undone_file_is_loaded_again(project, desk):
    project.declare(extract="batch: '^([a-z]+)'", load=TABLE).load("id,v\n1,wrong\n", "jan_v1.csv")
    Feed(project.file).undo("jan")
    project.load("id,v\n1,right\n", "jan_v2.csv")
    Feed(project.file).undo("jan")
    page = desk.get("/p/jan/resend")
    assert "It loads our copy of jan_v2.csv" in words(page)
    desk.post("/p/jan/resend", data=form_of(page))
    assert [one.status for one in project.run()] == ["unchanged"]
    assert project.query("select v from t") == [("right",)]


@pytest.mark.parametrize("extract", ["", "batch: _received"])
def test_an_undone_file_that_the_source_has_lost_is_loaded_from_its_copy(project, extract):
    name, feed = project.declare(extract=extract, load=TABLE).load(GOOD).batch, Feed(project.file)
    (project.folder / "inbox/a.csv").unlink()
    feed.undo(name)
    assert feed.batch(name).actions == ["resend"]
    assert [one.counts.loaded for one in feed.run(name, resend=True)] == [2]
    with pytest.raises(PipelineError, match="no undone file"):
        feed.run_batch(name, "again", resend=True)
    assert len(project.query("select * from t")) == 2


@pytest.mark.parametrize(("mode", "status"), [(", mode: replace, key: id, newest_by: _batch", 409), ("", 303)])
def test_an_action_is_refused_if_another_batch_has_made_its_preview_false(project, desk, mode, status):
    project.declare(gate="", load=f"{TABLE[:-1]}{mode}}}").load(BAD, "3.csv")
    form = form_of(desk.get("/p/3.csv/release"))
    project.deliver(GOOD, "2.csv")
    project.run("2.csv")
    assert desk.post("/p/3.csv/release", data=form).status_code == status


def test_an_undo_that_failed_needs_a_person(project, desk):
    project.declare(load=TABLE).load(GOOD)
    (database := project.folder / "w.db").rename(away := project.folder / "away")
    database.mkdir()
    desk.post("/p/a.csv/undo", data=WHO)
    database.rmdir()
    away.rename(database)
    assert "1 feed needs you" in words(desk.get("/"))
    assert "unable to open database file" in words(desk.get("/p/a.csv"))
    desk.post("/p/a.csv/run", data=form_of(desk.get("/p/a.csv/run")))
    assert (project.query("select * from t"), "Nothing needs you" in words(desk.get("/"))) == ([], True)


def test_a_batch_that_its_table_has_lost_says_so_and_can_be_run(project, desk):
    project.declare(load=TABLE).load(GOOD)
    project.query("drop table t")
    with Feed(project.file)._session() as session:
        missing.look(session)
    assert all("A table no longer has these rows" in words(desk.get(path)) for path in ("/", "/p/a.csv"))
    desk.post("/p/a.csv/run", data=WHO)
    assert "This batch is loaded, with 2 rows" in words(desk.get("/p/a.csv"))


def test_a_row_that_the_table_refuses_is_not_blamed_on_a_system(project, desk):
    project.query("create table t (id integer check (id < 2), v text)")
    result = project.declare(load=TABLE).load(GOOD)
    for text in (words(desk.get("/p/a.csv")), result.report.read_text()):
        assert "One of its values is outside what the table allows. (line 3 of a.csv)" in text
        assert not re.search(r"\bfault|need not", text)


def test_a_file_with_no_valid_record_is_not_offered_for_release(project):
    project.declare(gate="").load("id,v\nx,a\n")
    assert Feed(project.file).batch("a.csv").actions == ["amend", "run", "undo"]


def test_the_pages_speak_plainly_and_keep_the_engineers_words_apart(project, desk):
    project.declare("id: {type: integer, header: Order No}", gate="").load("Order No\n1\nx\n")
    assert "We found problems in 1 of 2 records" in (first := words(desk.get("/")))
    plain, _, rest = words(desk.get("/p/a.csv")).partition("For the engineer:")
    assert ("max_error_rate" in first + plain, "max_error_rate" in rest) == (False, True)
    assert "Order No 1 record The value must be a whole number." in rest
    assert "Order No (id)" in words(desk.get("/p"))
    assert "Order No,x,The value must be a whole number." in desk.get("/p/a.csv/problems.csv").text


def test_a_total_of_a_column_that_is_made_sensitive_later_is_withheld(project, desk):
    totals = "totals: {t: sum(id) = 1}"
    project.declare("id: integer", validate=totals).load("id\n98765\n")
    assert all(re.search("98,?765", desk.get(path).text) for path in ("/", "/p", "/p/a.csv"))
    project.declare("id: {type: integer, sensitive: true}", validate=totals)
    assert not any(re.search("98,?765", desk.get(path).text) for path in ("/", "/p", "/p/a.csv"))


def test_that_is_checked_under_the_lock(project, held, monkeypatch):
    etag, locked = held.batch("a.csv").etag, Batch.locked

    def overtaken(store, name):
        monkeypatch.setattr(Batch, "locked", locked)
        project.load(BAD + "5,e\n")
        return locked(store, name)

    monkeypatch.setattr(Batch, "locked", overtaken)
    with pytest.raises(PipelineError, match="Another delivery"):
        held.release("a.csv", "fine", etag=etag)


@pytest.mark.parametrize("lacking", ["name", "reason"])
def test_an_action_needs_a_name_and_a_reason(held, desk, lacking):
    assert desk.post("/p/a.csv/undo", data=WHO | {lacking: " "}).status_code == 400
    assert held.batch("a.csv").decisions == []


def test_a_form_that_is_sent_twice_acts_once_also_after_a_restart(project, desk):
    project.declare().load(GOOD)
    project.load(GOOD + "3,c\n")
    form = as_shown(Feed(project.file))
    assert [desk.post("/p/a.csv/undo", data=form).status_code for _ in range(2)] == [303, 303]
    with serving(project.folder) as restarted:
        restarted.post("/p/a.csv/undo", data=form)
    assert len(project.rows()) == 2


def test_a_long_action_shows_as_running_and_keeps_others_out(project, desk, monkeypatch):
    monkeypatch.setattr(pages, "PATIENCE", 0)
    project.write("slow.py", WAITING_STEP)
    project.declare(transform="{python: 'slow:wait'}").deliver(GOOD)
    stop = project.write("stop", "")
    try:
        assert [desk.post("/p/a.csv/run", data=WHO).status_code for _ in range(2)] == [303, 303]
        assert desk.post("/p/a.csv/undo", data=WHO).status_code == 409
        assert all("is running" in words(desk.get(path)) for path in ("/", "/p/a.csv"))
    finally:
        stop.unlink()
    wait_for("the run", lambda: "is running" not in words(desk.get("/p/a.csv")))
    assert [(one.action, one.by) for one in Feed(project.file).batch("a.csv").decisions] == [("run", "Ann")]
    assert len(project.rows()) == 2


def test_what_is_no_sheet_is_refused_in_words(held, desk):
    answer = desk.post("/p/a.csv/amend", data={"preview": "yes"}, files={"sheet": b"id,v"})
    assert (answer.status_code, "Unexpected" in answer.text) == (409, False)


def test_the_command_line_records_who_undid_and_why(project, desk):
    project.declare().load(GOOD)
    project.etl("undo", "p.yaml", "a.csv", "--by", "Bo", "--reason", "wrong month")
    assert "Bo undid delivery 1: wrong month" in words(desk.get("/p/a.csv"))


def test_batches_are_filtered_and_paged(project, desk, monkeypatch):
    monkeypatch.setattr(pages, "_PER_PAGE", 2)
    project.declare(gate="")
    for number in range(4):
        project.load(f"id,v\n{number or 'x'},a\n", f"{number}.csv")

    def listed(query):
        return [n for n in range(4) if f"{n}.csv" in words(desk.get(f"/p?{query}")).partition("Batches")[2]]

    assert list(map(listed, ("", "page=2", "page=x", "state=held", "state=loaded&page=9"))) == [
        [2, 3],
        [0, 1],
        [2, 3],
        [0],
        [1],
    ]


def test_a_batch_with_many_rejects_opens_without_reading_them_or_its_file(project, desk, monkeypatch):
    monkeypatch.setattr(examples, "MANY", 10)
    result = project.declare().load("id,v\n" + "x,beside\n" * 12)
    result.rejects.unlink()
    result.rejects.with_name("delivery").unlink()
    page = desk.get("/p/a.csv")
    assert ("12 records, of which" in words(page), page.text.count("<mark>x</mark>")) == (True, 10)
    assert "beside" in page.text


@pytest.mark.parametrize("many", [1, 100])
def test_each_part_has_its_own_bad_cell_marked(project, desk, monkeypatch, many):
    monkeypatch.setattr(examples, "MANY", many)
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("one.csv", "id,v\nx,a\n")
        archive.writestr("two.csv", "id,v\ny,b\n1,too,long\n")
    project.declare(extract="members: '*.csv'").load(packed.getvalue(), "a.zip")
    assert re.findall("<mark>(.*?)</mark>", desk.get("/p/a.zip").text) == ["x", "y", "1,too,long"]


def test_an_alert_links_to_the_batchs_page(project, monkeypatch):
    monkeypatch.setenv("ETL_DESK_URL", "https://desk.example/")
    with webhook() as hook:
        project.declare(gate="", more=f"alerts: [{hook.url}]").load(BAD, "a @b.csv")
    assert hook.received[0]["message"].endswith("Desk: https://desk.example/p/a%20%40b.csv")


def test_dagster_links_to_the_page_which_links_back_and_dagster_catches_up(project, monkeypatch):
    import dagster as dg

    from etl_assets import build_definitions
    from etl_assets_tests.orchestration.running import materialize, materialized

    def asked_for():
        definitions = build_definitions([project.file])
        context = dg.build_sensor_context(instance=instance, definitions=definitions)
        return len(definitions.resolve_sensor_def("p_sensor").evaluate_tick(context).run_requests)

    monkeypatch.setenv("ETL_DESK_URL", "https://desk.example")
    monkeypatch.setattr(pages, "PATIENCE", 60)
    project.declare(gate="").deliver(BAD)
    with dg.instance_for_test() as instance, serving(project.folder, dagster_url="https://dagster.example") as desk:
        shown = materialized(materialize(project, instance, "a.csv"))
        assert shown["error_report"]["desk"] == "https://desk.example/p/a.csv"
        assert "https://dagster.example/assets/p/load?view=partitions&amp;partition=a.csv" in desk.get("/p/a.csv").text
        assert asked_for() == 0
        desk.post("/p/a.csv/release", data=WHO)
        assert asked_for() == 1
