"""What is particular to files on S3."""

import datetime as dt
import random
import shutil
import tracemalloc

import polars as pl
import pytest

import etl_assets
from etl_assets import Feed, PipelineError
from etl_assets.core.errors import Failed
from etl_assets.destinations import parse_destination
from etl_assets.destinations.contract import Payload
from etl_assets.destinations.files.base import File
from etl_assets.destinations.files.s3 import Bucket, Upload
from etl_assets.destinations.publisher import Publisher
from etl_assets_tests.destinations.sending import EVERY_TYPE, begun, publish, receipt_for
from etl_assets_tests.remote.web import refusing_port

PART = 5 * 2**20  # The smallest that S3 takes.
READING = {"head_object", "list_objects_v2", "list_multipart_uploads"}


@pytest.fixture
def calls(monkeypatch):
    made, call = [], Bucket.call
    monkeypatch.setattr(Bucket, "call", lambda self, name, **more: made.append(name) or call(self, name, **more))
    return made


@pytest.fixture
def large(monkeypatch):
    """Rows for three parts."""
    monkeypatch.setattr("etl_assets.destinations.files.s3._PART", PART)
    return pl.select(id=pl.int_range(110_000), v=pl.lit("x" * 100))


def declared(s3, path="{stem}.csv"):
    return {"destination": f"{s3.url}/{path}", "options": s3.options}


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json", "jsonl"])
@pytest.mark.parametrize("rows", [EVERY_TYPE, EVERY_TYPE.clear()], ids=["rows", "none"])
def test_an_object_is_what_the_local_file_would_be(tmp_path, s3, suffix, rows):
    publish(tmp_path, [declared(s3, f"a.{suffix}"), {"destination": f"a.{suffix}"}], Payload([rows]))
    assert s3.read(f"a.{suffix}") == (tmp_path / f"a.{suffix}").read_bytes()


def test_a_workbook_and_a_plug_in_s_format(tmp_path, s3):
    class Count(File):
        def write(self, payload, path):
            path.write_text(str(rows := sum(frame.height for frame in payload.rows)))
            return rows

    destinations = [Count(**declared(s3, "a.count")), parse_destination(declared(s3, "a.xlsx"))]
    with begun(tmp_path, *destinations) as publisher:
        for destination in destinations:
            destination.stage(receipt_for(), Payload([EVERY_TYPE]), publisher)
        publisher.commit()
    assert (s3.read("a.count"), s3.read("a.xlsx")[:2]) == (b"2", b"PK")


def test_a_batch_s_life_with_the_environment_s_credentials(project, s3):
    project.declare(load=f"'{s3.url}/orders/{{stem}}.csv'").load("id,v\n1,x\n")
    assert project.load("id,v\n1,y\n").outputs[0].destination == f"{s3.url}/orders/a.csv"
    assert [(trace.line, trace.fate) for trace in Feed(project.file).trace({"v": "y"})] == [(2, "loaded")]
    etl_assets.undo(project.file, "a.csv")
    shutil.rmtree(project.folder / ".etl")
    project.run()  # The undone file is still in the inbox.
    assert s3.rows() == {"orders/a.csv": [(1, "x")]}
    etl_assets.undo(project.file, "a.csv", everything=True)
    assert s3.names() == []


def test_two_pipelines_cannot_share_an_object(project, s3):
    project.declare(load=s3.entry("{stem}.csv")).load("id,v\n1,x\n")
    shutil.rmtree(project.folder / ".etl")
    project.declare(load=s3.entry("{stem}.csv"), more="name: other")
    assert 'is the output of the pipeline "p"' in project.load("id,v\n2,x\n").message
    etl_assets.undo(project.file, "a.csv")
    assert s3.rows() == {"a.csv": [(1, "x")]}


def test_new_credentials_make_no_batch_stale(project, s3):
    project.declare(load=s3.entry("{stem}.csv")).load("id,v\n1,x\n")
    project.file.write_text(project.file.read_text().replace("dummy-secret", "other-secret"))
    assert [result.stale for result in project.run()] == [False]


def test_nothing_is_sent_behind_a_closed_gate(project, s3, calls):
    assert project.declare(load=s3.entry("{stem}.csv"), gate="").load("id,v\n1,x\nbad,x\n").status == "held"
    assert set(calls) <= READING


def test_a_dry_run_sends_no_rows_and_leaves_nothing(project, s3, calls):
    s3.client.create_multipart_upload(Bucket=s3.name, Key="a.csv")
    assert project.declare(load=s3.entry("{stem}.csv")).load("id,v\n1,x\n", dry_run=True).ok
    assert set(calls) - READING == {"create_multipart_upload", "abort_multipart_upload"}
    assert (s3.names(), s3.strays()) == ([], ["a.csv"])


def test_a_large_file_goes_in_parts_and_appears_with_its_receipt(tmp_path, s3, large, calls):
    for key in ("jan.csv", "jan.csv.other"):
        s3.client.create_multipart_upload(Bucket=s3.name, Key=key)
    publish(tmp_path, [declared(s3)], Payload([large]))
    assert (calls.count("upload_part"), s3.strays()) == (3, ["jan.csv.other"])
    assert s3.read("jan.csv") == large.write_csv().encode()
    assert parse_destination(declared(s3)).holding("orders", "jan.csv", Publisher(tmp_path)).receipt.hash == "jan.csv"


