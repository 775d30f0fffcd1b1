"""Reads OpenSSH's known_hosts file. paramiko's own reader knows no patterns, no markers and one key of a type."""

import base64
import hmac
import re
from fnmatch import fnmatchcase
from pathlib import Path

_LINE = re.compile(r"^[ \t]*(?:(@\S+)[ \t]+)?([^#@\s]\S*)[ \t]+(\S+)[ \t]+(\S+)", re.MULTILINE)
"""The marker if there is one, the hosts, the key's type and the key."""


class KnownHosts:
    """What the file says of one host. Keys are in base64, as the file has them."""

    def __init__(self, path: Path, host: str, port: int) -> None:
        self._path, self._host, self._port = path, host, port
        lines = _LINE.findall(path.read_text("utf-8-sig", "replace")) if path.exists() else []
        self._trusted: dict[str, str] = {}
        self._revoked: set[str] = set()
        # Like ssh, take the lines for the bare name where the port has none of its own.
        for name in [host] if port == 22 else [f"[{host}]:{port}", host]:
            found = [(marker, kind, key) for marker, hosts, kind, key in lines if _names(hosts, name.lower())]
            self._trusted = self._trusted or {key: kind for marker, kind, key in found if not marker}
            self._revoked |= {key for marker, _, key in found if marker == "@revoked"}

    def has_type(self, algorithm: str) -> bool:
        return ("ssh-rsa" if algorithm.startswith("rsa-sha2-") else algorithm) in self._trusted.values()

    def refusal(self, key: str) -> str | None:
        """Why a server that shows this key is not to be trusted, if it is not."""
        if key in self._revoked:
            return f"its host key is revoked in {self._path}. Ask the server's owner for the new one."
        if key in self._trusted:
            return None
        if self._trusted:
            return f"its host key is not the one in {self._path}. Ask the server's owner whether it changed."
        command = f"ssh-keyscan -p {self._port} {self._host} >> {self._path}"
        return f"its host key is not known. Run `{command}`, and check the key with the server's owner."


def _names(hosts: str, name: str) -> bool:
    """Whether a line's hashed name, or its list of patterns, stands for `name`."""
    if hashed := re.fullmatch(r"\|1\|([A-Za-z0-9+/]{27}=)\|(.+)", hosts):
        return base64.b64encode(hmac.digest(base64.b64decode(hashed[1]), name.encode(), "sha1")).decode() == hashed[2]
    patterns = hosts.lower().replace("[", "[[]").split(",")  # A bracket is plain text here.
    matching = [pattern for pattern in patterns if fnmatchcase(name, pattern.removeprefix("!"))]
    return bool(matching) and not any(pattern.startswith("!") for pattern in matching)
