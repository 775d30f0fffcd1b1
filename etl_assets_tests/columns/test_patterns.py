import datetime as dt

import pytest
from hypothesis import given
from hypothesis import strategies as st

from etl_assets import PipelineError
from etl_assets_tests.columns.test_spellings import NEW_YORK, read, utc


def timestamp(text, pattern, **keys):
    return read(text, {"type": "timestamp", "format": pattern, **keys}, **NEW_YORK)


@pytest.mark.parametrize(
    ("pattern", "text", "hour"),
    [
        ("%Y-%m-%dT%H:%M:%SZ", "2026-01-31T12:00:00Z", 12),
        ("%Y-%m-%dT%H:%M:%S.%fZ", "2026-01-31T12:00:00.000Z", 12),
        ("%Y%m%d%H%Mz", "202601311200z", 12),
        ("%d/%m/%Y %H:%M (UTC)", "31/01/2026 12:00 (UTC)", 12),
        ("%a, %d %b %Y %T GMT", "Sat, 31 Jan 2026 12:00:00 GMT", 12),
        ("%d/%m/%Y %H:%M GMT%z", "31/01/2026 12:00 GMT+0100", 11),
        ("%d/%m/%Y %H:%M GMT+1", "31/01/2026 12:00 GMT+1", 11),
        ("%d/%m/%Y %T+00:00", "31/01/2026 12:00:00+00:00", 12),
        ("%d/%m/%Y %R -0200", "31/01/2026 12:00 -0200", 14),
        ("%FZ", "2026-01-31Z", 0),
        ("%F%:z", "2026-01-31-03:00", 3),
        ("%d.%m.%Y Zeit %H:%M", "31.01.2026 Zeit 12:00", 17),
        ("%d/%m/%Y %H:%M %Z", "31/01/2026 12:00 UTC", 12),
        ("%d/%m/%Y %H:%M %Z", "31/01/2026 12:00 gmt", 12),
        ("%a %b %e %T %Z %Y", "Sat Jan 31 12:00:00 EST 2026", 17),
        ("%d/%m/%y %I:%M %p %Z", "31/01/26 1:00 PM EST", 18),
        *[(f"%F %R {name}", f"2026-01-31 12:00 {name}", 17) for name in ("EST", "(est)", "ET", "Eastern Time")],
        ("%F %R Zulu", "2026-01-31 12:00 Zulu", 12),
        ("%F %R[Europe/Paris]", "2026-01-31 12:00[Europe/Paris]", 11),
        ("%F AT %R", "2026-01-31 AT 12:00", 17),
        ("%s", "1769860800", 12),
        ("%+", "2026-01-31T12:00:00+01:00", 11),
    ],
)
def test_a_zone_in_the_format_counts(pattern, text, hour):
    assert timestamp(text, pattern) == utc(2026, 1, 31, hour)


@pytest.mark.parametrize("name", ["CET", "PST", "EST", "MESZ", "MSK", "SGT", "AEST"])
def test_an_abbreviation_in_the_format_must_be_the_timezones(name):
    assert f'{name} is read as %Z would be, so the "timezone"' in timestamp(f"2026-07-01 10:00 {name}", f"%F %R {name}")


def test_a_zone_has_its_common_names_too():
    column = {"type": "timestamp", "format": "%F %R SGT"}
    assert read("2026-07-01 10:00 SGT", column, timezone="Asia/Singapore") == utc(2026, 7, 1, 2)
    assert "America/New_York" in timestamp("2026-11-01 01:30 ET", "%F %R ET")


def test_a_zones_name_settles_the_repeated_hour_and_must_be_in_force():
    assert timestamp("2026-11-01 01:30 EDT", "%F %R %Z") == utc(2026, 11, 1, 5, 30)
    assert timestamp("2026-11-01 01:30 EST", "%F %R %Z") == utc(2026, 11, 1, 6, 30)
    for text in ("2026-07-01 12:00 EST", "2026-01-01 12:00 CET"):
        assert "America/New_York" in timestamp(text, "%F %R %Z")


@pytest.mark.parametrize("zone", ["Z", "%Z", "%z"])
def test_a_date_is_the_day_as_written(zone):
    column = {"type": "date", "format": f"%d/%m/%Y %R{zone}"}
    assert read("31/01/2026 01:00Z", column, **NEW_YORK) == dt.date(2026, 1, 31)


@pytest.mark.parametrize(
    ("pattern", "text", "words"),
    [
        ("%d%m%Y", "1012026", "leading zeros"),
        ("%d%m%Y", "1012026 10:00", "leading zeros"),
        (["%d%m%Y", "excel"], "1012026", "leading zeros"),
        ("%Y%m%d", "2026111", "leading zeros"),
        ("%y%m%d", "26111", "leading zeros"),
        ("%Y%j", "20265", "leading zeros"),
        ("%F %H%M", "2026-01-31 130", "leading zeros"),
        ("%d %m %Y", "1112026", "format"),
        ("%d/%m/%Y %H:%M %z", "31/01/26 12:00 +0100", "format"),
        ("%d/%m/%Y %H%M", "31/01/26 0900", "format"),
        ("%d-%b-%y", "17-MAR-40", "from_year"),
        ("%d-%b-%y", "17-MAR-69 10:00", "from_year"),
        ("%D", "03/17/58", "from_year"),
    ],
)
def test_an_unclear_date_is_rejected(pattern, text, words):
    assert words in timestamp(text, pattern)


@pytest.mark.parametrize(
    ("text", "keys", "year"),
    [
        ("1/3/39", {}, 2039),
        ("1/3/70", {}, 1970),
        ("1/3/30", {"from_year": 1930}, 1930),
        ("1/3/29 00:00", {"from_year": 1930}, 2029),
        ("1/3/75", {"from_year": 2000}, 2075),
        ("1/3/1858", {"from_year": 2000}, 1858),
        ("1/3/0058", {}, 58),
    ],
)
def test_the_century_of_a_year(text, keys, year):
    assert read(text, {"type": "date", "format": ["%d/%m/%Y", "%d/%m/%y"], **keys}) == dt.date(year, 3, 1)


def test_the_century_is_settled_before_the_day_is_checked():
    assert "not a valid" in timestamp("29/02/00", "%d/%m/%y", from_year=1900)
    assert timestamp("Mon 17/03/58", "%a %d/%m/%y", from_year=1900) == utc(1958, 3, 17, 5)


@pytest.mark.parametrize(
    ("keys", "words"),
    [({"from_year": 1930}, "from_year"), ({"format": "%d/%m"}, "no year"), ({"format": "%F %H"}, "cannot be used")],
)
def test_keys_that_could_never_apply_are_refused(keys, words):
    with pytest.raises(PipelineError, match=words):
        read("1", {"type": "timestamp", **keys})


@given(
    st.datetimes(dt.datetime.fromisoformat("1970-01-01"), dt.datetime.fromisoformat("2039-12-31")),
    st.sampled_from(["%Y%m%d", "%d%m%y", "%-d/%-m/%y", "%e %B %Y", "%d%b%Y", "%Y%j", "%G-W%V-%u", "%D", "%C%y%m%d"]),
    st.sampled_from(["%H%M%S", " %T", " %-I:%M:%S %p", "T%H.%M.%S", " %r"]),
)
def test_what_strftime_writes_is_read_back(moment, day, time):
    moment = moment.replace(microsecond=0, tzinfo=dt.UTC)
    pattern = f"{day} {time}"
    assert read(moment.strftime(pattern), {"type": "timestamp", "format": pattern}) == moment
