"""python -m benchmarks [SUITE...]"""

import argparse
import compileall
import subprocess
import sys
import tempfile
from pathlib import Path

import etl_assets
from benchmarks import against_peers, bank_files, breadth, checks, deliveries, desk, many_feeds, tables, unusual
from benchmarks.measure import Settings


def nodes(settings: Settings) -> None:
    subprocess.run([sys.executable, Path(__file__).with_name("nodes.py"), "--peers", settings.peers], check=True)


def http(settings: Settings) -> None:
    subprocess.run([sys.executable, Path(__file__).with_name("http_step.py")], check=True)


SUITES = {
    suite.__name__: suite
    for suite in (
        *(
            against_peers.parquet,
            against_peers.postgres,
            against_peers.dagster,
            against_peers.small,
            against_peers.scale,
        ),
        *(breadth.formats, bank_files.bank, breadth.workbook, breadth.awkward, breadth.steps, breadth.destinations),
        *(deliveries.corrections, deliveries.unchanged, deliveries.idle, many_feeds.feeds, desk.desk, nodes, http),
        *(tables.lakes, tables.rosters, tables.storage),
        *(unusual.statistics, unusual.simulation, checks.references, checks.unique),
    )
}

parser = argparse.ArgumentParser(description="Run nothing else on the machine meanwhile.")
parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"by default all: {', '.join(SUITES)}")
parser.add_argument("--peers", type=Path, default=Path(".venv-peers/bin/python"), help="the peers' Python")
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--rows", type=int, default=2_000_000)
options = parser.parse_args()
if unknown := set(options.suites) - SUITES.keys():
    parser.error(f"unknown suite: {unknown.pop()}")
# pip compiled the peers, as it does the product for its users. It does not compile an editable install.
compileall.compile_dir(Path(etl_assets.__file__).parent, quiet=1)
for name in options.suites or SUITES:
    with tempfile.TemporaryDirectory(prefix="etl-benchmark-") as scratch:
        SUITES[name](Settings(Path(scratch), options.peers.absolute(), options.rounds, options.rows))
