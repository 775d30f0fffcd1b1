"""A value that could stand for several is not taken for one of them."""

import pytest

from etl_assets import Feed, PipelineError
from etl_assets_tests.project import rejects


@pytest.mark.parametrize("formats", ["'%d/%m/%Y', '%m/%d/%Y'", "'%y%m%d', excel, '%d%m%y'", "'%-m.%-d.%Y', '%d.%m.%Y'"])
def test_formats_that_read_one_date_in_two_ways_are_refused(project, formats):
    with pytest.raises(PipelineError, match="a date could be either"):
        Feed(project.declare(f"day: {{type: date, format: [{formats}]}}").file).run()


def test_formats_that_a_date_tells_apart_are_not(project):
    project.declare("day: {type: date, format: ['%d.%m.%Y', '%m/%d/%Y', '%d.%m.%y']}")
    project.load("day\n03.04.2026\n03/04/2026\n")
    assert project.rows() == [["2026-04-03"], ["2026-03-04"]]


@pytest.mark.parametrize("kind", ["integer", "decimal"])
def test_a_number_that_excel_has_shortened_is_a_reject(project, kind):
    result = project.declare(f"code: {kind}").load("code\n4.00638E+12\n1.5E+3\n1E+12\n")
    [(line, message)] = rejects(result, "line", "message")
    assert (line, "a spreadsheet has shortened" in message) == ("2", True)
