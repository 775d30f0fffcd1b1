"""Files as GnuPG writes them."""

import gzip
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import etl_assets
from etl_assets.core.scratch import private_folder
from etl_assets_tests.remote.web import Reply, Web

pytestmark = pytest.mark.skipif(not shutil.which("gpg"), reason="needs GnuPG")
TEXT = b"id,v\n1,confidential\n"
PASSPHRASE = "open-s3same"
SIGNED = "-r ours -u bank --sign --encrypt"
KEYS = f"key: ours.sec, passphrase: {PASSPHRASE}, signed_by: bank.pub"


@pytest.fixture(scope="module")
def gpg():
    with tempfile.TemporaryDirectory() as home:  # The agent's socket needs a short path.
        Path(home, "gpg-agent.conf").write_text("s2k-count 65536\n")

        def run(words, text=b""):
            fixed = f"--batch --disable-dirmngr --pinentry-mode loopback --passphrase {PASSPHRASE}"
            command = ["gpg", "--homedir", home, *fixed.split(), *words.split()]
            return subprocess.run(command, input=text, capture_output=True, check=True).stdout

        try:
            for who in ("ours", "bank", "other"):
                run(f"--quick-generate-key {who} future-default default never")
            run("--faked-system-time 20200101T000000 --quick-generate-key lapsed future-default default never")
            yield run
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "all"], check=True)


@pytest.fixture
def site(project, gpg, monkeypatch, tmp_path_factory):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path_factory.mktemp("temporary")))
    for who in ("ours", "other"):
        project.write(f"{who}.sec", gpg(f"--armor --export-secret-keys {who}"))
    project.write("bank.pub", gpg("--export bank"))
    return project.declare(extract=f"decrypt: {{{KEYS}}}")


def files_with(text, *folders):
    return [path for one in folders for path in Path(one).rglob("*") if path.is_file() and text in path.read_bytes()]


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.csv.pgp", lambda gpg: gpg(SIGNED, TEXT)),
        ("a.csv.asc", lambda gpg: gpg(f"--armor {SIGNED}", TEXT)),
        ("a.csv.asc", lambda gpg: gpg(f"--armor {SIGNED}", TEXT).replace(b"\n", b"\r\n") + b"\r\n"),
        ("a.csv", lambda gpg: gpg(f"-r other {SIGNED}", TEXT)),
        ("a.csv.gz.gpg", lambda gpg: gpg(SIGNED, gzip.compress(TEXT))),
        ("a.csv.pgp.gz", lambda gpg: gzip.compress(gpg(SIGNED, TEXT))),
    ],
)
def test_a_signed_file_loads_and_leaves_no_plain_copy(site, gpg, name, make):
    assert site.load(make(gpg), name).status == "loaded"
    assert (site.rows(), (site.folder / "out/a.csv").exists()) == ([["1", "confidential"]], True)
    assert site.load(make(gpg), name).status == "unchanged"
    places = site.folder, tempfile.gettempdir()
    assert set(files_with(TEXT, *places)) <= {site.folder / "out/a.csv"}
    assert files_with(PASSPHRASE.encode(), *places) == [site.file]


def altered(message):
    at = message.index(b"confidential")
    return message[:at] + b"C" + message[at + 1 :]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda gpg: gpg("-r ours --encrypt", TEXT), "no valid signature"),
        (lambda gpg: gpg("-r ours -u other --sign --encrypt", TEXT), "no valid signature"),
        (lambda gpg: altered(gpg("-z 0 -u bank --sign", TEXT)), "no valid signature"),
        (lambda gpg: TEXT, "no valid signature"),
        (lambda gpg: gzip.compress(TEXT), "no valid signature"),
        (lambda gpg: gpg("-r other -u bank --sign --encrypt", TEXT), "not encrypted to a key"),
        (lambda gpg: gpg(SIGNED, TEXT)[:-9], "cut off or damaged"),
        (lambda gpg: gpg("--rfc2440 --cipher-algo AES -r ours --encrypt", TEXT), "old way"),
        (lambda gpg: gpg(f"--armor {SIGNED}", TEXT) * 2, "a second one"),
        (lambda gpg: gpg(f"--armor {SIGNED}", TEXT).strip() + gpg(SIGNED, TEXT), "a second one"),
        (lambda gpg: gzip.compress(gpg(f"--armor {SIGNED}", TEXT) + b"2,b\n"), "more follows"),
        (lambda gpg: b"", "the file is empty"),
    ],
)
def test_a_bad_file_is_held_for_good(site, gpg, make, cause):
    result = site.load(make(gpg), "a.csv.pgp")
    assert (result.status, cause in result.message, result.causes, site.rows()) == ("held", True, [], [])


