"""Finds XML elements that look like records but stand outside `records`, where nothing would count them."""

from collections.abc import Collection

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import fold
from etl_assets.formats.contract import Layout
from etl_assets.formats.xml_records import Element, local_name, path_of


class Strays:
    """An element looks like a record if it has most of the columns, and shares most names with the first record."""

    def __init__(self, layout: Layout, records: str, control: Collection[str], kept: Collection[str]) -> None:
        """The elements at the `control` and `kept` paths are accounted for."""
        root = records.partition(".")[0]
        own = {
            name: names
            for name, column in layout.columns.items()
            if (names := {fold(h.partition(".")[0]) for h in column.headers(name) if not h.startswith(f"{root}.")})
        }
        needed = [names for name, names in own.items() if not layout.columns[name].optional]
        self._columns = needed or list(own.values())
        self._records, self._kept = f"{records}.", kept
        self._control = tuple(f"{path}." for path in control if not self._records.startswith(f"{path}."))
        self._own = fold(records.rpartition(".")[2])
        self._usual: set[str] = set()
        self._lost: dict[Element, set[str]] = {}
        """The names of the children that an element no longer has in the tree."""
        self._found: set[tuple[str, frozenset[str]]] = set()

    def note_first(self, record: Element) -> None:
        self._usual = self._names(record)

    def look_at(self, leaving: Element) -> None:
        """Call it before an element that has ended leaves the tree, and at last for the root."""
        self._lost.setdefault(leaving.getparent(), set()).add(_name(leaving))
        for element in leaving.iter():
            names = self._names(element) | self._lost.pop(element, set())
            if names and 2 * sum(not names.isdisjoint(each) for each in self._columns) > len(self._columns):
                self._found.add((path_of(element), frozenset(names)))

    def refuse(self) -> None:
        """Raises `Held` if there were any."""
        usual = self._usual or set().union(*self._columns)
        alike = {path for path, names in self._found if 2 * len(names & usual) > len(names | usual)}
        if path := min(filter(self._is_stray, alike), default=None):
            raise Held(
                f'the elements at {path} look like records, but "records" leaves them out. If they are not to be '
                f'loaded, name them under "control" in extract, as in "other: {{element: {path}, required: false}}".',
                for_sender=notices.OTHER_LAYOUT,
            )

    def _names(self, element: Element) -> set[str]:
        """Of its attributes and children. Its text counts under the records' name, unless it is a lone value."""
        names = {f"@{fold(local_name(key))}" for key in element.attrib} | set(map(_name, element))
        has_text = (names or _name(element) == self._own) and (element.text or "").strip()
        return names | {self._own} if has_text else names

    def _is_stray(self, path: str) -> bool:
        return not (path in self._kept or self._records.startswith(f"{path}.") or f"{path}.".startswith(self._control))


def _name(element: Element) -> str:
    return fold(local_name(str(element.tag)))
