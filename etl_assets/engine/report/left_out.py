"""Tells of sheets and members that have the columns and were not read."""

from etl_assets.core.model import listed
from etl_assets.core.notices import Notice, name_patterns, quoted
from etl_assets.pipeline.declaration import Pipeline
from etl_assets.store.records import StageRecord

_NOUNS = {"sheet": "sheets", "members": "files"}


def left_out(pipeline: Pipeline, extracted: StageRecord | None) -> Notice | None:
    if not (extracted and extracted.left_out):
        return None
    keys = dict(pipeline.extract)
    named = [f"{noun} named {name_patterns(listed(keys[key]))}" for key, noun in _NOUNS.items() if keys.get(key)]
    names, read = quoted(*extracted.left_out), " in ".join(named) or "the sheet that is not hidden"
    # Where each arrival is a batch, the rest of the file would be loaded a second time.
    cure = "tell us" if pipeline.extract.by_arrival else "put them where we read and send the file again, or tell us"
    return Notice(
        f"We did not read {names}, though the columns are there too. We read only {read}.",
        f"If the records of {names} are meant for us, {cure}.",
    )