def test_an_unsigned_copy_of_what_is_loaded_is_held_and_cannot_be_released(site, gpg):
    site.load(gpg(SIGNED, TEXT), "a.csv.pgp")
    assert site.load(gpg("-r ours --encrypt", TEXT), "a.csv.pgp").status == "held"
    assert site.etl("release", "p.yaml", "a.csv.pgp", "--reason", "trusted").returncode
    assert [result.status for result in site.run()] == ["held"]


def test_other_content_under_the_same_name_is_a_correction(site, gpg):
    site.load(gpg(SIGNED, TEXT), "a1.csv.pgp")
    site.load(gpg(SIGNED, b"id,v\n1,corrected\n"), "a1.csv.pgp")
    assert site.rows() == [["1", "corrected"]]


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ("key: gone.sec", "gone.sec is missing"),
        ("key: ours.sec, signed_by: gone.pub", "gone.pub is missing"),
        ("key: p.yaml", "holds no OpenPGP key"),
        ("key: ours.sec, passphrase: wrong-one", '"passphrase" is wrong'),
        ("key: ours.sec", '"passphrase" is missing'),
        ("key: bank.pub", "no secret key"),
    ],
)
def test_a_fault_of_the_setup_fails_until_it_is_mended(site, gpg, keys, cause):
    result = site.declare(extract=f"decrypt: {{{keys}}}").load(gpg(SIGNED, TEXT), "a.csv.pgp")
    assert (result.status, "set-up" in result.message, cause in result.message) == ("failed", True, True)
    assert "wrong-one" not in result.message
    assert [result.status for result in site.declare(extract=f"decrypt: {{{KEYS}}}").run()] == ["loaded"]


def fingerprints(gpg, who):
    lines = gpg(f"--with-colons --list-keys {who}").decode().splitlines()
    return [line.split(":")[9] for line in lines if line.startswith("fpr")]


def test_any_of_several_keys_and_subkeys_will_do(site, gpg):
    gpg("--quick-generate-key rotating future-default default never")
    gpg(f"--quick-add-key {fingerprints(gpg, 'rotating')[0]} rsa2048 encr never")
    site.write("rotating.sec", gpg("--export-secret-keys rotating"))
    site.declare(extract=f"decrypt: {{key: [other.sec, rotating.sec], passphrase: [another, {PASSPHRASE}]}}")
    for at, subkey in enumerate(fingerprints(gpg, "rotating")[1:]):
        site.deliver(gpg(f"-r {subkey}! --encrypt", b"id,v\n%d,a\n" % at), f"{at}.csv.pgp")
    assert [result.status for result in site.run()] == ["loaded", "loaded"]


def test_a_key_of_ours_that_has_expired_works_once_it_is_extended(site, gpg):
    message, (key, subkey) = gpg("-r lapsed --encrypt", TEXT), fingerprints(gpg, "lapsed")
    site.declare(extract=f"decrypt: {{key: lapsed.sec, passphrase: {PASSPHRASE}}}").deliver(message, "a.csv.pgp")
    gpg(f"--faked-system-time 20200102T000000 --quick-set-expire {key} 1d {subkey}")
    site.write("lapsed.sec", gpg("--export-secret-keys lapsed"))
    assert [(result.status, "expired" in result.message) for result in site.run()] == [("failed", True)]
    gpg(f"--quick-set-expire {key} never {subkey}")
    site.write("lapsed.sec", gpg("--export-secret-keys lapsed"))
    assert [result.status for result in site.run()] == ["loaded"]


def test_the_passphrase_is_no_part_of_the_fingerprint(project):
    declared = (project.declare(extract=f"decrypt: {{key: k, {more}}}") for more in ("", "passphrase: [a, b]"))
    first, second = (etl_assets.load_pipeline(each.file).fingerprints for each in declared)
    assert first == second


