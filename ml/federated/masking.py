"""Secure aggregation, after Bonawitz et al. (CCS 2017): the hub learns a sum, and no term of it.

Each site adds two kinds of mask to its integers. A pairwise mask is shared with one other site,
and cancels only in the sum of the whole group. A self-mask comes off only when three sites release
their shares of its secret, which they do once everyone has delivered.

Unlike in the paper, a pairwise secret is never revealed. If a site drops out before it has
delivered, the others make another attempt, with fresh masks. So the hub has no list of dropouts to
lie about. It could still start again after a sum has been released, but a site releases only its
latest attempt, and then makes no other. Any two sums therefore differ by three sites or more.
"""

import hashlib
import itertools
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from ml.federated import secret_sharing
from ml.federated.secret_sharing import PRIME, SHARE_BYTES

FEWEST_SITES = 3
"""In a group, and to release its sum."""
SEALED_BYTES = SHARE_BYTES + 16
_MOST_TRIES = 200
_NONCE = bytes(12)
"""Each key seals one message."""


@dataclass(frozen=True)
class Group:
    exchange_keys: Sequence[bytes]
    context: bytes
    """A hash of all that its sites must agree on. Masks cancel only between sites that do."""


class Member:
    """One site's part in a round. It all follows from a random seed, so a retry is the same."""

    def __init__(self, seed: bytes) -> None:
        self._seed = seed
        self._key = X25519PrivateKey.from_private_bytes(_derive(seed, b"exchange key"))
        self.exchange_key = self._key.public_key().public_bytes_raw()

    def commitment(self, group: Group) -> str:
        """It shows the hub whether it has put the self-mask's secret together rightly."""
        return _commitment(self._polynomial(group)[0])

    def masked(self, group: Group, integers: np.ndarray) -> np.ndarray:
        """They are unsigned, and wrap around."""
        own = self._place(group)
        total = integers + _self_mask(self._polynomial(group)[0], integers)
        for other in self._others(group):
            mask = keystream(self._pair_key(group, other, b"mask"), integers)
            (np.add if own < other else np.subtract)(total, mask, out=total)
        return np.asarray(total)

    def sealed_shares(self, group: Group) -> list[bytes]:
        """For each site of the group, which alone can open it. Its own is zeros."""
        own, sealed = self._place(group), [bytes(SEALED_BYTES)] * len(group.exchange_keys)
        for other in self._others(group):
            share = secret_sharing.share(self._polynomial(group), other).to_bytes(SHARE_BYTES)
            sealed[other] = self._seal(group, other, sender=own).encrypt(_NONCE, share, None)
        return sealed

    def opened_shares(self, group: Group, sealed: Sequence[bytes]) -> list[int | None]:
        """From those that each site sealed for this one. None for one that cannot be opened."""
        own, shares = self._place(group), list[int | None]([None] * len(sealed))
        shares[own] = secret_sharing.share(self._polynomial(group), own)
        for other in self._others(group):
            with suppress(InvalidTag):
                opened = self._seal(group, other, sender=other).decrypt(_NONCE, sealed[other], None)
                shares[other] = int.from_bytes(opened) % PRIME
        return shares

    def _polynomial(self, group: Group) -> list[int]:
        purposes = (group.context + b"coefficient %d" % power for power in range(FEWEST_SITES))
        return [int.from_bytes(_derive(self._seed, each)) % PRIME for each in purposes]

    def _place(self, group: Group) -> int:
        return group.exchange_keys.index(self.exchange_key)

    def _others(self, group: Group) -> list[int]:
        return [at for at, key in enumerate(group.exchange_keys) if key != self.exchange_key]

    def _seal(self, group: Group, other: int, sender: int) -> ChaCha20Poly1305:
        return ChaCha20Poly1305(self._pair_key(group, other, b"share from %d" % sender))

    def _pair_key(self, group: Group, other: int, purpose: bytes) -> bytes:
        shared = self._key.exchange(X25519PublicKey.from_public_bytes(group.exchange_keys[other]))
        return _derive(shared, group.context + purpose)


def recover_secrets(
    released: Mapping[int, Sequence[int | None]], commitments: Sequence[str]
) -> list[int] | None:
    """Each site's self-mask secret, from the shares by their holders. None if one is lacking."""
    secrets = []
    for site, commitment in enumerate(commitments):
        held = [
            (holder, s) for holder, shares in released.items() if (s := shares[site]) is not None
        ]
        # Neighbours first, since the first combinations all have one holder, who may be wrong.
        neighbours = zip(*(held[start:] for start in range(FEWEST_SITES)), strict=False)
        others = itertools.islice(itertools.combinations(held, FEWEST_SITES), _MOST_TRIES)
        tries = itertools.chain(neighbours, others)
        candidates = (secret_sharing.secret_of(dict(some)) for some in tries)
        secret = next((each for each in candidates if _commitment(each) == commitment), None)
        if secret is None:
            return None
        secrets.append(secret)
    return secrets


def unmasked_sum(masked: Iterable[np.ndarray], secrets: Sequence[int]) -> np.ndarray:
    """One site at a time, so that memory does not grow with their number."""
    total = None
    for integers, secret in zip(masked, secrets, strict=True):
        term = integers - _self_mask(secret, integers)
        total = term if total is None else np.add(total, term, out=total)
    assert total is not None
    return np.asarray(total)


def keystream(key: bytes, like: np.ndarray) -> np.ndarray:
    stream = (
        Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor().update(bytes(like.nbytes))
    )
    return np.frombuffer(stream, like.dtype.newbyteorder("<"))


def _self_mask(secret: int, like: np.ndarray) -> np.ndarray:
    return keystream(_derive(secret.to_bytes(SHARE_BYTES), b"self-mask"), like)


def _commitment(secret: int) -> str:
    return hashlib.sha256(b"commitment" + secret.to_bytes(SHARE_BYTES)).hexdigest()


def _derive(material: bytes, purpose: bytes) -> bytes:
    return HKDF(hashes.SHA256(), 32, salt=None, info=b"pneumofed " + purpose).derive(material)
