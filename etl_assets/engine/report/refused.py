"""Finds the record that a table has refused, so that it can be shown like a rejected one."""

from contextlib import suppress

import polars as pl

from etl_assets.core.errors import EtlError
from etl_assets.core.places import places_in
from etl_assets.core.problems import PROBLEMS
from etl_assets.engine.report.rule_words import REFUSED
from etl_assets.engine.session import Session
from etl_assets.engine.stages.rejects import Group
from etl_assets.store.batch import Batch
from etl_assets.store.records import Delivery


def refused_line(batch: Batch, delivery: Delivery) -> int | None:
    """None also if the record is another batch's."""
    records = (notice.record for notice in delivery.outcome.notices if notice.record)
    return next((line for name, line in records if name in ("", batch.name)), None)


def refused(session: Session, batch: Batch, delivery: Delivery) -> list[Group]:
    """A group of that one record, or none. A table gives only the line, which several parts may have."""
    if not (line := refused_line(batch, delivery)):
        return []
    with suppress(EtlError, OSError):
        found = pl.concat(session.kept_file(batch, delivery).records(lambda rows: places_in(rows)["line"] == line))
        if found.height == 1:
            example = dict.fromkeys(PROBLEMS) | found.row(0, named=True)
            example |= {"stage": "load", "rule": REFUSED, "message": f"{REFUSED}: the reason is given above."}
            if session.pipeline.plan.sensitive:
                example["record"] = None
            return [Group("load", None, REFUSED, 1, [example])]
    return []
