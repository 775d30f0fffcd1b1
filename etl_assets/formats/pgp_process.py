"""Decrypts one OpenPGP message, as a program of its own.

pysequoia writes without a bound and holds the interpreter's lock meanwhile. From outside, the run can count the bytes
and stop it. The request comes as JSON on standard input, so no passphrase is in a command line. The content goes to
standard output. A refusal goes to standard error, as a word for its cause and a detail.
"""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, TypeVar

from pysequoia import Cert, PyDecryptor, Tsk, decrypt_file
from pysequoia.packet import Packet, PacketPile, Tag

K = TypeVar("K")


def main(message: str, keys: list[str], passphrases: list[str], signers: list[str]) -> None:
    ours = [(path, key) for path in keys for key in _keys_in(path, Tsk.split_bytes)]
    theirs = [key for path in signers for key in _keys_in(path, Cert.split_bytes)]
    store = (lambda _: theirs) if signers else None
    locked: list[tuple[str, str]] = []
    for decryptor in _unlocked(ours, passphrases, locked):
        try:
            decrypt_file(message, "/dev/stdout", decryptor, store)
        except RuntimeError as error:
            # The library has one class of error, so only its words tell the cause.
            if "No key to decrypt" in str(error):
                continue
            if "Signature verification failed" in str(error):
                _refuse("signature")
            _refuse("weak" if "Policy rejected" in str(error) else "damaged")
        return
    _refuse(*(locked[0] if locked else ("key",)))


def _keys_in(path: str, split: Callable[[bytes], list[K]]) -> list[K]:
    try:
        return split(Path(path).read_bytes()) or _refuse("no key", path)
    except RuntimeError:
        _refuse("no key", path)


def _unlocked(
    keys: list[tuple[str, Tsk]], passphrases: list[str], locked: list[tuple[str, str]]
) -> Iterator[PyDecryptor]:
    """One at a time, since unlocking is slow by design. Each that stays locked goes to `locked`, with the cause."""
    for path, key in keys:
        usable = False
        for decryptor in filter(None, (_decryptor(each, passphrases) for each in _by_subkey(key))):
            usable = True
            yield decryptor
        if not usable:
            locked.append((_why_locked(key, passphrases), path))


def _why_locked(key: Tsk, passphrases: list[str]) -> str:
    if not any(packet.tag in (Tag.SecretKey, Tag.SecretSubkey) for packet in PacketPile.from_bytes(bytes(key))):
        return "public"
    try:
        key.decryptor()
    except RuntimeError as error:
        if "No suitable decryption subkey" in str(error):
            return "expired"
    return "wrong passphrase" if passphrases else "no passphrase"


def _by_subkey(key: Tsk) -> list[Tsk]:
    """The key with each of its subkeys alone, newest first. Of several, the library would try just one."""
    groups: list[list[Packet]] = [[]]
    for packet in PacketPile.from_bytes(bytes(key)):
        if packet.tag in (Tag.SecretSubkey, Tag.PublicSubkey):
            groups.append([])
        groups[-1].append(packet)
    primary, *subkeys = groups
    subkeys.sort(key=lambda group: str(group[0].key_created), reverse=True)
    return [Tsk.from_packets(primary + subkey) for subkey in (*subkeys, [])]


def _decryptor(key: Tsk, passphrases: list[str]) -> PyDecryptor | None:
    for passphrase in (None, *passphrases):
        with suppress(RuntimeError):
            return key.decryptor(passphrase)
    return None


def _refuse(cause: str, detail: str = "") -> NoReturn:
    sys.exit(f"{cause}:{detail}")


if __name__ == "__main__":
    main(**json.load(sys.stdin))
