"""The coordinator, put together."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path

import grpc

from veilboost.coordinator.config import CoordinatorConfig
from veilboost.coordinator.service import Coordinator
from veilboost.coordinator.servicers import ForCallers, ForParties
from veilboost.coordinator.tokens import Tokens
from veilboost.services.api import MAX_REQUEST_BYTES
from veilboost.services.errors import ServiceError
from veilboost.services.files import write_file
from veilboost.services.identity import Identity
from veilboost.services.logs import start_logging
from veilboost.services.membership import checked_identity
from veilboost.services.metrics import exporting
from veilboost.services.serving import STANDARD_SERVICES, Context, listening, listening_to_members
from veilboost.services.state import holding
from veilboost.services.stubs.coordinator_pb2_grpc import add_CoordinatorServicer_to_server
from veilboost.services.stubs.dealer_pb2_grpc import add_DealerServicer_to_server


@contextmanager
def running(path: Path, reserved: bool = False) -> Iterator[None]:
    config = CoordinatorConfig.load(path)
    start_logging(config.name, config.log_level)
    identity = checked_identity(config)
    with holding(config.state), exporting(config.metrics, reserved):
        coordinator, tokens, tls = Coordinator(config, identity), Tokens(config), _api_tls(config, identity)
        with (
            closing(coordinator.store),
            listening_to_members(
                identity,
                config.listen,
                {"veilboost.v1.Dealer": lambda caller: caller.role == "party"},
                partial(add_DealerServicer_to_server, ForParties(coordinator, identity)),
                reserved,
            ),
            coordinator.working(),
            _grpc_api(config, coordinator, tokens, tls, reserved),
            _rest_api(config, coordinator, tokens, tls, reserved),
        ):
            yield


def _api_tls(config: CoordinatorConfig, identity: Identity) -> tuple[Path, Path]:
    if config.api_certificate and config.api_key:
        return config.api_certificate, config.api_key
    write_file(config.state / "api.pem", identity.card.certificate.encode())
    return config.state / "api.pem", config.key


def _grpc_api(
    config: CoordinatorConfig,
    coordinator: Coordinator,
    tokens: Tokens,
    tls: tuple[Path, Path],
    reserved: bool,
) -> AbstractContextManager[None]:
    def admit(service: str, context: Context) -> None:
        if service not in STANDARD_SERVICES:
            tokens.check(str(dict(context.invocation_metadata()).get("authorization", "")))

    try:
        credentials = grpc.ssl_server_credentials([(tls[1].read_bytes(), tls[0].read_bytes())])
    except OSError as error:
        raise ServiceError("invalid", f"cannot read {error.filename}: {error.strerror}") from None
    return listening(
        config.name,
        config.grpc,
        credentials,
        admit,
        ["veilboost.v1.Coordinator"],
        partial(add_CoordinatorServicer_to_server, ForCallers(coordinator)),
        reserved,
        {"grpc.max_receive_message_length": MAX_REQUEST_BYTES},
    )


def _rest_api(
    config: CoordinatorConfig,
    coordinator: Coordinator,
    tokens: Tokens,
    tls: tuple[Path, Path],
    reserved: bool,
) -> AbstractContextManager[None]:
    if config.rest is None:
        return nullcontext()
    # FastAPI takes longer to load than all the rest, and a federation on one machine does without it.
    from veilboost.coordinator.gate import serving_http
    from veilboost.coordinator.rest import make_app

    return serving_http(
        make_app(coordinator, tokens), config.rest, tls if config.rest_uses_tls else None, reserved
    )
