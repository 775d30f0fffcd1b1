"""The JSON Schema of a pipeline file, made from the models. It serves completion: the loader is the judge."""

from collections.abc import Iterable
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from etl_assets.core.model import Model
from etl_assets.destinations.catalogue import DESTINATIONS
from etl_assets.formats.reading import FORMATS
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.pipeline.descriptions import about, keys_of, short_forms, without_links
from etl_assets.pipeline.sections import Extract, Input, Load
from etl_assets.steps.base import STEPS, Step
from etl_assets.steps.catalogue import parse_step

_SCALAR = {"type": ["string", "number", "boolean"]}
_NULL = {"type": "null"}
_VARIABLE = r"\$\{|^\?\?\?"
_NUMBER = rf"{_VARIABLE}|^[-+.\d]"
_BOOLEAN = rf"{_VARIABLE}|^([Tt]rue|[Ff]alse|[Yy]es|[Nn]o|[Oo]n|[Oo]ff)$"


class _AsWritten(GenerateJsonSchema):
    """Allows what a file can have beyond the types of the fields.

    That is a model's short forms, a single item for a list, a variable for any value, text that an editor takes for a
    number, and the null by which a file removes a key of the one that it extends.
    """

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        plain = isinstance(schema.get("default"), str | int | float)
        return super().default_schema(schema) if plain else self.generate_inner(schema["schema"])

    def str_schema(self, schema: Any) -> JsonSchemaValue:
        return dict(_SCALAR)

    def int_schema(self, schema: Any) -> JsonSchemaValue:
        return _or_text(super().int_schema(schema), _NUMBER)

    def float_schema(self, schema: Any) -> JsonSchemaValue:
        return _or_text(super().float_schema(schema), _NUMBER)

    def decimal_schema(self, schema: Any) -> JsonSchemaValue:
        return _or_text({"type": "number"}, _NUMBER)

    def bool_schema(self, schema: Any) -> JsonSchemaValue:
        return _or_text(super().bool_schema(schema), _BOOLEAN)

    def literal_schema(self, schema: Any) -> JsonSchemaValue:
        return _or_text(super().literal_schema(schema), _VARIABLE)

    def timedelta_schema(self, schema: Any) -> JsonSchemaValue:
        return {**_SCALAR, "examples": ["30s", "2d"]}

    def callable_schema(self, schema: Any) -> JsonSchemaValue:
        return {"type": "string", "examples": ["module:name"]}

    def tuple_schema(self, schema: Any) -> JsonSchemaValue:
        item = self.generate_inner(schema["items_schema"][0])
        return _any_of({"type": "array", "items": item}, item)

    def dict_schema(self, schema: Any) -> JsonSchemaValue:
        value = self.generate_inner(schema["values_schema"])
        return {"type": "object", "additionalProperties": _any_of(value, _NULL) if value else True}

    def function_plain_schema(self, schema: Any) -> JsonSchemaValue:
        return {"$comment": "step"} if schema["function"]["function"] is parse_step else {}

    def model_schema(self, schema: Any) -> JsonSchemaValue:
        model, full = schema["cls"], super().model_schema(schema)
        if not issubclass(model, Model):  # A plug-in may nest a plain pydantic model.
            return full
        keys = keys_of(model)
        # No field stands behind `extends` and a destination's address, and both are text.
        forms = {key.name: full["properties"].get(key.name, _SCALAR) for key in keys}
        if not issubclass(model, Step):  # Another file of its family may have a key, and this one may remove it.
            full.pop("required", None)
        forms |= {name: _or_null(form) for name, form in forms.items() if name not in full.get("required", ())}
        full["properties"] = {key.name: _described(forms[key.name], key.description) for key in keys}
        full.pop("description", None)
        return {"anyOf": [full, *_short_forms(model, full)]}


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
    named = {name: _described(references[step, "validation"], _tooltip(step)) for name, step in steps.items()}
    one_key = {"type": "object", "properties": named, "additionalProperties": False, "maxProperties": 1}
    bare = [name for name, step in steps.items() if not any(key.field.is_required() for key in keys_of(step))]
    definitions["Step"] = _any_of(one_key, {"enum": bare})

    def take(kind: type[Model]) -> dict[str, Any]:
        return _in_full(definitions.pop(references[kind, "validation"]["$ref"].rpartition("/")[2]))

    reading = _flat(map(take, readers))
    for section in (Extract, Input):
        entry = _in_full(definitions[section.__name__])
        entry["properties"] = reading | entry["properties"]
        entry["properties"]["format"] |= _or_text({"enum": [*FORMATS.names(), None]}, _VARIABLE)
        entry["additionalProperties"] = False
    entry = _in_full(definitions[Load.__name__])
    entry["properties"] = _flat(map(take, DESTINATIONS.classes())) | entry["properties"]
    head = {"$schema": GenerateJsonSchema.schema_dialect, **take(Pipeline), "description": "An etl_assets pipeline."}
    return dict(_linked({**head, "$defs": definitions}))


