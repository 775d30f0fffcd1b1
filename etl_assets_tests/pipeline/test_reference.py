"""The reference and the JSON Schema, both of which are made from the models."""

import json
import re
import sys

import jsonschema
import pydantic
import pytest
import yaml

from etl_assets.core.model import Model
from etl_assets.pipeline import yaml_text
from etl_assets.pipeline.descriptions import about, keys_of, short_forms
from etl_assets.pipeline.schema import json_schema
from etl_assets.steps.base import STEPS, Step
from etl_assets.steps.catalogue import parse_step
from etl_assets_tests.project import REPOSITORY

DOCS = REPOSITORY / "docs"
SCHEMA = json.loads((DOCS / "pipeline.schema.json").read_text())
REFERENCE = (DOCS / "reference.md").read_text()


def fits(text):
    return jsonschema.Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))


def properties(part):
    """Each key of the schema with its form, at any depth."""
    if isinstance(part, dict):
        yield from part.get("properties", {}).items()
    for inner in part.values() if isinstance(part, dict) else part if isinstance(part, list) else ():
        yield from properties(inner)


def test_the_published_schema_is_current():
    assert json_schema() == SCHEMA, "Run: etl schema > docs/pipeline.schema.json"


def test_the_published_reference_is_current(project):
    assert project.etl("schema", "--markdown").stdout == REFERENCE, "Run: etl schema --markdown > docs/reference.md"


def test_every_key_and_step_is_described_in_sentences():
    lacking = [
        key for key, form in properties(json_schema()) if not re.match(r"[A-Z].+\.", form.get("description", ""))
    ]
    assert lacking == [], "Write a docstring below each of these fields."


def test_the_reference_has_every_key_and_no_empty_section():
    keys = {key for key, _ in properties(SCHEMA)} - set(STEPS.built_in)
    assert [key for key in keys if f"- **`{key}`**" not in REFERENCE] == []
    assert re.findall(r"^#+ (.*)\n\n(?![A-Z`\[])", REFERENCE, re.MULTILINE) == [], "Give these models a docstring."


@pytest.mark.parametrize("name", STEPS.built_in)
def test_every_step_has_an_example_of_itself(name):
    assert {key for step in yaml.safe_load(about(STEPS[name]).example) for key in step} == {name}


def test_defaults_and_types_are_written_as_a_file_has_them():
    for entry in (
        "**`record_size`** (size; default `16MiB`)",
        "**`quiet`** (length of time; default `30s`)",
        "**`rules`** (mapping of names to [expressions](expressions.md))",
        "**`keep`** (`first` or `last`; default `first`)",
        "**`name`** (text).",
        "**`table`** (text; required)",
    ):
        assert entry in REFERENCE


def test_the_example_pipelines_fit_the_schema():
    examples = list((REPOSITORY / "pipelines").glob("*.yaml"))
    assert examples
    assert [example.name for example in examples if not fits(example.read_text())] == []


@pytest.mark.parametrize(
    "step",
    [
        "dedupe",
        "dedupe:",
        "dedupe: id",
        "lower: {columns: [a, b]}",
        "rename: {names: {a: b}}",
        "replace: {status: {open: null}}",
        "sort: {by: [a, b], descending: [true, 'no']}",
        "python: {email: 'str.title', on_failure: keep}",
        "lookup: {key: a, input: b, take: [c, d]}",
        "unpivot: {name: {month: date}, value: sales}",
        "http: {url: 'https://example.com/{id}', fields: [a, b], timeout: '2.5'}",
    ],
)
def test_the_schema_takes_a_step_that_the_loader_takes(step):
    assert parse_step(yaml_text.parse(step))
    assert fits(f"transform:\n  - {step}")


@pytest.mark.parametrize(
    "step",
    [
        "lowr: email",
        "lower",
        "lower: {column: email}",
        "dedupe: {key: id, keep: newest}",
        "sort: {by: a, descending: maybe}",
        "sort: {descending: true}",
        "round: {amount: two}",
        "rename: a",
        "replace: {column: a, patern: b}",
        "python: {function: 'str.title', colum: email}",
        "lookup: {key: a, input: b, take: c, mising: reject}",
        "http: {url: 'https://example.com/{id}', fields: {a: {typ: text}}}",
    ],
)
def test_the_schema_refuses_a_step_that_the_loader_refuses(step):
    with pytest.raises(ValueError):  # noqa: PT011  Each has its own message.
        parse_step(yaml_text.parse(step))
    assert not fits(f"transform:\n  - {step}")


@pytest.mark.parametrize(
    "text",
    [
        "validate: {totals: null}",
        "extract: {control: {tail: null}}",
        "sensor: ${WATCH}",
        "enrich: [{http: {url: '${URL}', fields: a, rate: '${RATE}', on_failure: '${ON_FAILURE}'}}]",
    ],
)
def test_the_schema_takes_variables_and_the_nulls_that_remove_a_key(text):
    assert fits(text)


def test_a_description_is_inherited_or_given_to_the_field():
    class Base(Model):
        first: int
        """One sentence
        on two lines."""

    class Child(Base):
        first: int = 1
        second: int = pydantic.Field(alias="2nd", description="From the field.")

    assert [(key.name, key.description) for key in keys_of(Child)] == [
        ("first", "One sentence on two lines."),
        ("2nd", "From the field."),
    ]


def test_a_plug_ins_step_may_nest_a_plain_model_and_have_a_short_form_of_its_own(monkeypatch):
    class Box(pydantic.BaseModel):
        width: int

    class Crop(Step):
        box: Box

        @classmethod
        def expand(cls, declared):
            return {"box": {"width": int(declared)}} if isinstance(declared, str) else declared

    monkeypatch.setattr(sys.modules[__name__], "Crop", Crop, raising=False)
    monkeypatch.setitem(STEPS.built_in, "crop", f"{__name__}:Crop")
    jsonschema.validate({"transform": [{"crop": 5}, {"crop": {"box": {"width": 5}}}]}, json_schema())


def test_a_model_without_source_has_its_keys_all_the_same():
    model = pydantic.create_model("Made", __base__=Model, rate=(int, 1))
    assert [(key.name, key.description) for key in keys_of(model)] == [("rate", "")]
    assert short_forms(model) == (None, None)
