"""JSON objects become the declared columns. Values stay the text that they were, so no digit is lost."""

import json
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import accumulate

import polars as pl

from etl_assets.columns.column import NUMBERS, Column
from etl_assets.core.dtypes import JSON
from etl_assets.core.limits import Limits
from etl_assets.core.names import fold
from etl_assets.core.problems import problems
from etl_assets.formats import json_syntax as syntax
from etl_assets.formats.contract import FileInfo, Layout
from etl_assets.formats.headers import free_name, two_headers
from etl_assets.formats.text import joined, nulls, numbered
from etl_assets.formats.typed import with_mark

OBJECT = "_object"
NOT_JSON = "the record is not valid JSON"
_KEY = rf"^{syntax.STRING[1:]}\s*:\s*"
_folded = lru_cache(maxsize=2**14)(fold)


def json_objects(values: pl.Series, layout: Layout, info: FileInfo, limits: Limits) -> pl.DataFrame:
    """A row for each JSON text, and in `_object` whether it was an object with one value for each column."""
    rows, faults = Picker(layout, info, limits).pick(Objects.of(values.cast(pl.String), limits))
    return pl.DataFrame([*rows, faults.messages.is_null().alias(OBJECT)])


def json_elements(values: pl.Series) -> pl.Series:
    """Each list's elements, and null for any other value."""
    texts, limits = values.cast(pl.String).str.strip_chars(syntax.SPACE), Limits(nesting=2**31)
    lists = texts.set(~texts.str.starts_with("["), None)
    return syntax.elements(lists, limits).cast(pl.List(JSON)).alias(values.name)


@dataclass(frozen=True)
class Objects:
    """Texts taken apart by key."""

    values: dict[str, pl.DataFrame]
    """For each key, the position (`at`) of each object that has it, and its `value` there."""
    faults: pl.Series
    """Why a text is not an object, or null."""
    flat: bool
    """No value is nested, which spares a pass over every column."""
    escapes: pl.Series
    """The positions of the texts that hold a backslash."""
    trimmed: bool

    @classmethod
    def of(cls, texts: pl.Series, limits: Limits) -> "Objects":
        texts = texts.str.strip_chars(syntax.SPACE).fill_null("null")
        members, trimmed = syntax.flat_members(texts)
        found = pl.DataFrame({"text": texts, "member": members}).with_row_index("at")
        faults, escapes = nulls(len(texts)), texts.str.contains("\\", literal=True).arg_true()
        flat = not found["member"].has_nulls()
        if not flat:
            rest = found.filter(pl.col("member").is_null())
            valid = syntax.checked(rest["text"], limits)
            is_object = valid.str.starts_with("{").fill_null(False)
            faults = faults.scatter(rest["at"].filter(~is_object), "the record is not a JSON object")
            faults = faults.scatter(rest["at"].filter(valid.is_null()), NOT_JSON)
            rest = rest.filter(is_object).with_columns(member=syntax.members(valid.filter(is_object), limits))
            found = found.drop_nulls("member").merge_sorted(rest, "at")
        return cls(_by_key(found.select("at", "member"), limits), faults, flat, escapes, trimmed)

    def keys_spelling(self, names: Iterable[str]) -> list[str]:
        """The keys that fold to one of these names, in the order of `values`."""
        return [key for _, key in sorted(found for name in names for found in self._by_folded.get(name, ()))]

    @cached_property
    def _by_folded(self) -> dict[str, list[tuple[int, str]]]:
        found: dict[str, list[tuple[int, str]]] = {}
        for at, key in enumerate(self.values):
            found.setdefault(_folded(key), []).append((at, key))
        return found


