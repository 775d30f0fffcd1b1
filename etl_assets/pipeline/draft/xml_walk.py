"""Goes through all the elements of an XML sample, for which the reader would need to know the records."""

from collections.abc import Iterator
from xml.parsers import expat

from etl_assets.formats.text import utf8_blocks
from etl_assets.pipeline.draft.sample import Sample

_LONGEST_TEXT = 1_000


def within(path: str, outer: str) -> bool:
    return f"{path}.".startswith(f"{outer}.")


def walk(sample: Sample) -> Iterator[tuple[str, str | None]]:
    """The path of each element with None where it starts, and of each attribute and element with its text.

    The reader must have accepted the sample, which shows that it is well formed and declares no entities.
    """
    from etl_assets.formats.xml_files import with_encoding  # Only an XML sample loads lxml.

    found: list[tuple[str, str | None]] = []
    paths, texts = list[str](), list[str]()

    def start(name: str, attributes: dict[str, str]) -> None:
        paths.append(".".join([*paths[-1:], name.rpartition(":")[2]]))
        texts.append("")
        found.append((paths[-1], None))
        found.extend((f"{paths[-1]}.@{key.rpartition(':')[2]}", value) for key, value in attributes.items())

    def add_text(text: str) -> None:
        texts[-1] = (texts[-1] + text.strip())[:_LONGEST_TEXT]

    parser = expat.ParserCreate("utf-8")
    parser.StartElementHandler, parser.CharacterDataHandler = start, add_text
    parser.EndElementHandler = lambda _: found.append((paths.pop(), texts.pop()))
    with sample.opened() as content:
        content.reading = with_encoding(content)
        for block in utf8_blocks(content):
            parser.Parse(block)
            yield from found
            found.clear()
        parser.Parse(b"", True)
        yield from found
