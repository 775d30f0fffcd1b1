import pytest

from etl_assets.ops import Bulker, Extractor, Filter, Loader, NodeException, Transformer


class Logged:
    """Notes each call, and raises what `faults` holds for it."""

    def __init__(self, name, log, faults):
        self.name, self.log, self.faults = name, log, faults

    def note(self, call):
        self.log.append(f"{self.name}.{call}" + ("!" if self.aborted else ""))
        if fault := self.faults.get(f"{self.name}.{call}"):
            raise fault

    def start(self):
        self.note("start")

    def finalize(self):
        self.note("finalize")

    def handle_exception(self, exception):
        self.note("handle")


class Read(Logged, Extractor):
    def extract(self):
        self.note("extract")
        yield "private"


class Change(Logged, Transformer):
    def transform(self, item):
        self.note("transform")
        return item


class Pick(Logged, Filter):
    def filter(self, item):
        self.note("filter")
        return True


class Write(Logged, Loader):
    def load(self, item):
        self.note("load")


def flow(log, faults):
    return Read("r", log, faults) >> Change("t", log, faults) >> Pick("f", log, faults) >> Write("w", log, faults)


def closings(log):
    return " ".join(entry for entry in log if "finalize" in entry or "handle" in entry)


def test_all_start_then_items_move_then_all_finalize():
    log = []
    flow(log, {}).run()
    assert " ".join(log) == (
        "r.start t.start f.start w.start r.extract t.transform f.filter w.load "
        "r.finalize t.finalize f.finalize w.finalize"
    )


@pytest.mark.parametrize(
    ("call", "item", "closed"),
    [
        ("t.start", None, "r.finalize! t.handle!"),
        ("r.extract", None, "r.handle! t.finalize! f.finalize! w.finalize!"),
        ("t.transform", "private", "r.finalize! t.handle! f.finalize! w.finalize!"),
        ("f.filter", "private", "r.finalize! t.finalize! f.handle! w.finalize!"),
        ("w.load", "private", "r.finalize! t.finalize! f.finalize! w.handle!"),
        ("t.finalize", None, "r.finalize t.finalize f.finalize! w.finalize!"),
    ],
)
def test_every_started_node_is_closed_once_and_knows_of_the_failure(call, item, closed):
    log, cause = [], ValueError("private")
    with pytest.raises(NodeException) as raised:
        flow(log, {call: cause}).run()
    error = raised.value
    assert (f"{error.node.name}.{error.phase}", error.item, error.cause, error.__cause__) == (call, item, cause, cause)
    assert "private" not in f"{error} {error!r}"
    assert closings(log) == closed


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, SystemExit])
@pytest.mark.parametrize("call", ["w.start", "r.extract", "w.load"])
def test_an_interruption_closes_every_node_and_stays_what_it_is(call, interruption):
    log = []
    with pytest.raises(interruption):
        flow(log, {call: interruption()}).run()
    assert closings(log) == "r.finalize! t.finalize! f.finalize! w.finalize!"


def test_failures_while_closing_hide_neither_the_first_nor_a_node():
    log = []
    with pytest.raises(NodeException, match="t raised ValueError") as raised:
        flow(log, {"t.transform": ValueError(), "r.finalize": OSError(), "t.handle": KeyError()}).run()
    assert closings(log) == "r.finalize! t.handle! f.finalize! w.finalize!"
    assert raised.value.__notes__ == [
        "While closing: r raised OSError in finalize.",
        "While closing: t raised KeyError in handle_exception.",
    ]


def test_the_default_handler_finalizes_and_a_later_run_starts_afresh():
    class Plain(Write):
        handle_exception = Loader.handle_exception

    log, faults = [], {"w.load": ValueError()}
    wired = Read("r", [], {}) >> Plain("w", log, faults)
    with pytest.raises(NodeException):
        wired.run()
    faults.clear()
    wired.run()
    assert closings(log) == "w.finalize! w.finalize"


def test_a_failure_on_a_bulkers_rest_comes_before_any_node_finishes():
    log = []
    with pytest.raises(NodeException):
        (Read("r", log, {}) >> [Write("a", log, {}), Bulker() >> Write("b", log, {"b.load": OSError()})]).run()
    assert closings(log) == "r.finalize! a.finalize! b.handle!"


def test_an_extractors_generator_is_closed_before_it_is_finalized():
    class Opens(Logged, Extractor):
        def extract(self):
            try:
                yield from range(9)
            finally:
                self.note("closed")

    log = []
    with pytest.raises(NodeException):
        (Opens("r", log, {}) >> Write("w", [], {"w.load": OSError()})).run()
    assert log == ["r.start", "r.closed", "r.finalize!"]
