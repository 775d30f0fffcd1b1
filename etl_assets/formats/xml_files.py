"""Reads XML: each element at the path in `records` is a record."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import polars as pl

from etl_assets.core import notices
from etl_assets.core.errors import Held
from etl_assets.core.names import LINE, fold
from etl_assets.formats.content import Content
from etl_assets.formats.contract import Chunk, FileInfo, Layout, Unsettled
from etl_assets.formats.json_values import Objects, Picker
from etl_assets.formats.kinds import Xml
from etl_assets.formats.text import utf8_blocks
from etl_assets.formats.xml_control import ControlElements
from etl_assets.formats.xml_records import Records, declaration_first, outline
from etl_assets.formats.xml_strays import Strays
from etl_assets.formats.xml_values import Flattener, as_json

_OUTLINE_BYTES = 2**18
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*?encoding\s*=\s*["']([\w.:-]+)""")


def read(content: Content[Xml], layout: Layout, info: FileInfo) -> Iterator[Chunk]:
    content.reading = with_encoding(content)
    paths = outline(utf8_blocks(replace(content, chunk_bytes=_OUTLINE_BYTES)))
    path, limits = content.reading.records or "", content.reading.limits
    if not f"{path}.".startswith(f"{paths[0]}."):
        raise _wrong_path(path, paths)
    flattener, picker = Flattener(layout, path, limits), Picker(layout, info, limits, "elements")
    control = ControlElements(content.reading.control, path)
    kept = flattener.outer_paths | control.kept
    strays = Strays(layout, path, control.paths, kept)
    records = Records(path, control.paths, kept, limits, strays.look_at)
    first, last, count, last_line = 0, 0, 0, 0
    for block in chain(declaration_first(utf8_blocks(content)), [b""]):
        raws: dict[int, bytes] = {}
        objects = []
        for element, line, raw in records.feed(block):
            if not raw:
                control.take(element, last := max(line, last))
                continue
            last = max(line, last + 1)  # A line stands for one record, also if several share it.
            if not count:
                strays.note_first(element)
                first = last
            count, last_line = count + 1, line
            raws[last] = raw
            objects.append(flattener.json(element, raw, last))
        control.hand_over(info)
        if not (block or count) and _seems_wrong(path, paths):
            raise _wrong_path(path, paths)
        if raws or info.control_rows or not (block or count):
            yield _chunk(raws, Objects.of(as_json(objects), limits), picker, records)
    flattener.finish()
    strays.refuse()
    info.others += strays.unread
    if last > last_line and last - first + 1 == count:
        info.first_record = first


def _chunk(raws: dict[int, bytes], objects: Objects, picker: Picker, records: Records) -> Chunk:
    def texts(lines: pl.Series) -> pl.Series:
        return pl.Series([records.text(raws[line]) for line in lines], dtype=pl.String)

    columns, faults = picker.pick(objects)
    rows = pl.DataFrame([pl.Series(LINE, list(raws), pl.Int64), *columns])
    good = faults.messages.is_null()
    bad = rows.select(LINE).filter(~good)
    found = faults.as_problems(bad.with_columns(text=texts(bad[LINE])), "xml", pl.col("text"))
    return Chunk(rows.filter(good), texts, found)


def with_encoding(content: Content[Xml]) -> Xml:
    """The settings with the encoding that the file declares, unless the pipeline states one."""
    if "encoding" in content.reading.model_fields_set:
        return content.reading
    start = next(replace(content, chunk_bytes=_OUTLINE_BYTES).blocks())
    encoding = declared[1].decode() if (declared := _DECLARED.match(start)) else "utf-8"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif encoding.lower() == "utf-16":  # .NET leaves this label on text that it saves as UTF-8.
        encoding = "utf-8"
    try:
        return content.reading.model_copy(update={"encoding": Xml(encoding=encoding).encoding})
    except ValueError:
        raise Held(
            'the XML declares an unknown encoding. Set "encoding" under extract.', for_sender=notices.OTHER_ENCODING
        ) from None


def _seems_wrong(path: str, paths: list[str]) -> bool:
    """Whether a file without records points to a wrong path: their parent is absent, or their name is elsewhere."""
    around, _, name = path.rpartition(".")
    return around not in paths or any(fold(each.rpartition(".")[2]) == fold(name) for each in paths)


def _wrong_path(path: str, paths: list[str]) -> Unsettled:
    """Proposes elements of the same name, then the outermost that repeat, then the root's children."""
    counts, name = Counter(paths), fold(path.rpartition(".")[2])
    repeated = [each for each, count in counts.items() if count > counts[each.rpartition(".")[0]] > 0]
    choices = (
        [each for each in counts if fold(each.rpartition(".")[2]) == name]
        or sorted(repeated, key=lambda each: (each.count("."), -counts[each]))
        or [each for each in counts if each.count(".") == 1]
        or paths
    )[:5]
    cause = f"the XML has no element at {path}" if path else "XML needs the path of a record's element"
    cure = " or ".join(f'"records: {each}"' for each in choices)
    notice = notices.no_such_element(path, choices) if path else notices.several_parts("element", choices)
    return Unsettled(f"{cause}. Set {cure} under extract.", "records", choices, notice)
