"""The JSON Schema of a pipeline file, made from the models. It serves completion: the loader is the judge."""

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from etl_assets.core.model import Model
from etl_assets.destinations.catalogue import DESTINATIONS
from etl_assets.formats.reading import FORMATS
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.families import EXTENDS
from etl_assets.pipeline.sections import Extract, Input, Load
from etl_assets.steps.base import STEPS, Step
from etl_assets.steps.catalogue import parse_step

_SCALAR = {"type": ["string", "number", "boolean"]}
_VARIABLE = {"type": "string", "pattern": r"\$\{|^\?\?\?"}


class _AsWritten(GenerateJsonSchema):
    """A model's short forms, a single item for a list, and text that an editor takes for a number are all allowed."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        plain = isinstance(schema.get("default"), str | int | float)
        return super().default_schema(schema) if plain else self.generate_inner(schema["schema"])

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return dict(_SCALAR)

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return {"anyOf": [super().int_schema(schema), _VARIABLE]}

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return {**_SCALAR, "examples": ["30s", "2d"]}

    def callable_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string", "examples": ["module:name"]}

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        item = self.generate_inner(schema["items_schema"][0])
        return {"anyOf": [{"type": "array", "items": item}, item]}

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        return {"$comment": "step"} if schema["function"]["function"] is parse_step else {}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        model, full = schema["cls"], super().model_schema(schema)
        if issubclass(model, Step):
            return {"anyOf": [full, {}]}
        full.pop("required", None)  # Another file of its family may have the key.
        has_short_form = model.expand.__func__ is not Model.expand.__func__  # type: ignore[attr-defined]
        return {"anyOf": [full, {"not": {"type": "object"}}]} if has_short_form else full


def json_schema() -> dict[str, Any]:
    steps = {name: STEPS[name] for name in STEPS.names()}
    readers = [kind for registry in Extract.registries() for kind in registry.classes()]
    models: list[type[Model]] = [Pipeline, *steps.values(), *readers, *DESTINATIONS.classes()]
    for model in models:
        model.model_rebuild()
    references, found = _AsWritten().generate_definitions(
        [(model, "validation", model.__pydantic_core_schema__) for model in models]
    )
    definitions: dict[str, Any] = {str(name): definition for name, definition in found.items()}
    named = {name: references[model, "validation"] for name, model in steps.items()}
    one_key = {"type": "object", "properties": named, "additionalProperties": False, "maxProperties": 1}
    definitions["Step"] = {"anyOf": [one_key, {"enum": list(steps)}]}

    def keys_of(kinds: Iterable[type[Model]]) -> dict[str, Any]:
        return _flat(definitions.pop(references[kind, "validation"]["$ref"].rpartition("/")[2]) for kind in kinds)

    reading = keys_of(readers)
    for section in (Extract, Input):
        entry = _in_full(definitions[section.__name__])
        entry["properties"] = reading | entry["properties"] | {"format": {"enum": [*FORMATS.names(), None]}}
        entry["additionalProperties"] = False
    entry = _in_full(definitions[Load.__name__])
    entry["properties"] |= keys_of(DESTINATIONS.classes())
    del entry["properties"]["target"]
    root = definitions.pop(Pipeline.__name__)
    root["properties"][EXTENDS] = {"type": "string", "description": "The file that this one starts from."}
    head = {"$schema": GenerateJsonSchema.schema_dialect, **root, "description": "An etl_assets pipeline."}
    return dict(_linked({**head, "$defs": definitions}))


def _in_full(definition: dict[str, Any]) -> dict[str, Any]:
    """A model's definition without its short form."""
    full: dict[str, Any] = definition.get("anyOf", [definition])[0]
    return full


def _flat(definitions: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The keys of several models as those of one section. A key may be as any of them has it."""
    forms: dict[str, list[Any]] = {}
    for definition in definitions:
        for key, form in _in_full(definition)["properties"].items():
            if form not in forms.setdefault(key, []):
                forms[key].append(form)
    return {key: {"anyOf": each} if each[1:] else each[0] for key, each in forms.items()}


def _linked(part: Any) -> Any:
    """pydantic refuses a reference to a definition that it did not make, so a mark stands in until here."""
    if isinstance(part, dict):
        return (
            {"$ref": "#/$defs/Step"}
            if part.get("$comment") == "step"
            else {key: _linked(value) for key, value in part.items()}
        )
    return [_linked(item) for item in part] if isinstance(part, list) else part
