"""Typed callers of the coordinator, a scoring endpoint and an owner's own party. All raise ServiceError."""

from collections.abc import Callable, Iterator
from typing import Any, Self

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import Message

from veilboost.services import api
from veilboost.services.channels import connect, connect_api
from veilboost.services.config import MemberConfig
from veilboost.services.errors import ServiceError
from veilboost.services.identity import Card, Identity
from veilboost.services.names import own_address
from veilboost.services.stubs import common_pb2, coordinator_pb2, owner_pb2
from veilboost.services.stubs.coordinator_pb2_grpc import CoordinatorStub
from veilboost.services.stubs.endpoint_pb2_grpc import EndpointStub
from veilboost.services.stubs.owner_pb2_grpc import OwnerStub
from veilboost.services.wire import P, calling, from_message, to_message


class _Caller:
    def __init__(self, channel: grpc.Channel, member: str, metadata: tuple[tuple[str, str], ...]) -> None:
        self._channel, self._member, self._metadata = channel, member, metadata

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _do(self, method: Callable[..., Message], request: Message) -> Message:
        with calling(self._member):
            return method(request, metadata=self._metadata)

    def _get(self, method: Callable[..., Message], request: Message, kind: type[P]) -> P:
        return from_message(self._do(method, request), kind)

    def _stream(self, method: Callable[..., Any], request: Message) -> Iterator[Any]:
        with calling(self._member):
            call = method(request, metadata=self._metadata)
            try:
                yield from call
            finally:
                call.cancel()

    def _download(self, method: Callable[..., Any], job: str, file: str) -> Iterator[bytes]:
        return (chunk.data for chunk in self._stream(method, common_pb2.DownloadRequest(job=job, file=file)))


class _TokenCaller(_Caller):
    def __init__(self, whom: str, address: str, token: str, trust: Card | bytes | None) -> None:
        """`trust` is the server's card or a PEM certificate. Without one, public roots decide."""
        token = token.strip()
        if not (token.isascii() and token.isprintable()):
            raise ServiceError(
                "unauthenticated", "the token holds characters that no token has; copy it again"
            )
        channel = connect(trust, address=address) if isinstance(trust, Card) else connect_api(address, trust)
        super().__init__(channel, f"{whom} at {address}", (("authorization", f"Bearer {token}"),))


class EndpointCaller(_TokenCaller):
    def __init__(self, address: str, token: str, trust: Card | bytes | None = None) -> None:
        super().__init__("the scoring endpoint", address, token, trust)
        self._stub = EndpointStub(self._channel)

    def lookup(self, request: api.LookupRequest) -> api.LookupResponse:
        return self._get(self._stub.Lookup, to_message(request, common_pb2.LookupRequest), api.LookupResponse)


