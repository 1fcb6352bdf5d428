"""What an operator sets, each as a PNEUMOFED_ environment variable."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    FilePath,
    IPvAnyNetwork,
    SecretStr,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from app.core.fields import AeTitle
from ml.evaluation.criteria import Metric

_PRIVATE_IN_TRANSIT = re.compile(r"https://|http://(localhost|127\.0\.0\.1)(:\d+)?(/|$)")


def _comma_separated(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _group_names(value: object) -> object:
    """They may hold spaces. An LDAP name, such as `CN=Radiology,OU=Groups`, holds commas too."""
    if not isinstance(value, str):
        return value
    return [
        name.strip() for name in re.split(";" if "=" in value else "[;,]", value) if name.strip()
    ]


Groups = Annotated[list[str], NoDecode, BeforeValidator(_group_names)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="PNEUMOFED_", env_ignore_empty=True)

    home: Path = Path("~/.pneumofed")
    database_url: str | None = None
    broker_url: str | None = None
    api_url: str | None = None
    shipped_model: bool = True
    scope_check: bool = True
    log_level: Annotated[Literal["debug", "info", "warning"], BeforeValidator(str.lower)] = "info"

    tls_certificate: FilePath | None = None
    tls_key: FilePath | None = None
    proxy: Annotated[list[IPvAnyNetwork], NoDecode, BeforeValidator(_comma_separated)] = []

    oidc_issuer: str | None = None
    oidc_client_id: str | None = None
    oidc_client_secret: SecretStr | None = None
    oidc_scopes: str = Field(default="openid profile email", pattern=r"\bopenid\b")
    oidc_groups_claim: str = "groups"
    oidc_admin_groups: Groups = []
    oidc_radiologist_groups: Groups = []

    retention_days: int | None = Field(default=None, ge=1, le=36500)

    ae_title: AeTitle = "PNEUMOFED"
    quiet_seconds: float = Field(default=5, ge=0, le=600)

    poll_seconds: float = Field(default=1, gt=0, le=10)
    join_seconds: float = Field(default=60, ge=0)
    absence_seconds: float = Field(default=120, gt=0)
    bound_updates: bool = True
    gate_metric: Annotated[Metric, BeforeValidator(str.lower)] = Metric.AUC
    gate_margin: float = Field(default=0, ge=0, le=1)
    gate_quorum: float = Field(default=0.5, gt=0, le=1)

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().resolve()

    @model_validator(mode="after")
    def _sign_on_is_complete(self) -> Self:
        parts = {
            "ISSUER": self.oidc_issuer,
            "CLIENT_ID": self.oidc_client_id,
            "ADMIN_GROUPS or PNEUMOFED_OIDC_RADIOLOGIST_GROUPS": (
                self.oidc_admin_groups or self.oidc_radiologist_groups
            ),
        }
        if any(parts.values()) and (missing := [name for name in parts if not parts[name]]):
            raise ValueError(f"single sign-on also needs PNEUMOFED_OIDC_{missing[0]}")
        if self.oidc_issuer and not _PRIVATE_IN_TRANSIT.match(self.oidc_issuer):
            raise ValueError("PNEUMOFED_OIDC_ISSUER must be an https:// address")
        return self

    def private_folder(self, name: str) -> Path:
        """A folder in the home, for a command that opens no node there."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (self.home / name).mkdir(exist_ok=True)
        return self.home / name
