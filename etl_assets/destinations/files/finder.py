"""Finds a batch's file, whose path may depend on values that only the file itself still tells."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from etl_assets.destinations.contract import Receipt
from etl_assets.destinations.failures import failing
from etl_assets.destinations.files.storage import OutputFile, Stamp, Storage


class Finder:
    """Lives for a whole run, and lists the folder once. The ledger tells of the files that were written since."""

    def __init__(self, storage: Storage) -> None:
        self.storage, self._template = storage, storage.template
        self.recalled: dict[str, Sequence[str]] = {}
        """For each batch, the paths at which the ledger says it was written."""
        self._stamped: dict[tuple[str, str], set[str]] = defaultdict(set)

    def candidates(self, pipeline: str, batch: str) -> list[tuple[OutputFile, Stamp | None]]:
        """Each place where the batch's file may be, with what is there now. The latest file comes last."""
        if not self._template.columns:
            file = OutputFile(self.storage, self._template.fill(batch))
            return [(file, file.stamp())]
        recalled = list(filter(None, self.recalled.get(batch, ())))
        self._read_stamps(batch)
        paths = [*sorted(self._stamped[pipeline, batch].difference(recalled)), *recalled]
        found = [(file, file.stamp()) for file in (OutputFile(self.storage, path) for path in paths)]
        ours = [
            (file, stamp)
            for file, stamp in found
            if stamp is None or stamp.is_of(pipeline, batch) or (not stamp.receipt and file.path in recalled)
        ]
        return sorted(ours, key=lambda pair: pair[1].generation if pair[1] else -1)

    @cached_property
    def _unread(self) -> dict[str, bool]:
        """The listed paths whose stamps have not been read, each with whether it is that of a temporary file."""
        return {path: not path.endswith(self._template.ending) for path in self.storage.paths()}

    def _read_stamps(self, batch: str) -> None:
        """Read the stamps of the files that can be this batch's, and of no others, since on S3 each takes a request."""
        mark = self._template.mark(batch)
        with failing(self.storage.label(self._template.fill(batch))):
            paths = [path for path, temporary in self._unread.items() if temporary or mark in path]
            for _, own_path, receipt, _ in self._with_receipts(paths):
                self._stamped[receipt.pipeline, receipt.batch].add(own_path)
        for path in paths:
            del self._unread[path]

    def receipts(self) -> list[Receipt]:
        """Each batch's latest receipt, from a new listing. A file that was moved or copied here does not count."""
        label = self.storage.label
        with failing(label(self._template.text)):
            paths = list(self.storage.paths()) if self._template.varies else [self._template.text]
            found = sorted(self._with_receipts(paths), key=lambda each: each[-1])
        last = {(one.pipeline, one.batch): one for path, own_path, one, _ in found if label(path) == label(own_path)}
        return list(last.values())

    def _with_receipts(self, paths: Sequence[str]) -> Iterator[tuple[str, str, Receipt, int]]:
        """Each file's path, the path for which it was written, its receipt and its generation."""
        for path, stamp in zip(paths, self.storage.stamps(paths), strict=True):
            if stamp and stamp.receipt and len(stamp.values) == len(self._template.columns):
                yield path, self._template.fill(stamp.receipt.batch, stamp.values), stamp.receipt, stamp.generation
