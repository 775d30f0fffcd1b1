"""Finds XML elements that may be records but stand outside `records`, where nothing would count them."""

from collections.abc import Collection
from functools import lru_cache
from itertools import accumulate

from etl_assets.core.names import fold
from etl_assets.formats.contract import Layout, StrayElements
from etl_assets.formats.xml_records import Element, local_name, path_of


class Strays:
    """An element may be a record by its shape or by its place.

    It has their shape if it has most of the columns, and shares most names with the first record. It has their place
    if it has children or attributes, and stands between two records or repeats after one.
    """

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
        self.unread: dict[str, None] = {}
        """The paths of the outermost elements with children or attributes, in which nothing is read."""
        self._read = {*control, *kept}
        self._parent: Element = None
        """Of the last record."""
        self._since_record: set[str] = set()
        self._among_records: set[str] = set()

    def note_first(self, record: Element) -> None:
        self._usual = self._names(record)

    def look_at(self, leaving: Element) -> None:
        """Call it before an element that has ended leaves the tree, and at last for the root."""
        self._note_place(leaving, path_of(leaving))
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
            raise StrayElements(path, "look like records", self._records[:-1])
        if self._among_records:
            raise StrayElements(min(self._among_records), "stand among the records", self._records[:-1])

    def _note_place(self, element: Element, path: str) -> None:
        if f"{path}." == self._records:
            if element.getparent() is self._parent:
                self._among_records |= self._since_record
            self._parent, self._since_record = element.getparent(), set()
        elif self._records.startswith(f"{path}."):
            for child in element:
                self._note_place(child, f"{path}.{local_name(str(child.tag))}")
        elif (len(element) or element.attrib) and (outer := self._outermost(path)):
            self.unread[outer] = None
            if element.getparent() is self._parent and _name(element) != "link":  # Atom may end with several links.
                (self._among_records if path in self._since_record else self._since_record).add(path)

    def _outermost(self, path: str) -> str | None:
        """The first element of the path that is not around the records, unless something in that one is read."""
        starts = accumulate(path.split("."), "{}.{}".format)
        outer = next(each for each in starts if not self._records.startswith(f"{each}."))
        return None if any(f"{each}.".startswith(f"{outer}.") for each in self._read) else outer

    def _names(self, element: Element) -> set[str]:
        """Of its attributes and children. Its text counts under the records' name, unless it is a lone value."""
        names = {f"@{_folded(key)}" for key in element.attrib} | set(map(_name, element))
        has_text = (names or _name(element) == self._own) and (element.text or "").strip()
        return names | {self._own} if has_text else names

    def _is_stray(self, path: str) -> bool:
        return not (path in self._kept or self._records.startswith(f"{path}.") or f"{path}.".startswith(self._control))


def _name(element: Element) -> str:
    return _folded(str(element.tag))


@lru_cache(2**12)
def _folded(tag: str) -> str:
    return fold(local_name(tag))