def _short_forms(model: type[Model], full: dict[str, Any]) -> list[dict[str, Any]]:
    alone, pair = short_forms(model)
    forms = {key: _undescribed(form) for key, form in full["properties"].items()}
    found = [forms[alone]] if alone in forms else []
    if pair and pair[1] in forms:
        others = {key: form for key, form in full["properties"].items() if key not in pair}
        neither = {"not": _any_of(*({"required": [key]} for key in pair))}
        found.append({"type": "object", "properties": others, "additionalProperties": forms[pair[1]], **neither})
    expands = model.expand.__func__ is not Model.expand.__func__  # type: ignore[attr-defined]
    return found or ([{}] if expands else [])  # A plug-in's short form may be of a shape that is not known here.


def _any_of(*forms: dict[str, Any]) -> dict[str, Any]:
    each = [one for form in forms for one in (form["anyOf"] if form.keys() == {"anyOf"} else [form])]
    distinct = [form for at, form in enumerate(each) if form not in each[:at]]
    return {"anyOf": distinct} if distinct[1:] else distinct[0]


def _or_text(form: dict[str, Any], pattern: str) -> dict[str, Any]:
    return _any_of(form, {"type": "string", "pattern": pattern})


def _or_null(form: dict[str, Any]) -> dict[str, Any]:
    return _any_of(_undescribed(form), _NULL) | ({"default": form["default"]} if "default" in form else {})


def _described(form: dict[str, Any], description: str) -> dict[str, Any]:
    return {**form, "description": without_links(description)} if description else form


def _undescribed(form: dict[str, Any]) -> dict[str, Any]:
    return {word: value for word, value in form.items() if word not in ("description", "default")}


def _tooltip(step: type[Step]) -> str:
    paragraphs, example = about(step)
    return "\n\n".join(filter(None, [*paragraphs, example]))


def _in_full(definition: dict[str, Any]) -> dict[str, Any]:
    """A model's definition without its short forms."""
    full: dict[str, Any] = definition["anyOf"][0]
    return full


def _flat(definitions: Iterable[dict[str, Any]]) -> dict[str, Any]:
    """The keys of several models as those of one section. A key may be as any of them has it."""
    forms: dict[str, list[Any]] = {}
    for definition in definitions:
        for key, form in definition["properties"].items():
            forms.setdefault(key, []).append(form)
    return {
        key: _described(_any_of(*each), " ".join(dict.fromkeys(form.get("description", "") for form in each)).strip())
        for key, each in forms.items()
    }


def _linked(part: Any) -> Any:
    """Replace each mark for a step by a reference to its definition.

    pydantic refuses a reference to a definition that it did not make, so a mark stands in until here.
    """
    if isinstance(part, dict):
        return (
            {"$ref": "#/$defs/Step"}
            if part.get("$comment") == "step"
            else {key: _linked(value) for key, value in part.items()}
        )
    return [_linked(item) for item in part] if isinstance(part, list) else part
