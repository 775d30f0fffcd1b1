"""One pipeline as Dagster's UI shows it and acts on it, through the fields and mutations that the UI itself uses."""

import json

from etl_assets import Feed
from etl_assets_tests.orchestration.running import END, STAGES, START
from etl_assets_tests.unattended.services import wait_for

CHECKS = {
    "column_drift": "extract",
    "quality_gate": "validate",
    "warnings": "validate",
    "enrichment_complete": "enrich",
    "reconciliation": "load",
}
METADATA = """metadataEntries {label ... on TextMetadataEntry {text} ... on IntMetadataEntry {intValue}
    ... on FloatMetadataEntry {floatValue}}"""
ENDED = {"SUCCESS", "FAILURE", "CANCELED"}


def values(event):
    return {entry.pop("label"): next(iter(entry.values()), None) for entry in event["metadataEntries"]}


def by_partition(statuses):
    return {key: field.removesuffix("Partitions") for field, keys in statuses.items() for key in keys}


class View:
    def __init__(self, ui, project, name, location="etl_assets.definitions"):
        self.ui, self.project, self.name = ui, project, name
        self.file, self.inbox = project.folder / f"{name}.yaml", project.folder / "inbox" / name
        self.repository = {"repositoryName": "__repository__", "repositoryLocationName": location}

    def deliver(self, **files):
        """Each keyword is a file's name without `.csv`."""
        for stem, text in files.items():
            self.project.deliver(text, f"{self.name}/{stem}.csv")

    def etl(self, command, *words):
        return self.project.etl(command, self.file.name, *words)

    def key(self, stage):
        return {"path": [self.name, stage]}

    def node(self, stage, fields):
        query = f"query($key: AssetKeyInput!) {{assetNodeOrError(assetKey: $key) {{... on AssetNode {{{fields}}}}}}}"
        return self.ui.query(query, key=self.key(stage))["assetNodeOrError"]

    def partitions(self, stage="load"):
        fields = "... on DefaultPartitionStatuses {materializedPartitions failedPartitions materializingPartitions}"
        node = self.node(stage, f"partitionKeys assetPartitionStatuses {{{fields}}}")
        return dict.fromkeys(node["partitionKeys"], "missing") | by_partition(node["assetPartitionStatuses"])

    def check(self, name):
        """The state of each partition that has one. The others show as not evaluated."""
        lists = " ".join(
            f"{one}Partitions" for one in ("succeeded", "failed", "inProgress", "skipped", "executionFailed")
        )
        statuses = f"partitionStatuses {{... on AssetCheckDefaultPartitionStatuses {{{lists}}}}}"
        node = self.node(CHECKS[name], f'assetCheckOrError(checkName: "{name}") {{... on AssetCheck {{{statuses}}}}}')
        return by_partition(node["assetCheckOrError"]["partitionStatuses"])

    def execution(self, stage, name, partition=None):
        """The latest of a check."""
        query = f"""query($key: AssetKeyInput!, $name: String!, $partition: String) {{
            assetCheckExecutions(assetKey: $key, checkName: $name, partition: $partition, limit: 1) {{
                status evaluation {{severity {METADATA}}}}}}}"""
        found = self.ui.query(query, key=self.key(stage), name=name, partition=partition)["assetCheckExecutions"]
        return found[0] if found else None

    def metadata(self, stage, key):
        """Of the partition's latest materialization, from which the plots are drawn too."""
        fields = f"latest: latestMaterializationByPartition(partitions: {json.dumps([key])}) {{{METADATA}}}"
        (latest,) = self.node(stage, fields)["latest"]
        return values(latest) if latest else {}

    def history(self, stage="load", kind="MATERIALIZATION"):
        fields = (
            f"... on MaterializationEvent {{partition {METADATA}}} ... on ObservationEvent {{partition {METADATA}}}"
        )
        query = f"""query($key: AssetKeyInput!) {{assetOrError(assetKey: $key) {{... on Asset {{
            assetEventHistory(limit: 100, eventTypeSelectors: [{kind}]) {{results {{{fields}}}}}}}}}}}"""
        return self.ui.query(query, key=self.key(stage))["assetOrError"]["assetEventHistory"]["results"]

    def is_stale(self, key, stage="load"):
        return self.node(stage, f"staleStatus(partition: {json.dumps(key)})")["staleStatus"] == "STALE"

    def everything(self):
        return [self.partitions(stage) for stage in STAGES], [self.check(name) for name in CHECKS], self.history()

    def assert_agrees(self):
        """With what `etl status` says of each batch."""
        load, gate, reconciled = self.partitions(), self.check("quality_gate"), self.check("reconciliation")
        for status in Feed(self.file).status():
            key, state = status.batch, status.state
            shown = (load.get(key, "missing"), gate.get(key), reconciled.get(key))
            passed = "failed" if "Released by" in status.message else "succeeded"
            expected = {
                "new": ("missing", None, None),
                "held": ("failed", "failed", None),
                "failed": ("failed", shown[1], "failed"),
                "undone": ("materialized", None, None),
            }
            assert shown == expected.get(state, ("materialized", passed, "succeeded")), status
            if shown[0] == "materialized":
                rows = self.metadata("load", key)["dagster/partition_row_count"]
                assert (rows, self.is_stale(key)) == (status.counts.loaded, state == "stale"), status
            if state == "loaded":
                assert not any(self.is_stale(key, stage) for stage in STAGES), status

    def mutate(self, field, arguments, answer="", **variables):
        declared = ", ".join(f"${name}: {kind}" for name, kind in arguments.items())
        passed = ", ".join(f"{name}: ${name}" for name in arguments)
        query = f"mutation({declared}) {{{field}({passed}) {{__typename ... on PythonError {{message}} {answer}}}}}"
        result = self.ui.query(query, **variables)[field]
        assert "Error" not in result["__typename"], result
        return result

    def change_partitions(self, field, **keys):
        arguments = {"repositorySelector": "RepositorySelector!", "partitionsDefName": "String!"}
        arguments |= {name: "[String!]!" if isinstance(value, list) else "String!" for name, value in keys.items()}
        self.mutate(field, arguments, repositorySelector=self.repository, partitionsDefName=self.name, **keys)

    def add(self, *keys):
        for key in [key for key in keys if key not in self.partitions()]:
            self.change_partitions("addDynamicPartition", partitionKey=key)

    def start(self, *keys, selection=None, job=None, op=None, **config):
        """Launch one partition, or the range of several."""
        self.add(*keys)
        tags = {START: keys[0], END: keys[-1]} if keys[1:] else {"dagster/partition": keys[0]} if keys else {}
        parameters = {
            "selector": self.repository | {"jobName": job or f"{self.name}_job"} | (selection or {}),
            "runConfigData": {"ops": {op or self.name: {"config": config}}} if config else {},
            "executionMetadata": {"tags": [{"key": key, "value": value} for key, value in tags.items()]},
        }
        arguments, answer = {"executionParams": "ExecutionParams!"}, "... on LaunchRunSuccess {run {id}}"
        return self.mutate("launchRun", arguments, answer, executionParams=parameters)["run"]["id"]

    def status_of(self, run):
        return self.ui.query(f'{{runOrError(runId: "{run}") {{... on Run {{status}}}}}}')["runOrError"]["status"]

    def run(self, *keys, **options):
        run = self.start(*keys, **options)
        wait_for("the run to end", lambda: self.status_of(run) in ENDED)
        return self.status_of(run)

    def only(self, *stages, checks=()):
        return {
            "assetSelection": [self.key(stage) for stage in stages],
            "assetCheckSelection": [{"assetKey": self.key(CHECKS.get(one, "extract")), "name": one} for one in checks],
        }

    def backfill(self, *keys):
        self.add(*keys)
        parameters = {"assetSelection": [self.key(stage) for stage in STAGES], "partitionNames": keys}
        arguments, answer = {"backfillParams": "LaunchBackfillParams!"}, "... on LaunchBackfillSuccess {backfillId}"
        name = self.mutate("launchPartitionBackfill", arguments, answer, backfillParams=parameters)["backfillId"]
        query = f'{{one: partitionBackfillOrError(backfillId: "{name}") {{... on PartitionBackfill {{status}}}}}}'
        wait_for("the backfill to end", lambda: self.ui.query(query)["one"]["status"] not in ("REQUESTED", "FAILING"))
        return self.ui.query(query)["one"]["status"]

    def runs(self):
        """The status and the `files` tag of each, oldest first."""
        fields = "... on Runs {results {status tags {key value}}}"
        found = self.ui.query(f'{{runsOrError(filter: {{pipelineName: "{self.name}_job"}}) {{{fields}}}}}')
        runs = reversed(found["runsOrError"]["results"])
        return [(run["status"], {tag["key"]: tag["value"] for tag in run["tags"]}.get("files")) for run in runs]

    def sensor(self, name=None):
        selector = self.repository | {"sensorName": name or f"{self.name}_sensor"}
        query = """query($selector: SensorSelector!) {sensorOrError(sensorSelector: $selector) {
            ... on Sensor {sensorState {id ticks(limit: 20) {tickId status skipReason}}}}}"""
        return selector, self.ui.query(query, selector=selector)["sensorOrError"]["sensorState"]

    def turn_on(self, name=None):
        self.mutate("startSensor", {"sensorSelector": "SensorSelector!"}, sensorSelector=self.sensor(name)[0])

    def tick(self):
        """Let the sensor work until it finds nothing to do, and return the reason that it gives."""
        earlier = {tick["tickId"] for tick in self.sensor()[1]["ticks"]}

        def reason():
            ticks = [tick for tick in self.sensor()[1]["ticks"] if tick["tickId"] not in earlier]
            assert "FAILURE" not in str(ticks), ticks
            return next(
                (one["skipReason"] for one in ticks if "a run to end" not in (one["skipReason"] or "a run to end")),
                None,
            )

        self.turn_on()
        found = wait_for("a tick with nothing to do", reason)
        self.mutate("stopSensor", {"id": "String"}, id=self.sensor()[1]["id"])
        return found
