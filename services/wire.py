"""The edge where pydantic models become protobuf messages, and errors become gRPC statuses."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar, cast, get_args

import grpc
from google.protobuf import json_format
from google.protobuf.message import Message
from pydantic import BaseModel, ValidationError

from veilboost.services.errors import Code, ServiceError, explain
from veilboost.services.identity import PROTOCOL
from veilboost.services.options import Request
from veilboost.services.steps import Received, Step
from veilboost.services.stubs import party_pb2

M = TypeVar("M", bound=Message)
P = TypeVar("P", bound=BaseModel)

CHUNK_BYTES = 1 << 20
_MAX_STEP_BYTES = 256 << 20  # far above a block of tags, which is the largest
CODE_TRAILER, PARTY_TRAILER = "veilboost-code", "veilboost-party"

STATUS: dict[Code, grpc.StatusCode] = {
    "invalid": grpc.StatusCode.INVALID_ARGUMENT,
    "not_found": grpc.StatusCode.NOT_FOUND,
    "conflict": grpc.StatusCode.ALREADY_EXISTS,
    "unauthenticated": grpc.StatusCode.UNAUTHENTICATED,
    "refused": grpc.StatusCode.PERMISSION_DENIED,
    "approval": grpc.StatusCode.PERMISSION_DENIED,
    "data": grpc.StatusCode.FAILED_PRECONDITION,
    "capacity": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "busy": grpc.StatusCode.RESOURCE_EXHAUSTED,
    "storage": grpc.StatusCode.DATA_LOSS,
    "unavailable": grpc.StatusCode.UNAVAILABLE,
    "stale": grpc.StatusCode.ABORTED,
    "cancelled": grpc.StatusCode.CANCELLED,
    "internal": grpc.StatusCode.INTERNAL,
}


def _exact(value: Any) -> Any:
    """A Struct holds only doubles. Whole numbers stay whole, and those too large for one travel as text.

    A protobuf map has no order, so its keys are sorted.
    """
    match value:
        case dict():
            return {key: _exact(item) for key, item in sorted(value.items())}
        case list():
            return list(map(_exact, value))
        case float() if value.is_integer() and abs(value) <= 2**53:
            return int(value)
        case int() if abs(value) > 2**53:
            return str(value)
    return value


def to_message(model: BaseModel, kind: type[M]) -> M:
    # Defaults are the receiver's to fill in: training that goes on from a model takes them from that model.
    fields = model.model_dump(mode="json", exclude_none=True, exclude_unset=isinstance(model, Request))
    return json_format.ParseDict(_exact(fields), kind())


def from_message(message: Message, kind: type[P]) -> P:
    try:
        fields = json_format.MessageToDict(
            message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
        )
        return kind.model_validate(_exact(fields))
    except ValidationError as error:
        raise ServiceError("invalid", explain(error)) from None
    except (ValueError, json_format.Error):
        raise ServiceError("invalid", "a number in the message is not finite") from None


def pieces(data: bytes | memoryview) -> Iterator[tuple[bytes, bool]]:
    """At least one piece, each with whether it is the last."""
    for start in range(0, max(len(data), 1), CHUNK_BYTES):
        yield bytes(data[start : start + CHUNK_BYTES]), start + CHUNK_BYTES >= len(data)


def send_step(step: Step) -> Iterator[party_pb2.Step]:
    body = step if isinstance(step, bytes) else step.model_dump_json().encode()
    for piece, last in pieces(body):
        yield party_pb2.Step(
            version=party_pb2.Step.Version(protocol=PROTOCOL), name=type(step).__name__, body=piece, last=last
        )


def receive_steps(messages: Iterable[party_pb2.Step], member: str) -> Iterator[Received]:
    """`member` is the receiver."""
    body = bytearray()
    for message in messages:
        if (theirs := message.version.protocol) != PROTOCOL:
            text = f"{member} speaks protocol {PROTOCOL}, not {theirs}; run the same release"
            raise ServiceError("invalid", text)
        body += message.body
        if len(body) > _MAX_STEP_BYTES:
            raise ServiceError("capacity", f"{member} takes no message of over {_MAX_STEP_BYTES >> 20} MiB")
        if message.last:
            yield Received(message.name, body)
            body = bytearray()


def error_of(failure: grpc.RpcError, member: str) -> ServiceError:
    """What a failed call to `member` means."""
    trailers = dict(cast("list[tuple[str, str]]", failure.trailing_metadata() or ()))
    details = failure.details() or ""
    if trailers.get(CODE_TRAILER) in get_args(Code):
        return ServiceError(cast(Code, trailers[CODE_TRAILER]), details, trailers.get(PARTY_TRAILER))
    match failure.code():
        case grpc.StatusCode.RESOURCE_EXHAUSTED:
            return ServiceError("capacity", f"{member} refused the call: {details}", member)
        case grpc.StatusCode.UNIMPLEMENTED:
            return ServiceError("invalid", f"{member} is another kind of server or another version", member)
        case _ if "handshake" in details.lower() and "certificate" in details.lower():
            text = f"{member} presents a certificate that is not the one trusted here; get its current card"
            return ServiceError("unavailable", text, member)
    return ServiceError(
        "unavailable",
        f"{member} is unreachable, or its link was lost; check that it is running, or run `veilboost doctor`",
        member,
    )


@contextmanager
def calling(member: str) -> Iterator[None]:
    """Turns a failed call to `member` into the ServiceError that it means."""
    try:
        yield
    except grpc.RpcError as failure:
        raise error_of(failure, member) from None
