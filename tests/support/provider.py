"""Glewlwyd, a real OpenID Connect provider, on loopback."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from joserfc.jwk import ECKey

from benchmarks.rig.processes import listens
from tests.support.services import Server

SCHEMA = Path("/usr/share/dbconfig-common/data/glewlwyd/install/sqlite3")
CALLBACK = "http://testserver/sign-on/callback"
_MODULES = {"user": "user", "client": "client", "user_auth_scheme": "scheme", "plugin": "plugin"}
_CLAIMS = ("groups", "preferred_username")
_SECRET = "a-secret"


class Provider(Server):
    def __enter__(self):
        super().__enter__()
        self._admin = self._logged_in("admin", "password")
        self._admin.post("/mod/plugin/", json=self._plugin()).raise_for_status()
        self._admin.post("/client/", json=self._client(CALLBACK)).raise_for_status()
        return self

    def allow(self, callback):
        self._admin.put("/client/pneumofed", json=self._client(callback)).raise_for_status()

    def rotate_key(self):
        self._admin.put("/mod/plugin/oidc", json=self._plugin()).raise_for_status()
        self._admin.put("/mod/plugin/oidc/reset").raise_for_status()

    def set_user(self, login, **claims):
        user = {"username": login, "scope": ["openid"], "groups": [], **claims}
        if self._admin.put(f"/user/{login}", json=user).status_code == 404:
            self._admin.post("/user/", json=user | {"password": _SECRET}).raise_for_status()

    def authorize(self, url, login):
        """Logs in and consents. Returns the address that the browser is sent back to."""
        with closing(self._logged_in(login, _SECRET)) as person:
            person.put("/auth/grant/pneumofed", json={"scope": "openid"}).raise_for_status()
            return person.get(f"{url}&g_continue").headers["Location"]

    @contextmanager
    def hung(self):
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _logged_in(self, login, password):
        client = httpx.Client(base_url=f"{self.url}/api", verify=False)
        client.post("/auth/", json={"username": login, "password": password}).raise_for_status()
        return client

    def _client(self, callback):
        return {
            "client_id": "pneumofed",
            "confidential": True,
            "password": _SECRET,
            "redirect_uri": [CALLBACK, callback],
            "authorization_type": ["code"],
            "token_endpoint_auth_method": ["client_secret_basic"],
        }

    def _plugin(self):
        key = ECKey.generate_key(auto_kid=True).as_dict(private=True, alg="ES256")
        parameters = {
            "iss": self.settings["oidc_issuer"],
            "jwks-private": json.dumps({"keys": [key]}),
            "jwks-show": True,
            "auth-type-code-enabled": True,
            "pkce-allowed": True,
            "pkce-required": True,
            "allowed-scope": ["openid"],
            "claims": [{"name": c, "user-property": c, "mandatory": True} for c in _CLAIMS],
        }
        for kind in ("access-token", "refresh-token", "code"):
            parameters[f"{kind}-duration"] = 600
        for kind in ("token", "id-token", "password", "client", "refresh", "none"):
            parameters[f"auth-type-{kind}-enabled"] = kind == "id-token"
        return {"module": "oidc", "name": "oidc", "display_name": "", "parameters": parameters}

    def _prepare(self):
        if not shutil.which("glewlwyd"):
            pytest.skip("Glewlwyd is not installed")
        self.url = f"http://127.0.0.1:{self.port}"
        self.settings = {
            "oidc_issuer": f"{self.url}/api/oidc",
            "oidc_client_id": "pneumofed",
            "oidc_client_secret": _SECRET,
            "oidc_admin_groups": "PACS Admins",
            "oidc_radiologist_groups": "Radiology, Residents",
        }
        formats = {c: {"multiple": c == "groups", "read": True, "write": True} for c in _CLAIMS}
        backend = json.dumps({"use-glewlwyd-connection": True, "data-format": formats})
        with closing(sqlite3.connect(Path(self.folder, "db"))) as database, database:
            database.executescript(f"BEGIN; {SCHEMA.read_text()}")
            database.execute("UPDATE g_user_module_instance SET gumi_parameters = ?", [backend])
        lines = [f'{name}_module_path="/usr/lib/glewlwyd/{at}"' for name, at in _MODULES.items()]
        lines += [f"port={self.port}", 'bind_address="127.0.0.1"', f'external_url="{self.url}"']
        lines += ['api_prefix="api"', 'login_url="login.html"', "cookie_secure=0"]
        lines += ['log_mode="console"', 'database={type="sqlite3"; path="db"}']
        Path(self.folder, "glewlwyd.conf").write_text("\n".join(lines))

    def _command(self):
        return ["glewlwyd", "--config-file=glewlwyd.conf"]

    def _answers(self):
        return listens(self.port)


def query_of(url):
    return {name: values[0] for name, values in parse_qs(urlsplit(url).query).items()}
