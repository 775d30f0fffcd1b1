import json
import os
import shutil
import socket
import subprocess
import time
from pathlib import Path

import pytest

from etl_assets import Extract, PipelineError
from etl_assets.core.errors import Failed
from etl_assets.ops.declared import declaring
from etl_assets.sources.local import LocalSource
from etl_assets_tests.project import read_csv
from etl_assets_tests.remote.inboxes import Bucket, SftpFolder, moto_server, sshd
from etl_assets_tests.remote.odd_sftp import OddServer
from etl_assets_tests.remote.web import refusing_port


def opened(url, options, root=Path()):
    with declaring("extract"):
        return Extract(source=url, options=options).open(root)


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


@pytest.fixture
def odd(ssh_server, tmp_path):
    with OddServer(ssh_server[1], tmp_path / "server") as server:
        yield server


@pytest.fixture(params=["s3", "sftp"])
def inbox(request):
    return request.getfixturevalue(request.param)


def source(inbox, glob="/*.csv", **options):
    given = {key: value for key, value in (inbox.options | options).items() if value is not None}
    return opened(inbox.url + glob, given)


def names(found):
    return sorted(offer.name for offer in found.offers())


def declare(project, inbox, glob="/*.csv", **sections):
    project.declare(extract=f"options: {json.dumps(inbox.options)}", **sections)
    project.file.write_text(project.file.read_text().replace("inbox/*", inbox.url + glob))


def test_new_and_corrected_files_load(project, inbox):
    declare(project, inbox)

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
        opened(f"sftp://127.0.0.1:{silent.getsockname()[1]}/*", sftp.options | {"timeout": "0.2"}).offers()


def test_sftp_paths_may_start_at_the_login_folder_and_keys_at_the_pipeline(sftp):
    url = sftp.url.replace(str(sftp.folder), "/~/*r.pub")
    found = opened(url, {"key_filename": "user", "known_hosts": "known_hosts"}, sftp.keys)
    assert names(found) == ["other.pub", "user.pub"]


def test_an_sftp_link_that_leads_out_is_held(project, sftp):
    (sftp.folder / "a.csv").symlink_to(project.write("private.csv", "id,v\n1,a\n"))
    declare(project, sftp)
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
        opened(url, options)
    assert "hid" not in str(raised.value)


@pytest.mark.parametrize(("extra", "module"), [("s3", "core.s3"), ("sftp", "sources.sftp")])
def test_a_missing_extra_is_named(monkeypatch, extra, module):
    monkeypatch.setattr(f"etl_assets.{module}.find_spec", lambda name: None)
    with pytest.raises(PipelineError, match=f'"{extra}" extra'):
        opened(f"{extra}://127.0.0.1/*.csv", {})


def test_marker_files_of_other_tools_are_no_deliveries(inbox):
    markers = ("_SUCCESS", "d/_SUCCESS", "_started_17", "_committed_17", "_common_metadata", "_temporary/0/a.csv")
    markers += ("_SUCCESS.crc", "._SUCCESS.crc", "_metadata.crc")
    for name in (*markers, "d_$folder$", "b.csv._COPYING_", "a.csv.metadata", "a.csv", "_orders.csv", "_success.csv"):
        inbox.put(name, "x")
    sources = [source(inbox, "/**")]
    if isinstance(inbox, SftpFolder):
        sources.append(LocalSource("**", inbox.folder))
    for found in sources:
        assert names(found) == ["_orders.csv", "_success.csv", "a.csv"]
        assert found.written("_SUCCESS") > 0
    assert names(source(inbox, "/_common_metadata")) == ["_common_metadata"]


def test_one_listing_tells_of_every_marker_until_the_next(inbox, monkeypatch):
    for name in ("a.csv", "a.done", "d/b.csv", "d/b.done"):
        inbox.put(name, "x")
    found = source(inbox, "/**/*.csv")
    assert found.written("a.done") > 0
    monkeypatch.setattr(found._host, "entry", lambda path: pytest.fail("a request for one file"))
    found.offers()
    inbox.put("c.done", "x")
    assert [bool(found.written(name)) for name in ("a.csv", "a.done", "d/b.done", "c.done")] == [True] * 3 + [False]
    found.offers()
    assert found.written("c.done") > 0


def test_a_file_that_changed_since_the_listing_is_not_taken(inbox, tmp_path):
    inbox.put("a.csv", "1")
    (offer,) = source(inbox).offers()
    inbox.put("a.csv", "12")
    with pytest.raises(Failed, match="changed after the run began"):
        offer.save(tmp_path / "copy")


def test_an_s3_object_named_like_a_folder_hides_nothing(s3):
    for name, text in {"2026": "", "2026/": "", "2026/a.csv": "x", "b.csv": "x", "b.csv/c.csv": "x"}.items():
        s3.put(name, text)
    assert names(source(s3, "/**")) == ["2026/a.csv", "b.csv", "b.csv/c.csv"]
    with pytest.raises(Failed, match="is a folder"):
        source(s3, "/2026").offers()
    s3.put("empty.csv", "")
    assert (names(source(s3, "/empty.csv")), names(source(s3, "/b.csv"))) == (["empty.csv"], ["b.csv"])


