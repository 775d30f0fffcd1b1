"""The parts of an .xlsx file: where each is, and what the small ones say."""

import io
import posixpath
import re
import shutil
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote
from xml.parsers import expat

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.limits import Limits
from etl_assets.formats.books import Wanted, check_size
from etl_assets.formats.cells import SheetFacts
from etl_assets.formats.number_formats import BUILT_IN, NumberFormat
from etl_assets.formats.sheet_xml import BLOCK_BYTES, Scanned, Sought, scan

_WORKBOOK = "xl/workbook.xml"
_USUAL_NAMES = {"styles": "xl/styles.xml", "sharedStrings": "xl/sharedStrings.xml"}
_UTF_16 = {b"\xff\xfe": "utf-16", b"\xfe\xff": "utf-16", b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
"""By a part's first two bytes. The standard allows only this and UTF-8."""
_TRUE, _FALSE = ("1", "true"), ("0", "false")

Tags = dict[str, list[dict[str, str]]]


class Package:
    """An opened .xlsx file. Raises Held for a zip archive that is no workbook, or that is too large to load."""

    def __init__(self, archive: zipfile.ZipFile, limits: Limits) -> None:
        check_size(sum(part.file_size for part in archive.infolist()), limits)
        self._archive, self._limits = archive, limits
        self._parts = {_key(part.filename): part for part in archive.infolist()}
        self._book = _linked("", self._links(""), "officeDocument") or ""
        self._settings = self._tags(self._book) if self._book.endswith(".xml") else {}
        if "sheets/sheet" not in self._settings:
            raise Held(
                'the file is a zip archive, but not an .xlsx workbook. Check its suffix and "format".',
                for_sender=notices.OTHER_KIND,
            )
        links = self._links(self._book)
        by_id = {link["Id"]: link for link in links}
        sheets = self._settings["sheets/sheet"]
        self._sheets = {sheet["name"]: by_id[sheet["id"]] for sheet in sheets if sheet.get("id") in by_id}
        self._shared = {usual: _linked(self._book, links, kind) or _key(usual) for kind, usual in _USUAL_NAMES.items()}
        """By its usual name, the name that each shared part has here."""
        self._formats = _formats(self._tags(self._shared[_USUAL_NAMES["styles"]]))
        self._moment_styles = [style for style, each in self._formats.items() if each.is_moment]

    @property
    def _is_usual(self) -> bool:
        return (
            self._book == _WORKBOOK
            and all(name == _key(usual) for usual, name in self._shared.items())
            and not any(part.filename.startswith("/") for part in self._parts.values())
            and not any("./" in link["Target"] or "%" in link["Target"] for link in self._sheets.values())
            and not any(self._utf_16(name) for name in self._parts if name.endswith((".xml", ".rels")))
        )

    def _tags(self, name: str) -> Tags:
        """The attributes of a part's elements, by `parent/element`. Namespaces differ by writer, and are dropped."""
        tags: Tags = {}
        path = [""]

        def start(tag: str, attributes: dict[str, str]) -> None:
            path.append(tag.rpartition(":")[2])
            if len(path) <= 4:
                plain = {key.rpartition(":")[2]: value for key, value in attributes.items()}
                tags.setdefault(f"{path[-2]}/{path[-1]}", []).append(plain)

        if name in self._parts:
            parser = expat.ParserCreate()
            parser.StartElementHandler, parser.EndElementHandler = start, lambda _: path.pop()
            with self._open(name) as part:
                parser.ParseFile(part)
        return tags

    def _open(self, name: str) -> IO[bytes]:
        """The part in UTF-8."""
        if encoding := self._utf_16(name):
            text = self._archive.read(self._parts[name]).decode(encoding)
            return io.BytesIO(re.sub(r"^<\?xml[^>]*>", "", text).encode())
        return self._archive.open(self._parts[name])

    def _utf_16(self, name: str) -> str | None:
        with self._archive.open(self._parts[name]) as part:
            return _UTF_16.get(part.read(2))

    def _links(self, source: str) -> list[dict[str, str]]:
        folder, name = posixpath.split(source)
        return self._tags(posixpath.join(folder, "_rels", f"{name}.rels")).get("Relationships/Relationship", [])

    def _setting(self, tag: str, key: str) -> str | None:
        return self._settings.get(f"workbook/{tag}", [{}])[0].get(key)

    def facts(self, sheet: str, wanted: Wanted) -> tuple[SheetFacts, Scanned]:
        """What a sheet's XML tells besides its values. Ask before loading it: this refuses one too large for memory."""
        # A writer that cannot calculate asks the next program to, and leaves 0 as each result.
        stale = self._setting("calcPr", "fullCalcOnLoad") in _TRUE or (
            self._setting("calcPr", "calcOnSave") in _FALSE and self._setting("calcPr", "calcMode") == "manual"
        )
        part = _target(self._book, self._sheets[sheet])
        formats = {style: each for style, each in self._formats.items() if wanted(each)}
        sought = Sought(list(formats), self._moment_styles, stale)
        found = scan(lambda: self._open(part), sought, self._limits)
        from_1904 = self._setting("workbookPr", "date1904") in _TRUE
        return SheetFacts(found.formulas, found.formatted, formats, from_1904), found

    @contextmanager
    def for_calamine(self, path: Path, scratch: Path | None) -> Iterator[IO[bytes]]:
        """The file, or a copy with its parts in UTF-8 and under their usual names, as the library needs them."""
        if self._is_usual:
            if (strings := self._shared[_USUAL_NAMES["sharedStrings"]]) in self._parts:
                with self._open(strings) as part:
                    while part.read(BLOCK_BYTES):
                        pass  # Reading a part to its end proves that it is no larger than it claims.
            with path.open("rb") as file:
                yield file
            return
        with tempfile.TemporaryFile(dir=scratch) as copy:
            self._repack(copy)
            copy.seek(0)
            yield copy

    def _repack(self, file: IO[bytes]) -> None:
        names = {_WORKBOOK: self._book} | self._shared
        links = []
        for number, link in enumerate(self._sheets.values()):
            names[f"xl/{_kind(link)}s/{number}.xml"] = _target(self._book, link)
            links.append((link["Id"], _kind(link), f"{_kind(link)}s/{number}.xml"))
        with zipfile.ZipFile(file, "w") as copy:
            copy.writestr("_rels/.rels", _relationships([("book", "officeDocument", _WORKBOOK)]))
            copy.writestr("xl/_rels/workbook.xml.rels", _relationships(links))
            for new, old in names.items():
                if old in self._parts:
                    with self._open(old) as source, copy.open(new, "w", force_zip64=True) as target:
                        shutil.copyfileobj(source, target)


def _key(name: str) -> str:
    """A part's name in one spelling. Letter case does not count, and some writers use backslashes."""
    return posixpath.normpath("/" + unquote(name).replace("\\", "/")).lstrip("/").lower()


def _kind(link: dict[str, str]) -> str:
    return link.get("Type", "").rpartition("/")[2]


def _target(source: str, link: dict[str, str]) -> str:
    return _key(posixpath.join(posixpath.dirname(source), link["Target"]))


def _linked(source: str, links: list[dict[str, str]], kind: str) -> str | None:
    return next((_target(source, link) for link in links if _kind(link) == kind), None)


def _formats(styles: Tags) -> dict[int, NumberFormat]:
    """By the style that has it."""
    own = {each.get("numFmtId"): each.get("formatCode", "") for each in styles.get("numFmts/numFmt", [])}
    by_id = {str(key): NumberFormat(code) for key, code in [*BUILT_IN.items(), *own.items()]}
    used = (style.get("numFmtId", "0") for style in styles.get("cellXfs/xf", []))
    return {style: by_id[key] for style, key in enumerate(used) if key in by_id}


def _relationships(links: list[tuple[str, str, str]]) -> str:
    from xml.sax.saxutils import quoteattr  # It loads urllib, which a usual workbook does without.

    kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    listed = (
        f"<Relationship Id={quoteattr(key)} Type={quoteattr(f'{kinds}/{kind}')} Target={quoteattr(target)}/>"
        for key, kind, target in links
    )
    return f"<Relationships>{''.join(listed)}</Relationships>"
