"""A label party's scoring endpoint, as its own systems call it."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, Self

from veilboost.datasets import File
from veilboost.errors import InputError, translated
from veilboost.people import Rows, id_texts, records
from veilboost.remote import find_token, read_trust
from veilboost.services import api
from veilboost.services.callers import EndpointCaller
from veilboost.services.identity import Card
from veilboost.services.names import split_address


class Endpoint:
    """A connection to the address that `grpc` has in the label party's config. Threads may share it.

    `token` is one of that party's own, and defaults to VEILBOOST_TOKEN or VEILBOOST_TOKEN_FILE. `card` is the
    party's card, or the PEM certificate of its endpoint. Without one, public roots decide.
    """

    @translated()
    def __init__(self, address: str, token: str | None = None, *, card: File | None = None) -> None:
        try:
            split_address(address)
        except ValueError as error:
            raise InputError(f"the scoring endpoint: {error}") from None
        trust = read_trust(Path(card)) if card else None
        if isinstance(trust, Card) and trust.role != "party":
            raise InputError(f"{card} is the coordinator's card; give the label party's")
        remedy = "the label party's owner makes one with `veilboost tokens create NAME`"
        self._caller = EndpointCaller(address, find_token(token, remedy), trust)

    @translated()
    def lookup(
        self,
        model: str,
        tables: Mapping[str, str],
        ids: Iterable[str | int] | str | int = (),
        *,
        rows: Rows = (),
        **options: Any,
    ) -> api.LookupResponse:
        """Like `OnlineScorer.lookup`, but on the version that holds the name now, which the answer names.

        `tables` names each party's data set. `options` are `reasons` and `codes`.
        """
        datasets = tuple(f"{party}/{name}" for party, name in tables.items())
        return self._caller.lookup(
            api.LookupRequest(
                model=model, datasets=datasets, ids=id_texts(ids), rows=records(rows), **options
            )
        )

    def close(self) -> None:
        self._caller.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
