import json

import pytest

from etl_assets import Pipeline

CALLS = "def f(v):\n    return v * RATE\n"


def stale_after(project, change):
    """In new processes, since Python keeps the modules that it has imported."""
    project.deliver("id,v\n1,a\n")
    assert project.etl("run", "p.yaml").returncode == 0
    change()
    return project.json("status", "p.yaml")[0]["state"] == "stale"


@pytest.mark.parametrize(
    ("mine", "stale"),
    [
        ("from rates import RATE\n" + CALLS, True),
        ("from rates import *\n" + CALLS, True),
        ("from between import RATE\n" + CALLS, True),
        ("def f(v):\n    from rates import RATE\n    return v * RATE\n", True),
        ("import between\ndef f(v):\n    return v * between.RATE\n", True),
        ("import rates\ntry:\n    RATE = rates.RATE\nexcept KeyError:\n    pass\n" + CALLS, True),
        ("from rates import OTHER as RATE\n" + CALLS, False),
    ],
)
def test_a_constant_counts_wherever_it_comes_from(project, mine, stale):
    project.write("rates.py", "BASE = 2\nRATE = BASE + 1\nOTHER = 1\n")
    project.write("between.py", "from rates import RATE\n")
    project.write("mine.py", mine)
    project.declare(transform="{python: {v: 'mine:f'}}")
    assert stale_after(project, lambda: project.write("rates.py", "BASE = 30\nRATE = BASE + 1\nOTHER = 1\n")) == stale


@pytest.mark.parametrize(
    ("part", "differs"),
    [
        ({"transform": [{"derive": {"link": "'https://x/?key=VALUE'"}}]}, True),
        ({"extract": {"source": "https://x/a", "headers": {"Accept-Language": "VALUE"}}}, True),
        ({"extract": {"source": "https://x/a", "headers": {"X-Api-Key": "VALUE", "Cookie": "VALUE"}}}, False),
        ({"extract": {"source": "https://me:VALUE@x/a?token=VALUE"}}, False),
    ],
)
def test_a_literal_and_a_header_count_and_a_secret_does_not(part, differs):
    def fingerprints(value):
        own = json.loads(json.dumps(part).replace("VALUE", value))
        usual = {"name": "p", "extract": "inbox/*", "validate": {"columns": {"v": "text"}}, "load": "out/{stem}.csv"}
        return Pipeline(**usual | own).fingerprints

    assert (fingerprints("one") != fingerprints("two")) == differs
