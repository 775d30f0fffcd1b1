"""Columns, places and notices in the sender's terms."""

import re
from dataclasses import replace

from etl_assets.columns.column import Column
from etl_assets.columns.examples import good_values
from etl_assets.core.counts import counted
from etl_assets.core.notices import MARKED_COLUMN, MARKED_CONTROL, Notice, quoted
from etl_assets.engine.report import layout
from etl_assets.engine.report.rule_words import BY_RULE, asked_by
from etl_assets.formats.contract import FileInfo
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.records import StageRecord

_PLACE = re.compile(r'part "(?P<part>.*?)"(?=,|$)|“[^”]*”|\b(?P<line>[Ll]ine)(?P<gap>s? )(?P<number>[0-9]+)')
_UNBROKEN_HYPHEN = "\N{NON-BREAKING HYPHEN}"


class Wording:
    """Words columns and places by the pipeline's declaration and the file's own headers."""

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
        general = "It is blank." if rule == "required" else BY_RULE["matches"]
        what = asked_by(rule, column, self._validation) or general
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


def records(count: int) -> str:
    return counted(count, "record")
