"""The OpenPGP layer. Its library is an extra, which only `pgp_process` imports."""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import IO, Annotated

from pydantic import AfterValidator, Field, SecretStr

from etl_assets.core import notices
from etl_assets.core.errors import EtlError, Failed, Held, SetupFault, missing_extra
from etl_assets.core.model import Model, OneOrMore
from etl_assets.core.secrets import remember
from etl_assets.formats.layers import Layer, Packed

_ARMOURED = re.compile(rb"(\xef\xbb\xbf)?\s*-----BEGIN PGP MESSAGE-----")
_ARMOUR_END = b"-----END PGP MESSAGE-----"
_BINARY = re.compile(
    # A marker packet, or a packet with a session key: its tag, its length and its version.
    rb"[\xa8\xca]\x03PGP|([\x84\x8c].|\x85..|\x86....|[\xc1\xc3]([\0-\xbf]|[\xc0-\xdf].|\xff....))[\x03-\x06]",
    re.DOTALL,
)
_UNSIGNED = 'the file has no valid signature by a key in "signed_by". Ask the sender whether it is theirs'
_HELD = {
    "key": (
        'the file is not encrypted to a key in "key" that is still valid. Add the key, or have it sent again.',
        notices.NOT_ENCRYPTED,
    ),
    "signature": (f"{_UNSIGNED}, and whether their key has changed or expired.", notices.NOT_SIGNED),
    "weak": (
        "the file is encrypted in an old way that does not protect it from changes. Have it sent with AES and MDC.",
        notices.NOT_ENCRYPTED,
    ),
    "damaged": ("the encrypted file is cut off or damaged. Have it sent again.", notices.DAMAGED),
}
_SETUP = {
    "no key": "{} holds no OpenPGP key",
    "public": "{} holds a public key, and no secret key",
    "expired": "the key in {} has expired, is revoked or is not for encryption",
    "no passphrase": 'the key in {} is locked, and "passphrase" is missing',
    "wrong passphrase": '"passphrase" is wrong for the key in {}',
}


def _remembered(passphrase: SecretStr) -> SecretStr:
    remember(passphrase.get_secret_value())
    return passphrase


class Decrypt(Model):
    """Names the files of the OpenPGP keys, armoured or binary.

    Paths start from the pipeline's folder. When keys change, add the new one and keep the old: the kept copy of a file
    stays encrypted, and is opened again for a rerun, an undo or a trace.
    """

    key: OneOrMore[Path] = Field(min_length=1)
    """The files with your secret keys, from `gpg --armor --export-secret-keys`."""
    passphrase: OneOrMore[Annotated[SecretStr, AfterValidator(_remembered)]] = ()
    """The passphrases of those keys, if they have any. They are never logged, and a new one makes no batch stale."""
    signed_by: OneOrMore[Path] = Field(default=(), min_length=1)
    """The files with the sender's public keys, from `gpg --armor --export`. A delivery that none of these keys has
    signed is held. Without them, no signature is checked."""

    @classmethod
    def expand(cls, declared: object) -> object:
        return declared if isinstance(declared, dict) else {"key": declared}


class Pgp(Layer):
    """Decrypts and verifies an [OpenPGP](packed-and-encrypted.md#openpgp) file.

    All of the content is written to the scratch folder first, since a signature comes after what it signs. It needs the
    `pgp` extra.

    Example:
        extract:
          source: inbox/*.csv.pgp
          decrypt: {key: keys/ours.asc, signed_by: keys/bank.asc}
    """

    suffixes = (".pgp", ".gpg", ".asc")

    decrypt: Decrypt | None = None
    """The keys with which to decrypt each file and check its signature."""

    @property
    def declared(self) -> bool:
        return self.decrypt is not None

    def wraps(self, packed: Packed) -> bool:
        """A message that is only signed has no sign of its own, apart from the high bit that starts every packet."""
        named = self.declared and packed.name.endswith((".pgp", ".gpg")) and packed.start >= b"\x80"
        return named or bool(_ARMOURED.match(packed.start) or _BINARY.match(packed.start))

    def check(self, inner: Packed) -> None:
        """Plain text is often named .asc too. An empty file is held as such."""
        if not inner.start:
            return
        if self.decrypt and self.decrypt.signed_by and self not in inner.layers:
            raise Held(f"{_UNSIGNED}: it is not even encrypted.", for_sender=notices.NOT_SIGNED)
        if inner.name.endswith((".pgp", ".gpg")):
            raise Held(
                "the file is named as encrypted, but is no OpenPGP message. Have it sent encrypted.",
                for_sender=notices.NOT_ENCRYPTED,
            )

    @contextmanager
    def unpack(self, packed: Packed) -> Iterator[tuple[IO[bytes], str]]:
        if not self.decrypt:
            raise Held('the file is encrypted with OpenPGP. Set "decrypt" under extract.', for_sender=notices.ENCRYPTED)
        with packed.written_by(partial(_decrypt, self.decrypt, packed)) as stream:
            yield stream, ""


def _decrypt(keys: Decrypt, packed: Packed, target: Path) -> None:
    if not find_spec("pysequoia"):
        raise SetupFault(str(missing_extra("pgp")))
    if _ARMOURED.match(packed.start):
        _check_armour(packed.stream)
    request = {
        "keys": [_key_file(packed.root, path) for path in keys.key],
        "signers": [_key_file(packed.root, path) for path in keys.signed_by],
        "passphrases": [each.get_secret_value() for each in keys.passphrase],
    }
    command, pipe = [sys.executable, "-P", str(Path(__file__).with_name("pgp_process.py"))], subprocess.PIPE
    with (
        packed.on_disk() as message,
        target.open("wb") as out,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as run,
    ):
        assert run.stdin and run.stdout and run.stderr  # noqa: PT018
        try:
            with run.stdin:
                run.stdin.write(json.dumps(request | {"message": message.name}).encode())
            out.writelines(packed.within_limit(run.stdout))
        except BaseException:
            run.kill()
            raise
        refusal = run.stderr.read().decode(errors="replace")
    if run.returncode:
        raise _in_words(refusal, run.returncode)


def _check_armour(message: IO[bytes]) -> None:
    """The library stops at the end of the first armoured message, so whatever follows would be lost."""
    lines = iter(partial(message.readline, 2**16), b"")
    end = next((line for line in lines if _ARMOUR_END in line), b"")
    if any(line.strip(b" \t\r\n\0\x1a") for line in chain([end.partition(_ARMOUR_END)[2]], lines)):
        raise Held(
            "more follows the encrypted message, such as a second one. Have each sent as a file of its own.",
            for_sender=notices.NOT_ENCRYPTED,
        )
    message.seek(0)


def _key_file(root: Path, declared: Path) -> str:
    path = root / declared.expanduser()
    if not (path.is_file() and os.access(path, os.R_OK)):
        raise _setup_fault(f"the key file {path} is missing or cannot be read")
    return str(path)


def _in_words(refusal: str, status: int) -> EtlError:
    cause, _, detail = refusal.strip().rpartition("\n")[2].partition(":")
    if cause in _HELD:
        message, notice = _HELD[cause]
        return Held(message, for_sender=notice)
    if cause in _SETUP:
        return _setup_fault(_SETUP[cause].format(detail))
    return Failed(f"Decrypting ended with {cause or f'status {status}'}. Run the batch again.")


def _setup_fault(cause: str) -> SetupFault:
    return SetupFault(f'The set-up is at fault, not the file: {cause}. Check "decrypt", and run the batch again.')