def test_only_a_few_parts_are_in_memory(tmp_path, s3, large, monkeypatch):
    bucket, staged = Bucket(parse_destination(declared(s3)).template, None), tmp_path / "staged"
    monkeypatch.setattr(bucket, "call", lambda *_, **__: {"UploadId": "1", "ETag": "1"})
    with staged.open("wb") as file:
        file.truncate(40 * PART)
    tracemalloc.start()
    Upload("a", bucket, "a", staged, {}).prepare(dry_run=False)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert PART < peak < 8 * PART


def test_parts_are_taken_back_if_another_destination_fails(tmp_path, s3, large, calls):
    (tmp_path / "taken").touch()
    with pytest.raises(Failed, match="taken"):
        publish(tmp_path, [declared(s3), {"destination": "taken/a.csv"}], Payload([large]))
    assert (calls.count("upload_part"), s3.names(), s3.strays()) == (3, [], [])


def test_a_receipt_fits_whatever_its_names_and_past(tmp_path, s3):
    name, marks = "Отчёт  за?versionId=1 #%+" * 5, random.Random(1)
    fields = {"batch": f"{name}.csv", "origin": f"{name}.csv", "arrived": dt.datetime(2026, 1, 1, tzinfo=dt.UTC)}
    past = tuple(marks.randbytes(16).hex() for _ in range(200))
    publish(tmp_path, [declared(s3)], Payload([EVERY_TYPE]), past=past, **fields)
    (receipt,) = parse_destination(declared(s3)).receipts(Publisher(tmp_path))
    assert receipt == receipt_for(past=past[: len(receipt.past)], **fields)
    assert len(receipt.past) >= 40
    metadata = s3.client.head_object(Bucket=s3.name, Key=f"{name}.csv")["Metadata"]
    assert sum(len(key + value) for key, value in metadata.items()) <= 2048


def test_every_page_of_a_listing_is_read(tmp_path, s3, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    for batch in "abcde":
        publish(tmp_path, [declared(s3)], Payload([EVERY_TYPE]), batch=batch)
    s3.client.put_object(Bucket=s3.name, Key="foreign.csv", Body=b"", Metadata={"etl-assets-receipt": "odd"})
    assert [one.batch for one in parse_destination(declared(s3)).receipts(Publisher(tmp_path))] == list("abcde")


def test_a_missing_bucket_stops_the_tables_too(project, s3):
    s3.client.delete_bucket(Bucket=s3.name)
    result = project.declare(load=f"{{destination: 'sqlite:///w.db', table: t}}, {s3.entry('{stem}.csv')}").load(
        "id,v\n1,x\n"
    )
    assert result.message == f"Cannot write to {s3.url}/a.csv: The specified bucket does not exist."
    assert not Feed(project.file).check()[-1].ok


def test_an_endpoint_that_is_down_is_named_without_a_secret(project, s3):
    with refusing_port() as port:
        entry = s3.entry("{stem}.csv").replace(s3.options["endpoint_url"], f"http://me:hunter2x@127.0.0.1:{port}")
        result = project.declare(load=entry).load("id,v\n1,x\n")
    assert (result.status, result.message.startswith(f"Cannot write to {s3.url}/a.csv: ")) == ("failed", True)
    assert not any(secret in result.message for secret in ("hunter2x", "dummy-secret"))


def test_a_login_that_the_server_refuses(project, s3, monkeypatch):
    from moto import settings

    with monkeypatch.context() as patch:
        patch.setattr(settings, "INITIAL_NO_AUTH_ACTION_COUNT", 0)
        result = project.declare(load=s3.entry("{stem}.csv")).load("id,v\n1,x\n")
    assert result.status == "failed"
    assert "access was denied" in result.message


def test_the_rights_to_clear_uploads_are_not_needed(project, s3, monkeypatch):
    call = Bucket.call

    def refusing(self, name, **more):
        if "multipart" in name:
            raise PermissionError
        return call(self, name, **more)

    monkeypatch.setattr(Bucket, "call", refusing)
    assert project.declare(load=s3.entry("{stem}.csv")).load("id,v\n1,x\n").status == "loaded"


def test_a_missing_extra_is_named(project, s3, monkeypatch):
    monkeypatch.setattr("etl_assets.core.s3.find_spec", lambda name: None)
    with pytest.raises(PipelineError, match=r'pip install "\.\[s3\]"'):
        project.declare(load=s3.entry("{stem}.csv")).load("id,v\n1,x\n")


@pytest.mark.parametrize(("path", "says"), [("inbox/{stem}.csv", "also a source"), ("a.csv", "every batch would")])
def test_a_path_that_cannot_work_is_refused(project, s3, path, says):
    project.declare(load=s3.entry(path))
    project.file.write_text(project.file.read_text().replace("inbox/*", f"{s3.url}/inbox/*.csv"))
    with pytest.raises(PipelineError, match=says):
        project.run()
