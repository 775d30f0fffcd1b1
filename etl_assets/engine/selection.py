"""Which batches a run is about."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import natural_key, nearest
from etl_assets.destinations.contract import Destination, Receipt
from etl_assets.engine.receive import batch_name, deliveries_among
from etl_assets.engine.session import Request, Session
from etl_assets.sources.contract import Offer
from etl_assets.sources.local import file_offer
from etl_assets.store.manifest import Manifest, Summary


@dataclass(frozen=True)
class Target:
    """A batch, and the files to look at first. If each arrival is a batch, its name is known only once it is in."""

    batch: str | None
    offers: tuple[Offer, ...] = ()


class Selection:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._extract = session.pipeline.extract

    @cached_property
    def offered(self) -> list[Target]:
        """Every batch of the source."""
        return self._grouped(deliveries_among(self._session, self._session.source.offers()))

    @cached_property
    def _by_name(self) -> dict[str | None, Target]:
        return {target.batch: target for target in self.offered}

    def names(self) -> list[str]:
        """The names of the batches in the ledger and in the source, in their natural order."""
        known = {summary.batch for summary in self._summaries} | {target.batch for target in self.offered}
        return sorted(filter(None, known), key=natural_key)

    @cached_property
    def _summaries(self) -> list[Summary]:
        return list(self._session.store.summaries())

    def everything(self, request: Request) -> list[Target]:
        """The source's batches, and those in the ledger that need a run though their files are gone."""
        gone = (summary for summary in self._summaries if summary.batch not in self._by_name)
        names = [one.batch for one in gone if self._is_asked_for(one, request) or self.needs_a_run(one)]
        if self._session.unanswered and not (names or self.offered):  # No batch's run would tell of it.
            raise self._session.unanswered
        return [*map(Target, sorted(names, key=natural_key)), *self.offered]

    def _is_asked_for(self, summary: Summary, request: Request) -> bool:
        current = summary.current
        return current is not None and (request.force or (request.stale and self._session.is_stale(current)))

    def needs_a_run(self, summary: Summary | Manifest) -> bool:
        """Whether a batch is unfinished, was held by an earlier pipeline, or differs from a destination's receipts."""
        session, current, live = self._session, summary.current, summary.live
        if summary.unfinished or (current and session.has_outdated_hold(current)):
            return True

        def disagrees(destination: Destination, receipt: Receipt | None) -> bool:
            if receipt and receipt.hash:
                return summary.has_left(receipt.hash)
            return live is not None and destination.keeps_list

        return any(disagrees(destination, found.get(summary.batch)) for destination, found in session.receipts)

    def batch(self, name: str) -> Target | None:
        """The batch of exactly this name, which is never taken for a path outside the source."""
        if self._extract.batch is None and not self._extract.by_arrival:
            offers = deliveries_among(self._session, filter(None, [self._session.source.offer(name)]))
            target = Target(name, tuple(offers)) if offers else None
        else:
            target = None if self._extract.by_arrival else self._by_name.get(name)
        return target or (Target(name) if self._session.store.read(name).revision else None)

    def named(self, words: Iterable[str | Path]) -> list[Target]:
        """The batches that a user typed: paths, names below the source folder, or batch names."""
        offers, targets = [], []
        for word in dict.fromkeys(map(str, words)):
            if offer := self._file(word):
                offers.append(offer)
            elif target := self.batch(word) or self._gone(word):
                targets.append(target)
            else:
                raise PipelineError(self.not_found(word))
        return [*targets, *map(self._with_forerunners, self._grouped(deliveries_among(self._session, offers)))]

    def _with_forerunners(self, target: Target) -> Target:
        """Add the batch's unseen files that sort earlier. Received later, they would pass for corrections."""
        if self._extract.batch is None or target.batch not in self._by_name or target.batch is None:
            return target
        first, seen = natural_key(target.offers[0].name), self._session.store.read(target.batch).files
        others = (offer for offer in self._by_name[target.batch].offers if offer.origin not in seen)
        return Target(target.batch, (*(offer for offer in others if natural_key(offer.name) < first), *target.offers))

    def _file(self, word: str) -> Offer | None:
        source, path = self._session.source, Path(word).absolute()
        on_this_machine = source.offer_at(word) or file_offer(path)
        return on_this_machine or (source.offer(word) if self._extract.location.listable else None)

    def _gone(self, word: str) -> Target | None:
        """The batch of a path whose file was received and has since been removed."""
        if name := self._session.source.name_at(Path(word).resolve()):
            return self.batch(self._extract.batch_of(name) or name)
        return None

    def received(self, word: str) -> str:
        """The batch in the ledger or a destination that a user means, by its name or by one of its files."""
        base = Path(word).name
        for name in (word, self._extract.batch_of(word), base, self._extract.batch_of(base)):
            if name and self._session.store.read(name).deliveries and (name == word or not self.batch(word)):
                return name
        if any(word in receipts for _, receipts in self._session.receipts):
            return word
        raise PipelineError(
            f'{word} has not been run yet. Use "etl run".' if self.batch(word) else self.not_found(word)
        )

    def not_found(self, word: str) -> str:
        found = nearest(Path(word).name, self.names(), 0.7)
        cure = f'Did you mean "{found}"?' if found else 'See "etl status" for those that there are.'
        return f'"{word}" is not a file in the source of {self._session.pipeline.name}, nor one of its batches. {cure}'

    def _grouped(self, offers: list[Offer]) -> list[Target]:
        if self._extract.by_arrival:
            return [Target(None, (offer,)) for offer in offers]
        batches: dict[str, list[Offer]] = defaultdict(list)
        for offer in offers:
            batches[batch_name(self._session, offer)].append(offer)
        return [Target(name, tuple(files)) for name, files in batches.items()]
