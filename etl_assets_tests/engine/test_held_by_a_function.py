import pytest

from etl_assets import Feed, PipelineError

CODE = """
from etl_assets import Held
from etl_assets.ops import Filter, Transformer

def refuse(*given):
    raise Held("The rates are of last month.")

class Changes(Transformer):
    transform = refuse

class Chooses(Filter):
    filter = refuse

class Passes(Transformer):
    def transform(self, item):
        return item

class Makes(Passes):
    __init__ = refuse

class Starts(Passes):
    start = refuse

class Ends(Passes):
    finalize = refuse
"""
FRAME = "{python: 'own:refuse'}"
PLACES = {
    "a frame": {"transform": FRAME},
    "a chunk": {"enrich": "{python: {function: 'own:refuse', chunked: true}}"},
    "a value": {"transform": "{python: {v: 'own:refuse'}}"},
    "a kept value": {"transform": "{python: {v: 'own:refuse', on_failure: keep}}"},
    "prepare": {"extract": "prepare: 'own:refuse'"},
    "a file's preprocess": {"load": f"{{destination: 'out/{{stem}}.csv', preprocess: [{FRAME}]}}"},
    "a table's preprocess": {"load": f"{{destination: 'sqlite:///w.db', table: t, preprocess: [{FRAME}]}}"},
    "a section": {"load": f"{{destination: 'out/{{stem}}.json', sections: {{rows: [{FRAME}]}}}}"},
    "an input's preprocess": {
        "enrich": "{lookup: {key: v, input: names, take: name}}",
        "more": f"inputs: {{names: {{source: names.csv, preprocess: [{FRAME}]}}}}",
    },
    **{node: {"transform": f"{{node: 'own:{node}'}}"} for node in ("Changes", "Chooses", "Makes", "Starts", "Ends")},
}


@pytest.mark.parametrize("place", PLACES)
def test_it_holds_the_batch_with_its_message_and_no_release_passes_it(project, place):
    project.write("own.py", CODE)
    project.write("names.csv", "v,name\na,A\n")
    result = project.declare(**PLACES[place]).load("id,v\n1,a\n")
    assert (result.status, result.counts.rejected, result.counts.balanced) == ("held", 0, True)
    assert result.message.endswith("The rates are of last month.")
    assert list(project.folder.glob("out/*")) == []
    with pytest.raises(PipelineError, match="cannot be released"):
        Feed(project.file).release("a.csv", "anyway")


def test_it_needs_no_message(project):
    project.write("own.py", CODE.replace('("The rates are of last month.")', ""))
    result = project.declare(transform=FRAME).load("id,v\n1,a\n")
    assert (result.status, "A function held the batch." in result.message) == ("held", True)
