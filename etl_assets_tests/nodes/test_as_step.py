import pytest

from etl_assets import PipelineError
from etl_assets.ops import Transformer, transform
from etl_assets_tests.project import rejects

NODES = """
from pathlib import Path
from etl_assets.ops import Filter, Loader, Transformer

class Share(Transformer):
    def __init__(self, of="6"):
        self.of = int(of)

    def start(self):
        self.note("start")

    def finalize(self):
        self.note("finalize")

    def note(self, call):
        with Path(__file__).with_name("calls").open("a") as calls:
            print(call, file=calls)

    def transform(self, item):
        return None if item["v"] == "none" else {**item, "share": self.of // item["id"]}

class Odd(Filter):
    def __init__(self):
        self.configuration.input_key = "id"

    def filter(self, item):
        return item % 2 == 1

class Broken(Share):
    def start(self):
        raise OSError("no model")

class Sink(Loader):
    def load(self, item): ...

class Lazy(Filter): ...
"""


@pytest.fixture(autouse=True)
def _nodes(project):
    project.write("mine.py", NODES)


def test_nodes_are_counted_and_reject_like_any_step(project):
    result = project.declare(transform="{node: 'mine:Share'}, {node: 'mine:Odd'}").load(
        "id,v\n1,a\n0,b\n2,c\n3,none\n3,\n"
    )
    assert project.rows() == [["1", "a", "6"], ["3", "", "2"]]
    assert (result.counts.read, result.counts.loaded, result.counts.rejected, result.counts.filtered) == (5, 2, 2, 1)
    assert [(line, message.split(":")[1]) for line, message in rejects(result, "line", "message")] == [
        ("3", " ZeroDivisionError"),
        ("5", " TypeError"),
    ]
    assert (project.folder / "calls").read_text().split() == ["start", "finalize"]


def test_a_nodes_rejects_close_the_gate(project):
    result = project.declare(transform="{node: 'mine:Share'}", gate="").load("id,v\n1,a\n0,b\n")
    assert (result.status, project.rows()) == ("held", [])


def test_a_node_does_not_start_behind_a_closed_gate(project):
    assert project.declare(transform="{node: 'mine:Share'}", gate="").load("id,v\nx,a\n").status == "held"
    assert not (project.folder / "calls").exists()


def test_arguments_reach_the_node(project):
    project.declare(transform="{node: {node: 'mine:Share', arguments: {of: 100}}}").load("id,v\n5,a\n")
    assert project.rows() == [["5", "a", "20"]]


def test_a_node_that_cannot_start_fails_the_batch_and_is_closed(project):
    result = project.declare(transform="{node: 'mine:Broken'}").load("id,v\n1,a\n")
    assert (result.status, result.message.partition(":")[0]) == ("failed", "Broken.start raised OSError")
    assert (project.folder / "calls").read_text().split() == ["finalize"]


def test_columns_keep_their_types_through_a_transformer(project):
    columns = "id: integer, price: decimal, day: date, extra: json"
    project.declare(columns, transform="{node: 'mine:Same'}", load="{destination: 'out/{stem}.jsonl'}")
    project.write("mine.py", NODES + "class Same(Transformer):\n    def transform(self, item): return item")
    project.load('[{"id": 1, "price": 1.5, "day": null, "extra": 7}]', "a.json")
    assert (project.folder / "out/a.jsonl").read_text().replace(
        " ", ""
    ) == '{"id":1,"price":1.50,"day":null,"extra":7}\n'


def test_a_class_is_a_step_in_python_too():
    class Double(Transformer):
        def transform(self, item):
            return {"n": item["n"] * 2}

    assert transform([{"n": 2}], [{"node": Double}]).valid == [{"n": 4}]


@pytest.mark.parametrize(("name", "message"), [("Sink", "Transformer or Filter"), ("Lazy", "lacks its filter method")])
def test_other_classes_are_refused_when_the_pipeline_loads(project, name, message):
    with pytest.raises(PipelineError, match=message):
        project.declare(transform=f"{{node: 'mine:{name}'}}").run()
