"""The page's addresses. Links are relative, so that a proxy may serve it under a prefix."""

import secrets
import threading
import time
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qs

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from veilboost.coordinator.access import Access
from veilboost.coordinator.service import Coordinator
from veilboost.coordinator.web import views
from veilboost.coordinator.web.visits import Visits
from veilboost.services.api import PartyStatus
from veilboost.services.comparison import METRICS_FILE, side_by_side
from veilboost.services.errors import ServiceError
from veilboost.services.tokens import Tokens

if TYPE_CHECKING:
    from jinja2 import Environment

LISTED_JOBS = 50
_HEALTH_SECONDS = 3


class _Health:
    """The parties are asked at most once in _HEALTH_SECONDS for each view, however many browsers watch."""

    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._lock = threading.Lock()
        self._views: dict[tuple[str, ...] | None, tuple[float, list[PartyStatus]]] = {}

    def parties(self, access: Access) -> list[PartyStatus]:
        with self._lock:
            expires, parties = self._views.get(access.parties, (0.0, []))
            if time.monotonic() >= expires:
                parties = self._coordinator.parties(access).parties
                self._views[access.parties] = time.monotonic() + _HEALTH_SECONDS, parties
            return parties


def pages(coordinator: Coordinator, tokens: Tokens) -> APIRouter:
    routes, visits, health = APIRouter(include_in_schema=False), Visits(tokens), _Health(coordinator)

    def page(template: str, status: int = 200, root: str = "./", **values: Any) -> Response:
        return _render(template, status, coordinator=coordinator.name, root=root, **values)

    @routes.get("/")
    def overview(request: Request) -> Response:
        if not (access := visits.admitted(request)):
            return page("sign_in.html", 401, job="", refused=False)
        return page(
            "overview.html",
            access=access,
            parties=health.parties(access),
            jobs=coordinator.jobs(LISTED_JOBS, access).jobs,
            listed_jobs=LISTED_JOBS,
            models=coordinator.models(access).models,
        )

    @routes.get("/jobs/{job}")
    def one_job(job: str, request: Request) -> Response:
        if not (access := visits.admitted(request)):
            return page("sign_in.html", 401, "../", job=job, refused=False)
        try:
            found = coordinator.job(job, access)
        except ServiceError as error:
            if error.code != "not_found":
                raise
            return page("no_job.html", 404, "../", access=access, job=job)
        return page("job.html", 200, "../", access=access, job=found, charts=views.charts(found))

    @routes.get("/compare")
    def compare(request: Request) -> Response:
        if not (access := visits.admitted(request)):
            return page("sign_in.html", 401, job="", refused=False)
        try:
            found = side_by_side(
                request.query_params.getlist("model"),
                lambda name: coordinator.model(name, access),
                lambda model: coordinator.download(model.id, METRICS_FILE, access),
            )
        except ServiceError as error:
            status = 404 if error.code == "not_found" else 400
            return page("compare.html", status, access=access, found=None, problem=error.message)
        return page("compare.html", access=access, found=found)

    @routes.post("/login")
    async def sign_in(request: Request) -> Response:
        form = parse_qs((await request.body()).decode(errors="replace"))
        token, job = (form.get(field, [""])[0].strip() for field in ("token", "job"))
        if not visits.access_of(token):
            return page("sign_in.html", 401, job=job, refused=True)
        response = RedirectResponse(f"./jobs/{job}" if job.replace("-", "").isalnum() else "./", 303)
        visits.begin(token, request, response)
        return response

    @routes.post("/logout")
    def sign_out() -> Response:
        response = RedirectResponse("./", 303)
        visits.end(response)
        return response

    return routes


def _render(template: str, status: int, **values: Any) -> Response:
    nonce = secrets.token_urlsafe(16)
    headers = {
        "Content-Security-Policy": (
            f"default-src 'none'; style-src 'nonce-{nonce}'; script-src 'nonce-{nonce}'; img-src data:; "
            "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
        ),
        "Cache-Control": "no-store",
        "Referrer-Policy": "no-referrer",
        "X-Content-Type-Options": "nosniff",
    } | ({"WWW-Authenticate": "Bearer"} if status == 401 else {})
    return HTMLResponse(_templates().get_template(template).render(nonce=nonce, **values), status, headers)


@cache
def _templates() -> "Environment":
    from veilboost.services.pages.templates import templates

    environment = templates(Path(__file__).parent)
    environment.filters.update(views.FILTERS)
    return environment
