"""Item nodes beside cupyd, on the same node classes: python benchmarks/nodes.py [--peers PYTHON]

PYTHON is an interpreter that has cupyd. Each measurement is a process of its own, and the best of three counts.
"""

import argparse
import importlib
import json
import os
import resource
import subprocess
import sys
import time

# cupyd's workers import this file anew, so the choice of library has to reach them through the environment.
LIBRARY = os.environ.get("BENCHMARK_LIBRARY", "etl_assets.ops")
library = importlib.import_module(LIBRARY)


class Numbers(library.Extractor):
    def __init__(self, count):
        super().__init__()
        self.count = count

    def extract(self):
        yield from range(self.count)


class Record(library.Transformer):
    def transform(self, item):
        return {"id": item, "amount": item * 3}


class Even(library.Filter):
    def filter(self, item):
        return item if item["id"] % 2 == 0 else None


class Total(library.Loader):
    def start(self):
        self.total = 0

    def load(self, item):
        self.total += item["amount"]


def measure(count, variant):
    numbers, total = Numbers(count), Total()
    flow = numbers >> Record() >> Even() >> total
    began = time.perf_counter()
    if LIBRARY == "cupyd":
        total.configuration.run_in_main_process = True
        if variant == "tuned":
            numbers.configuration.bucket_size = 10_000
        library.ETL(numbers).run(show_progress=False, verbose=False)
    else:
        flow.run(progress=False)
    seconds = time.perf_counter() - began
    assert total.total == 3 * sum(range(0, count, 2))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([seconds, peak]))


def best(python, name, count, variant="default", repeats=3):
    command = [python, __file__, "--items", str(count), "--measure", variant]
    environment = os.environ | {"BENCHMARK_LIBRARY": name}
    return min(json.loads(subprocess.check_output(command, env=environment)) for _ in range(repeats))


def compare(count, peers):
    rows = [("etl_assets", count, *best(sys.executable, LIBRARY, count))]
    rows.append(("etl_assets", count * 10, *best(sys.executable, LIBRARY, count * 10, repeats=1)))
    if peers:
        rows.append(("cupyd", count, *best(peers, "cupyd", count)))
        rows.append(("cupyd, buckets of 10,000", count, *best(peers, "cupyd", count, "tuned")))
    print("| item nodes | items | time | per item, against ours |")
    print("|---|---|---|---|")
    for name, items, seconds, _ in rows:
        print(f"| {name} | {items:,} | {seconds:.2f} s | {seconds / items / (rows[0][2] / count):.1f}x |")
    print(f"\nPeak memory of etl_assets: {rows[0][3]:.0f} MB, and {rows[1][3]:.0f} MB with ten times the items.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", metavar="PYTHON")
    parser.add_argument("--items", type=int, default=1_000_000)
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        measure(arguments.items, arguments.measure)
    else:
        compare(arguments.items, arguments.peers)
