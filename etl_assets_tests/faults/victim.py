"""A process that runs or undoes a batch, and to which things happen."""

import argparse
import importlib
import itertools
import os
import resource
import signal
import sys

import etl_assets
from etl_assets.destinations.files.local import Swap
from etl_assets.destinations.publisher import Publisher
from etl_assets.destinations.tables.sql.database import Database


def die_after_commit(number):
    commits = itertools.count(1)

    def fatal(commit):
        def committing(self):
            commit(self)
            if next(commits) == number:
                os.kill(os.getpid(), signal.SIGKILL)

        return committing

    Database.commit, Swap.commit = fatal(Database.commit), fatal(Swap.commit)


def die_before_rename(number):
    renames = itertools.count(1)

    def hook(event, _):
        if event == "os.rename" and next(renames) == number:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def announce_publishing():
    commit = Publisher.commit

    def announced(self):
        print("publishing", flush=True)
        commit(self)

    Publisher.commit = announced


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--undo")
    parser.add_argument("--run", nargs=1, default=[])
    parser.add_argument("--wait", action="store_true")
    parser.add_argument("--die-after-commit", type=int)
    parser.add_argument("--die-before-rename", type=int)
    parser.add_argument("--largest-file", type=int)
    options = parser.parse_args()
    pipeline, run, undo = etl_assets.load_pipeline("p.yaml"), etl_assets.run, etl_assets.undo
    # Loaded before the clock starts, so that kills fall on the work.
    importlib.import_module("etl_assets.destinations.tables.sql.postgres_copy")
    importlib.import_module("pyarrow")
    with Publisher(pipeline.root) as publisher:
        for load in pipeline.load:
            load.target.connection(publisher)
    announce_publishing()
    die_after_commit(options.die_after_commit)
    die_before_rename(options.die_before_rename)
    if options.largest_file:
        resource.setrlimit(resource.RLIMIT_FSIZE, (options.largest_file, options.largest_file))
    print("ready", flush=True)
    if options.wait:
        input()
    results = [undo(pipeline, options.undo)] if options.undo else run(pipeline, *options.run)
    print(*(f"{result.status}: {result.message}" for result in results), sep="\n", flush=True)
    os._exit(not all(result.ok for result in results))


if __name__ == "__main__":
    main()
