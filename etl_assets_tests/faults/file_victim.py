"""A process that runs the pipeline or undoes a batch, and is killed before its nth step on a file or an object."""

import itertools
import os
import signal
import sys

import etl_assets
from etl_assets.destinations.files import s3
from etl_assets.store.batch import Batch


def main(number, undo=None):
    steps = itertools.count(1)

    def step():
        if next(steps) == int(number):
            os.kill(os.getpid(), signal.SIGKILL)

    def on_disk(event, arguments):
        changes = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "shutil.copyfile")
        if event in changes and any("/out/" in str(argument) for argument in arguments):
            step()

    def before(method, only=lambda *_: True):
        return lambda *given, **named: (only(*given) and step(), method(*given, **named))[1]

    sys.addaudithook(on_disk)
    s3.Bucket.call = before(s3.Bucket.call, lambda _, name: not name.startswith(("head", "list")))
    Batch.save = before(Batch.save)
    s3._PART = 5 * 2**20  # The smallest that S3 takes.
    results = [etl_assets.undo("p.yaml", undo)] if undo else etl_assets.run("p.yaml")
    os._exit(not all(result.ok for result in results))


if __name__ == "__main__":
    main(*sys.argv[1:])
