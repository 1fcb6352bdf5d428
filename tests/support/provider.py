"""A real OpenID Connect provider on loopback, which can be made to misbehave."""

import io
import threading
from urllib.parse import parse_qs, urlsplit

import httpx
import oidc_provider_mock
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from werkzeug.serving import make_server


class Provider:
    def __init__(self):
        self.fault, self._released, self._challenges = None, threading.Event(), set()
        self.restart()
        self._server = make_server("127.0.0.1", 0, self._serve, threaded=True)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.02,)).start()
        self.settings = {
            "oidc_issuer": self.url,
            "oidc_client_id": "pneumofed",
            "oidc_client_secret": "a secret",
            "oidc_admin_groups": "PACS Admins",
            "oidc_radiologist_groups": "Radiology, Residents",
        }

    def restart(self):
        """With a new signing key."""
        self._app = oidc_provider_mock.app(require_nonce=True)

    def close(self):
        self._released.set()
        self._server.shutdown()

    def set_user(self, subject, **claims):
        httpx.put(f"{self.url}/users/{subject}", json=claims).raise_for_status()

    def authorize(self, url, **form):
        """Returns the address that the browser is sent back to."""
        return httpx.post(url, data=form).headers["Location"]

    def _serve(self, environ, start_response):
        path = environ["PATH_INFO"]
        if self.fault == ("hang", path):
            self._released.wait()
        if self.fault == ("fail", path) or not self._proves_key(environ):
            start_response("500 Internal Server Error", [])
            return []
        return self._app(environ, start_response)

    def _proves_key(self, environ):
        """The provider ignores PKCE, so it is checked here."""
        self._challenges.update(parse_qs(environ["QUERY_STRING"]).get("code_challenge", []))
        if environ["PATH_INFO"] != "/oauth2/token":
            return True
        body = environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))
        environ["wsgi.input"] = io.BytesIO(body)
        [verifier] = parse_qs(body.decode())["code_verifier"]
        return create_s256_code_challenge(verifier) in self._challenges


def query_of(url):
    return {name: values[0] for name, values in parse_qs(urlsplit(url).query).items()}
