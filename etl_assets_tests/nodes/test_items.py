import itertools
import os
import pty
import subprocess
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from etl_assets.core.errors import PipelineError
from etl_assets.ops import Bulker, DeBulker, Loader, NodeException
from etl_assets_tests.nodes.parts import Apply, Collect, Items, Keep


def through(items, *nodes):
    flow, out = Items(items), Collect()
    for node in nodes:
        flow = flow >> node
    (flow >> out).run()
    return out.items


def test_a_transformers_result_goes_on_even_if_it_is_none():
    assert through([1, 2, 3], Apply({1: "one", 3: False}.get)) == ["one", None, False]


def test_only_none_and_false_drop_an_item():
    answers = [None, False, np.False_, 0, "", [], True, np.True_, "other"]
    assert through(range(len(answers)), Keep(answers.__getitem__)) == [3, 4, 5, 6, 7, 8]


def test_filters_and_loaders_pass_on_the_very_object():
    item = threading.Lock()
    assert through([item], Keep(lambda item: "yes"), Collect())[0] is item


@pytest.mark.parametrize(("count", "bulks"), [(0, []), (2, [[0, 1]]), (5, [[0, 1], [2, 3], [4]])])
def test_a_bulker_ends_with_the_short_rest(count, bulks):
    assert through(range(count), Bulker(2)) == bulks


def test_a_bulker_takes_a_thousand_by_default():
    assert list(map(len, through(range(2001), Bulker()))) == [1000, 1000, 1]


def test_the_rest_of_one_bulker_joins_the_rest_of_the_next():
    assert through(range(7), Bulker(2), Bulker(3)) == [[[0, 1], [2, 3], [4, 5]], [[6]]]


@pytest.mark.parametrize("size", [0, -1, 1.5, None, True])
def test_a_bulkers_size_is_at_least_one(size):
    with pytest.raises(ValueError, match="at least 1"):
        Bulker(size)


def test_a_debulker_flattens_one_level():
    assert through([[1, [2, 3]], [], (4,), iter([5])], DeBulker()) == [1, [2, 3], 4, 5]


@pytest.mark.parametrize("item", ["text", {"a": 1}, 7, None])
def test_a_debulker_refuses_what_is_no_list(item):
    with pytest.raises(NodeException, match="DeBulker raised TypeError in debulk") as raised:
        through([item], DeBulker())
    assert raised.value.item == item


def test_input_key_picks_what_the_method_gets():
    keep, load, double = Keep(lambda n: n > 1), Collect(), Apply(lambda n: n * 2)
    for node in (keep, load, double):
        node.configuration.input_key = "n"
    assert through([{"n": 1}, {"n": 2}], keep, load, double) == [4]
    assert load.items == [2]


def test_configuration_has_only_the_options_of_its_kind():
    with pytest.raises(AttributeError, match="input_key"):
        Items([]).configuration.input_key = "n"
    with pytest.raises(AttributeError, match="input_kye"):
        Apply().configuration.input_kye = "n"


@pytest.mark.parametrize("changing", [0, 1, 2])
@pytest.mark.parametrize("make", [lambda: {"n": 1}, lambda: {"n": 1, "tags": ["a"]}])
def test_one_branchs_changes_never_reach_another(changing, make):
    outs = [Collect() for _ in range(3)]
    branches = list(outs)
    branches[changing] = Apply(lambda item: (item.get("tags", []).append("b"), item.pop("n"))) >> outs[changing]
    (Items([make()]) >> branches).run()
    assert [out.items for out in outs if out is not outs[changing]] == [[make()], [make()]]


def test_an_item_that_cannot_be_copied_fails_the_fan_out():
    with pytest.raises(NodeException, match="in fan-out") as raised:
        (Items([threading.Lock()]) >> [Collect(), Collect()]).run()
    assert "__deepcopy__" in raised.value.cause.__notes__[0]


def test_memory_does_not_grow_with_the_number_of_items():
    class Discard(Loader):
        def load(self, item):
            pass

    def peak(count):
        flow = Items(range(count)) >> Apply(lambda n: {"n": n}) >> [Discard(), Bulker(100) >> DeBulker() >> Discard()]
        tracemalloc.start()
        flow.run()
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(20_000) < peak(1_000) + 50_000


def test_a_failure_ends_an_endless_flow_after_every_earlier_item_is_loaded():
    out = Collect()
    with pytest.raises(NodeException):
        (Items(itertools.count()) >> Apply(lambda n: 6 // (3 - n)) >> out).run()
    assert out.items == [2, 3, 6]


def test_stop_iteration_in_a_node_is_a_failure_and_not_the_end():
    with pytest.raises(NodeException, match="StopIteration"):
        through([1, 2], Apply(lambda item: next(iter(()))))


def test_run_returns_counts_and_time_per_node():
    slow = Apply(lambda n: time.sleep(0.01) or n)
    stats = (Items(range(5)) >> Keep(lambda n: n != 2) >> slow >> Bulker(3) >> Collect()).run()
    counts = {name: (node.received, node.emitted) for name, node in stats.items()}
    assert counts == {"Items": (0, 5), "Keep": (5, 4), "Apply": (4, 4), "Bulker": (4, 2), "Collect": (2, 2)}
    assert stats["Apply"].seconds >= 0.04


def test_a_flow_runs_again_and_in_the_thread_that_calls_it():
    out = Collect()
    flow = Items(range(3)) >> Apply(lambda n: (n, threading.get_ident())) >> Bulker(2) >> DeBulker() >> out
    flow.run()
    with ThreadPoolExecutor(1) as pool:
        thread = pool.submit(threading.get_ident).result()
        pool.submit(flow.run).result()
    assert out.items == [(0, thread), (1, thread), (2, thread)]


def test_a_flow_needs_an_extractor():
    with pytest.raises(PipelineError, match="starts at Apply, which is not an Extractor"):
        (Apply() >> Collect()).run()


def test_progress_shows_on_a_terminal_and_leaves_piped_output_alone(capsys):
    through(range(3))
    assert capsys.readouterr().err == ""
    code = "from etl_assets_tests.nodes.parts import *; (Items(range(1234)) >> Apply(print)).run()"
    screen, terminal = pty.openpty()
    printed = subprocess.check_output([sys.executable, "-c", code], stderr=terminal, env=os.environ | {"TERM": "xterm"})
    shown = os.read(screen, 100_000).decode()
    os.close(screen)
    os.close(terminal)
    assert "Apply" in shown
    assert "1,234" in shown
    assert printed.split() == [str(n).encode() for n in range(1234)]