def _by_key(objects: pl.DataFrame, limits: Limits) -> dict[str, pl.DataFrame]:
    """Objects mostly have the keys of the first, in its order. Those are cut by position, and the rest by search."""
    objects = objects.filter(pl.col("member").list.len() > 0)
    if objects.is_empty():
        return {}
    if (objects["member"].list.len() > limits.columns).any():
        raise limits.exceeded("columns", "the number of keys")
    first = objects["member"][0]
    same = objects["member"].list.len() == len(first)
    alike = objects.filter(same)
    members, rest = alike["member"].explode(), [objects.filter(~same).explode("member")]
    found: dict[str, list[pl.DataFrame]] = {}
    for place, start in enumerate(first.str.extract(_KEY, 0)):
        column = pl.DataFrame({"at": alike["at"], "member": members.gather_every(len(first), place)})
        value = column["member"].str.slice(len(start))
        fits = column["member"].str.starts_with(start) & (value >= "!")  # Not white space.
        values = pl.DataFrame({"at": alike["at"], "value": value})
        if not fits.all():
            rest.append(column.filter(~fits))
            values = values.filter(fits)
        found.setdefault(_key(start), []).append(values)
    for start, values in _searched(pl.concat(rest), limits):
        found.setdefault(_key(start), []).append(values)
    return {key: pl.concat(parts) for key, parts in found.items()}


def _searched(members: pl.DataFrame, limits: Limits) -> Iterator[tuple[str, pl.DataFrame]]:
    if members.is_empty():
        return
    starts = members["member"].str.extract_all(_KEY).list.first()
    if starts.n_unique() > limits.columns:
        raise limits.exceeded("columns", "the number of keys")
    split = members.select("at", start=starts, value=pl.col("member").str.strip_prefix(starts))
    for (start,), values in split.partition_by("start", as_dict=True, include_key=False).items():
        yield start, values


def _key(start: str) -> str:
    key: str = json.loads('"' + start.rpartition(":")[0])
    return key


class Faults:
    """For each object, why it cannot be a row, and the declared column that is at fault. Null where there is none."""

    def __init__(self, messages: pl.Series, members: str, declared: Container[str]) -> None:
        self.messages, self.columns = messages, nulls(len(messages))
        self._members, self._declared = members, declared

    def twice(self, at: pl.Series, name: str) -> None:
        self.messages.scatter(at, f'the record has two {self._members} for "{name}", with different values')
        self.columns.scatter(at, name if name in self._declared else None)

    def as_problems(self, records: pl.DataFrame, rule: str, record: pl.Expr) -> pl.DataFrame:
        """`records` has a row for each faulty object."""
        columns = self.columns.filter(self.messages.is_not_null())
        return problems(records, rule, self.messages.drop_nulls(), column=columns, record=record)


