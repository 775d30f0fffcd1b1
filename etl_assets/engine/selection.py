"""Which batches a run is about."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from etl_assets.core.errors import PipelineError
from etl_assets.core.names import natural_key, nearest
from etl_assets.engine.intake import batch_name, deliveries_among
from etl_assets.engine.job import Job
from etl_assets.sources.contract import Offer
from etl_assets.sources.local import LocalSource, file_offer
from etl_assets.store.manifest import Manifest


@dataclass(frozen=True)
class Target:
    """A batch, and the files to look at first. If each arrival is a batch, its name is known only once it is in."""

    batch: str | None
    offers: tuple[Offer, ...] = ()


class Selection:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._extract = job.pipeline.extract

    @cached_property
    def offered(self) -> list[Target]:
        """Every batch of the source."""
        return self._grouped(deliveries_among(self._job, self._job.source.offers()))

    @cached_property
    def _by_name(self) -> dict[str | None, Target]:
        return {target.batch: target for target in self.offered}

    def everything(self, *, stale: bool) -> list[Target]:
        """The source's batches, and those in the ledger that may now get further, though their files are gone."""
        offered = {target.batch for target in self.offered}
        others = (manifest for manifest in self._job.store.manifests() if manifest.batch not in offered)
        names = [manifest.batch for manifest in others if manifest.unfinished or self._is_outdated(manifest, stale)]
        return [*map(Target, sorted(names, key=natural_key)), *self.offered]

    def _is_outdated(self, manifest: Manifest, stale: bool) -> bool:
        current = manifest.current
        if current and current.outcome.status == "held":
            return not self._job.is_held(current)
        return stale and current is not None and current.outcome.version != self._job.version

    def batch(self, name: str) -> Target | None:
        """By a batch's name, which never leads outside the source."""
        if self._extract.batch is None and not self._extract.by_arrival:
            offers = deliveries_among(self._job, filter(None, [self._job.source.offer(name)]))
            target = Target(name, tuple(offers)) if offers else None
        else:
            target = None if self._extract.by_arrival else self._by_name.get(name)
        return target or (Target(name) if self._job.store.read(name).deliveries else None)

    def named(self, words: Iterable[str | Path]) -> list[Target]:
        """By what a user typed: paths, names below the source folder, or batches."""
        offers, targets = [], []
        for word in dict.fromkeys(map(str, words)):
            if offer := self._file(word):
                offers.append(offer)
            elif target := self.batch(word) or self._gone(word):
                targets.append(target)
            else:
                raise PipelineError(self.not_found(word))
        return [*targets, *map(self._with_forerunners, self._grouped(deliveries_among(self._job, offers)))]

    def _with_forerunners(self, target: Target) -> Target:
        """A file of the batch that sorts earlier arrived earlier. Seen only later, it would pass for a correction."""
        if self._extract.batch is None or target.batch not in self._by_name or target.batch is None:
            return target
        first, seen = natural_key(target.offers[0].name), self._job.store.read(target.batch).files
        others = (offer for offer in self._by_name[target.batch].offers if offer.origin not in seen)
        return Target(target.batch, (*(offer for offer in others if natural_key(offer.name) < first), *target.offers))

    def _file(self, word: str) -> Offer | None:
        source, path = self._job.source, Path(word).absolute()
        if isinstance(source, LocalSource):
            return source.offer(word) or source.offer_of(path)
        return file_offer(path) or (None if self._extract.place == "http" else source.offer(word))

    def _gone(self, word: str) -> Target | None:
        """The path of a file that was received and has since been removed."""
        source, path = self._job.source, Path(word).resolve()
        if isinstance(source, LocalSource) and path.is_relative_to(source.folder):
            name = path.relative_to(source.folder).as_posix()
            return self.batch(self._extract.batch_of(name) or name)
        return None

    def not_found(self, word: str) -> str:
        known = [manifest.batch for manifest in self._job.store.manifests()]
        known += [target.batch for target in self.offered if target.batch]
        found = nearest(Path(word).name, known, 0.7)
        cure = f'Did you mean "{found}"?' if found else 'See "etl status" for those that there are.'
        return f'"{word}" is not a file in the source of {self._job.pipeline.name}, nor one of its batches. {cure}'

    def _grouped(self, offers: list[Offer]) -> list[Target]:
        if self._extract.by_arrival:
            return [Target(None, (offer,)) for offer in offers]
        batches: dict[str, list[Offer]] = defaultdict(list)
        for offer in offers:
            batches[batch_name(self._job, offer)].append(offer)
        return [Target(name, tuple(files)) for name, files in batches.items()]
