"""The API as REST, described by OpenAPI at /openapi.json."""

import asyncio
from collections.abc import AsyncIterator
from itertools import chain
from typing import Annotated

from anyio import CapacityLimiter, to_thread
from fastapi import APIRouter, FastAPI, Query
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import StreamingResponse

from veilboost.coordinator.lookups import MAX_WAITING, MAX_WARM
from veilboost.coordinator.service import Coordinator
from veilboost.coordinator.web import pages
from veilboost.services import api
from veilboost.services.gate import api_router, gated_app
from veilboost.services.tokens import Tokens

Wait = Annotated[bool, Query(description="Answer only when the job has ended.")]

_POLL_SECONDS = 0.02
_MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "json": "application/json"}


def make_app(coordinator: Coordinator, tokens: Tokens) -> FastAPI:
    app = gated_app("Veilboost", coordinator.name, tokens, _routes(coordinator))
    app.include_router(pages(coordinator, tokens))
    return app


def _routes(coordinator: Coordinator) -> APIRouter:
    routes = api_router()

    # Lookups may wait long for a party, so they leave the common threads to the other calls.
    lookup_threads = CapacityLimiter(MAX_WARM * MAX_WAITING)

    async def updates(job: str) -> AsyncIterator[api.Job]:
        """Holds no thread while it waits, so any number of callers can watch."""
        sent = None
        while not (sent and sent.ended):
            seen = coordinator.store.revision
            if (current := await run_in_threadpool(coordinator.job_update, job)) != sent:
                yield (sent := current)
            while coordinator.store.revision == seen and not current.ended:
                await asyncio.sleep(_POLL_SECONDS)

    async def answer(job: api.Job, wait: bool) -> api.Job:
        if wait:
            async for update in updates(job.id):
                job = update
        return job

    @routes.post("/train", summary="Queue a training job")
    async def train(request: api.TrainRequest, wait: Wait = False) -> api.Job:
        return await answer(await run_in_threadpool(coordinator.train, request), wait)

    @routes.post("/score", summary="Queue a job that scores the label party's data set")
    async def score(request: api.ScoreRequest, wait: Wait = False) -> api.Job:
        return await answer(await run_in_threadpool(coordinator.score, request), wait)

    @routes.post("/lookup", summary="Score a few IDs at once, if the label party releases scores")
    async def lookup(request: api.LookupRequest) -> api.LookupResponse:
        return await to_thread.run_sync(coordinator.lookup, request, limiter=lookup_threads)

    @routes.post("/importance", summary="Queue a job that opens total gains, if every party allows it")
    async def importance(request: api.DiscloseRequest, wait: Wait = False) -> api.Job:
        return await answer(await run_in_threadpool(coordinator.importance, request), wait)

    @routes.post("/export", summary="Queue a job that gives the label party a plain model, if all allow it")
    async def export(request: api.DiscloseRequest, wait: Wait = False) -> api.Job:
        return await answer(await run_in_threadpool(coordinator.export, request), wait)

    @routes.get("/jobs", summary="List jobs, newest first")
    def list_jobs(limit: Annotated[int, Query(ge=1, le=api.MAX_LISTED_JOBS)] = 100) -> api.JobList:
        return coordinator.jobs(limit)

    @routes.get("/jobs/{job}")
    async def get_job(job: str, wait: Wait = False) -> api.Job:
        return await answer(await run_in_threadpool(coordinator.job, job), wait)

    @routes.get("/jobs/{job}/watch", summary="The job as a line of JSON, now and after each change")
    def watch_job(job: str) -> StreamingResponse:
        coordinator.store.job(job)
        lines = (update.model_dump_json() + "\n" async for update in updates(job))
        return StreamingResponse(lines, media_type="application/x-ndjson")

    @routes.post("/jobs/{job}/cancel")
    def cancel_job(job: str) -> api.Job:
        return coordinator.cancel(job)

    @routes.post("/jobs/{job}/resume", summary="Queue a failed or cancelled job again")
    async def resume_job(job: str, wait: Wait = False) -> api.Job:
        return await answer(await run_in_threadpool(coordinator.resume, job), wait)

    @routes.delete("/jobs/{job}", status_code=204, summary="Forget a job, its checkpoints and its scores")
    def delete_job(job: str) -> None:
        coordinator.delete_job(job)

    @routes.get(
        "/jobs/{job}/files/{file}", summary="scores.csv or scores.json, if the label party releases them"
    )
    def download(job: str, file: str) -> StreamingResponse:
        pieces = coordinator.download(job, file)
        first = next(pieces)  # a refusal must come before the status line does
        return StreamingResponse(chain([first], pieces), media_type=_MEDIA_TYPES.get(file.rpartition(".")[2]))

    @routes.get("/models", summary="List models, newest first")
    def list_models() -> api.ModelList:
        return coordinator.models()

    @routes.get("/models/{model}")
    def get_model(model: str) -> api.Model:
        return coordinator.model(model)

    @routes.delete("/models/{model}", status_code=204)
    def delete_model(model: str) -> None:
        coordinator.delete_model(model)

    @routes.get("/parties", summary="Ask every party for its data sets")
    def list_parties() -> api.PartyList:
        return coordinator.parties()

    return routes
