"""Writes an archive of all that this version stores: python -m etl_assets_tests.stored.write

It takes a Postgres server's programs, and the right to make /srv/shop. The state folder records where it was written,
so it is written there, and not in anybody's own folder.
"""

import io
import json
import os
import shutil
import subprocess
import tarfile
import tomllib
import zipfile
from contextlib import chdir
from pathlib import Path

import duckdb
from psycopg.conninfo import conninfo_to_dict

from etl_assets import Feed
from etl_assets_tests.postgres import PostgresServer, find_binaries
from etl_assets_tests.project import REPOSITORY
from etl_assets_tests.sheets import Sheet

FOLDER = Path("/srv/shop")
STAMP = "user.etl_assets.receipt"
TABLES = {
    "sqlite": "sqlite:///w.db",
    "duckdb": "duckdb:///w.duckdb",
    "postgres": "postgresql://",
    "delta": "delta:///delta",
    "iceberg": "iceberg://shop",
}
# Iceberg records the path of each file. Only with a relative one can the table be opened in another folder.
CATALOG = {"PYICEBERG_CATALOG__SHOP__URI": "sqlite:///catalog.db", "PYICEBERG_CATALOG__SHOP__WAREHOUSE": "iceberg"}
READING = """\
extract: {source: inbox/*.zip, members: '*.csv'}
validate:
  columns: {id: integer, v: text, day: date, amount: decimal, fee: {type: decimal, sensitive: true}}
"""
IN_TABLES = """\
load:
  - {{destination: '{url}', table: {prefix}newest, mode: upsert, key: id, newest_by: day, delete_when: v = 'gone'}}
  - {{destination: '{url}', table: {prefix}versions, mode: history, key: id, newest_by: day, ignore: amount}}
"""


def libpq_variables(url):
    """With these, the address postgresql:// leads to that database, and the pipeline need not name it."""
    names = {"host": "PGHOST", "port": "PGPORT", "user": "PGUSER", "password": "PGPASSWORD", "dbname": "PGDATABASE"}
    return {names[key]: value for key, value in conninfo_to_dict(url).items()}


def deliver(folder, day, v, amount="10", last="3,c"):
    """A zip of two parts. Record 1 never changes, record 2 has this `v`, and the `last` has this `amount`."""
    header, date = "id,v,day,amount,fee\n", f"2026-01-{day:02}"
    with zipfile.ZipFile(folder / f"inbox/{day}.zip", "w") as archive:
        archive.writestr("north.csv", f"{header}1,a,{date},10,1\n2,{v},{date},10,1\n")
        archive.writestr("south.csv", f"{header}{last},{date},{amount},1\n")


def declare():
    loads = {
        name: IN_TABLES.format(url=url, prefix="shop." if name == "iceberg" else "") for name, url in TABLES.items()
    }
    for name, load in (loads | {"files": "load: out/{day}/{stem}.csv\n"}).items():
        (FOLDER / f"{name}.yaml").write_text(READING + load)
    return [Feed(file) for file in sorted(FOLDER.glob("*.yaml"))]


def live_through(feeds):
    """Five days load, of which day 2 is corrected and day 5 amended. Day 6 is undone, and day 7 is held."""
    (FOLDER / "inbox").mkdir()
    for day in (1, 2, 3):
        deliver(FOLDER, day, "first")
    deliver(FOLDER, 4, "fourth", last="3,gone")
    for feed in feeds:
        assert all(result.ok for result in feed.run())
    deliver(FOLDER, 2, "corrected")
    deliver(FOLDER, 5, "fifth", "1O", last="4,d")
    deliver(FOLDER, 6, "sixth", last="4,d")
    deliver(FOLDER, 7, "seventh", "1O")
    for feed in feeds:
        feed.run()
        assert Sheet(feed, "5.zip").type(2, "south.csv", amount="11").hand_in(by="ann").ok
        assert feed.undo("6.zip", reason="a test file", by="ann").ok
        feed.rejects("7.zip", FOLDER / f"{feed.pipeline.name}.xlsx")


def dump(url):
    """As plain SQL, without the lines that only psql understands."""
    options = ["--no-owner", "--inserts", "--no-tablespaces", "--no-table-access-method"]
    text = subprocess.check_output([find_binaries() / "pg_dump", *options, url], text=True)
    return "".join(f"{line}\n" for line in text.splitlines() if line and not line.startswith(("--", "\\", "SET ")))


def pack(target):
    """With the stamps of the output files in a file of their own, since they are extended attributes."""
    stamps = {str(file.relative_to(FOLDER)): os.getxattr(file, STAMP).decode() for file in FOLDER.glob("out/*/*.csv")}
    (FOLDER / "stamps.json").write_text(json.dumps(stamps, indent=1, sort_keys=True))
    with tarfile.open(target, "w:xz") as archive:
        for file in sorted(filter(Path.is_file, FOLDER.rglob("*"))):
            content, member = file.read_bytes(), tarfile.TarInfo(str(file.relative_to(FOLDER)))
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))


def main():
    version = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["version"]
    FOLDER.mkdir()
    try:
        with PostgresServer() as server, chdir(FOLDER):
            url = server.new_database()
            os.environ.update(libpq_variables(url), **CATALOG, ETL_HOME=str(FOLDER / "state"))
            duckdb.sql("attach 'w.duckdb' as small (block_size 16384); detach small")
            live_through(declare())
            (FOLDER / "postgres.sql").write_text(dump(url))
        pack(Path(__file__).with_name(f"{version}.tar.xz"))
    finally:
        shutil.rmtree(FOLDER)


if __name__ == "__main__":
    main()