class CoordinatorCaller(_TokenCaller):
    def __init__(self, address: str, token: str, trust: Card | bytes | None = None) -> None:
        super().__init__("the coordinator", address, token, trust)
        self._stub = CoordinatorStub(self._channel)

    def train(self, request: api.TrainRequest) -> api.Job:
        return self._get(self._stub.Train, to_message(request, coordinator_pb2.TrainRequest), api.Job)

    def screen(self, request: api.ScreenRequest) -> api.Job:
        return self._get(self._stub.Screen, to_message(request, coordinator_pb2.ScreenRequest), api.Job)

    def score(self, request: api.ScoreRequest) -> api.Job:
        return self._get(self._stub.Score, to_message(request, coordinator_pb2.ScoreRequest), api.Job)

    def lookup(self, request: api.LookupRequest) -> api.LookupResponse:
        return self._get(self._stub.Lookup, to_message(request, common_pb2.LookupRequest), api.LookupResponse)

    def importance(self, request: api.DiscloseRequest) -> api.Job:
        return self._get(self._stub.Importance, to_message(request, coordinator_pb2.DiscloseRequest), api.Job)

    def export(self, request: api.DiscloseRequest) -> api.Job:
        return self._get(self._stub.Export, to_message(request, coordinator_pb2.DiscloseRequest), api.Job)

    def job(self, job: str) -> api.Job:
        return self._get(self._stub.GetJob, coordinator_pb2.JobRequest(id=job), api.Job)

    def watch(self, job: str) -> Iterator[api.Job]:
        """The job now and after each change. The last has ended, and lists its trees."""
        for update in self._stream(self._stub.WatchJob, coordinator_pb2.JobRequest(id=job)):
            yield from_message(update, api.Job)

    def jobs(self, limit: int | None = None) -> list[api.Job]:
        return self._get(self._stub.ListJobs, coordinator_pb2.ListJobsRequest(limit=limit), api.JobList).jobs

    def cancel(self, job: str) -> api.Job:
        return self._get(self._stub.CancelJob, coordinator_pb2.JobRequest(id=job), api.Job)

    def resume(self, job: str) -> api.Job:
        return self._get(self._stub.ResumeJob, coordinator_pb2.JobRequest(id=job), api.Job)

    def delete_job(self, job: str) -> None:
        self._do(self._stub.DeleteJob, coordinator_pb2.JobRequest(id=job))

    def download(self, job: str, file: str = "scores.csv") -> Iterator[bytes]:
        return self._download(self._stub.Download, job, file)

    def model(self, model: str) -> api.ModelInfo:
        return self._get(self._stub.GetModel, coordinator_pb2.ModelRequest(model=model), api.ModelInfo)

    def models(self) -> list[api.ModelInfo]:
        return self._get(self._stub.ListModels, Empty(), api.ModelList).models

    def promote(self, model: str) -> api.ModelInfo:
        return self._get(self._stub.PromoteModel, coordinator_pb2.ModelRequest(model=model), api.ModelInfo)

    def rollback(self, name: str) -> api.ModelInfo:
        return self._get(self._stub.RollbackModel, coordinator_pb2.ModelRequest(model=name), api.ModelInfo)

    def delete_model(self, model: str) -> None:
        self._do(self._stub.DeleteModel, coordinator_pb2.ModelRequest(model=model))

    def parties(self) -> list[api.PartyStatus]:
        return self._get(self._stub.ListParties, Empty(), api.PartyList).parties


class OwnerCaller(_Caller):
    def __init__(self, config: MemberConfig, address: str | None = None) -> None:
        """Call the party of `config` with its own key, on this machine unless `address` says otherwise."""
        identity = Identity.load(config)
        channel = connect(identity.card, identity, address or own_address(config.listen))
        super().__init__(channel, config.name, ())
        self._stub = OwnerStub(channel)

    def jobs(self) -> list[api.OwnJob]:
        return self._get(self._stub.ListJobs, Empty(), api.OwnJobList).jobs

    def job(self, job: str) -> api.OwnJob:
        return self._get(self._stub.GetJob, owner_pb2.OwnJobRequest(id=job), api.OwnJob)

    def decide(self, job: str, approve: bool) -> api.OwnJob:
        return self._get(self._stub.Decide, owner_pb2.DecideRequest(id=job, approve=approve), api.OwnJob)

    def accept(self, job: str) -> api.OwnJob:
        return self._get(self._stub.Accept, owner_pb2.OwnJobRequest(id=job), api.OwnJob)

    def download(self, job: str, file: str = "scores.csv") -> Iterator[bytes]:
        return self._download(self._stub.Download, job, file)

    def lookup(self, request: api.LookupRequest) -> api.LookupResponse:
        return self._get(self._stub.Lookup, to_message(request, common_pb2.LookupRequest), api.LookupResponse)

    def budgets(self) -> list[api.Budget]:
        return self._get(self._stub.ListBudgets, Empty(), api.BudgetList).budgets

    def models(self, deleted: bool = False) -> list[api.OwnModel]:
        listed = self._get(self._stub.ListModels, Empty(), api.OwnModelList)
        return listed.deleted if deleted else listed.models

    def model(self, model: str) -> api.OwnModel:
        return self._get(self._stub.GetModel, owner_pb2.OwnModelRequest(model=model), api.OwnModel)

    def decide_model(self, model: str, approve: bool) -> api.OwnModel:
        return self._get(
            self._stub.DecideModel, owner_pb2.DecideRequest(id=model, approve=approve), api.OwnModel
        )

    def restore_model(self, model: str) -> api.OwnModel:
        return self._get(self._stub.RestoreModel, owner_pb2.OwnModelRequest(model=model), api.OwnModel)

    def destroy_model(self, model: str) -> None:
        self._do(self._stub.DestroyModel, owner_pb2.OwnModelRequest(model=model))