def test_the_limit_stops_the_decrypting(site, gpg):
    site.declare(extract=f"decrypt: {{{KEYS}}}, limits: {{unpacked_size: 1MB}}")
    # Were the file decrypted to its end, the missing signature would be the cause.
    assert "unpacked_size" in site.load(gpg("-r ours --encrypt", b"1,a\n" * 10**7), "a.csv.pgp").message


def test_without_decrypt_the_key_is_named_and_plain_text_may_be_asc(project, gpg):
    project.declare(extract="format: csv")
    assert 'Set "decrypt"' in project.load(gpg(SIGNED, TEXT), "a.pgp").message
    assert project.load(TEXT, "b.asc").status == "loaded"


def test_a_trace_decrypts_and_tells_of_a_missing_key(site, gpg):
    site.load(gpg(SIGNED, TEXT), "a.csv.pgp")
    assert "confidential" in site.etl("trace", "p.yaml", "id=1", env={"TMPDIR": tempfile.gettempdir()}).stdout
    assert files_with(TEXT, tempfile.gettempdir()) == []
    (site.folder / "ours.sec").unlink()
    assert "set-up" in site.etl("trace", "p.yaml", "id=1").stderr


@pytest.mark.parametrize("dry_run", [False, True])
def test_the_next_run_removes_what_a_kill_left(site, gpg, dry_run):
    site.write("mine.py", "import os\n\ndef die(source, target):\n    os._exit(9)\n")
    site.declare(extract=f"decrypt: {{{KEYS}}}, prepare: 'mine:die'").deliver(gpg(SIGNED, TEXT), "a.csv.pgp")
    temporary = tempfile.gettempdir()
    code = f"import etl_assets, tempfile; tempfile.tempdir = {temporary!r}; etl_assets.run('p.yaml', dry_run={dry_run})"
    assert subprocess.run([sys.executable, "-c", code], cwd=site.folder).returncode == 9
    assert bool(files_with(TEXT, temporary)) == dry_run
    assert files_with(TEXT, site.folder, temporary)
    with private_folder() if not dry_run else tempfile.TemporaryDirectory() as in_use:
        site.declare(extract=f"decrypt: {{{KEYS}}}", load="'out/{stem}.json'").run()
        assert Path(in_use).exists()
    assert files_with(TEXT, site.folder, temporary) == []


def test_an_input_may_be_encrypted(site, gpg):
    site.write("names.csv.pgp", gpg(SIGNED, TEXT))
    more = f"inputs: {{n: {{source: names.csv.pgp, decrypt: {{{KEYS}}}, columns: {{id: integer, v: text}}}}}}"
    site.declare("id: integer", enrich="{lookup: {key: id, input: n, take: v}}", more=more).load("id\n1\n")
    assert site.rows()[0][:2] == ["1", "confidential"]


def test_an_answer_is_kept_encrypted(site, gpg, monkeypatch):
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    web = Web(lambda request: Reply(gpg(SIGNED, TEXT)))
    try:
        site.declare(extract=f"decrypt: {{{KEYS}}}", load="'out/{stem}.json'")
        site.file.write_text(site.file.read_text().replace("inbox/*", f"{web.url}/a.csv.pgp"))
        assert [result.status for _ in range(2) for result in site.run()] == ["loaded", "unchanged"]
    finally:
        web.close()
    assert files_with(TEXT, site.folder) == []


def test_a_draft_asks_for_the_key_and_holds_no_passphrase(site, gpg, monkeypatch):
    site.deliver(gpg(SIGNED, TEXT), "a.csv.pgp")
    assert "--key" in site.etl("init", "inbox/a.csv.pgp").stderr
    monkeypatch.setenv("KEY_PASSPHRASE", PASSPHRASE)
    text = site.etl("init", "inbox/a.csv.pgp", "--key", "ours.sec", "--signed-by", "bank.pub").stdout
    site.write("p.yaml", text)
    assert (PASSPHRASE in text, "signed_by: bank.pub" in text, site.run()[0].counts.loaded) == (False, True, 1)


def test_a_plain_file_that_is_named_as_encrypted(site):
    assert "no OpenPGP message" in site.declare(extract="decrypt: ours.sec").load(TEXT, "a.csv.pgp").message