def test_an_archived_s3_object_is_named_and_loads_once_restored(project, s3):
    s3.put("a.csv", "id,v\n1,a\n", StorageClass="GLACIER")
    declare(project, s3)
    (result,) = project.run()
    assert (result.status, "a.csv: the object is archived" in result.message) == ("failed", True)
    s3.client.restore_object(Bucket=s3.name, Key="inbox/a.csv", RestoreRequest={"Days": 1})
    assert [result.status for result in project.run()] == ["loaded"]


@pytest.mark.parametrize(
    ("lines", "refusal"),
    [
        ("[127.0.0.?]:* {host}", None),
        ("# A note\n\n  other,[127.*]:{port}\t  {host}", None),
        ("127.0.0.1 {host}", None),
        ("[127.0.0.1]:{port} {other}\n[127.0.0.1]:{port} {host}", None),
        ("@cert-authority *.example.com {other}\n@revoked * {other}\nbroken ssh-rsa A\n* {host}", None),
        ("* {ecdsa}", None),
        ("* {rsa}", None),
        ("[127.0.0.2]:* {host}", "not known"),
        ("[*]:{port},![127.0.0.1]:* {host}", "not known"),
        ("@cert-authority * {host}", "not known"),
        ("[127.0.0.1]:{port} {other}\n127.0.0.1 {host}", "not the one"),
        ("* {host}\n@revoked * {host}", "revoked"),
    ],
)
def test_known_hosts_is_read_as_ssh_reads_it(sftp, tmp_path, lines, refusal):
    keys = {path.stem.removeprefix("host-"): path.read_text().strip() for path in sftp.keys.glob("*.pub")}
    (known := tmp_path / "known").write_text(lines.format(port=sftp.port, **keys))
    found = source(sftp, known_hosts=str(known))
    if refusal:
        with pytest.raises(Failed, match=f"host key is {refusal}"):
            found.offers()
    else:
        assert found.offers() == []


def test_known_hosts_may_be_hashed(sftp, tmp_path):
    known = shutil.copy(sftp.keys / "known_hosts", tmp_path)
    subprocess.run(["ssh-keygen", "-H", "-f", known], check=True, capture_output=True)
    assert source(sftp, known_hosts=known).offers() == []


def test_a_file_that_the_server_removes_once_collected_loads(project, odd):
    odd.removes_collected = True
    (odd.folder / "a.csv").write_text("id,v\n1,a\n")
    declare(project, odd)
    assert ([result.status for result in project.run()], project.rows()) == (["loaded"], [["1", "a"]])
    assert list(odd.folder.iterdir()) == []


def test_a_file_that_changed_is_refused_before_the_server_removes_it(odd, tmp_path):
    odd.removes_collected = True
    (file := odd.folder / "a.csv").write_text("1")
    (offer,) = source(odd).offers()
    file.write_text("12")
    with pytest.raises(Failed, match="changed"):
        offer.save(tmp_path / "copy")
    assert file.exists()


@pytest.mark.parametrize("removes", [False, True])
def test_a_file_that_grows_during_its_download_is_not_taken(odd, tmp_path, removes):
    (file := odd.folder / "a.csv").write_text("1")
    odd.removes_collected, odd.on_open = removes, lambda: file.write_text("12")
    with pytest.raises(Failed, match="changed"):
        source(odd).offers()[0].save(tmp_path / "copy")


@pytest.mark.parametrize(("clock_error", "tick"), [(-3600, 1), (3600, 2), (0, 60)])
def test_a_rewrite_within_a_tick_of_the_servers_clock_is_noticed(odd, tmp_path, clock_error, tick):
    odd.clock_error, odd.tick = clock_error, tick
    time.sleep(-time.time() % min(tick, 2))
    (file := odd.folder / "a.csv").write_text("1")
    (taken,) = source(odd).offers()
    taken.save(tmp_path / "copy")
    file.write_text("2")
    assert source(odd).offers()[0].signature != taken.signature


@pytest.mark.parametrize("left_out", [["st_mtime"], ["st_mtime", "st_size", "st_uid"]])
def test_folders_and_files_without_a_time_are_listed_and_read_each_run(project, odd, left_out):
    odd.left_out = left_out
    (odd.folder / "d").mkdir()
    declare(project, odd, "/**/*.csv")
    for value in "ab":
        (odd.folder / "d/a.csv").write_text(f"id,v\n1,{value}\n")
        assert [result.status for result in project.run()] == ["loaded"]
        assert read_csv(project.folder / "out/d/a.csv") == [{"id": "1", "v": value}]


@pytest.mark.parametrize("moment", ["channel", "subsystem", "greeting"])
def test_a_server_that_falls_silent_after_the_login_times_out(odd, moment):
    odd.silent_at = moment
    with pytest.raises(Failed, match="no answer within 1 s"):
        source(odd, timeout="1").offers()
