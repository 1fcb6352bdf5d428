from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from app.accounts.roles import Role
from app.core.fields import Input, Name

PersonsRole = Literal[Role.RADIOLOGIST, Role.ADMIN]
TypedPassword = Annotated[str, Field(max_length=256)]
Password = Annotated[TypedPassword, Field(min_length=12, examples=["a long phrase of your own"])]


class SignIn(Input):
    name: Name
    password: TypedPassword


class FirstAdmin(Input):
    code: str
    name: Name
    password: Password


class PasswordChange(Input):
    current_password: TypedPassword
    new_password: Password


class NewUser(Input):
    name: Name = Field(examples=["night-shift"])
    role: PersonsRole
    password: Password


class UserChange(Input):
    role: PersonsRole | None = None
    disabled: bool | None = None
    password: Password | None = None


class UserOut(BaseModel, from_attributes=True):
    id: int
    name: str
    role: Role
    disabled: bool
    created_at: datetime
    signed_in_at: datetime | None
    issuer: str | None = Field(description="The identity provider. Null for a local account.")
    display_name: str | None = Field(description="As the provider last gave it.")


class NewToken(Input):
    name: Name = Field(examples=["pacs"])
    role: Role
    days: int | None = Field(default=None, ge=1, le=3650, description="Until it expires, if ever.")


class TokenOut(BaseModel, from_attributes=True):
    id: int
    name: str
    role: Role
    created_at: datetime
    revoked_at: datetime | None
    expires_at: datetime | None
    last_used_at: datetime | None = Field(description="To the minute.")
    created_by: str
    actor: str = Field(description="As labels and the audit log name it.")


class IssuedToken(BaseModel):
    id: int
    token: str = Field(description="Shown this once; the node keeps only its hash.")
    expires_at: datetime | None
