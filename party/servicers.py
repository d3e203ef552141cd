"""The party's gRPC services, one for each kind of caller. Protobuf goes no further in than this."""

from collections.abc import Iterator
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty

from veilboost.party.runner import run_attempt
from veilboost.party.service import Party
from veilboost.services import api
from veilboost.services.serving import Context, caller_of
from veilboost.services.steps import Order
from veilboost.services.stubs import owner_pb2, owner_pb2_grpc, party_pb2, party_pb2_grpc
from veilboost.services.stubs.common_pb2 import Chunk, DownloadRequest, LookupRequest, LookupResponse
from veilboost.services.wire import from_message, receive_steps, send_step, to_message


def register(party: Party, server: grpc.Server) -> None:
    party_pb2_grpc.add_PartyServicer_to_server(ForCoordinator(party), server)
    party_pb2_grpc.add_PeerServicer_to_server(ForPeers(party), server)
    owner_pb2_grpc.add_OwnerServicer_to_server(ForOwner(party), server)


class _Servicer:
    def __init__(self, party: Party) -> None:
        self._party = party


class ForCoordinator(_Servicer, party_pb2_grpc.PartyServicer):
    def Describe(self, request: Empty, context: Context) -> party_pb2.Description:
        return to_message(self._party.describe(), party_pb2.Description)

    def ListParts(self, request: Empty, context: Context) -> Iterator[party_pb2.Step]:
        return send_step(self._party.custody.inventory())

    def Run(self, request_iterator: Iterator[party_pb2.Step], context: Context) -> Iterator[party_pb2.Step]:
        commands = receive_steps(request_iterator, self._party.name)
        for report in run_attempt(self._party, commands, context.add_callback):
            yield from send_step(report)

    def Settle(self, request: party_pb2.Order, context: Context) -> Empty:
        self._party.settle(from_message(request, Order))
        return Empty()

    def Download(self, request: DownloadRequest, context: Context) -> Iterator[Chunk]:
        pieces = self._party.release(request.job, request.file, request.asked_by or None)
        return (Chunk(data=piece) for piece in pieces)


class ForPeers(_Servicer, party_pb2_grpc.PeerServicer):
    def Stream(self, request: party_pb2.StreamRequest, context: Context) -> Iterator[Any]:
        peer = caller_of(self._party.identity, context).name
        return self._party.attempts.outbox(request.attempt, peer).serve(context)


class ForOwner(_Servicer, owner_pb2_grpc.OwnerServicer):
    def ListJobs(self, request: Empty, context: Context) -> owner_pb2.OwnJobList:
        return to_message(self._party.jobs(), owner_pb2.OwnJobList)

    def GetJob(self, request: owner_pb2.OwnJobRequest, context: Context) -> owner_pb2.OwnJob:
        return to_message(self._party.job(request.id), owner_pb2.OwnJob)

    def Decide(self, request: owner_pb2.DecideRequest, context: Context) -> owner_pb2.OwnJob:
        return to_message(self._party.decide(request.id, request.approve), owner_pb2.OwnJob)

    def Accept(self, request: owner_pb2.OwnJobRequest, context: Context) -> owner_pb2.OwnJob:
        return to_message(self._party.accept(request.id), owner_pb2.OwnJob)

    def Download(self, request: DownloadRequest, context: Context) -> Iterator[Chunk]:
        return (Chunk(data=piece) for piece in self._party.download(request.job, request.file))

    def Lookup(self, request: LookupRequest, context: Context) -> LookupResponse:
        return to_message(self._party.lookup(from_message(request, api.LookupRequest)), LookupResponse)

    def ListBudgets(self, request: Empty, context: Context) -> owner_pb2.BudgetList:
        return to_message(self._party.budgets(), owner_pb2.BudgetList)

    def ListModels(self, request: Empty, context: Context) -> owner_pb2.OwnModelList:
        return to_message(self._party.custody.models(), owner_pb2.OwnModelList)

    def GetModel(self, request: owner_pb2.OwnModelRequest, context: Context) -> owner_pb2.OwnModel:
        return to_message(self._party.custody.find(request.model), owner_pb2.OwnModel)

    def DecideModel(self, request: owner_pb2.DecideRequest, context: Context) -> owner_pb2.OwnModel:
        return to_message(self._party.decide_model(request.id, request.approve), owner_pb2.OwnModel)

    def RestoreModel(self, request: owner_pb2.OwnModelRequest, context: Context) -> owner_pb2.OwnModel:
        return to_message(self._party.restore_model(request.model), owner_pb2.OwnModel)

    def DestroyModel(self, request: owner_pb2.OwnModelRequest, context: Context) -> Empty:
        self._party.destroy_model(request.model)
        return Empty()
