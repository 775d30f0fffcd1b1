import pytest

from etl_assets_tests.webhook import webhook

BAD = "id,v\ncell-value,a\n1,b\n"


@pytest.fixture
def hook():
    with webhook() as hook:
        yield hook


def test_once_per_event_with_counts_causes_and_report_but_no_value(project, hook):
    project.declare(gate="", more=f"alerts: [{hook.url}]").deliver(BAD, "<!channel>@all.csv")
    (result,) = project.run()
    project.etl("run", "p.yaml")
    (alert,) = hook.received
    assert "is held" in alert["title"]
    assert [part in alert["message"] for part in ("2 read", "id type (1)", str(result.report))] == [True] * 3
    assert [part for part in ("cell-value", "<!channel>", "@all") if part in str(alert)] == []


def test_trouble_that_comes_back_is_a_new_event(project, hook):
    project.declare(gate="", more=f"alerts: {hook.url}")
    assert [project.load(text).status for text in (BAD, "id,v\n1,a\n", BAD)] == ["held", "loaded", "held"]
    assert len(hook.received) == 2


def test_a_failed_batch_alerts_without_the_password(project, hook):
    load = f"{{destination: 'postgresql://me:hunter2x@127.0.0.1:{hook.closed_port}/x', table: t}}"
    result = project.declare(load=load, more=f"alerts: {hook.url}").load("id,v\n1,a\n")
    assert (result.status, result.counts.held, "is failed" in hook.received[0]["title"]) == ("failed", 1, True)
    assert "hunter2x" not in f"{hook.received} {result} {result.report.read_text()}"


def test_a_failing_alert_is_logged_changes_nothing_and_is_tried_again(project, hook, caplog):
    hook.status = 500
    result = project.declare(gate="", more=f"alerts: [{hook.url}/tok3n, 'nonsense://x']").load(BAD)
    assert (result.status, caplog.text.count("could not be sent"), "tok3n" in caplog.text) == ("held", 2, False)
    hook.status = 200
    project.run()
    project.run()
    assert len(hook.received) == 2


def test_a_cell_taken_for_a_header_stays_out(project, hook):
    assert (
        "ann@"
        in project.declare("name: text, email: text", more=f"alerts: {hook.url}").load("Ann,ann@email.se\n").message
    )
    assert "email.se" not in str(hook.received[0])


def test_a_broken_input_alerts_once(project, hook):
    project.write("names.csv", "id,name\n1,a\n1,b\n")
    more = f"alerts: {hook.url}\ninputs: {{names: names.csv}}"
    project.declare(enrich="{lookup: {key: id, input: names, take: Name}}", more=more).deliver(BAD)
    assert [project.etl("run", "p.yaml").returncode for _ in range(2)] == [2, 2]
    assert [("has stopped" in alert["title"], "repeated key" in alert["message"]) for alert in hook.received] == [
        (True, True)
    ]
