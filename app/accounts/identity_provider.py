"""The conversation with an OpenID Connect provider: the code flow, with PKCE.

The provider's metadata and keys are fetched anew for each sign-on, so that it can rotate them at
any time. The calls are asynchronous, so that a provider that hangs holds up no thread.
"""

import asyncio
import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2
import socksio
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration
from authlib.integrations.base_client.async_app import AsyncOAuth2Mixin
from authlib.integrations.base_client.async_openid import AsyncOpenIDMixin
from authlib.integrations.httpx_client import AsyncOAuth2Client
from joserfc.errors import JoseError

from app.core import proxies, tls
from app.core.database import Json
from app.core.errors import Forbidden, PeerFailure
from app.core.fields import displayable
from app.core.settings import Settings

PATIENCE_SECONDS = 10


@dataclass(frozen=True)
class Attempt:
    """One browser's sign-on. Its one-time values come from a secret in that browser's cookie."""

    secret: str
    callback: str

    def derived(self, purpose: str) -> str:
        return hmac.new(self.secret.encode(), purpose.encode(), "sha256").hexdigest()

    @property
    def state(self) -> str:
        return self.derived("state")[:32]


class _Client(AsyncOAuth2Mixin, AsyncOpenIDMixin, BaseApp):
    client_cls = AsyncOAuth2Client


async def authorization_url(settings: Settings, attempt: Attempt, must_log_in: bool) -> str:
    async with _talking(settings) as client:
        request = await client.create_authorization_url(
            attempt.callback,
            state=attempt.state,
            nonce=attempt.derived("nonce"),
            code_verifier=attempt.derived("verifier"),
            **{"prompt": "login"} if must_log_in else {},
        )
    return str(request["url"])


async def claims_for(settings: Settings, attempt: Attempt, code: str) -> Json:
    """Those of the checked ID token. Some providers give the groups only as user info."""
    async with _talking(settings) as client:
        methods = client.server_metadata.get("token_endpoint_auth_methods_supported")
        if settings.oidc_client_secret and methods and "client_secret_basic" not in methods:
            client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
        token = await client.fetch_access_token(
            attempt.callback, code=code, code_verifier=attempt.derived("verifier")
        )
        claims = token["userinfo"] = await client.parse_id_token(token, attempt.derived("nonce"))
        if claims is None:
            raise refusal("It sent no ID token")
        named = {settings.oidc_groups_claim, settings.oidc_groups_claim.partition(".")[0]}
        if named.isdisjoint(claims) and "userinfo_endpoint" in client.server_metadata:
            return {**await client.userinfo(token=token), **claims}
    return dict(claims)


async def check(settings: Settings) -> None:
    """Raises unless the provider publishes its metadata and keys."""
    async with _talking(settings) as client:
        await client.fetch_jwk_set()


def refusal(cause: object) -> Forbidden:
    words = displayable(str(cause), 300).rstrip(". :")
    return Forbidden("sign_on_refused", f"The sign-on at the identity provider failed: {words}.")


@asynccontextmanager
async def _talking(settings: Settings) -> AsyncIterator[_Client]:
    issuer, secret = str(settings.oidc_issuer), settings.oidc_client_secret
    client = _Client(
        FrameworkIntegration("provider"),
        client_id=settings.oidc_client_id,
        client_secret=secret and secret.get_secret_value(),
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": settings.oidc_scopes,
            "code_challenge_method": "S256",
            "verify": tls.client_context(None),
            "proxy": proxies.proxy_for(issuer),
            "trust_env": False,
            "timeout": None,
        },
    )
    try:
        async with asyncio.timeout(PATIENCE_SECONDS):
            await client.load_server_metadata()
            yield client
    except (AuthlibBaseError, JoseError) as error:
        if error.error in ("invalid_client", "unauthorized_client"):
            raise _failure(issuer, "refused the node's client id, secret or grant type") from None
        raise refusal(error) from None
    except TimeoutError:
        raise _failure(issuer, f"did not answer within {PATIENCE_SECONDS} seconds") from None
    except httpx2.HTTPStatusError as error:
        raise _failure(issuer, f"answered HTTP {error.response.status_code}") from None
    except (httpx2.HTTPError, socksio.ProtocolError) as error:
        raise _failure(issuer, f"cannot be reached: {error or type(error).__name__}") from None
    except (ValueError, LookupError, RuntimeError):
        raise _failure(issuer, "did not answer as OpenID Connect requires") from None


def _failure(issuer: str, what: str) -> PeerFailure:
    return PeerFailure("provider_unreachable", f"The identity provider at {issuer} {what}.")
