"""Whether the texts of a `newest_by` column sort by time, since a table compares them by their bytes."""

import polars as pl

_YEAR_FIRST = r"^\D*\d{4}[-/.]\d\d([-/.]\d\d(\D|$)|$)"
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_OTHER_DATE = rf"(?i)^\d\d?[-/. ]\d\d?[-/. ]\d\d(\d\d)?(\D|$)|^\W*(\w+\W+){{0,2}}({_MONTH})[a-z]*\W+\d"


def samples(texts: pl.Series) -> pl.Series:
    """A few of the texts, from which `fault` finds what it would find in all."""
    doubtful = texts.filter(~texts.str.contains(_YEAR_FIRST) & texts.str.contains(r"\d"))
    if doubtful.is_empty():
        return doubtful
    ends = doubtful.gather(doubtful.str.len_bytes().arg_sort().gather([0, -1]))
    return pl.concat([ends, doubtful.filter(doubtful.str.contains(_OTHER_DATE)).head(1)])


def fault(texts: pl.Series) -> str:
    """Why they do not sort, without any of their values. Empty if they seem to."""
    doubtful = samples(texts)
    if doubtful.str.contains(_OTHER_DATE).any():
        return "dates that do not start with the year"
    return "numbers of several lengths, so that 99 would outrank 100" if doubtful.str.len_bytes().n_unique() > 1 else ""
