"""A kind of problem in the sender's terms, for the report and for the sheet to fix."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

import polars as pl

from etl_assets.columns.column import MOMENTS, Column
from etl_assets.columns.examples import as_the_sender_writes, good_values
from etl_assets.columns.expression import Scope, columns_of, holds
from etl_assets.columns.moment_words import form_of
from etl_assets.core.counts import counted
from etl_assets.core.names import fold
from etl_assets.core.notices import MARKED_COLUMN, MARKED_CONTROL, Notice, in_plain, quoted
from etl_assets.engine.report import layout
from etl_assets.formats.contract import FileInfo
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.steps.explode import Explode
from etl_assets.steps.unpivot import Unpivot
from etl_assets.store.records import StageRecord

HIDDEN, WHOLE_RECORD = "(hidden)", "Whole record"
_PLACE = re.compile(r'part "(?P<part>.*?)"(?=,|$)|“[^”]*”|\b(?P<line>[Ll]ine)(?P<gap>s? )(?P<number>[0-9]+)')
REFUSED = "table"
"""The rule of a record that a table does not take."""
TOLD_BY_MESSAGE = ("json", "xml")
"""The rules whose problems name their column only in the message."""
_TWICE = re.compile(r'has two \w+ for "(.*)", with different values')
_UNBROKEN_HYPHEN = "\N{NON-BREAKING HYPHEN}"
_UNKNOWN = "We do not know this value. Check it, and tell us if it is new."
_BY_RULE = {
    "required": "A value is missing. Every record needs one.",
    "key": "A value is missing. We need it to tell records apart.",
    "matches": "The value is not in the form that we expect.",
    "unique": "An earlier record has the same value. Send each once.",
    "references": _UNKNOWN,
    "lookup": _UNKNOWN,
    "explode": "The value is not a list of items in the agreed form.",
    "fields": "The record has more or fewer fields than we expect. A value that holds the separator needs quotation "
    "marks around it.",
    "quote": "A quotation mark is out of place. Inside a quoted value, write it twice.",
    "width": "The line is too short, so a value may be cut off.",
    "header": "The header is repeated here. Send it once, at the top.",
    REFUSED: "This is the record that our table does not take.",
    "json": "The record is not a JSON object in the agreed form.",
    "xml": "The record's elements are not in the agreed form.",
}
_OTHER = "We could not process this. Check the values, and tell us if they are right."
_TYPES = {
    "text": "The value has a character that we cannot store.",
    "integer": "The value must be a whole number.",
    "boolean": "The value must be yes or no, true or false, or 1 or 0.",
    "date": "The value must be a real date.",
    "timestamp": "The value must be a real date and time.",
    "json": "The value must be valid JSON.",
}


@dataclass(frozen=True)
class Problem:
    header: str
    """Empty for a problem of the whole record."""
    what: str
    example: str | None = None
    columns: tuple[str, ...] = ()
    """The declared columns that are at fault."""

    def on_the_sheet(self) -> str:
        """The problem for the sheet to fix. It starts with our column names, since those head the sheet."""
        ours = ", ".join(self.columns)
        label = (
            f"{ours} ({self.header} in the file)" if ours and fold(ours) != fold(self.header) else ours or self.header
        )
        example = f" A good value looks like this: {self.example}" if self.example else ""
        return f"{label}{label and ': '}{self.what}{example}"


class Wording:
    """Words problems by the pipeline's declaration and the file's own headers. An unknown rule gets general words."""

    def __init__(self, pipeline: Pipeline, extracted: StageRecord | FileInfo | None) -> None:
        self._pipeline, self._validation = pipeline, pipeline.validation
        self._headers = extracted.headers if extracted else {}
        first = extracted.first_record if extracted else 0
        self.numbering = "record" if first else extracted.numbering if extracted else "line"
        self.offset = max(first - 1, 0)
        """How much a record's `_line` is above the number that the sender is given."""

    def place(self, text: str) -> str:
        """A text that names places, with the word that suits the file: a sheet has rows, and a JSON list records."""

        def reworded(found: re.Match[str]) -> str:
            if found["line"]:
                word = self.numbering if found["line"].islower() else self.numbering.capitalize()
                return f"{word}{found['gap']}{max(int(found['number']) - self.offset, 1)}"
            return quoted(found["part"]) if found["part"] else found[0]

        return _PLACE.sub(reworded, text)

    def notice(self, notice: Notice) -> Notice:
        """The notice with the file's own headers and places, which the code that raised it did not know."""
        what = MARKED_COLUMN.sub(lambda found: self._headers_of(found[1]), self.place(notice.what))
        what = MARKED_CONTROL.sub(self._of_control_row, what)
        what, place = layout.about_the_part(what, notice.place, self.numbering)
        found = "" if self._pipeline.plan.sensitive else notice.found
        return replace(notice, what=f"{what} {found}".strip(), place=self.place(place), found="")

    def _of_control_row(self, mark: re.Match[str]) -> str:
        extract, name, rule = self._pipeline.extract, mark["column"], mark["rule"]
        row = extract.control.get(mark["row"])
        if row is None or (name and name not in row.columns):
            return mark[0]  # The file's own text looks like a mark.
        if rule:
            return self._asked_of_control_value(name, row.columns[name], rule)
        if not name:
            return layout.control_row(row, self.numbering)
        said = layout.control_value(row, name, int(mark["line"]), self.numbering, fixed_width=extract.format == "fixed")
        return said[0].upper() + said[1:] if mark.string[: mark.start()].endswith(". ") else said

    def _asked_of_control_value(self, name: str, column: Column, rule: str) -> str:
        general = "It is blank." if rule == "required" else _BY_RULE["matches"]
        what = self._of_declaration(rule, column) or general
        texts, _ = good_values(name, column, self._validation.spelling)
        if self._pipeline.extract.format == "fixed" and column.at:
            texts = texts.filter(texts.str.len_chars() <= len(column.span))
        return f"{what} A good value looks like {quoted(texts[0])}." if len(texts) else what

    def _headers_of(self, column: str) -> str:
        """The file's headers for the columns that this one is made of, at whichever stage it exists."""
        made_of = (self.sources(stage, column) for stage in ("load", "transform", "validate"))
        return quoted(*map(self.header, next(filter(None, made_of), []))) or "one of the columns"

    def header(self, name: str) -> str:
        """What the sender calls a column."""
        column = self._validation.columns.get(name)
        if name in self._headers or not column:
            return " / ".join(self._headers.get(name, [name]))
        if column.at:
            return layout.characters(column)
        if column.from_:
            places = {"_file": "file name", "file_name": "file name", "_part": "sheet or file name"}
            return places.get(column.from_.partition(".")[0], f"{name.replace('_', ' ')}, from a line above")
        return " / ".join(column.headers(name))

    def label(self, name: str) -> str:
        """A column's heading at the desk. A position says little to the people there, so our name goes with it."""
        header = self.header(name)
        if not re.fullmatch(r"(characters?|column) [0-9-]+", header):
            return header
        return f"{name.replace('_', ' ')} ({header.replace('-', _UNBROKEN_HYPHEN)})"

    def sources(self, stage: str, column: str) -> list[str]:
        """The declared columns that a column of that stage was made of."""
        made_of = (
            {column} if stage in ("extract", "validate") else self._pipeline.plan.shape(stage).origins.get(column, ())
        )
        return [name for name in self._validation.columns if name in made_of]

    def problem(self, stage: str, column: str | None, rule: str, messages: Sequence[str] = ()) -> Problem:
        """Nothing but a declared column's name is taken from the problems' `messages`."""
        if column is None:
            return self._repeated(rule, messages) or self._of_record(stage, rule)
        sources = self.sources(stage, column)
        header = ", ".join(map(self.header, sources))
        if of_step := self._declared_by_a_step(column):
            declared, header = of_step, ": ".join(filter(None, (header, of_step.headers(column)[0])))
        elif sources == [column] or (len(sources) == 1 and rule == "key"):
            declared, column = self._validation.columns[sources[0]], sources[0]
        else:
            return Problem(header, _BY_RULE.get(rule, _OTHER), columns=tuple(sources))
        what = self._of_declaration(rule, declared) or _BY_RULE.get(rule)
        example = self._example(column, declared) if what and rule != "unique" else None
        return Problem(header, what or _OTHER, example, tuple(sources))

    def condition(self, name: str, text: str) -> Problem:
        """The problem for one of `rules` or `warnings`."""
        from etl_assets.engine.report.conditions import in_english  # Only a pipeline with expressions loads sqlglot.

        columns = self._validation.columns
        read = tuple(one for one in columns_of(text) if one in columns)
        said = in_english(
            text,
            lambda one: self.header(one) if one in read else None,
            lambda one: one in read and columns[one].type in MOMENTS,
        )
        what = said or f"The record does not pass our check {in_plain(name)}."
        return Problem(", ".join(map(self.header, read)), what, columns=read)

    def _repeated(self, rule: str, messages: Sequence[str]) -> Problem | None:
        """The problem of records that have an element or a key twice."""
        found = [_TWICE.search(message) for message in messages if rule in TOLD_BY_MESSAGE]
        names = tuple(one[1] for one in found if one and one[1] in self._validation.columns)
        if not names:
            return None
        headers = " or ".join(quoted(self.header(name)) for name in names)
        what = f"{headers} appears more than once in the record, with different values. Send it once."
        return Problem("", what if len(names) == len(found) else f"{_BY_RULE[rule]} Or {what}")

    def _of_record(self, stage: str, rule: str) -> Problem:
        if rule == "width" and stage == "extract":
            width = max(column.span.stop for column in self._validation.columns.values())
            return Problem("", f"{_BY_RULE[rule]} It must reach character {width:,}.")
        if stage == "validate" and rule in self._validation.rules:
            return self.condition(rule, self._validation.rules[rule])
        if stage == "validate" and rule == "unique":
            keys = " or the same ".join(quoted(*map(self.header, names)) for names in self._validation.unique)
            read = (name for names in self._validation.unique for name in names if name in self._validation.columns)
            return Problem(
                "", f"An earlier record has the same {keys}. Send each once.", columns=tuple(dict.fromkeys(read))
            )
        return Problem("", _BY_RULE.get(rule, _OTHER))

    def _declared_by_a_step(self, name: str) -> Column | None:
        plan = self._pipeline.plan
        for step in () if name in self._validation.columns else (*plan.transform, *plan.enrich):
            own = (
                step.headers | step.value
                if isinstance(step, Unpivot)
                else step.columns
                if isinstance(step, Explode)
                else {}
            )
            if name in own:
                return own[name]
        return None

    def _of_declaration(self, rule: str, column: Column) -> str | None:
        if rule == "type":
            return (
                _TYPES.get(column.type, "") + self._how_to_write(column)
                if column.type in _TYPES
                else self._number(column)
            )
        if rule == "one_of" and column.one_of:
            return f"The value must be one of these: {quoted(*(self._spelled(one, column) for one in column.one_of))}."
        if rule in ("min", "max") and (bound := getattr(column, rule)):
            words = ("before", "after") if column.type in MOMENTS else ("below", "above")
            return f"The value must not be {words[rule == 'max']} {self._spelled(bound, column)}."
        return None

    def _number(self, column: Column) -> str:
        if column.type == "decimal" and column.scale == 0 and not column.round:
            return _TYPES["integer"] + self._how_to_write(column)
        if column.implied_point:
            form = f"in digits alone, of which the last {column.scale} are the decimals"
        else:
            form = f"with a {'point' if self._validation.decimal_mark == '.' else 'comma'} before any decimals"
            form += f", and at most {column.scale} of them" if column.type == "decimal" and not column.round else ""
        return f"The value must be a number {form}.{self._how_to_write(column)}"

    def _how_to_write(self, column: Column) -> str:
        if marks := [mark for mark in column.marks if mark]:
            return f" Its sign is given by one of {quoted(*marks)}."
        written = f" Write it as {form}." if column.type in MOMENTS and (form := form_of(column)) else ""
        if column.type == "timestamp" and self._validation.timezone != "UTC":
            return f"{written} In the hour when the clocks change, it needs its offset from UTC."
        return written

    def _spelled(self, declared: str, column: Column) -> str:
        return as_the_sender_writes(declared, column, self._validation.spelling)

    def _example(self, name: str, column: Column) -> str | None:
        """A good value for the column, which passes its own `rules` too. There is none if other data must have it."""
        steps = (*self._pipeline.plan.transform, *self._pipeline.plan.enrich)
        looked_up = (key for step in steps for key in step.must_match)
        if column.references or column.from_ or any(name in self.sources("enrich", key) for key in looked_up):
            return None
        spelling = self._validation.spelling
        texts, values = good_values(name, column, spelling)
        for rule in self._validation.rules.values():
            if list(columns_of(rule)) == [name] and len(texts):
                result = holds(rule, values, Scope("", datetime.now(UTC), spelling))
                passes = result.select(pl.col("fault").is_null() & pl.col("value").fill_null(True)).to_series()
                texts, values = texts.filter(passes), values.filter(passes)
        return next(iter(texts), None)


def as_sent() -> pl.Expr:
    """What stands in the file for each problem, or null if that is hidden.

    After validate, a value may have come from our own data. The record shows whether it is the sender's.
    """
    value, record = pl.col("value"), pl.col("record")
    of_a_cell = pl.col("column").is_not_null() & pl.col("stage").is_in(["extract", "validate"])
    is_blank = of_a_cell & value.is_null() & (record.is_not_null() | (pl.col("rule") == "required"))
    is_theirs = of_a_cell | ((value != "") & record.str.contains(value, literal=True))
    whole = record.str.replace_all("\t", " | ", literal=True)
    return pl.when(is_blank).then(pl.lit("")).when(is_theirs).then(value).otherwise(whole).alias("sent")


def records(count: int) -> str:
    return counted(count, "record")
