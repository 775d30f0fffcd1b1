"""Turns what control rows prove into their `columns`, and into `totals`."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from etl_assets.columns.column import Spelling
from etl_assets.columns.expression import columns_of
from etl_assets.formats.headers import free_name
from etl_assets.formats.labels import TOTAL
from etl_assets.pipeline.draft.figures import Figure, Keys
from etl_assets.pipeline.draft.guess import Guess
from etl_assets.pipeline.draft.patterns import ONLY_NUMBERS, with_group
from etl_assets.pipeline.draft.proofs import Proof, prove
from etl_assets.pipeline.draft.sample import Sample
from etl_assets.pipeline.yaml_text import QUESTION

_MAY_STATE_FIGURES = ("total", "subtotal", "tail", "head", "type", "note", "statistic")
_SCALE = f"{QUESTION} How many of the last digits are decimals, such as 2 for cents?"


def add_totals(
    samples: Sequence[Sample], columns: dict[str, Guess], names: Mapping[str, str], spelling: Spelling
) -> dict[str, str]:
    """Declare the control rows' columns that state a count or a sum, and return the `totals` that check them.

    `columns` and their `names` are by header. A column of digits that is added up becomes a number.
    """
    first, totals = samples[0], dict[str, str]()
    numbers = {header: keys for header, found in columns.items() if (keys := _as_number(found))}
    found = {
        name: prove(samples, name, numbers, spelling)
        for name, row in first.control.items()
        if name.startswith(_MAY_STATE_FIGURES) and (name not in first.footers or _is_label(row["matches"]))
    }
    for name, proofs in found.items():
        row = first.control[name]
        has_sum = any(proof.has_sum for proof in proofs)
        # A small number in a head, or in a row that may be a record, equals the count too easily.
        is_weak = name.startswith(("head", "type", "subtotal")) and max(sample.rows for sample in samples) < 10
        if not proofs or (not has_sum and (is_weak or name.startswith(("type", "subtotal")))):
            row.pop("repeats", None)
            continue
        if has_sum or name.startswith(("note", "statistic")):
            first.questions.pop(name, None)
        first.footers.discard(name)
        row.pop("required", None)
        for proof in proofs:
            key = _declare(proof, row, columns, names)
            figures = [proof.figure, *(each for each in proof.rivals if not columns[each.header].is_digits)]
            conditions = [f"{_sql(figure, names)} = {name}.{key}" for figure in figures]
            if name in first.lacking:  # Only a row that is absent may go unchecked, not one with a blank.
                row["columns"][key] = row["columns"][key] | {"required": True}
                conditions = [f"{name}.{key} is null or {condition}" for condition in conditions]
            totals[free_name(f"{name}_{key.lstrip('_')}", totals)] = _total(conditions, proof.odd)
    return totals


def _as_number(found: Guess) -> Keys | None:
    if found.is_digits:
        return {"type": "integer"}
    return found.keys if found.is_exact else None


def _is_label(pattern: str) -> bool:
    """Whether a pattern is a word for a total with nothing but a number after it, and so will seldom take a record."""
    return bool(re.match(rf"(?i)\W*(?:{TOTAL})\W*?(?:{re.escape(ONLY_NUMBERS)}|\[\^)", pattern.replace(r"\t", "\t")))


def _total(conditions: list[str], odd: Sequence[str]) -> str:
    either = ", or else ".join(conditions)
    if odd:
        return (
            f"{QUESTION} This holds elsewhere, but not in {', '.join(odd)}. If it is chance, remove this entry. "
            f"If such a file must be held, write {either}."
        )
    return f"{QUESTION} Which does the control row state? Write {either}." if len(conditions) > 1 else either


def _declare(proof: Proof, row: Keys, columns: dict[str, Guess], names: Mapping[str, str]) -> str:
    """Give the control row the proof's column. Returns its name."""
    (_, header, suffix), keys = proof.figure, proof.keys
    own = row.setdefault("columns", {})
    key = free_name(f"{names[header]}{suffix}" if header else "rows", own)
    if keys.keys().isdisjoint(("at", "header")):
        row["matches"] = with_group(row["matches"], key)
    if header and (columns[header].is_digits or "implied_point" in columns[header].keys):
        amount = {"type": "decimal", "implied_point": True, "scale": _SCALE}
        columns[header], keys = Guess(amount, "a control row adds it up, and needs the same scale"), keys | amount
    own[key] = keys
    return key


def _sql(figure: Figure, names: Mapping[str, str]) -> str:
    return figure.sql.format(_in_sql(names[figure.header])) if figure.header else figure.sql


def _in_sql(name: str) -> str:
    """A column's name as an expression must write it. One such as `order` is a word of SQL, and needs quotes."""
    with suppress(ValueError):
        if list(columns_of(f"sum({name})")) == [name]:
            return name
    return f'"{name}"'
