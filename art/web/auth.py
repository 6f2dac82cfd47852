"""Middleware that validates the Host header, the Origin header and the API key.

A browser sends a cookie to every port of a host, but only for the cookie's path. The pages are therefore served under a
random base path, which another server on this machine cannot know, and the session cookie is scoped to that path.
"""

import hmac
import secrets
from collections.abc import Collection, Mapping, Sequence

from starlette.datastructures import MutableHeaders, QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from art.evaluation.report import compute_script_hash
from art.web.errors import ApiError, build_error_response
from art.web.keys import ApiKey, current_key
from art.web.middleware import read_body
from art.web.responses import SIGN_IN_SCRIPT

_LOOPBACK_HOSTS = {"localhost", "127.0.0.1", "::1"}
_COOKIE_NAME = "art-workbench"
_SECURITY_HEADERS = {
    # Only this server's scripts run, whatever a model wrote, and no other page can frame an Approve button.
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'self' 'sha256-{compute_script_hash(SIGN_IN_SCRIPT)}'; connect-src 'self'; "
        "style-src 'self' 'unsafe-inline'; img-src 'self' data:; form-action 'self'; base-uri 'none'; "
        "frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class AuthMiddleware:
    def __init__(self, app: ASGIApp, keys: Sequence[ApiKey], allowed_hosts: Collection[str]) -> None:
        self._app = app
        self._keys_by_secret = {key.secret: key for key in keys}
        self._allowed_hosts = _LOOPBACK_HOSTS | {host.lower() for host in allowed_hosts}
        # Both are regenerated at each start, so they are useless to a later process that listens on this port.
        self._base_path = f"/{secrets.token_hex(8)}/"
        self._keys_by_session_token = {secrets.token_urlsafe(24): key for key in keys}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_security_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _SECURITY_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        current_key.set(None)  # A request can inherit the context of the previous one on its connection.
        request = Request(scope, receive)
        try:
            self._validate_host(request)
            _validate_origin(request)
            handler = await self._select_handler(request)
        except ApiError as error:
            handler = await build_error_response(request, error)
        except ClientDisconnect:
            return
        await handler(scope, receive, send_with_security_headers)

    def _validate_host(self, request: Request) -> None:
        """Prevent DNS rebinding, where a foreign name that resolves to this machine becomes the same origin."""
        host = request.headers.get("host", "").lower()
        has_port = ":" in host and not host.endswith("]")
        hostname = (host.rpartition(":")[0] if has_port else host).strip("[]")
        if hostname not in self._allowed_hosts and hostname != request.scope["server"][0]:
            raise ApiError(403, "foreign_host", f"The host '{hostname}' is not allowed. Add it with --allow-host.")

    async def _select_handler(self, request: Request) -> ASGIApp:
        path = request.scope["path"]
        if (request.method, path) == ("POST", "/enter"):
            form = QueryParams(await read_body(request))
            return self._create_session(request, form.get("key", "").strip(), request.query_params.get("next", ""))
        if (request.method, path) == ("GET", "/") and "key" in request.query_params:
            return self._create_session(request, request.query_params["key"])
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if path == "/health":
            return self._app
        if scheme.lower() == "bearer" and (key := _find_key(token.strip(), self._keys_by_secret)):
            current_key.set(key)
            return self._app
        key = _find_key(request.cookies.get(_COOKIE_NAME, ""), self._keys_by_session_token)
        if key and path.startswith(self._base_path):
            current_key.set(key)
            request.scope["path"] = f"/{path.removeprefix(self._base_path)}"  # Pages use relative links.
            return self._app
        raise ApiError(401, "no_key", "Send the server's key as 'Authorization: Bearer KEY', or open its link.")

    def _create_session(self, request: Request, secret: str, next_page: str = "") -> Response:
        """Exchange `secret` for a session cookie, and redirect to `next_page`, which is relative to the base path."""
        if not (key := _find_key(secret, self._keys_by_secret)):
            raise ApiError(401, "wrong_key", "The key is wrong. A link from an earlier start no longer works.")
        response = RedirectResponse(self._base_path + next_page, 303)
        token = next(token for token, token_key in self._keys_by_session_token.items() if token_key is key)
        is_https = request.scope["scheme"] == "https"
        response.set_cookie(_COOKIE_NAME, token, path=self._base_path, httponly=True, secure=is_https)
        return response


def _validate_origin(request: Request) -> None:
    """Reject cross-origin requests, except top-level navigation by GET."""
    headers = request.headers
    server_origins = [f"{scheme}://{headers['host'].lower()}" for scheme in ("http", "https")]
    is_navigation = request.method == "GET" and headers.get("sec-fetch-dest") == "document"
    is_cross_origin_fetch = headers.get("sec-fetch-site") in ("cross-site", "same-site") and not is_navigation
    if is_cross_origin_fetch or headers.get("origin", server_origins[0]).lower() not in server_origins:
        raise ApiError(403, "foreign_origin", "Cross-origin requests are refused.")


def _find_key(candidate: str, keys_by_secret: Mapping[str, ApiKey]) -> ApiKey | None:
    """Compare in constant time, which a dictionary lookup does not."""
    matches = (
        key for secret, key in keys_by_secret.items() if hmac.compare_digest(candidate.encode(), secret.encode())
    )
    return next(matches, None)
