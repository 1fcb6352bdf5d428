import itertools
import math
import random

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from ml.federated import masking, secret_sharing
from ml.federated.grid import Grid, length_of, stated_norm
from ml.federated.masking import Group, Member
from ml.network.layout import SHAPES, trained_names

LAST_LAYER = trained_names(4)


def group_of(count, seed):
    chance = random.Random(seed)
    members = [Member(chance.randbytes(32)) for _ in range(count)]
    return members, Group([each.exchange_key for each in members], b"a round")


def unmask(grid, members, group, terms, holders):
    uploads = [grid.pack(m.masked(group, term)) for m, term in zip(members, terms, strict=True)]
    sealed = [each.sealed_shares(group) for each in members]
    released = {at: members[at].opened_shares(group, [row[at] for row in sealed]) for at in holders}
    secrets = masking.recover_secrets(released, [each.commitment(group) for each in members])
    return secrets and masking.unmasked_sum(map(grid.unpack, uploads), secrets)


@settings(max_examples=8)
@given(st.integers(3, 40), st.integers(0, 2**32))
@example(3, 0)
@example(18, 0)
@example(19, 0)
@example(100, 0)
def test_the_unmasked_sum_is_exactly_that_of_the_sites_integers(count, seed):
    grid, chance = Grid(LAST_LAYER, [100] * count, [1.0] * count), np.random.default_rng(seed)
    signed = chance.integers(-grid.levels, grid.levels + 1, (count, grid.length))
    signed[:, :2] = -grid.levels, grid.levels  # Where it would overflow.
    terms = signed.astype(np.uint8 if grid.bits <= 8 else np.uint16)
    holders = chance.choice(count, 3, replace=False).tolist()

    total = unmask(grid, *group_of(count, seed), terms, holders)

    assert grid.signed(total).tolist() == signed.sum(axis=0).tolist()


def test_two_sites_shares_unmask_nothing():
    grid = Grid(LAST_LAYER, [100] * 4, [1.0] * 4)
    assert unmask(grid, *group_of(4, 0), np.zeros((4, grid.length), np.uint8), [0, 1]) is None


@pytest.mark.parametrize("sites", [4, 25])
def test_a_wrong_share_is_passed_over(sites):
    members, group = group_of(sites, 0)
    sealed = [each.sealed_shares(group) for each in members]
    released = {
        at: m.opened_shares(group, [row[at] for row in sealed]) for at, m in enumerate(members)
    }
    commitments = [each.commitment(group) for each in members]
    right = masking.recover_secrets(released, commitments)
    released[0] = [*range(1, sites), None]
    assert masking.recover_secrets(released, commitments) == right is not None


@given(st.lists(st.integers(0, secret_sharing.PRIME - 1), min_size=3, max_size=3))
def test_any_three_shares_give_the_secret(polynomial):
    for holders in itertools.combinations((0, 1, 7, 99), 3):
        shares = {holder: secret_sharing.share(polynomial, holder) for holder in holders}
        assert secret_sharing.secret_of(shares) == polynomial[0]


@pytest.mark.parametrize(("sites", "bits"), [(3, 6), (15, 8), (18, 8), (100, 11)])
def test_an_upload_takes_the_fewest_bits(sites, bits):
    grid = Grid(trained_names(0), [100] * sites, [1.0] * sites)
    count = sum(map(math.prod, SHAPES.values()))
    assert grid.packed_bytes / count == pytest.approx(bits / 8, rel=1e-3)


@pytest.mark.parametrize("admits_it", [True, False])
def test_a_site_that_is_100_times_too_long_is_bounded_even_if_it_hides_that(admits_it):
    draw = np.random.default_rng(0).standard_normal
    deltas = [{name: draw(SHAPES[name], np.float32) for name in LAST_LAYER} for _ in "ABCDE"]
    norms = [stated_norm(each) for each in deltas]
    usual = length_of([*deltas[0].values()])
    deltas[0] = {name: 100 * tensor for name, tensor in deltas[0].items()}
    norms[0] *= 100 if admits_it else 1
    grid = Grid(LAST_LAYER, [200] * 5, norms)

    mean = grid.mean(sum(grid.integers(site, delta)[0] for site, delta in enumerate(deltas)))

    assert length_of([*mean.values()]) < usual
    assert grid.mean(np.random.default_rng(0).integers(0, 256, grid.length, np.uint8)) is None
