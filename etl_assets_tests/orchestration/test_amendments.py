from etl_assets import Feed
from etl_assets_tests.orchestration.running import materialized
from etl_assets_tests.orchestration.test_sensor import ROWS, Daemon
from etl_assets_tests.sheets import Sheet


def test_the_ui_catches_up_with_an_amendment(project, instance, monkeypatch):
    def version():
        events = daemon.last.get_asset_materialization_events()
        return events[0].event_specific_data.materialization.tags["dagster/data_version"]

    project.declare(more="sensor: {quiet: 0}").load("id,v\n1,a\nx,b\n")
    daemon = Daemon(project, instance, monkeypatch)
    daemon.tick()
    before = version()
    Sheet(Feed(project.file)).type(3, id="2").hand_in("phoned the sender")
    assert (daemon.tick(), materialized(daemon.last)["load"][ROWS]) == (["a.csv"], 2)
    assert "phoned the sender" in materialized(daemon.last)["extract"]["amendments"]
    assert version() != before
    assert daemon.tick(9999) == []
