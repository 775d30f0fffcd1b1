"""Fills in `${NAME}` from the environment, in a declaration from YAML or from Python."""

import os
import re
from typing import Any

from pydantic import SecretStr

from etl_assets.core.errors import PipelineError
from etl_assets.core.model import Model
from etl_assets.core.secrets import SECRET_NAME, remember
from etl_assets.pipeline.yaml_text import QUESTION, YamlText

_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


def filled(declared: Any) -> Any:
    """The declaration in plain texts. Fill it only once, since a variable's value may look like a variable."""
    if isinstance(declared, YamlText):
        if declared.startswith(QUESTION):
            question = declared.removeprefix(QUESTION).strip()
            raise PipelineError(f"{declared.place}answer this question first: {question}")
        return _text(str(declared), declared.place)
    if isinstance(declared, str):
        return _text(declared)
    if isinstance(declared, SecretStr):
        return SecretStr(_text(declared.get_secret_value()))
    if type(declared) is dict:
        return {str(key) if isinstance(key, YamlText) else key: filled(value) for key, value in declared.items()}
    if type(declared) in (list, tuple):
        return type(declared)(map(filled, declared))
    return _model(declared) if isinstance(declared, Model) else declared


def _model(model: Model) -> Model:
    """Fill in a section that was given as its model. It is built again, so that the new values are checked too."""
    aliases = {name: field.alias for name, field in type(model).model_fields.items()}
    given = {aliases.get(name) or name: getattr(model, name) for name in model.model_fields_set}
    keys = filled(given)
    return model if keys == given else type(model).model_validate(keys)


def _text(text: str, place: str = "") -> str:
    return _VARIABLE.sub(lambda found: _value(found, place), text)


def _value(found: re.Match[str], place: str) -> str:
    escaped, name, default = found.groups()
    if escaped:
        return found[0][1:]
    value = os.environ.get(name) or default
    if value is None:
        raise PipelineError(
            f"{place}the variable {name} is not set. Set it, or give a default as in ${{{name}:-value}}."
        )
    if SECRET_NAME.search(name):
        remember(value)
    return value
