"""`art serve`."""

import ipaddress
import os
import re
import secrets
from argparse import Namespace
from importlib.util import find_spec
from pathlib import Path

from art.cli.arguments import build_options, create_solver
from art.cli.console import Console
from art.core.concurrency import run_sync
from art.core.errors import FileError, SetupError, create_missing_extra_error


def serve_http(arguments: Namespace, console: Console) -> int:
    if not (find_spec("fastapi") and find_spec("uvicorn")):
        raise create_missing_extra_error("'art serve'", "serve")
    from art.web.app import build_server, create_listener
    from art.web.service import Service
    from art.web.workbench.tasks import get_save_error

    configured_key = _get_configured_key(arguments)
    api_key = configured_key or secrets.token_urlsafe(24)
    for directory in arguments.reports:
        if not directory.is_dir():
            raise SetupError(f"--reports: {directory} is not a directory.")
    options = build_options(arguments)
    with create_listener(arguments.host, arguments.port) as listener, create_solver(arguments, log=True) as solver:
        try:  # Validates the flags, and loads the libraries before the first request.
            solver.prompt("Ready?", **options)
        except FileError as error:
            console.print_message(f"{error} Requests fail until that is fixed.", "warning")
        run_sync(solver.model.prepare())
        report_directories = [solver.project or Path.cwd(), *arguments.reports]
        concurrency = arguments.concurrency or solver.concurrency
        flags = {name: value for name, value in vars(arguments).items() if name != "api_key"}
        service = Service(solver, options, concurrency, arguments.queue, report_directories, flags)
        server = build_server(service, api_key, [arguments.host, *arguments.allow_host])
        host, port = listener.getsockname()[:2]
        if not ipaddress.ip_address(host).is_loopback:
            console.print_message("Other machines can reach this server, and HTTP does not encrypt the key.", "warning")
        if save_error := get_save_error(solver):
            console.print_message(save_error, "dim")
        console.print_message(f"Serving {solver.model.name}. Ctrl-C stops it. The workbench and the /v1 API are at:")
        query = "" if configured_key else f"?key={api_key}"
        console.print_result(f"http://{_format_host(host)}:{port}/{query}")
        server.run([listener])
    return 0


def _get_configured_key(arguments: Namespace) -> str:
    key: str = (arguments.api_key or os.environ.get("ART_API_KEY", "")).strip()
    if not re.fullmatch("[!-~]*", key):
        raise SetupError("The key is sent in a header, so it can contain only ASCII letters, digits and punctuation.")
    return key


def _format_host(host: str) -> str:
    """Return the IP address `host` as the host part of a URL."""
    address = ipaddress.ip_address(host)
    if address.is_unspecified:
        return "localhost"
    return f"[{host}]" if address.version == 6 else host
