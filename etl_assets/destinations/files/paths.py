"""A destination's path, and what its placeholders become."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence

import polars as pl

from etl_assets.core.dtypes import JSON, as_text, type_name
from etl_assets.core.errors import Held
from etl_assets.core.names import stem, unknown
from etl_assets.core.notices import Notice, header_of

S3 = "s3://"
_PLACEHOLDER = re.compile(r"\{([^{}]*)\}")
_OF_THE_BATCH = ("batch", "stem")
_UNSAFE = r"""[\x00-\x1f\x7f"#%'*/:<=>?\[\\\]^{|}]|^\.|[. ]\Z"""
"""What would make a folder, hide the file, or mean something to Windows, a glob or a reader of Hive partitions."""
_LONGEST_NAME = 255


class Template:
    """A path with `{batch}`, `{stem}` and `{column}` in it."""

    def __init__(self, text: str) -> None:
        self.on_s3 = text.lower().startswith(S3)
        # Path's own expanduser raises for a name like ~old.csv.
        self.text = S3 + text[len(S3) :] if self.on_s3 else os.path.expanduser(text)  # noqa: PTH111
        self.bucket = text[len(S3) :].partition("/")[0] if self.on_s3 else ""
        parts = _PLACEHOLDER.split(self.text)
        self._names, self._fixed = parts[1::2], parts[::2]
        self.columns = tuple(dict.fromkeys(name for name in self._names if name not in _OF_THE_BATCH))

    @property
    def folder(self) -> str:
        """The deepest one that holds the files of all batches. It is empty or ends with a slash."""
        return self._fixed[0][: self._fixed[0].rfind("/") + 1]

    @property
    def ending(self) -> str:
        """What the name of every batch's file ends with."""
        return self._fixed[-1].rpartition("/")[2]

    @property
    def varies(self) -> bool:
        return bool(self._names)

    @property
    def folders_by_value(self) -> int:
        """How many of the folders above a file come and go with the values."""
        return self.text.partition(f"{{{self.columns[0]}}}")[2].count("/") if self.columns else 0

    def fill(self, batch: str, values: Sequence[str] = ()) -> str:
        """`values` are those of `columns`, as `Values` spells them. Without them, those placeholders stay."""
        known = dict(zip(self.columns, values, strict=False)) | _names_of(batch)
        return _PLACEHOLDER.sub(lambda found: known.get(found[1], found[0]), self.text)

    def mark(self, batch: str) -> str:
        """Text that is in the path of this batch's file, whatever its values."""
        return next((text for name, text in _names_of(batch).items() if name in self._names), "")

    def separators(self, column: str) -> list[str]:
        """What stands between this column and another one that follows it in the same name."""
        pairs = zip(self._names, self._fixed[1:], self._names[1:], strict=False)
        return [text for name, text, after in pairs if name == column and after in self.columns and "/" not in text]

    def check(self, schema: pl.Schema) -> None:
        """Raise ValueError unless the placeholders can be filled from rows of this schema."""
        for name in self.columns:
            if name not in schema and name.partition(":")[0] in schema:
                raise ValueError(f'"{{{name}}}" takes no format. Derive a column that has the text for the path.')
            if name not in schema:
                raise ValueError(f"in the path, {unknown('placeholder', name, [*_OF_THE_BATCH, *schema])}")
            if schema[name] == JSON or schema[name].is_nested():
                raise ValueError(f'"{name}" is a {type_name(schema[name])} column, which cannot be in a path.')
            if "" in self.separators(name):
                raise ValueError(f'in the path, put a separator such as "_" between "{{{name}}}" and the next column.')


def _names_of(batch: str) -> dict[str, str]:
    return {"batch": _downward(batch), "stem": _downward(stem(batch))}


def _downward(name: str) -> str:
    """The name as a path that can only lead down."""
    return "/".join(part if part.strip(".") else "_" + part for part in name.split("/"))


class Values:
    """Finds the one value that a batch has in each column of a path."""

    def __init__(self, template: Template) -> None:
        self._template = template
        self._found: dict[str, str] = {}

    def watching(self, frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The same frames. Raises Held at a blank or a second value."""
        for frame in frames:
            for name in self._template.columns if frame.height else ():
                self._note(name, frame)
            yield frame

    def _note(self, name: str, frame: pl.DataFrame) -> None:
        needs = f'The path {self._template.text} needs one value of "{name}" in each batch'
        if name not in frame.schema:
            raise Held(f"{needs}, and this one has no such column.")
        for text in _texts(frame[name].unique()).head(2):
            if not text:
                raise Held(
                    f'{needs}, and this one has a blank. With "required: true", such a record is a reject.',
                    for_sender=_needs_one(name, "some have none", "Fill it in"),
                )
            spelled = self._escaped(text, name) if frame.schema[name] == pl.String else _escaped(text, _UNSAFE)
            if self._found.setdefault(name, spelled) != spelled:
                raise Held(
                    f"{needs}, and this one has several. Split the file, or take the column out of the path.",
                    for_sender=_needs_one(name, "they have several", "Make a file for each value"),
                )

    def _escaped(self, text: str, name: str) -> str:
        """Without its separator escaped, a_b and c would share a name with a and b_c."""
        separators = (re.escape(separator[0]) for separator in self._template.separators(name))
        return _escaped(text, "|".join([_UNSAFE, *separators]))

    def spelled(self, batch: str) -> tuple[str, ...] | None:
        """In the order of the path's columns. None if it has some, and the batch had no rows."""
        if len(self._found) < len(self._template.columns):
            return None
        values = tuple(self._found.values())
        names = self._template.fill(batch, values).split("/")
        if values and any(len(os.fsencode(name)) > _LONGEST_NAME for name in names):
            headers = " or ".join(map(header_of, self._found))
            raise Held(
                f"A value is too long for {self._template.text}: a name has at most {_LONGEST_NAME} bytes.",
                for_sender=Notice(
                    f"A value under {headers} is too long for us.", "Shorten it, and send the file again."
                ),
            )
        return values


def _needs_one(name: str, found: str, cure: str) -> Notice:
    what = f"All records of a file must have the same value under {header_of(name)}, and {found}."
    return Notice(what, f"{cure}, and send the records again.")


def _texts(values: pl.Series) -> pl.Series:
    """A timestamp takes the basic form of ISO 8601, which has no colons."""
    if isinstance(values.dtype, pl.Datetime):
        in_utc = values.dt.convert_time_zone("UTC") if values.dtype.time_zone else values
        return in_utc.dt.to_string("%Y%m%dT%H%M%S%.f" + ("Z" if values.dtype.time_zone else ""))
    return values.to_frame("v").select(as_text(pl.first(), values.dtype)).to_series()


def _escaped(text: str, unsafe: str) -> str:
    return re.sub(unsafe, lambda found: "".join(f"%{byte:02X}" for byte in found[0].encode()), text)
