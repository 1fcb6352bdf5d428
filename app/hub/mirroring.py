"""What a member needs to bring its copy of the rounds up to date.

A whole report names every site, so it is sent only when its round has entered another phase.
In between, each check-in hears of its own work and of a few other sites', in turn.
"""

from sqlalchemy.orm import Session

from app.hub import history
from app.hub.tables import HubState, Round, Site
from app.protocol.messages import Bookmark, RoundNews

ROUNDS_AT_ONCE = 50
SITES_AT_ONCE = 8


def news(
    session: Session, state: HubState, open_round: Round | None, site: Site, had: Bookmark
) -> RoundNews:
    if had.renamings != state.renamings:
        had = Bookmark()
    ended = Round.number.between(had.ended_through + 1, had.ended_through + ROUNDS_AT_ONCE)
    reports = history.reports(session, ended & Round.ended_at.is_not(None))
    bookmark = Bookmark(
        renamings=state.renamings,
        ended_through=reports[-1].number if reports else had.ended_through,
        phase=open_round and open_round.phase,
    )
    if open_round is None:
        return RoundNews(reports=reports, bookmark=bookmark)
    if open_round.phase != had.phase:
        reports += history.reports(session, Round.number == open_round.number)
        return RoundNews(reports=reports, bookmark=bookmark)
    coming = history.sites_at_work(session, open_round, had.last_site, SITES_AT_ONCE + 1)
    told = coming[:SITES_AT_ONCE]
    bookmark.last_site = told[-1] if told != coming else 0
    progress = history.progress(session, open_round, [*told, site.id])
    return RoundNews(reports=reports, progress=progress, bookmark=bookmark)