@dataclass
class Picker:
    """Picks the columns from one batch of objects after another, and notes what it meets."""

    layout: Layout
    info: FileInfo
    limits: Limits
    members: str = "keys"
    """What the format calls the named values of a record."""
    _seen: dict[str, str] = field(default_factory=dict)
    """By column, the header under which it was found."""
    _others: dict[str, str] = field(default_factory=dict)

    def pick(self, objects: Objects) -> tuple[list[pl.Series], Faults]:
        """The columns, and the objects that cannot be a row."""
        faults, columns, used = Faults(objects.faults.clone(), self.members, self.layout.columns), [], set[str]()
        nested: dict[str, Objects] = {}
        for name, column in self.layout.columns.items():
            parts = []
            for header in column.headers(name):
                found = list(self._at_path(objects, header, header if column.header else None, used, nested))
                if found and fold(self._seen.setdefault(name, header)) != fold(header):
                    raise two_headers(self._seen[name], header, name)
                if found:
                    spelled = iter(objects.keys_spelling([fold(header)]))
                    self.info.note_header(name, header if header in objects.values else next(spelled, header))
                parts += found
            columns.append(
                self._text(
                    _spread(parts, name, faults, nan_is_blank=column.type not in NUMBERS), column, objects
                ).alias(name)
            )
        self._note(objects, used)
        for key, name in self._others.items() if self.layout.keep_others else ():
            parts = [objects.values[key]] if key in objects.values else []
            values = _spread(parts, name, faults)
            columns.append((values if objects.flat else _compact(values)).cast(JSON).alias(name))
        return columns, faults

    def _at_path(
        self,
        objects: Objects,
        path: str,
        exact: str | None,
        used: set[str],
        nested: dict[str, Objects],
        above: str = "",
    ) -> Iterator[pl.DataFrame]:
        """The values of the keys that spell `path`, whether as one key with dots or as objects within objects."""
        wanted = fold(path)
        for key in objects.keys_spelling(accumulate(wanted.removeprefix(above).split("."), "{}.{}".format)):
            here, values = f"{above}{_folded(key)}", objects.values[key]
            if here == wanted:
                used.update(() if above else (key,))
                yield values.with_columns(exact=pl.lit(key == exact))
            else:
                used.update(() if above or self.layout.keep_others else (key,))
                if (place := f"{id(objects)} {key}") not in nested:
                    nested[place] = Objects.of(values["value"], self.limits)
                for part in self._at_path(nested[place], path, None, used, nested, f"{here}."):
                    yield part.with_columns(at=values["at"].gather(part["at"]))

    def _note(self, objects: Objects, used: set[str]) -> None:
        taken = {OBJECT, *self.layout.columns, *self._others.values()}
        for key in objects.values:
            if key not in used and key not in self._others:
                self._others[key] = free_name(key or "column", taken)
                taken.add(self._others[key])
        if len(self._others) + len(used) > self.limits.columns:
            raise self.limits.exceeded("columns", "the number of keys")
        known = set(self.info.others)
        self.info.others.extend(name for name in self._others.values() if name not in known)
        columns = self.layout.columns.items()
        self.info.absent[:] = [name for name, column in columns if name not in self._seen and not column.optional]

    def _text(self, values: pl.Series, column: Column, objects: Objects) -> pl.Series:
        values = values if objects.flat else _compact(values)
        if column.type == "json":
            return values
        quoted = values.str.starts_with('"')
        bare = with_mark(values, column, self.layout)
        if not quoted.any():
            return bare
        texts = _unquoted(values, quoted, objects.escapes)
        return texts if quoted.all() else texts.zip_with(quoted, bare)


def _spread(parts: list[pl.DataFrame], name: str, faults: Faults, *, nan_is_blank: bool = True) -> pl.Series:
    """A value for each object. One with two different values is noted in `faults`. pandas writes NaN for a blank."""
    count = len(faults.messages)
    if not parts:
        return nulls(count)
    found = pl.concat(parts)
    at, values = found["at"], found["value"]
    if not (len(at) == count and (at == numbered(0, len(at))).all()):
        if at.n_unique() < len(at):
            if "exact" in found.columns:
                found = found.filter(pl.col("exact") == pl.col("exact").max().over("at"))
            found = found.unique(["at", "value"])
            faults.twice(found["at"].filter(found["at"].is_duplicated()), name)
        places = pl.repeat(None, count, dtype=pl.Int64, eager=True)
        values = found["value"].gather(places.scatter(found["at"], numbered(0, len(found))))
    blank = (values == "null") | ((values == "NaN") & nan_is_blank)
    return values.set(blank, None) if blank.any() else values


def _unquoted(values: pl.Series, quoted: pl.Series, escapes: pl.Series) -> pl.Series:
    texts = values.str.strip_chars('"')
    if escapes.is_empty():
        return texts
    escaped = escapes.filter(quoted.gather(escapes) & values.gather(escapes).str.contains("\\", literal=True))
    if escaped.is_empty():
        return texts
    return texts.scatter(escaped, pl.Series(json.loads(b"[%b]" % joined(values.gather(escaped), ",")), dtype=pl.String))


def _compact(values: pl.Series) -> pl.Series:
    """Nested values without the white space of their file, which may hold line breaks."""
    nested = (values.str.starts_with("{") | values.str.starts_with("[")).arg_true()
    if nested.is_empty():
        return values
    import msgspec

    texts = [msgspec.json.format(syntax.without_nan(text), indent=-1) for text in values.gather(nested).to_list()]
    return values.clone().scatter(nested, pl.Series(texts, dtype=pl.String))
