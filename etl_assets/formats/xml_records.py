"""Finds the records in a stream of XML, each with its line and its text, and keeps little else in memory."""

import re
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

from lxml import etree

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits

Element = Any
_PRUNE_EVERY = 256
"""A search for the values around a record passes over all that is left in the tree."""
_MOST_KEPT = 100
_ENTITIES = "the XML has entities of its own, which are never expanded. Have it sent without them."
_CAUSES = {
    etree.ErrorTypes.ERR_DOCUMENT_EMPTY: "the file does not start as XML does",
    etree.ErrorTypes.ERR_TAG_NOT_FINISHED: "the XML is cut off",
    etree.ErrorTypes.ERR_DOCUMENT_END: "more follows the XML's root element, such as a second document",
    etree.ErrorTypes.ERR_RESERVED_XML_NAME: "an XML declaration is not at the start, as if a second document follows",
    etree.ErrorTypes.ERR_RESOURCE_LIMIT: "the XML is nested too deep, or has a text that is too long",
}
_START = 2**12


def local_name(tag: str) -> str:
    return tag.rpartition("}")[2]


def path_of(element: Element) -> str:
    return ".".join(local_name(each.tag) for each in (*reversed(list(element.iterancestors())), element))


def _parser(events: tuple[str, ...], tags: list[str] | None = None) -> Any:
    """Leave `collect_ids` on: without it, libxml2 reads an external DTD whatever `load_dtd` says."""
    return etree.XMLPullParser(
        events,
        tag=tags,
        encoding="utf-8",
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        remove_comments=True,
        remove_pis=True,
    )


@contextmanager
def _well_formed() -> Iterator[None]:
    """The library's own words may quote the file."""
    try:
        yield
    except etree.XMLSyntaxError as error:
        cause = _CAUSES.get(error.code, "the XML is cut off or not well formed")
        raise Held(
            f"line {error.lineno or 1}: {cause}. Have it sent again.",
            for_sender=notices.MALFORMED.at(error.lineno or 1),
        ) from None


def declaration_first(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Moves white space before the declaration, which the parser refuses, behind it. Lines keep their numbers."""
    start = b""
    while b">" not in start and len(start) < _START and (block := next(blocks, b"")):
        start += block
    if start:
        yield re.sub(rb"\A(\s+)(<\?xml\s[^>]*>)", rb"\2\1", start)
    yield from blocks


def outline(blocks: Iterator[bytes]) -> list[str]:
    """The path of each element near the start of the file, the root's first. Raises `Held` if it declares entities."""
    parser, paths = _parser(("start",)), list[str]()
    with _well_formed():
        for block in declaration_first(blocks):
            parser.feed(block)
            for _, element in parser.read_events():
                dtd = None if paths else element.getroottree().docinfo.internalDTD
                if dtd is not None and dtd.entities():
                    raise Held(_ENTITIES, for_sender=notices.ENTITIES)
                paths.append(path_of(element))
            if paths:
                return paths
        return [path_of(parser.close())]


def _tag(name: str) -> bytes:
    return rb"(?:[^\s<>/:]++:)?%b" % re.escape(name.encode())


class Records:
    """The text is fed to the parser in pieces that each begin where a record may. That tells a record's line, which
    the library knows exactly only up to 65,535.
    """

    def __init__(
        self, path: str, control: Collection[str], kept: set[str], limits: Limits, leaving: Callable[[Element], None]
    ) -> None:
        """The elements at the `kept` paths stay in the tree while the element around them is open.

        `leaving` is given each element that is taken out of the tree, and at last the root. Records have been emptied
        by then, and of several in a row it may get only the first.
        """
        self._leaving = leaving
        self._path, self._control, self._kept, self._limits = path, control, kept, limits
        root, name = path.partition(".")[0], path.rpartition(".")[2]
        others = [each.rpartition(".")[2] for each in control]
        self._parser = _parser(("start", "end"), [f"{{*}}{each}" for each in (root, name, *others)])
        tag = _tag(name)
        self._starts = re.compile(rb"<(?:%b)[\s/>]" % b"|".join([tag, *(b"/?" + _tag(each) for each in others)]))
        self._whole = re.compile(rb".*</%b\s*>|.*?/>" % tag, re.DOTALL)
        self._name, self._line, self._rest = name, 1, b""
        self._root: Element = None
        self._parent: Element = None
        self._open: Element = None
        self._pieces: list[bytes] = []
        self._open_line = 0

    def text(self, raw: bytes) -> str:
        """A record's own text, without what follows it in its last piece."""
        found = self._whole.match(raw)
        return (found[0] if found else raw).decode(errors="replace")

    def feed(self, block: bytes) -> Iterator[tuple[Element, int, bytes]]:
        """The records that end in this block, each with its line and raw text. An empty block ends the file.

        The elements at the `control` paths come among them, each with the line on which it ends, and no text.
        """
        data = self._rest + block
        end = max(data.rfind(b"<"), 0) if block else len(data)
        data, self._rest = data[:end], data[end:]
        cuts = [found.start() for found in self._starts.finditer(data)]
        with _well_formed():
            for count, (start, stop) in enumerate(pairwise([0, *cuts, end])):
                yield from self._take(data[start:stop])
                if not count % _PRUNE_EVERY:
                    self._prune()
            if self._parser.feed_error_log.filter_types([etree.ErrorTypes.WAR_UNDECLARED_ENTITY]):
                raise Held(_ENTITIES, for_sender=notices.ENTITIES)
            if not block:
                self._leaving(self._parser.close())
        if len(self._rest) + sum(map(len, self._pieces)) > self._limits.record_size:
            raise self._too_long()

    def _take(self, piece: bytes) -> Iterator[tuple[Element, int, bytes]]:
        self._parser.feed(piece)
        for event, element in self._parser.read_events():
            if element is self._open:
                raw = b"".join([*self._pieces, piece])
                if len(raw) > self._limits.record_size and len(self.text(raw).encode()) > self._limits.record_size:
                    raise self._too_long()
                self._open, self._pieces = None, []
                yield element, self._open_line, raw
                element.clear()
            elif event == "start" and self._open is None and self._is_record(element):
                self._open, self._open_line = element, self._line
            elif event == "end" and self._open is None and path_of(element) in self._control:
                yield element, self._line, b""
        if self._open is not None:
            self._pieces.append(piece)
        self._line += piece.count(b"\n") or piece.count(b"\r")

    def _is_record(self, element: Element) -> bool:
        parent = element.getparent()
        if parent is None:
            self._root = element
        elif parent is self._parent:
            return local_name(element.tag) == self._name
        if found := path_of(element) == self._path:
            self._parent = parent
        return found

    def _too_long(self) -> Held:
        return self._limits.exceeded("record_size", f"line {self._open_line if self._pieces else self._line}: a record")

    def _prune(self) -> None:
        """Only an element's last child can still be open."""
        element = self._root
        while element is not None and element is not self._open and len(element):
            above, last_tag = path_of(element), None
            for child in element[:-1]:
                if not (self._kept and f"{above}.{local_name(child.tag)}" in self._kept):
                    if child.tag != last_tag or child.text or len(child) or child.keys():
                        self._leaving(child)
                        last_tag = child.tag
                    element.remove(child)
            if len(element) > _MOST_KEPT:
                raise Held(
                    f'an element in {above} repeats, and a column needs one value of it. Check its "header".',
                    for_sender=notices.Notice(
                        f"An element in {notices.element(above)} repeats, where we expect it once.", notices.AS_AGREED
                    ),
                )
            element = element[-1]
