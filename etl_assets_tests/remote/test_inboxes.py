import json
import os
import shutil
import socket

import pytest

from etl_assets import PipelineError
from etl_assets.core.errors import Failed
from etl_assets.sources.remote import RemoteSource
from etl_assets_tests.remote.inboxes import Bucket, SftpFolder, moto_server, sshd
from etl_assets_tests.remote.web import refusing_port


@pytest.fixture(autouse=True)
def _nobodys_credentials(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("AWS_", "SSH_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("HOME", str(tmp_path))


@pytest.fixture(scope="module")
def s3_endpoint():
    with moto_server() as endpoint:
        yield endpoint


@pytest.fixture(scope="module")
def ssh_server(tmp_path_factory):
    with sshd(tmp_path_factory.mktemp("keys")) as server:
        yield server


@pytest.fixture
def s3(s3_endpoint):
    return Bucket(s3_endpoint)


@pytest.fixture
def sftp(ssh_server, tmp_path):
    return SftpFolder(ssh_server, tmp_path / "server")


@pytest.fixture(params=["s3", "sftp"])
def inbox(request):
    return request.getfixturevalue(request.param)


def source(inbox, glob="/*.csv", **options):
    given = {key: value for key, value in (inbox.options | options).items() if value is not None}
    return RemoteSource(inbox.url + glob, given)


def names(found):
    return sorted(offer.name for offer in found.offers())


def test_new_and_corrected_files_load(project, inbox):
    project.declare(extract=f"options: {json.dumps(inbox.options)}")
    project.file.write_text(project.file.read_text().replace("inbox/*", f"{inbox.url}/*.csv"))

    def statuses():
        return [(result.batch, result.status) for result in project.run()]

    assert statuses() == []
    inbox.put("a [1]?#é.csv", "id,v\n1,a\n")
    inbox.put("b.csv", "id,v\n2,b\n")
    assert statuses() == [("a [1]?#é.csv", "loaded"), ("b.csv", "loaded")]
    inbox.put("b.csv", "id,v\n2,c\n")
    assert statuses() == [("a [1]?#é.csv", "unchanged"), ("b.csv", "loaded")]
    assert project.rows() == [["1", "a"], ["2", "c"]]


def test_the_glob_picks_files_and_leaves_temporary_ones(inbox):
    for name in ("a.csv", "B.CSV", "c.txt", ".d.csv", "e.csv.part", "2026/f.csv", "2026/01/g.csv", "h.csv/i.txt"):
        inbox.put(name, "x")
    assert names(source(inbox)) == ["B.CSV", "a.csv"]
    assert names(source(inbox, "/*/?.csv")) == ["2026/f.csv"]
    assert names(source(inbox, "/**/*.csv")) == ["2026/01/g.csv", "2026/f.csv", "B.CSV", "a.csv"]
    assert names(source(inbox, "/2026/f.csv")) == names(source(inbox, "/2026/")) == ["f.csv"]
    found = source(inbox)
    assert [found.offer(name) for name in ("c.txt", "none.csv", "h.csv", "../a.csv")] == [None] * 4
    assert (found.written("c.txt") > 0, found.written("d.txt")) == (True, None)
    with pytest.raises(Failed, match="is a folder"):
        source(inbox, "/2026").offers()


def test_a_listing_is_never_cached_and_a_signature_follows_the_bytes(inbox):
    found = source(inbox)
    inbox.put("a.csv", "1")
    (before,) = found.offers()
    inbox.put("a.csv", "2")
    inbox.put("b.csv", "3")
    assert names(found) == ["a.csv", "b.csv"]
    assert found.offer("a.csv").signature != before.signature


def test_a_file_at_rest_has_one_signature(inbox):
    inbox.put("a.csv", "1")
    if isinstance(inbox, SftpFolder):
        os.utime(inbox.folder / "a.csv", (1e9, 1e9))
    assert source(inbox).offers()[0].signature == source(inbox).offer("a.csv").signature


def test_a_missing_bucket_or_folder_is_a_failure(inbox):
    inbox.url = inbox.url.replace("s3://", "s3://x").replace("/server", "/absent")
    with pytest.raises(Failed, match=r"Cannot read s.*(does not exist|No such file)"):
        source(inbox).offers()


def test_a_dead_s3_endpoint_is_a_failure(s3):
    with refusing_port() as port, pytest.raises(Failed, match="Could not connect"):
        source(s3, endpoint_url=f"http://127.0.0.1:{port}").offers()


def test_sftp_trusts_the_users_known_hosts_and_nothing_else(sftp, tmp_path):
    sftp.put("a.csv", "1")
    with pytest.raises(Failed, match=r"host key is not known\. Run `ssh-keyscan"):
        source(sftp, known_hosts=None).offers()
    (tmp_path / ".ssh").mkdir()
    (tmp_path / ".ssh/known_hosts").write_text(f"[127.0.0.1]:{sftp.port} {(sftp.keys / 'other.pub').read_text()}")
    with pytest.raises(Failed, match="host key is not the one"):
        source(sftp, known_hosts=None).offers()
    shutil.copy(sftp.keys / "known_hosts", tmp_path / ".ssh")
    assert names(source(sftp, known_hosts=None)) == ["a.csv"]


@pytest.mark.parametrize("password", [None, "hidden-one"])
def test_a_refused_login_is_named(sftp, password):
    with pytest.raises(Failed, match="login was refused") as raised:
        source(sftp, key_filename=None if password else str(sftp.keys / "other"), password=password).offers()
    assert "hidden" not in str(raised.value)


def test_a_silent_sftp_server_times_out(sftp):
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(Failed, match="Cannot read sftp://"):
        RemoteSource(f"sftp://127.0.0.1:{silent.getsockname()[1]}/*", sftp.options | {"timeout": "0.2"}).offers()


def test_sftp_paths_may_start_at_the_login_folder_and_keys_at_the_pipeline(sftp):
    url = sftp.url.replace(str(sftp.folder), "/~/*.pub")
    found = RemoteSource(url, {"key_filename": "user", "known_hosts": "known_hosts"}, sftp.keys)
    assert names(found) == ["host.pub", "other.pub", "user.pub"]


def test_an_sftp_link_that_leads_out_is_held(project, sftp):
    (sftp.folder / "a.csv").symlink_to(project.write("private.csv", "id,v\n1,a\n"))
    project.declare(extract=f"options: {json.dumps(sftp.options)}")
    project.file.write_text(project.file.read_text().replace("inbox/*", f"{sftp.url}/*.csv"))
    assert ([result.status for result in project.run()], project.rows()) == (["held"], [])


@pytest.mark.parametrize(
    ("url", "options", "message"),
    [
        ("s3://b/*.csv", {"endpoint": "x"}, 'Did you mean "endpoint_url"'),
        ("s3://key:hidden@b/*.csv", {}, "Credentials go under"),
        ("s3://*/a.csv", {}, "s3://bucket"),
        ("sftp://ann:hid/den@127.0.0.1/*", {}, "sftp://user@host"),
        ("sftp://127.0.0.1/*", {"timeout": "soon"}, r"options\.timeout"),
    ],
)
def test_a_wrong_declaration_is_refused(url, options, message):
    with pytest.raises(PipelineError, match=message) as raised:
        RemoteSource(url, options)
    assert "hid" not in str(raised.value)


@pytest.mark.parametrize("extra", ["s3", "sftp"])
def test_a_missing_extra_is_named(monkeypatch, extra):
    monkeypatch.setattr("etl_assets.sources.remote_hosts.find_spec", lambda name: None)
    with pytest.raises(PipelineError, match=f'"{extra}" extra'):
        RemoteSource(f"{extra}://127.0.0.1/*.csv", {})
