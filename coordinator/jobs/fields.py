"""The fields that the specs of all kinds have."""

import secrets
from typing import Any

from veilboost.services import api
from veilboost.services.errors import ServiceError
from veilboost.services.names import party_of


def new_id() -> str:
    return f"job-{secrets.token_hex(6)}"


def on_model(model: api.ModelInfo, datasets: tuple[str, ...]) -> dict[str, Any]:
    """Of a job on a stored model. The parties take the order that they had in training."""
    given = {party_of(source): source for source in datasets}
    parties = list(map(party_of, model.datasets))
    if given.keys() != set(parties):
        text = f"model {model.name} needs one data set from each of {', '.join(parties)}, and no other"
        raise ServiceError("invalid", text)
    ordered = [given[party] for party in parties]
    return {
        "datasets": ordered,
        "label_party": model.label_party,
        "model": model.name,
        "version": model.version,
        "base": model.id,
        "join": model.join,
    }
