"""Serving an API to token holders: over gRPC, always under TLS, and over REST."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import grpc

from veilboost.services.api import MAX_REQUEST_BYTES
from veilboost.services.config import ApiConfig
from veilboost.services.errors import ServiceError
from veilboost.services.files import write_file
from veilboost.services.identity import Identity
from veilboost.services.serving import STANDARD_SERVICES, Context, listening
from veilboost.services.tokens import Token, Tokens

if TYPE_CHECKING:
    from starlette.types import ASGIApp


def token_of(tokens: Tokens, context: Context) -> Token:
    return tokens.check(str(dict(context.invocation_metadata()).get("authorization", "")))


@contextmanager
def serving_apis(
    config: ApiConfig,
    identity: Identity,
    service: str,
    register: Callable[[grpc.Server], None],
    make_app: Callable[[], "ASGIApp"],
    reserved: bool,
) -> Iterator[None]:
    """Those that `config` gives an address. `register` adds the gRPC service of this name."""
    tokens = Tokens(config)

    def admit(called: str, context: Context) -> None:
        if called not in STANDARD_SERVICES:
            token_of(tokens, context)

    with ExitStack() as servers:
        if config.grpc:
            certificate, key = _tls(config, identity)
            try:
                credentials = grpc.ssl_server_credentials([(key.read_bytes(), certificate.read_bytes())])
            except OSError as error:
                raise ServiceError("invalid", f"cannot read {error.filename}: {error.strerror}") from None
            options = {"grpc.max_receive_message_length": MAX_REQUEST_BYTES}
            servers.enter_context(
                listening(
                    config.name, config.grpc, credentials, admit, [service], register, reserved, options
                )
            )
        if config.rest:
            # FastAPI takes longer to load than all the rest, and a federation on one machine does without it.
            from veilboost.services.gate import serving_http

            tls = _tls(config, identity) if config.rest_uses_tls else None
            servers.enter_context(serving_http(make_app(), config.rest, tls, reserved))
        yield


def _tls(config: ApiConfig, identity: Identity) -> tuple[Path, Path]:
    if config.api_certificate and config.api_key:
        return config.api_certificate, config.api_key
    write_file(config.state / "api.pem", identity.card.certificate.encode())
    return config.state / "api.pem", config.key
