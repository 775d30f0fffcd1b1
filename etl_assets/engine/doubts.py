"""The gate's warnings about a batch that loads, but may not do what its sender meant."""

from etl_assets.core.counts import counted
from etl_assets.core.names import natural_key
from etl_assets.engine.facts import Facts


def tied_lists(facts: Facts) -> str:
    """Warn where two batches each list everything at one time, since a table shows nothing of one of them."""
    own, found = facts.batch.name, []
    for one in (one for one in facts.written if one.tied):
        other = max(one.tied, key=natural_key)
        wins = natural_key(own) > natural_key(other)
        fate = f"takes the place of {other} ({counted(one.tied[other], 'row')})" if wins else f"gives way to {other}"
        found.append(
            f'This batch {fate} in {one.destination}: both have the same "newest_by", and only the name that sorts '
            "last counts. If they are parts of one list, deliver them as one file. "
            f"If {other if wins else 'this batch'} is the right one, undo {'this batch' if wins else other}."
        )
    return " ".join(found)
