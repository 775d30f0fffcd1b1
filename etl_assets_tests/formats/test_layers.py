"""bzip2, xz and `prepare`, and what holds for every layer."""

import bz2
import gzip
import io
import lzma
import random
import zipfile

import pytest

import etl_assets
from etl_assets.core.errors import Held
from etl_assets.core.names import repacked, stem

TEXT = b"id,v\n1,a\n2,b\n"
PACK = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress}
FLIP = """
def flip(source, target):
    with open(__file__ + ".calls", "a") as calls:
        calls.write("x")
    target.write_bytes(source.read_bytes().partition(b"#")[0][::-1])
    source.unlink()
"""


def packed(content, suffixes):
    for suffix in suffixes.split("."):
        content = PACK[suffix](content)
    return content


@pytest.mark.parametrize("suffixes", ["bz2", "xz", "bz2.xz.gz", "gz.xz.bz2"])
def test_layers_come_in_any_order_and_within_the_limit(read, suffixes):
    rows = random.Random(1).choices(range(10**9), k=20_000)
    content = packed(b"id,v\n" + b"".join(b"%d,a\n" % row for row in rows), suffixes)
    for name in (f"a.csv.{suffixes}", "a.csv"):
        assert read(content, name=name, chunk_bytes=50_000).frame["id"].to_list() == list(map(str, rows))
    with pytest.raises(Held, match="unpacked_size"):
        read(content, name=f"a.csv.{suffixes}", limits={"unpacked_size": 200_000})


@pytest.mark.parametrize("suffix", ["bz2", "xz"])
def test_every_stream_of_a_file_is_read_or_it_is_held(read, suffix):
    first, second, name = packed(TEXT[:9], suffix), packed(TEXT[9:], suffix), f"a.csv.{suffix}"
    assert len(read(first + b"\0" * 4 + second + b"\0" * 4, name=name).rows) == 2
    flipped = second[:20] + bytes([second[20] ^ 1]) + second[21:]
    for damaged in (first[:-1], first + second[:-1], first + flipped, first + b"2,b and more text\n", TEXT):
        with pytest.raises(Held, match="cut off"):
            read(damaged, name=name)


@pytest.mark.parametrize(
    ("name", "bare"),
    [
        ("a.csv.bz2", "a"),
        ("a.CSV.gz.PGP", "a"),
        ("a.csv.gpg.zip", "a"),
        ("a.csv.asc", "a"),
        ("a.v1.asc", "a.v1"),
        ("a.csv.gz.zip", "a.csv"),
    ],
)
def test_a_stem_looks_through_layers(name, bare):
    assert stem(name) == bare


def test_a_file_has_other_names_when_packed():
    assert {"a.csv", "a.csv.xz"} < set(repacked("a.csv.pgp"))


@pytest.mark.parametrize("extract", ["", "batch: _received"])
def test_the_same_content_packed_anew_is_unchanged(project, extract):
    project.declare(extract=extract)
    contents = (TEXT, TEXT, TEXT, TEXT + b"3,c\n" if not extract else b"id,v\n3,c\n")
    results = [project.load(gzip.compress(text, mtime=at), "a.csv.gz") for at, text in enumerate(contents)]
    assert [result.status for result in results] == ["loaded", "unchanged", "unchanged", "loaded"]
    assert len(project.rows()) == 3


def test_an_undone_delivery_does_not_return_by_being_packed_anew(project):
    project.declare().load(gzip.compress(TEXT, mtime=1), "a.csv.gz")
    project.etl("undo", "p.yaml", "a.csv.gz")
    project.load(gzip.compress(TEXT, mtime=2), "a.csv.gz")
    assert project.rows() == []
    assert project.load(gzip.compress(TEXT, mtime=3), "a.csv.gz", resend=True).status == "loaded"


@pytest.fixture
def flipping(project):
    project.write("mine.py", FLIP)
    return project.declare(extract="prepare: 'mine:flip', format: csv")


def test_prepare_runs_once_between_other_layers(flipping):
    result = flipping.load(bz2.compress(gzip.compress(TEXT + b"x,c\n", mtime=0)[::-1]), "a.odd.bz2")
    assert (result.counts.loaded, "x,c" in result.rejects.read_text()) == (2, True)
    assert (flipping.folder / "mine.py.calls").read_text() == "x"


def test_a_change_to_prepare_makes_a_batch_stale(flipping):
    flipping.load(TEXT[::-1], "a.odd")
    flipping.write("mine.py", FLIP + "# A comment.\n")
    assert [result.status for result in flipping.run(stale=True)] in ([], ["unchanged"])
    flipping.write("mine.py", FLIP.replace("[::-1]", "[::-1].upper()"))
    etl_assets.run(flipping.file, stale=True)
    assert flipping.rows() == [["1", "A"], ["2", "B"]]


def test_a_delivery_that_differs_only_in_what_prepare_drops_is_kept(flipping):
    sent = [gzip.compress(TEXT[::-1] + note, mtime=at) for at, note in enumerate((b"#1", b"#1", b"#2"))]
    assert [flipping.load(content, "a.gz").status for content in sent] == ["loaded", "unchanged", "loaded"]


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ("int(source.read_text())", "held", "ValueError at mine.py, line 2"),
        ("pass", "held", "wrote no file"),
        ("open('/no/such/file')", "failed", "FileNotFoundError"),
        ("target.write_text('id,v\\n' + '1,a\\n' * 999)", "held", "unpacked_size"),
    ],
)
def test_a_fault_in_prepare_is_named(project, body, status, words):
    project.write("mine.py", f"def f(source, target):\n    {body}\n")
    result = project.declare(extract="prepare: 'mine:f', limits: {unpacked_size: 999}").load("hush")
    assert (result.status, words in result.message, "hush" in result.message) == (status, True, False)


def test_prepare_gets_a_zip_that_has_a_password(read):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as writer:
        writer.writestr("a.csv", "locked")
        writer.infolist()[0].flag_bits |= 1

    def unlock(source, target):
        assert source.read_bytes() == archive.getvalue()
        target.write_bytes(TEXT)

    assert len(read(archive.getvalue(), name="a.csv.zip", prepare=unlock).rows) == 2
