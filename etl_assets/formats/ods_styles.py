"""The styles of an .ods file: its number formats in Excel's spelling, and which sheets are hidden."""

from xml.etree.ElementTree import Element

from etl_assets.formats.number_formats import NumberFormat

OFFICE, TABLE, TEXT, _STYLE, _NUMBER = (
    f"{{urn:oasis:names:tc:opendocument:xmlns:{name}:1.0}}"
    for name in ("office", "table", "text", "style", "datastyle")
)
_MOST_DIGITS = 100


class Styles:
    def __init__(self) -> None:
        self.hidden: set[str] = set()
        """The styles of sheets that are not shown."""
        self._cells: dict[str, Element] = {}
        self._numbers: dict[str, Element] = {}

    def add(self, styles: Element) -> None:
        for style in styles.findall(f"*[@{_STYLE}name]"):
            name = style.attrib[f"{_STYLE}name"]
            if style.tag.startswith(_NUMBER):
                self._numbers[name] = style
            elif style.get(f"{_STYLE}family") == "table-cell":
                self._cells[name] = style
            elif any(each.get(f"{TABLE}display") == "false" for each in style):
                self.hidden.add(name)

    def number_format(self, cell_style: str | None) -> NumberFormat | None:
        """That of the style, or else of the nearest one that it inherits from."""
        if (style := self._cells.get(cell_style or "")) is None:
            return None
        if (own := self._numbers.get(style.get(f"{_STYLE}data-style-name", ""))) is None:
            return self.number_format(style.get(f"{_STYLE}parent-style-name"))
        sections = [
            f"[{each.get(f'{_STYLE}condition', '').removeprefix('value()').replace('!=', '<>')}]"
            + _code(self._numbers[each.attrib[f"{_STYLE}apply-style-name"]])
            for each in own.findall(f"{_STYLE}map")
        ]
        return NumberFormat(";".join([*sections, _code(own)]))


def _code(style: Element) -> str:
    """Only as much of a format as can change a cell's meaning."""
    if style.tag == f"{_NUMBER}percentage-style":
        return "0%"
    if style.get(f"{_NUMBER}truncate-on-overflow") == "false":
        return "[h]"
    if style.tag != f"{_NUMBER}number-style":
        return "General"
    return "".join(
        _digits(part) if part.tag == f"{_NUMBER}number" else _quoted(part) if part.tag == f"{_NUMBER}text" else ""
        for part in style
    )


def _digits(number: Element) -> str:
    def count(element: Element, key: str, default: int = 0) -> int:
        return min(int(element.get(f"{_NUMBER}{key}", default)), _MOST_DIGITS)

    texts = {count(each, "position"): _quoted(each) for each in number}
    zeros, places = count(number, "min-integer-digits"), count(number, "decimal-places")
    width = max(zeros, max(texts, default=0) + 1)
    whole = "".join(("0" if at < zeros else "#") + texts.get(at, "") for at in reversed(range(width)))
    fraction = ("0" * count(number, "min-decimal-places", places)).ljust(places, "#")
    return "#," * (number.get(f"{_NUMBER}grouping") == "true") + whole + ("." + fraction if places else "")


def _quoted(text: Element) -> str:
    return "".join(f"\\{character}" for character in text.text or "")
