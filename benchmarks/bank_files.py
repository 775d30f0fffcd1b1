"""Fixed width, a trailer with totals, OpenPGP and XML, each beside the same orders as CSV, at two sizes."""

import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from benchmarks import orders
from benchmarks.breadth import Variants
from benchmarks.measure import Entry, Settings

_WIDTHS = dict(zip(orders.COLUMNS, (8, 22, 11, 6, 2, 10, 1, 2, 5, 25), strict=True))
_PASSPHRASE = "benchmark"
_ITERPARSE = """
import sys
from lxml import etree

columns = {name: [] for name in sys.argv[1:]}
for _, order in etree.iterparse("inbox/orders.xml", tag="order"):
    texts = {field.tag: field.text for field in order}
    for name, values in columns.items():
        values.append(texts.get(name))
    order.clear()
    while order.getprevious() is not None:
        del order.getparent()[0]
"""


def bank(settings: Settings) -> None:
    """XML has a third of the rows, since it takes several times as long."""
    with _gnupg(settings.scratch) as gpg:
        _at_two_sizes(settings, settings.rows, "bank files", lambda variants: _add_bank_files(variants, gpg))
    _at_two_sizes(settings, settings.rows // 3, "XML", _add_xml)


def _at_two_sizes(settings: Settings, rows: int, title: str, add: Callable[[Variants], None]) -> None:
    sizes = []
    for count in (rows // 10, rows):
        variants = Variants(settings, count)
        add(variants)
        variants.show(title)
        sizes.append(variants.entries)
    print(f"\n| {title}: ten times the rows | memory ratio |\n|---|--:|")
    for small, large in zip(*sizes, strict=True):
        print(f"| {large.name} | {statistics.median(large.megabytes) / statistics.median(small.megabytes):.2f} |")


def _add_bank_files(variants: Variants, gpg: list[str]) -> None:
    _add_fixed_width(variants)
    _add_totals(variants)
    _add_pgp(variants, gpg)


def _add_fixed_width(variants: Variants) -> None:
    columns, start = {}, 1
    for name, width in _WIDTHS.items():
        keys = orders.COLUMNS[name]
        columns[name] = (keys if isinstance(keys, dict) else {"type": keys}) | {"at": f"{start}-{start + width - 1}"}
        start += width
    line = pl.concat_str(pl.col(name).fill_null("").str.pad_end(width) for name, width in _WIDTHS.items())
    variants.add(
        "fixed width", "orders.txt", _lines(variants.frame.select(line)), columns=columns, extract={"format": "fixed"}
    )


def _add_totals(variants: Variants) -> None:
    frame = variants.frame
    total = frame["amount"].cast(pl.Decimal(38, 2), strict=False).sum()
    figures = {"rows": {"type": "integer", "at": 2}, "total": {"type": "decimal", "at": 3}}
    control = {"head": {"matches": "^H,"}, "tail": {"matches": "^T,", "columns": figures}}
    variants.add(
        "head, trailer and totals",
        write=lambda path: path.write_bytes(f"H,20260302\n{frame.write_csv()}T,{frame.height},{total}\n".encode()),
        extract={"control": control},
        validate={"totals": {"all_there": "count(*) = tail.rows", "adds_up": "sum(amount) = tail.total"}},
    )


def _add_pgp(variants: Variants, gpg: list[str]) -> None:
    def write(path: Path) -> None:
        words = ("-r", "ours", "-u", "bank", "--sign", "--encrypt", "-o", path)
        subprocess.run([*gpg, *words], input=variants.frame.write_csv().encode(), check=True)

    folder = variants.settings.scratch
    keys = {"key": str(folder / "ours.asc"), "passphrase": _PASSPHRASE, "signed_by": str(folder / "bank.asc")}
    ours = variants.add("OpenPGP, signed", "orders.csv.pgp", write, extract={"decrypt": keys})
    command = (*gpg, "--yes", "-o", "plain.csv", "--decrypt", "inbox/orders.csv.pgp")
    variants.entries.append(Entry("GnuPG alone, to decrypt and verify", command, ours.folder))


def _add_xml(variants: Variants) -> None:
    fields = (pl.format(f"<{name}>{{}}</{name}>", name).fill_null("") for name in orders.COLUMNS)
    records = variants.frame.select(pl.format("<order>{}</order>", pl.concat_str(fields)))
    root = [pl.DataFrame({records.columns[0]: [tag]}) for tag in ("<orders>", "</orders>")]
    write = _lines(pl.concat([root[0], records, root[1]]))
    ours = variants.add("XML", "orders.xml", write, extract={"records": "orders.order"})
    command = (sys.executable, "-c", _ITERPARSE, *orders.COLUMNS)
    variants.entries.append(Entry("lxml's iterparse alone, into lists", command, ours.folder))


def _lines(frame: pl.DataFrame) -> Callable[[Path], None]:
    return lambda path: frame.write_csv(path, include_header=False, quote_style="never")


@contextmanager
def _gnupg(folder: Path) -> Iterator[list[str]]:
    """The start of a GnuPG command with keys of its own, which are exported to `folder`."""
    with tempfile.TemporaryDirectory() as home:  # The agent's socket needs a short path.
        gpg = ["gpg", "--homedir", home, "--batch", "--quiet", "--disable-dirmngr", "--pinentry-mode", "loopback"]
        gpg += ["--passphrase", _PASSPHRASE]
        try:
            for who, export in (("ours", "--export-secret-keys"), ("bank", "--export")):
                subprocess.run([*gpg, "--quick-generate-key", who, "future-default", "default", "never"], check=True)
                subprocess.run([*gpg, "--armor", "-o", folder / f"{who}.asc", export, who], check=True)
            yield gpg
        finally:
            subprocess.run(["gpgconf", "--homedir", home, "--kill", "all"], check=True)
