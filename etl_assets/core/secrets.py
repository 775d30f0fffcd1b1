"""Keeps passwords and tokens out of everything that is shown or stored."""

import re
from urllib.parse import quote, unquote

MASK = "***"
SECRET_NAME = re.compile(
    r"pass(?!port|eng)|pwd|secret|token|credential|(key|sig|signature|auth|authorization)(?![a-z])", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"(://[^/:@\s]*:)(\S*)(?=@)")
_PARAMETER = re.compile(r"([?&]([\w.-]+)=)([^&\s\"'{][^&\s\"']*)")
_SHORTEST = 6  # Masking a shorter value everywhere would garble messages, and reveal it by the gaps.
_known: set[str] = set()


def is_secret_header(name: str) -> bool:
    """Whether an HTTP header holds a credential, such as a token or a session's cookie."""
    return bool(SECRET_NAME.search(name)) or name.lower() == "cookie"


def remember(secret: str) -> None:
    """From now on, `redact` masks this value wherever it stands."""
    _known.update(form for form in (secret, quote(secret, safe=""), unquote(secret)) if len(form) >= _SHORTEST)


def mask_urls(text: str) -> str:
    """Mask the passwords and secret-looking query values of URLs. The result depends on the text alone."""
    text = _URL_PASSWORD.sub(rf"\1{MASK}", text)
    return _PARAMETER.sub(lambda found: found[1] + MASK if SECRET_NAME.search(found[2]) else found[0], text)


def redact(text: str) -> str:
    """Mask every remembered secret in the text, and the secrets in its URLs."""
    for secret in sorted(_known, key=len, reverse=True):
        text = text.replace(secret, MASK)
    return mask_urls(text)
