from dataclasses import dataclass

import pytest

from etl_assets.core.errors import PipelineError
from etl_assets.ops import Extractor, Filter, Loader, Transformer
from etl_assets_tests.nodes.parts import Apply, Collect, Items, Keep


def test_lists_fan_out_at_any_depth():
    plain, even, doubled = Collect(), Collect(), Collect()
    (Items(range(4)) >> [plain, Keep(lambda n: n % 2 == 0) >> [even, Apply(lambda n: n * 2) >> doubled]]).run()
    assert (plain.items, even.items, doubled.items) == ([0, 1, 2, 3], [0, 2], [0, 4])


def test_a_tree_can_be_wired_piece_by_piece():
    source, text, first, second = Items([1]), Apply(str), Collect(), Collect()
    text >> first
    source >> second
    (source >> text).run()
    assert (first.items, second.items) == (["1"], [1])


@pytest.mark.parametrize(
    ("wire", "message"),
    [
        (lambda a, b, c: a >> a, "cycle"),
        (lambda a, b, c: a >> b >> c >> a, "cycle"),
        (lambda a, b, c: (a >> c, b >> c), "already has a parent"),
        (lambda a, b, c: a >> [b, b], "already has a parent"),
        (lambda a, b, c: a >> Items([]), "Items is an extractor"),
        (lambda a, b, c: a >> [b] >> c, "after a fan-out"),
        (lambda a, b, c: [a, b] >> c, "after a fan-out"),
        (lambda a, b, c: a >> (b >> [c]) >> Apply(), "after a fan-out"),
        (lambda a, b, c: a >> [], "is empty"),
    ],
)
def test_what_is_no_tree_is_refused_when_wired(wire, message):
    with pytest.raises(PipelineError, match=message):
        wire(Apply(), Apply(), Apply())


def test_a_refused_fan_out_wires_nothing():
    source, out = Items([1]), Collect()
    with pytest.raises(PipelineError):
        source >> [out, Items([])]
    assert list((source >> out).run()) == ["Items", "Collect"]


def test_a_class_in_place_of_a_node_is_explained():
    with pytest.raises(TypeError, match=r"Write Collect\(\)"):
        Items([]) >> Collect


def test_names_default_to_the_class_and_are_unique():
    class Labelled(Apply):
        name = "label"

    first, second, chosen = Apply(), Apply(), Apply()
    chosen.name = "parse"
    stats = (Items([]) >> first >> second >> chosen >> Labelled() >> Labelled()).run()
    assert (first.name, str(second), repr(chosen)) == ("Apply", "Apply_2", "parse")
    assert list(stats) == ["Items", "Apply", "Apply_2", "parse", "label", "label_2"]


def test_a_subclass_may_call_super_init_or_be_a_dataclass():
    class Polite(Collect):
        def __init__(self):
            super().__init__()

    @dataclass(frozen=True)
    class Times(Transformer):
        factor: int

        def transform(self, item):
            return item * self.factor

    out = Polite()
    (Items([1]) >> Times(3) >> Times(3) >> out).run()
    assert out.items == [9]


STATE = ["_id", "_name", "_input", "_outputs", "_configuration"]


@pytest.mark.parametrize("name", [*STATE, "__str__", "__repr__", "__rshift__"])
def test_a_class_may_not_override_what_nodes_need(name):
    with pytest.raises(TypeError, match=f'Mine overrides "{name}"'):
        type("Mine", (Apply,), {name: lambda self: ""})


@pytest.mark.parametrize("name", STATE)
def test_nor_may_an_instance(name):
    with pytest.raises(TypeError, match=f'Apply overrides "{name}"'):
        setattr(Apply(), name, "in.txt")


@pytest.mark.parametrize(
    ("kind", "method"), [(Extractor, "extract"), (Transformer, "transform"), (Filter, "filter"), (Loader, "load")]
)
def test_a_node_needs_the_method_of_its_kind(kind, method):
    with pytest.raises(TypeError, match=f"Mine.*{method}"):
        type("Mine", (kind,), {})()
