"""A kind of problem in the sender's terms, for the report and for the sheet to fix."""

from dataclasses import dataclass
from datetime import UTC, datetime

import polars as pl

from etl_assets.columns.column import MOMENTS, Column
from etl_assets.columns.examples import good_values
from etl_assets.columns.expression import Scope, columns_of, holds
from etl_assets.core.names import fold
from etl_assets.core.notices import in_plain, quoted
from etl_assets.engine.report.rule_words import BY_RULE, OTHER, asked_by
from etl_assets.engine.report.wording import Wording
from etl_assets.steps.explode import Explode
from etl_assets.steps.unpivot import Unpivot

HIDDEN, WHOLE_RECORD = "(hidden)", "Whole record"
_OF_STRUCTURE = ("json", "xml")
"""A problem under these rules names a column only if the record has that twice."""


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


class ProblemWording(Wording):
    """Words problems too. An unknown rule gets general words."""

    def problem(self, stage: str, column: str | None, rule: str) -> Problem:
        if column is None:
            return self._of_record(stage, rule)
        sources = self.sources(stage, column)
        header = ", ".join(map(self.header, sources))
        if stage == "extract" and rule in _OF_STRUCTURE:
            twice = f"{quoted(header)} appears more than once in the record, with different values. Send it once."
            return Problem(header, twice, columns=tuple(sources))
        if of_step := self._declared_by_a_step(column):
            declared, header = of_step, ": ".join(filter(None, (header, of_step.headers(column)[0])))
        elif sources == [column] or (len(sources) == 1 and rule == "key"):
            declared, column = self._validation.columns[sources[0]], sources[0]
        else:
            return Problem(header, BY_RULE.get(rule, OTHER), columns=tuple(sources))
        what = asked_by(rule, declared, self._validation) or BY_RULE.get(rule)
        example = self._example(column, declared) if what and rule != "unique" else None
        return Problem(header, what or OTHER, example, tuple(sources))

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

    def _of_record(self, stage: str, rule: str) -> Problem:
        if rule == "width" and stage == "extract":
            width = max(column.span.stop for column in self._validation.columns.values())
            return Problem("", f"{BY_RULE[rule]} It must reach character {width:,}.")
        if stage == "validate" and rule in self._validation.rules:
            return self.condition(rule, self._validation.rules[rule])
        if stage == "validate" and rule == "unique":
            keys = " or the same ".join(quoted(*map(self.header, names)) for names in self._validation.unique)
            read = (name for names in self._validation.unique for name in names if name in self._validation.columns)
            return Problem(
                "", f"An earlier record has the same {keys}. Send each once.", columns=tuple(dict.fromkeys(read))
            )
        return Problem("", BY_RULE.get(rule, OTHER))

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
    of_a_cell &= ~pl.col("rule").is_in(_OF_STRUCTURE)
    is_blank = of_a_cell & value.is_null() & (record.is_not_null() | (pl.col("rule") == "required"))
    is_theirs = of_a_cell | ((value != "") & record.str.contains(value, literal=True))
    whole = record.str.replace_all("\t", " | ", literal=True)
    return pl.when(is_blank).then(pl.lit("")).when(is_theirs).then(value).otherwise(whole).alias("sent")
