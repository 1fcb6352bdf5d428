"""A site's three steps in a masked round. `ml.federated.masking` explains the protocol."""

from app.core.database import Json
from app.core.errors import Conflict
from app.core.lock import take_lock
from app.core.node import Node
from app.jobs.running import Declined
from app.protocol.orders import MaskOrder, ReleaseOrder, TrainingOrder
from app.protocol.updates import MaskedClaim, Offer, Release, grid_of
from app.site import keyring, objections
from app.site.client import HubClient
from app.site.tables import Consent, MaskedBase, Membership
from app.site.workspace import Outcome, Workspace
from ml.federated.masking import Member
from ml.progress import Progress


def offer_of(node: Node, order: TrainingOrder, outcome: Outcome) -> Offer:
    with node.transaction() as session:
        private = Membership.of(session).signing_key
    exchange_key, claim = _member(outcome).exchange_key.hex(), outcome.claim.model_dump()
    return Offer.signed(private, order.terms, norm=outcome.norm, exchange_key=exchange_key, **claim)


def give_up_masking(node: Node, workspace: Workspace) -> None:
    """Before an update is sent readable. A hub that had its sum too could subtract it from that."""
    with node.transaction() as session:
        take_lock(session)
        if (outcome := workspace.outcome()).released:
            raise Declined("Its update is part of a masked sum already.")
        outcome.model_copy(update={"sent_readable": True}).write(workspace.outcome_file)


def upload(node: Node, details: Json, progress: Progress) -> None:
    order = MaskOrder.model_validate(details)
    workspace, place = _place_in_group(node, order)
    group = order.group
    with node.transaction() as session:
        take_lock(session)  # A job that was cancelled may still be running beside this one.
        outcome = workspace.outcome()
        if outcome.context != group.context.hex():
            if outcome.released or outcome.sent_readable or order.attempt <= outcome.attempt:
                raise Declined("It has masked this update for another group already.")
            outcome.attempt, outcome.context = order.attempt, group.context.hex()
            outcome.write(workspace.outcome_file)
        session.merge(MaskedBase(digest=order.training.weights))

    member, grid = _member(outcome), grid_of(order.training.recipe, order.offers)
    integers, error = grid.integers(place, workspace.exact())
    content = grid.pack(member.masked(group, integers))
    workspace.carry(content, error)
    progress(1)
    objections.check_before_sending(node, order)
    claim = MaskedClaim(attempt=order.attempt, commitment=member.commitment(group))
    body = b"".join([*member.sealed_shares(group), content])
    HubClient.of(node).deliver_masked(order.round_number, claim, body)


def release(node: Node, details: Json, progress: Progress) -> None:
    order = ReleaseOrder.model_validate(details)
    group, is_whole = order.group, len(order.sealed) == len(order.offers)
    with node.transaction() as session:
        take_lock(session)
        file = Outcome.file_for(node, group.context.hex())
        if not file or (outcome := Outcome.read(file)).sent_readable or not is_whole:
            raise Declined("That is not the latest group that it has masked its update for.")
        outcome.model_copy(update={"released": True}).write(file)
    opened = _member(outcome).opened_shares(group, [bytes.fromhex(e) for e in order.sealed])
    shares = [None if each is None else f"{each:064x}" for each in opened]
    progress(1)
    objections.check_before_sending(node, order)
    HubClient.of(node).release_shares(
        order.round_number, Release(attempt=order.attempt, shares=shares)
    )


def _place_in_group(node: Node, order: MaskOrder) -> tuple[Workspace, int]:
    """Raises unless the group is this site and other members, which were all told the same."""
    workspace = Workspace.as_it_stands(node, order.training)
    if not workspace.is_finished:
        raise Conflict(
            "images_changed", "Its images or its batch size changed after it had trained."
        )
    with node.transaction() as session:
        trusted = keyring.trusted(session, Consent.of(session).require_confirmed)
    signers = {offer.signing_key for offer in order.offers}
    distinct = (
        len(signers) == len({offer.exchange_key for offer in order.offers}) == len(order.offers)
    )
    signed = all(offer.is_signed(order.training.terms) for offer in order.offers)
    own = offer_of(node, order.training, workspace.outcome())
    if not (distinct and signed and signers <= trusted and own in order.offers):
        raise Declined("The group's keys are not those that the members signed for this round.")
    return workspace, order.offers.index(own)


def _member(outcome: Outcome) -> Member:
    return Member(bytes.fromhex(outcome.masking_seed))
