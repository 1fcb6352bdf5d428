"""What a site says of its update, and what it sends in a masked round besides the bytes."""

from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import BaseModel, Field

from app.core.fields import Digest, Input, Number
from app.protocol import signing
from app.protocol.recipe import Recipe
from ml.federated.bounds import Share
from ml.federated.grid import Grid
from ml.network.layout import trained_names
from ml.patients import MIN_PATIENTS

MAX_IMAGES = 10_000_000
MAX_MASKED_BYTES = 24_000_000
"""Enough for the 16 bits a weight that 4,000 sites would need."""


class UpdateClaim(Input):
    base: Digest = Field(description="The weights that it was trained from.")
    examples: int = Field(ge=MIN_PATIENTS, le=MAX_IMAGES)
    loss: float | None = Field(default=None, ge=0, le=1e9, description="None if private.")


class Offer(UpdateClaim):
    """A site has an update to mask. The hub passes this on to the others, which check it."""

    norm: float = Field(ge=0, le=1e12, description="The update's length, rounded up.")
    exchange_key: Digest = Field(description="X25519, for this round only.")
    signing_key: Digest
    signature: str = Field(pattern="^[0-9a-f]{128}$")

    @classmethod
    def signed(cls, private_key: str, terms: str, **said: Any) -> "Offer":
        unsigned = cls(**said, signing_key=signing.public_key(private_key), signature="0" * 128)
        signature = signing.sign(private_key, unsigned.statement(terms))
        return unsigned.model_copy(update={"signature": signature})

    def statement(self, terms: str) -> bytes:
        return signing.digest("offer", terms, self.model_dump(exclude={"signature"}))

    def is_signed(self, terms: str) -> bool:
        return signing.is_signed(self.signing_key, self.statement(terms), self.signature)


class MaskedClaim(Input):
    attempt: Number
    commitment: Digest = Field(description="To the secret of the site's self-mask.")


class MaskedUpdate(MaskedClaim):
    content: Digest
    sealed: list[str]
    """A share of that secret for each site of the group, in hexadecimal."""


class Release(Input):
    attempt: Number
    shares: list[Annotated[Digest, Field(description="In hexadecimal.")] | None] = Field(
        description="Of each site's self-mask secret, in the group's order."
    )


class DeliveredUpdate(BaseModel):
    examples: int
    loss: float | None
    delta: Digest | None = None
    """Of a masked update, set once the whole group has delivered."""
    norm: float = 0
    offer: Offer | None = None
    share: Share | None = None
    """Set once the round has all its updates."""


def grid_of(recipe: Recipe, group: Sequence[Offer | DeliveredUpdate]) -> Grid:
    names = trained_names(recipe.stages_left_alone)
    return Grid(names, [each.examples for each in group], [each.norm for each in group])
