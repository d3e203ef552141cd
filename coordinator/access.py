"""What a token may see and do. Every call of the API, by REST, gRPC or the web page, is decided here."""

import logging
from collections.abc import Iterable
from typing import get_args

from veilboost.services import api
from veilboost.services.errors import ServiceError
from veilboost.services.logs import note
from veilboost.services.names import party_of
from veilboost.services.specs import ScoringSpec, Spec
from veilboost.services.tokens import Role, Token

_ROLES: tuple[Role, ...] = get_args(Role)


class Access:
    """A token sees what its party takes part in, and acts only where its party holds the label.

    A token of no party sees what the coordinator's host sees anyway, less all that parties released.
    """

    def __init__(self, token: Token) -> None:
        self._token = token
        self.name = token.name
        self.parties = token.parties or None

    def sees(self, datasets: Iterable[str]) -> bool:
        return self.parties is None or any(party_of(source) in self.parties for source in datasets)

    def require(self, role: Role, label_party: str, action: str) -> None:
        token = self._token
        if label_party in token.parties and _ROLES.index(token.role) >= _ROLES.index(role):
            return
        note("call refused", logging.WARNING, asked_by=self.name, action=action, label_party=label_party)
        if label_party in token.parties:
            cause, remedy = f"has the role {token.role}", f"update {self.name} --role {role}"
        elif token.parties:
            cause = f"acts for {' and '.join(token.parties)}, and the label party is {label_party}"
            remedy = f"create NAME --party {label_party} --role {role}"
        else:
            cause, remedy = "has no party", f"update {self.name} --party {label_party} --role {role}"
        raise ServiceError(
            "refused",
            f"the token {self.name} may not {action}: it {cause}. "
            f"The coordinator's host grants that with `veilboost tokens {remedy}`",
        )

    def require_job(self, spec: Spec, verb: str) -> None:
        """One role starts, cancels, resumes, deletes and downloads a kind of job."""
        role: Role = "scorer" if isinstance(spec, ScoringSpec) else "modeller"
        self.require(role, spec.label_party, f"{verb} this job")

    def view_job(self, job: api.Job) -> api.Job:
        if job.label_party in self._token.parties:
            return job
        trees = [record.model_copy(update={"metrics": {}}) for record in job.trees]
        gains = job.gains if self.parties else {}
        return job.model_copy(update={"metrics": {}, "trees": trees, "gains": gains})

    def view_party(self, status: api.PartyStatus) -> api.PartyStatus:
        """Of another party, only the data sets that are open to the token's, and not to whom else."""
        if self.parties is None or status.name in self.parties:
            return status
        offers = [
            api.Offer(dataset=offer.dataset, partners=partners)
            for offer in status.offers
            if (partners := tuple(one for one in offer.partners if one in ("*", *self.parties)))
        ]
        return status.model_copy(update={"offers": offers, "datasets": [offer.dataset for offer in offers]})
