"""The base of every declaration."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from etl_assets.core.names import unknown
from etl_assets.core.secrets import remember

T = TypeVar("T")


class Model(BaseModel):
    """Frozen, and refuses an unknown key with the nearest valid one.

    A pipeline file's scalars arrive as text, and each field converts its own. Validators are built on first use,
    so a command pays only for the models that its pipeline names.

    The docstrings of a model and of its fields are its part of the reference and of the JSON Schema. So write them
    for users, in Markdown, with links that start from docs/.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)
    only_shown: ClassVar[frozenset[str]] = frozenset()
    """Keys that say how something is shown, and change no row. Fingerprints leave them out."""

    @classmethod
    def expand(cls, declared: Any) -> Any:
        """Turn a short form, such as a bare name, into the model's keys."""
        return declared

    @classmethod
    def misplaced(cls, key: str) -> str | None:
        """The message for a key that belongs in another section."""
        return None

    @staticmethod
    def under(key: str, declared: Any) -> Any:
        """For a model whose short form is the mapping that its one key holds."""
        in_full = isinstance(declared, dict) and declared.keys() == {key} and isinstance(declared[key], dict)
        return declared if in_full else {key: declared}

    @model_validator(mode="before")
    @classmethod
    def _expand_and_check_keys(cls, declared: Any) -> Any:
        declared = declared if isinstance(declared, cls) else cls.expand(declared)
        if isinstance(declared, dict) and cls.model_config["extra"] == "forbid":
            keys = [field.alias or name for name, field in cls.model_fields.items()]
            for key in declared:
                if key not in keys:
                    raise ValueError(cls.misplaced(key) or unknown("key", str(key), keys))
        return declared


def message_of(error: Mapping[str, Any]) -> str:
    """The text of one of pydantic's errors, without the prefix that it gives a validator's own words."""
    return str(error["msg"]).removeprefix("Value error, ")


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


OneOrMore = Annotated[tuple[T, ...], BeforeValidator(listed)]
"""A list, for which a single item may stand."""

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


def _remembered(secret: str) -> str:
    remember(secret)
    return secret


Secret = Annotated[str, AfterValidator(_remembered)]
"""Text that every message masks."""
