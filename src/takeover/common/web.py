"""The web server set-up for all pages, and its access control.

The experimenter's pages are served only to this computer. The participant's pages are under /t/TOKEN/; they and the
static files in /shared/ are all that another device can request.
"""

import asyncio
import html
import ipaddress
import logging
import mimetypes
import secrets
import socket
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from pathlib import Path

import psutil
import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from takeover.common.errors import TakeoverError

LOOPBACK_ADDRESS = "127.0.0.1"
ANY_ADDRESS = "0.0.0.0"
LOOPBACK_HOSTNAMES = (LOOPBACK_ADDRESS, "localhost")
MAX_BODY_BYTES = 100_000
SHUTDOWN_TIMEOUT_S = 1
RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data: blob:; media-src 'self' blob:; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
ERROR_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/shared/base.css">
<link rel="stylesheet" href="/shared/error.css">
<main><h1>{title}</h1><p>{message}</p></main>
</html>
"""
INVALID_LINK_MESSAGE = "This link is not valid here. Ask the experimenter for the current link or QR code."
NOT_FOUND_MESSAGE = "There is no page at this address. Check the link, or ask the experimenter for the current one."


def create_app(token: str | Callable[[str], bool]) -> FastAPI:
    """Return an application with access control, error responses and /shared/, to which callers add routes.

    Args:
        token: The only valid TOKEN in /t/TOKEN/, or a function that returns whether a token is valid.
    """
    # The Windows registry can map these suffixes to types that browsers reject.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    app = create_sub_app()

    def is_valid_token(request_token: str) -> bool:
        if callable(token):
            return token(request_token)
        return secrets.compare_digest(request_token.encode(), token.encode())

    @app.middleware("http")
    async def control_access(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
        error = _find_access_error(request, is_valid_token) or _find_write_error(request)
        response = _create_error_response(request, error, HTTPStatus.FORBIDDEN) if error else await call_next(request)
        response.headers.update(RESPONSE_HEADERS)
        return response

    app.mount("/shared", StaticFiles(directory=Path(__file__).parent / "static"))
    return app


def create_sub_app() -> FastAPI:
    """Return an application with error responses but no access control, to be mounted in one from `create_app`."""
    app = FastAPI(openapi_url=None)

    @app.exception_handler(TakeoverError)
    def handle_takeover_error(request: Request, error: TakeoverError) -> Response:
        return _create_error_response(request, str(error), HTTPStatus.CONFLICT)

    @app.exception_handler(OSError)
    def handle_os_error(request: Request, error: OSError) -> Response:
        outcome = "Not loaded" if request.method == "GET" else "Not saved"
        message = f"{outcome}: {error.strerror}. Tell the experimenter."
        return _create_error_response(request, message, HTTPStatus.INSUFFICIENT_STORAGE)

    @app.exception_handler(HTTPException)
    def handle_http_error(request: Request, error: HTTPException) -> Response:
        message = NOT_FOUND_MESSAGE if error.detail == HTTPStatus.NOT_FOUND.phrase else error.detail
        response = _create_error_response(request, message, HTTPStatus(error.status_code))
        response.headers.update(error.headers or {})
        return response

    return app


def create_listener(port: int, *, tablet: bool) -> socket.socket:
    """Listen on loopback, or on all interfaces if `tablet`. Port 0 selects a free port."""
    try:
        listener = socket.create_server((ANY_ADDRESS if tablet else LOOPBACK_ADDRESS, port))
    except (OSError, OverflowError) as error:
        raise TakeoverError(f"Port {port} cannot be used ({error}). Choose another with --port.") from None
    # Connections inherit this. asyncio does not set it on them, so a small response would wait for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def list_origins(listener: socket.socket) -> list[str]:
    """Return each `http://ADDRESS:PORT` at which `listener` can be reached, loopback first."""
    host, port = listener.getsockname()
    addresses = [LOOPBACK_ADDRESS]
    if host == ANY_ADDRESS:
        addresses += [
            entry.address
            for interface in psutil.net_if_addrs().values()
            for entry in interface
            if entry.family == socket.AF_INET and not ipaddress.ip_address(entry.address).is_loopback
        ]
    return [f"http://{address}:{port}" for address in addresses]


def create_web_server(app: FastAPI) -> uvicorn.Server:
    """Return a server for `app` that ignores proxy headers, with which a client could claim a loopback address."""
    config = uvicorn.Config(
        app,
        log_level="error",
        lifespan="off",  # A second Ctrl-C would cancel its task, which logs a traceback.
        proxy_headers=False,
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_S,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_unrelated_to_shutdown)
    return uvicorn.Server(config)


def _is_unrelated_to_shutdown(record: logging.LogRecord) -> bool:
    """Return False for uvicorn's records of the requests that it cancels after `SHUTDOWN_TIMEOUT_S`."""
    if record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError | KeyboardInterrupt):
        return False
    return "timeout graceful shutdown exceeded" not in str(record.msg)


def _create_error_response(request: Request, message: str, status: HTTPStatus) -> Response:
    """Return an HTML page if the browser is navigating to the URL, and JSON otherwise."""
    if "text/html" in request.headers.get("accept", ""):
        return HTMLResponse(ERROR_PAGE.format(title="This page cannot be opened", message=html.escape(message)), status)
    return JSONResponse({"detail": message}, status)


def _find_access_error(request: Request, is_valid_token: Callable[[str], bool]) -> str | None:
    """Return why this client may not request this path, or None if it may."""
    match request.scope["path"].split("/")[1:]:
        case ["shared", *_]:
            return None
        case ["t", request_token, *_] if is_valid_token(request_token):
            return None
        case ["t", *_]:
            return INVALID_LINK_MESSAGE
    is_local_client = request.client is not None and ipaddress.ip_address(request.client.host).is_loopback
    hostname = request.headers.get("host", "").partition(":")[0]
    if not is_local_client or hostname not in LOOPBACK_HOSTNAMES:  # The hostname check prevents DNS rebinding.
        return "This page opens only on the rig's own computer."
    return None


def _find_write_error(request: Request) -> str | None:
    """Return why a request other than GET is rejected: it is cross-site or too large. None if it is accepted."""
    if request.method == "GET":
        return None
    headers = request.headers
    expected_origin = f"http://{headers.get('host', '')}"
    if headers.get("origin", expected_origin) != expected_origin:
        return f"Origin is {headers['origin']}; only {expected_origin} may send this request."
    if headers.get("content-type") != "application/json":
        return f"Content-Type is {headers.get('content-type')}; it must be application/json."
    if "content-length" not in headers:
        return "Content-Length is missing."
    if int(headers["content-length"]) > MAX_BODY_BYTES:
        return f"Content-Length is {headers['content-length']} bytes; the maximum is {MAX_BODY_BYTES}."
    return None
