"""What a hub's admin hands to another hospital: the hub's address and certificate, and a secret."""

import base64
import zlib
from typing import Annotated

from pydantic import AfterValidator, BaseModel, HttpUrl

from app.core import tls
from app.core.errors import InvalidInput

PREFIX = "pfi_"


def is_loopback(url: str) -> bool:
    return tls.is_loopback(HttpUrl(url).host or "")


def _private_in_transit(url: HttpUrl) -> HttpUrl:
    if url.scheme != "https" and not is_loopback(str(url)):
        raise ValueError("a hub on another machine needs an https:// address")
    if url.query or url.fragment:
        raise ValueError("give the hub's address alone, as in https://hub.example.org")
    return url


HubUrl = Annotated[HttpUrl, AfterValidator(_private_in_transit)]


class InvitationText(BaseModel):
    url: HubUrl
    secret: str
    certificate: Annotated[str, AfterValidator(tls.certificates_in)] | None = None
    """The one that the hub signed itself, as PEM."""

    def encode(self) -> str:
        # Compression shortens it, and its checksum catches a mistyped letter.
        packed = zlib.compress(self.model_dump_json().encode())
        return PREFIX + base64.urlsafe_b64encode(packed).decode().rstrip("=")

    @classmethod
    def decode(cls, text: str) -> "InvitationText":
        # Mail programs wrap long lines, and people copy the quotation marks too.
        payload = "".join(text.split()).strip("\"'<>`.").removeprefix(PREFIX)
        try:
            return cls.model_validate_json(
                zlib.decompress(base64.urlsafe_b64decode(payload + "=="))
            )
        except (ValueError, zlib.error):
            detail = f"This is not a whole invitation. Copy all of it, from {PREFIX} on."
            raise InvalidInput("invalid_invitation", detail) from None
