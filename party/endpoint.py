"""The scoring endpoint: lookups by the label party's own systems, which hold a token and not its key."""

import threading
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING

from veilboost.party.config import PartyConfig
from veilboost.party.service import Party
from veilboost.services import api
from veilboost.services.apis import serving_apis, token_of
from veilboost.services.serving import Context
from veilboost.services.stubs.common_pb2 import LookupRequest, LookupResponse
from veilboost.services.stubs.endpoint_pb2_grpc import EndpointServicer, add_EndpointServicer_to_server
from veilboost.services.tokens import Token, Tokens
from veilboost.services.wire import from_message, to_message

if TYPE_CHECKING:
    from fastapi import FastAPI

# Further lookups wait here, so that they cannot take all the calls that the coordinator serves at once.
_MAX_UNDER_WAY = 64


def serving_endpoint(party: Party, config: PartyConfig, reserved: bool) -> AbstractContextManager[None]:
    endpoint = ForTokens(party, Tokens(config))
    register = partial(add_EndpointServicer_to_server, endpoint)
    return serving_apis(
        config, party.identity, "veilboost.v1.Endpoint", register, endpoint.make_app, reserved
    )


class ForTokens(EndpointServicer):
    def __init__(self, party: Party, tokens: Tokens) -> None:
        self._party, self._tokens = party, tokens
        self._places = threading.Semaphore(_MAX_UNDER_WAY)

    def Lookup(self, request: LookupRequest, context: Context) -> LookupResponse:
        answer = self._lookup(from_message(request, api.LookupRequest), token_of(self._tokens, context))
        return to_message(answer, LookupResponse)

    def make_app(self) -> "FastAPI":
        from anyio import CapacityLimiter, to_thread
        from fastapi import Request

        from veilboost.services.gate import api_router, gated_app

        routes, threads = api_router(), CapacityLimiter(_MAX_UNDER_WAY)

        @routes.post("/lookup", summary="Score a few people")
        async def lookup(request: api.LookupRequest, call: Request) -> api.LookupResponse:
            return await to_thread.run_sync(self._lookup, request, call.scope["token"], limiter=threads)

        return gated_app("Veilboost scoring endpoint", self._party.name, self._tokens, routes)

    def _lookup(self, request: api.LookupRequest, token: Token) -> api.LookupResponse:
        with self._places:
            # The prefix tells it from the owner, and from a token of the coordinator with the same name.
            return self._party.lookup(request, asked_by=f"{self._party.name}/{token.name}")
