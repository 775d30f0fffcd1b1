"""Reads what a form sends, up to a limit."""

import email
import email.policy
from dataclasses import dataclass, field
from urllib.parse import parse_qsl

from starlette.exceptions import HTTPException
from starlette.requests import Request

LARGEST_UPLOAD = 20 * 2**20
LONGEST_TEXT = 1_000


@dataclass(frozen=True)
class Form:
    fields: dict[str, str] = field(default_factory=dict)
    sheet: bytes = b""

    def text(self, name: str) -> str:
        text = self.fields.get(name, "").strip()
        if not 0 < len(text) <= LONGEST_TEXT:
            raise HTTPException(400, f"Give a {name}, of at most {LONGEST_TEXT:,} characters. Nothing was done.")
        return text

    @property
    def etag(self) -> str | None:
        """Of the batch as the page showed it."""
        return self.fields.get("etag")


async def body_of(request: Request) -> bytes:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > LARGEST_UPLOAD:
            limit = f"{LARGEST_UPLOAD // 2**20} MiB"
            raise HTTPException(413, f'The upload is past the limit of {limit}. Split the sheet, or use "etl amend".')
    return bytes(body)


def parse(content_type: str, body: bytes) -> Form:
    if not content_type.startswith("multipart/form-data"):
        return Form(dict(parse_qsl(body.decode(errors="replace"), keep_blank_values=True)))
    head = f"Content-Type: {content_type}\r\n\r\n".encode("latin-1")
    parts = {
        str(part.get_param("name", header="content-disposition")): content
        for part in email.message_from_bytes(head + body, policy=email.policy.HTTP).iter_parts()
        if isinstance(content := part.get_payload(decode=True), bytes)
    }
    sheet = parts.pop("sheet", b"")
    return Form({name: content.decode(errors="replace") for name, content in parts.items()}, sheet)
