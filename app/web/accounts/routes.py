from fastapi import Request, Response

from app.accounts import sign_in, tokens, users
from app.accounts.schemas import (
    FirstAdmin,
    IssuedToken,
    NewToken,
    NewUser,
    PasswordChange,
    SignIn,
    TokenOut,
    UserChange,
    UserOut,
)
from app.core.fields import Number
from app.web import guards
from app.web.accounts import cookies
from app.web.dependencies import Db, TheCaller, ThisNode
from app.web.routers import api_router

entering = api_router(guards.anyone, prefix="/api", include_in_schema=False)
own_account = api_router(guards.people, prefix="/api", include_in_schema=False)
managing = api_router(guards.admins, prefix="/api", tags=["Access"])


@entering.post("/setup", status_code=204)
def create_first_admin(
    admin: FirstAdmin, request: Request, response: Response, session: Db
) -> None:
    cookies.start_session(request, response, session, users.create_first_admin(session, admin))


@entering.post("/session", status_code=204)
def start_session(
    form: SignIn, request: Request, response: Response, session: Db, node: ThisNode
) -> None:
    user = sign_in.check_password(node, form.name, form.password, cookies.address_of(request))
    cookies.start_session(request, response, session, user)


@own_account.delete("/session", status_code=204)
def end_session(request: Request, response: Response, session: Db) -> None:
    sign_in.end_session(session, guards.session_secret(request))
    cookies.end_session(request, response)


@own_account.put("/password", status_code=204)
def change_own_password(
    form: PasswordChange,
    caller: TheCaller,
    request: Request,
    response: Response,
    session: Db,
    node: ThisNode,
) -> None:
    user = sign_in.check_password(
        node, caller.name, form.current_password, cookies.address_of(request)
    )
    users.change(session, user.id, UserChange(password=form.new_password))
    cookies.start_session(request, response, session, user)


@managing.get("/users")
def list_users(session: Db) -> list[UserOut]:
    return [UserOut.model_validate(user) for user in users.everyone(session)]


@managing.post("/users", status_code=201)
def create_user(new: NewUser, session: Db) -> UserOut:
    return UserOut.model_validate(users.create(session, new))


@managing.patch("/users/{user_id}")
def change_user(user_id: Number, changes: UserChange, session: Db) -> UserOut:
    """Disabling a user or changing their password signs them out everywhere. Disabling also
    revokes the tokens that they made, and a new password lifts a lock-out."""
    return UserOut.model_validate(users.change(session, user_id, changes))


@managing.get("/tokens")
def list_tokens(session: Db) -> list[TokenOut]:
    return [TokenOut.model_validate(token) for token in tokens.newest_first(session)]


@managing.post("/tokens", status_code=201)
def issue_token(new: NewToken, session: Db, caller: TheCaller) -> IssuedToken:
    """It is revoked when its maker's account is disabled."""
    return tokens.issue(session, new, caller)


@managing.delete("/tokens/{token_id}", status_code=204)
def revoke_token(token_id: Number, session: Db) -> None:
    tokens.revoke(session, token_id)
