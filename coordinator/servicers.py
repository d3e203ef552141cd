"""The coordinator's gRPC services: the API for token holders, and the dealer for parties."""

import time
from collections.abc import Iterator
from typing import Any

from google.protobuf.empty_pb2 import Empty

from veilboost.coordinator.access import Access
from veilboost.coordinator.service import Coordinator
from veilboost.services import api
from veilboost.services.apis import token_of
from veilboost.services.identity import Identity
from veilboost.services.serving import Context, caller_of
from veilboost.services.steps import TicketLookup
from veilboost.services.streams import stopped
from veilboost.services.stubs import coordinator_pb2 as messages
from veilboost.services.stubs.common_pb2 import Chunk, DownloadRequest, LookupRequest, LookupResponse
from veilboost.services.stubs.coordinator_pb2_grpc import CoordinatorServicer
from veilboost.services.stubs.dealer_pb2_grpc import DealerServicer
from veilboost.services.stubs.party_pb2 import Step, StreamRequest
from veilboost.services.tokens import Tokens
from veilboost.services.wire import from_message, receive_steps, to_message


class ForCallers(CoordinatorServicer):
    def __init__(self, coordinator: Coordinator, tokens: Tokens) -> None:
        self._coordinator, self._tokens = coordinator, tokens

    def _access(self, context: Context) -> Access:
        return Access(token_of(self._tokens, context))

    def Train(self, request: messages.TrainRequest, context: Context) -> messages.Job:
        job = self._coordinator.train(from_message(request, api.TrainRequest), self._access(context))
        return to_message(job, messages.Job)

    def Screen(self, request: messages.ScreenRequest, context: Context) -> messages.Job:
        job = self._coordinator.screen(from_message(request, api.ScreenRequest), self._access(context))
        return to_message(job, messages.Job)

    def Score(self, request: messages.ScoreRequest, context: Context) -> messages.Job:
        job = self._coordinator.score(from_message(request, api.ScoreRequest), self._access(context))
        return to_message(job, messages.Job)

    def Lookup(self, request: LookupRequest, context: Context) -> LookupResponse:
        answer = self._coordinator.lookup(from_message(request, api.LookupRequest), self._access(context))
        return to_message(answer, LookupResponse)

    def Importance(self, request: messages.DiscloseRequest, context: Context) -> messages.Job:
        job = self._coordinator.importance(from_message(request, api.DiscloseRequest), self._access(context))
        return to_message(job, messages.Job)

    def Export(self, request: messages.DiscloseRequest, context: Context) -> messages.Job:
        job = self._coordinator.export(from_message(request, api.DiscloseRequest), self._access(context))
        return to_message(job, messages.Job)

    def GetJob(self, request: messages.JobRequest, context: Context) -> messages.Job:
        return to_message(self._coordinator.job(request.id, self._access(context)), messages.Job)

    def WatchJob(self, request: messages.JobRequest, context: Context) -> Iterator[messages.Job]:
        store, sent = self._coordinator.store, None
        while context.is_active():
            seen, job = store.revision, self._coordinator.job_update(request.id, self._access(context))
            if job != sent:
                yield to_message(sent := job, messages.Job)
            if job.ended:
                return
            time.sleep(0.01)  # a burst of changes becomes one update
            store.wait_for_change(seen, seconds=1)

    def ListJobs(self, request: messages.ListJobsRequest, context: Context) -> messages.JobList:
        return to_message(
            self._coordinator.jobs(request.limit or 100, self._access(context)), messages.JobList
        )

    def CancelJob(self, request: messages.JobRequest, context: Context) -> messages.Job:
        return to_message(self._coordinator.cancel(request.id, self._access(context)), messages.Job)

    def ResumeJob(self, request: messages.JobRequest, context: Context) -> messages.Job:
        return to_message(self._coordinator.resume(request.id, self._access(context)), messages.Job)

    def DeleteJob(self, request: messages.JobRequest, context: Context) -> Empty:
        self._coordinator.delete_job(request.id, self._access(context))
        return Empty()

    def Download(self, request: DownloadRequest, context: Context) -> Iterator[Chunk]:
        pieces = self._coordinator.download(request.job, request.file, self._access(context))
        return (Chunk(data=piece) for piece in pieces)

    def GetModel(self, request: messages.ModelRequest, context: Context) -> messages.Model:
        return to_message(self._coordinator.model(request.model, self._access(context)), messages.Model)

    def ListModels(self, request: Empty, context: Context) -> messages.ModelList:
        return to_message(self._coordinator.models(self._access(context)), messages.ModelList)

    def PromoteModel(self, request: messages.ModelRequest, context: Context) -> messages.Model:
        return to_message(self._coordinator.promote(request.model, self._access(context)), messages.Model)

    def RollbackModel(self, request: messages.ModelRequest, context: Context) -> messages.Model:
        return to_message(self._coordinator.rollback(request.model, self._access(context)), messages.Model)

    def DeleteModel(self, request: messages.ModelRequest, context: Context) -> Empty:
        self._coordinator.delete_model(request.model, self._access(context))
        return Empty()

    def ListParties(self, request: Empty, context: Context) -> messages.PartyList:
        return to_message(self._coordinator.parties(self._access(context)), messages.PartyList)


class ForParties(DealerServicer):
    def __init__(self, coordinator: Coordinator, identity: Identity) -> None:
        self._coordinator, self._identity = coordinator, identity

    def Deal(self, request: StreamRequest, context: Context) -> Iterator[Any]:
        # The stream is chosen by the caller's certificate, so no request can name another party's.
        party = caller_of(self._identity, context).name
        outbox = self._coordinator.network.outboxes.get((request.attempt, request.session, party))
        if outbox is None:
            raise stopped()
        return outbox.serve(context)

    def Lookup(self, request: Step, context: Context) -> Empty:
        [step] = receive_steps([request], self._identity.name)
        self._coordinator.lookup_for(caller_of(self._identity, context).name, step.read(TicketLookup))
        return Empty()

    def Refresh(self, request: Empty, context: Context) -> Empty:
        self._coordinator.catalog.refresh()
        return Empty()
