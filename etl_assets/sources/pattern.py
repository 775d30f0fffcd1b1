"""A source's glob: which folder it watches, and which names in it are deliveries."""

import re

_WILDCARD = re.compile(r"(\*\*/|\*\*|\*|\?|\[[^\]/]+\])")
_DEEPEST = 64
"""How many levels of folders ** goes through."""
_AS_REGEX = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
_TEMPORARY = re.compile(
    r"(^|/)([.~]|(thumbs\.db|desktop\.ini)$)|(~|\.(tmp|temp|part|partial|filepart|crdownload|swp))$", re.IGNORECASE
)
_BOOKKEEPING = re.compile(
    r"(^|/)_(success|failure|done|(common_)?metadata|(started|committed)_(vacuum)?\d+)(\.crc)?$"
    r"|(^|/)_(temporary|spark_metadata|delta_log)/|(_\$folder\$|\._copying_|\.csv\.metadata)$",
    re.IGNORECASE,
)
"""What Spark, Hadoop, Athena and their like write beside the data. Any other name with a leading _ may be data."""


class Pattern:
    """A source's glob, split into its fixed folder and the names that it matches below that.

    Letter case does not count, so *.csv takes JAN.CSV. A path that ends in / stands for the files in it.
    """

    def __init__(self, text: str) -> None:
        fixed = _WILDCARD.split(text)[0]
        self.folder = fixed[: fixed.rfind("/") + 1]
        self.glob = text.removeprefix(self.folder) or "*"
        self.single = not _WILDCARD.search(self.glob)
        self.depth = _DEEPEST if "**" in self.glob else self.glob.count("/") + 1
        parts = _WILDCARD.split(self.glob)
        regex = "".join(_as_regex(part) if at % 2 else re.escape(part) for at, part in enumerate(parts))
        self._regex = re.compile(regex, re.IGNORECASE | re.DOTALL)

    @property
    def example(self) -> str:
        """A name that it might match."""
        return _WILDCARD.sub("a", self.glob.replace("**/", ""))

    def matches(self, name: str) -> bool:
        """Whether this path below the folder is a delivery. A hidden, temporary or marker name is not, nor is `..`."""
        passed_over = (_TEMPORARY.search(name) or _BOOKKEEPING.search(name)) and name != self.glob
        if "" in name.split("/") or "\0" in name or passed_over:
            return False
        return self._regex.fullmatch(name) is not None


def _as_regex(wildcard: str) -> str:
    if wildcard in _AS_REGEX:
        return _AS_REGEX[wildcard]
    members = re.sub(r"[\\\[&~|]", r"\\\g<0>", wildcard[1:-1])
    try:
        return re.compile(f"[{re.sub('^!', '^', members)}]").pattern
    except re.error:
        raise ValueError(
            f'in a glob, brackets hold a set of characters, and "{wildcard}" is none. For a plain bracket, write [[].'
        ) from None
