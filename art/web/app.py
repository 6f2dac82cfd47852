"""The ASGI application, and the server that runs it."""

import asyncio
import socket
from collections.abc import Collection
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from art.core.errors import ArtError, SetupError
from art.project.settings import Role
from art.web import api, chat
from art.web.auth import AuthMiddleware
from art.web.errors import build_error_response
from art.web.keys import load_keys
from art.web.middleware import RequestLifecycleMiddleware
from art.web.permissions import require_role
from art.web.responses import JsonResponse
from art.web.service import Service
from art.web.workbench import (
    api_docs,
    data,
    demonstrations,
    drafts,
    reports,
    results,
    runs,
    tasks,
    term_proposals,
    tools,
)

_SHUTDOWN_TIMEOUT_SECONDS = 3
_KEEP_ALIVE_SECONDS = 75
"""Longer than clients' own idle timeouts, so that none sends a request on a closing connection."""
_WORKBENCH_ROUTERS: tuple[tuple[APIRouter, Role], ...] = (
    (runs.router, "ask"),
    (results.router, "ask"),
    (api_docs.router, "ask"),
    (runs.review_router, "review"),
    (drafts.router, "review"),
    (demonstrations.router, "review"),
    (term_proposals.router, "review"),
    (data.router, "review"),
    (tasks.router, "review"),
    (reports.router, "review"),
    (tools.router, "admin"),
)
"""Each router with the lowest role that may use it."""


class _Server(uvicorn.Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Cancel runs that exceed the timeout by closing their connections. uvicorn's timeout prints tracebacks."""
        asyncio.get_running_loop().call_later(_SHUTDOWN_TIMEOUT_SECONDS, self._abort_connections)
        await super().shutdown(sockets)

    def _abort_connections(self) -> None:
        for connection in self.server_state.connections:
            connection.transport.abort()


def build_server(service: Service, admin_key: str, allowed_hosts: Collection[str] = ()) -> uvicorn.Server:
    """The server accepts `admin_key` and the keys in the solver's settings.

    `allowed_hosts` are the Host header values to accept, besides loopback names and the server's address.
    """
    keys = load_keys(admin_key, service.solver.settings.serve.keys)
    app = FastAPI(
        title="ART",
        version=version("art-orchestrator"),
        default_response_class=JsonResponse,
        docs_url=None,
        redoc_url=None,
    )
    app.state.service = service
    app.include_router(api.router)
    app.include_router(chat.router)
    for router, role in _WORKBENCH_ROUTERS:
        app.include_router(router, include_in_schema=False, dependencies=[require_role(role)])
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))
    for error_type in (ArtError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(error_type, build_error_response)
    config = uvicorn.Config(
        AuthMiddleware(RequestLifecycleMiddleware(app), keys, allowed_hosts),
        ws="none",
        lifespan="off",
        log_level="warning",
        access_log=False,  # The sign-in URL contains the key.
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
    )
    return _Server(config)


def create_listener(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except (OSError, OverflowError) as error:
        raise SetupError(f"Cannot listen on {host}, port {port}: {error}. Choose another --port or --host.") from None
    # asyncio sets TCP_NODELAY only on sockets that it created. Without it, each keep-alive response waits 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
