"""The API as REST, described by OpenAPI at /openapi.json."""

import asyncio
from collections.abc import AsyncIterator
from itertools import chain
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, FastAPI, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from veilboost.coordinator.access import Access
from veilboost.coordinator.lookups import MAX_WAITING, MAX_WARM
from veilboost.coordinator.service import Coordinator
from veilboost.coordinator.web import pages
from veilboost.services import api
from veilboost.services.gate import api_router, gated_app
from veilboost.services.tokens import Tokens

Wait = Annotated[bool, Query(description="Answer only when the job has ended.")]

_POLL_SECONDS = 0.02
_MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "json": "application/json"}


def _access(call: Request) -> Access:
    return Access(call.scope["token"])


def make_app(coordinator: Coordinator, tokens: Tokens) -> FastAPI:
    app = gated_app("Veilboost", coordinator.name, tokens, _routes(coordinator, tokens))
    app.include_router(pages(coordinator, tokens))
    return app


def _routes(coordinator: Coordinator, tokens: Tokens) -> APIRouter:
    routes = api_router()

    # Lookups may wait long for a party, so they leave the common threads to the other calls.
    lookup_threads = CapacityLimiter(MAX_WARM * MAX_WAITING)

    async def updates(call: Request, job: str) -> AsyncIterator[api.Job]:
        """Holds no thread while it waits, so any number of callers can watch."""
        sent = None
        while not (sent and sent.ended):
            seen = coordinator.store.revision
            access = Access(tokens.check(call.headers["authorization"]))  # it may have ended meanwhile
            if (current := await run_in_threadpool(coordinator.job_update, job, access)) != sent:
                yield (sent := current)
            while coordinator.store.revision == seen and not current.ended:
                await asyncio.sleep(_POLL_SECONDS)

    async def answer(call: Request, job: api.Job, wait: bool) -> api.Job:
        if wait:
            async for update in updates(call, job.id):
                job = update
        return job

    @routes.post("/train", summary="Queue a training job")
    async def train(call: Request, request: api.TrainRequest, wait: Wait = False) -> api.Job:
        return await answer(call, await run_in_threadpool(coordinator.train, request, _access(call)), wait)

    @routes.post("/screen", summary="Queue a job that tells the label party how well each column predicts")
    async def screen(call: Request, request: api.ScreenRequest, wait: Wait = False) -> api.Job:
        return await answer(call, await run_in_threadpool(coordinator.screen, request, _access(call)), wait)

    @routes.post("/score", summary="Queue a job that scores the label party's data set")
    async def score(call: Request, request: api.ScoreRequest, wait: Wait = False) -> api.Job:
        return await answer(call, await run_in_threadpool(coordinator.score, request, _access(call)), wait)

    @routes.post("/lookup", summary="Score a few IDs at once, if the label party releases scores")
    async def lookup(call: Request, request: api.LookupRequest) -> api.LookupResponse:
        return await to_thread.run_sync(coordinator.lookup, request, _access(call), limiter=lookup_threads)

    @routes.post("/importance", summary="Queue a job that opens total gains, if every party allows it")
    async def importance(call: Request, request: api.DiscloseRequest, wait: Wait = False) -> api.Job:
        return await answer(
            call, await run_in_threadpool(coordinator.importance, request, _access(call)), wait
        )

    @routes.post("/export", summary="Queue a job that gives the label party a plain model, if all allow it")
    async def export(call: Request, request: api.DiscloseRequest, wait: Wait = False) -> api.Job:
        return await answer(call, await run_in_threadpool(coordinator.export, request, _access(call)), wait)

    @routes.get("/jobs", summary="List jobs, newest first")
    def list_jobs(
        call: Request, limit: Annotated[int, Query(ge=1, le=api.MAX_LISTED_JOBS)] = 100
    ) -> api.JobList:
        return coordinator.jobs(limit, _access(call))

    @routes.get("/jobs/{job}")
    async def get_job(call: Request, job: str, wait: Wait = False) -> api.Job:
        return await answer(call, await run_in_threadpool(coordinator.job, job, _access(call)), wait)

    @routes.get("/jobs/{job}/watch", summary="The job as a line of JSON, now and after each change")
    def watch_job(call: Request, job: str) -> StreamingResponse:
        coordinator.job_update(job, _access(call))
        lines = (update.model_dump_json() + "\n" async for update in updates(call, job))
        return StreamingResponse(lines, media_type="application/x-ndjson")

    @routes.post("/jobs/{job}/cancel")
    def cancel_job(call: Request, job: str) -> api.Job:
        return coordinator.cancel(job, _access(call))

    @routes.post("/jobs/{job}/resume", summary="Queue a failed or cancelled job again")
    async def resume_job(call: Request, job: str, wait: Wait = False) -> api.Job:
        return await answer(call, await run_in_threadpool(coordinator.resume, job, _access(call)), wait)

    @routes.delete("/jobs/{job}", status_code=204, summary="Forget a job, its checkpoints and its scores")
    def delete_job(call: Request, job: str) -> None:
        coordinator.delete_job(job, _access(call))

    @routes.get(
        "/jobs/{job}/files/{file}", summary="scores.csv, scores.json or screening.json, if they are released"
    )
    def download(call: Request, job: str, file: str) -> StreamingResponse:
        pieces = coordinator.download(job, file, _access(call))
        first = next(pieces)  # a refusal must come before the status line does
        return StreamingResponse(chain([first], pieces), media_type=_MEDIA_TYPES.get(file.rpartition(".")[2]))

    @routes.get("/models", summary="List models, newest first")
    def list_models(call: Request) -> api.ModelList:
        return coordinator.models(_access(call))

    @routes.get("/models/{model}")
    def get_model(call: Request, model: str) -> api.ModelInfo:
        return coordinator.model(model, _access(call))

    @routes.post("/models/{model}/promote", summary="Move a name to this version, or else to its newest")
    def promote_model(model: str, call: Request) -> api.ModelInfo:
        return coordinator.promote(model, _access(call))

    @routes.post("/models/{model}/rollback", summary="Move a name back to the version that held it before")
    def rollback_model(model: str, call: Request) -> api.ModelInfo:
        return coordinator.rollback(model, _access(call))

    @routes.delete("/models/{model}", status_code=204)
    def delete_model(call: Request, model: str) -> None:
        coordinator.delete_model(model, _access(call))

    @routes.get("/parties", summary="Ask every party for its data sets")
    def list_parties(call: Request) -> api.PartyList:
        return coordinator.parties(_access(call))

    return routes
