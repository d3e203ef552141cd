"""What every REST request passes before it is parsed, and the HTTP server itself."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

import uvicorn
from fastapi import APIRouter, FastAPI, Request, Security
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from veilboost.services.api import MAX_REQUEST_BYTES, Failure
from veilboost.services.errors import Code, ServiceError, explain
from veilboost.services.names import split_address
from veilboost.services.serving import public_error
from veilboost.services.tokens import Tokens

_STATUS: dict[Code, int] = {
    "invalid": 422,
    "not_found": 404,
    "conflict": 409,
    "unauthenticated": 401,
    "refused": 403,
    "approval": 403,
    "data": 422,
    "capacity": 413,
    "busy": 503,
    "storage": 507,
    "unavailable": 503,
    "stale": 503,
    "cancelled": 503,
    "internal": 500,
}


def error_response(error: ServiceError, status: int | None = None) -> JSONResponse:
    failure = Failure(
        code=error.code, message=error.message.encode(errors="replace").decode(), party=error.party
    )
    headers = {"WWW-Authenticate": "Bearer"} if error.code == "unauthenticated" else None
    return JSONResponse(failure.model_dump(), status or _STATUS[error.code], headers)


def api_router() -> APIRouter:
    return APIRouter(
        prefix="/v1",
        dependencies=[Security(HTTPBearer(auto_error=False))],  # only describes what the Gate enforces
        responses={"4XX": {"model": Failure}, "5XX": {"model": Failure}},
    )


def gated_app(title: str, member: str, tokens: Tokens, routes: APIRouter) -> FastAPI:
    # The interactive pages are left out because they load scripts from other hosts.
    app = FastAPI(title=title, version=version("veilboost"), docs_url=None, redoc_url=None)
    app.add_middleware(Gate, tokens=tokens, member=member)
    app.include_router(routes)

    @app.get("/healthz", summary="Whether the server is up. It needs no token.")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.exception_handler(RequestValidationError)
    async def invalid(request: Request, error: RequestValidationError) -> Response:
        return error_response(ServiceError("invalid", explain(error)))

    @app.exception_handler(HTTPException)
    async def unroutable(request: Request, error: HTTPException) -> Response:
        failure = ServiceError("not_found" if error.status_code == 404 else "invalid", str(error.detail))
        return error_response(failure, error.status_code)

    return app


class Gate:
    """Puts the token of a call under /v1 in its scope, bounds every body, and makes exceptions Failures."""

    def __init__(self, app: ASGIApp, tokens: Tokens, member: str) -> None:
        self._app, self._tokens, self._member = app, tokens, member

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answered = False

        async def sending(message: Message) -> None:
            nonlocal answered
            answered = True
            await send(message)

        try:
            if scope["path"].startswith("/v1"):
                scope["token"] = self._tokens.check(Headers(scope=scope).get("authorization", ""))
                # `curl -d` labels JSON as a form. Browsers never add the token, so the label guards nothing.
                MutableHeaders(scope=scope)["content-type"] = "application/json"
            unread = [await _whole_body(receive)]

            async def receiving() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, receiving, sending)
        except Exception as error:
            if answered:  # the connection is cut, so that a part of a file cannot pass for all of it
                raise
            await error_response(public_error(error, self._member))(scope, receive, send)


async def _whole_body(receive: Receive) -> Message:
    body = bytearray()
    while (message := await receive())["type"] == "http.request":
        body += message.get("body", b"")
        if len(body) > MAX_REQUEST_BYTES:
            raise ServiceError("capacity", f"a request may have at most {MAX_REQUEST_BYTES} bytes")
        if not message.get("more_body"):
            return {"type": "http.request", "body": bytes(body)}
    return message


@contextmanager
def serving_http(app: ASGIApp, address: str, tls: tuple[Path, Path] | None, reserved: bool) -> Iterator[None]:
    """`tls` is a certificate and its key."""
    host, port = split_address(address)
    config = uvicorn.Config(
        app,
        ssl_certfile=tls and tls[0],
        ssl_keyfile=tls and tls[1],
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    try:
        config.load()
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, reuse_port=reserved)
    except OSError as error:
        raise ServiceError("invalid", f"cannot serve REST on {address}: {error.strerror}") from None
    # Connections inherit this. Without it, each answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name="rest", daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join(3)
