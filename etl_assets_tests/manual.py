"""Reads the examples out of the docs, and runs them as a reader would."""

import os
import re
import subprocess
from typing import NamedTuple

from etl_assets_tests.project import BIN, REPOSITORY


class Block(NamedTuple):
    language: str
    title: str
    text: str


def blocks(page, language=None):
    found = re.findall(
        r'^```(\w+)(?: title="(.+?)")?\n(.*?)^```', (REPOSITORY / page).read_text(), re.MULTILINE | re.DOTALL
    )
    return [Block(*parts) for parts in found if language in (None, parts[0])]


def shell(line, folder, programs=BIN, **env):
    environment = {**os.environ, "PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", **env}
    return subprocess.run(line, shell=True, cwd=folder, env=environment, capture_output=True, text=True, timeout=300)


def follow(page, folder, programs=BIN):
    """Write each titled block to its file, and run each command. `...` in its output stands for any text."""
    for block in blocks(page):
        if block.title:
            (folder / block.title).parent.mkdir(parents=True, exist_ok=True)
            (folder / block.title).write_text(block.text)
        for example in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:] if block.language == "console" else ():
            line, _, shown = example.partition("\n")
            if line != "etl ui":
                done = shell(line, folder, programs)
                assert (
                    re.fullmatch(".*".join(map(re.escape, shown.split("..."))), done.stdout, re.DOTALL) or not shown
                ), done
                assert done.returncode == (" held " in shown), done
