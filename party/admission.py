"""Whether a job may go ahead at this party: its consents, its owner's word and the budgets."""

from collections.abc import Sequence

from veilboost.boosting.errors import OwnDataError
from veilboost.party.config import PartyConfig
from veilboost.party.ledger import Marks
from veilboost.party.policy import check_release, permitted_datasets, refusal
from veilboost.party.service import Party
from veilboost.services.errors import ServiceError
from veilboost.services.specs import Consent, JobSpec, TrainSpec

_UNUSABLE_MATCH = "an unusable `match` setting"


class ChangedInputsError(OwnDataError):
    """Every party raises it alike, so that it does not show whose data has changed."""


class Admission:
    """Making one checks the job against the config. `config` is the one that it was admitted under."""

    def __init__(self, party: Party, spec: JobSpec) -> None:
        self._party, self._spec, self._ledger = party, spec, party.ledger
        self.config = self.check()
        self.datasets = permitted_datasets(self.config, spec)
        self.matched_apart = (
            tuple(self.datasets[0].match) if spec.label_party == party.name and spec.uses else ()
        )
        self.check_match(self.matched_apart)

    def check(self) -> PartyConfig:
        """Against the config and the owner's decisions as they stand now."""
        config = self._party.config.get()
        permitted_datasets(config, self._spec)
        for consent in self._spec.consents:
            self._check_consent(config, consent)
        if self._ledger.decision(self._spec.id) is False:
            raise refusal(config, f"its owner rejected job {self._spec.id}")
        return config

    def check_match(self, partners: Sequence[str]) -> None:
        """Matched on the ID by mistake, a partner would seem to know nobody, which a left join allows."""
        known = [card.name for card in self._party.identity.parties]
        for partner in partners:
            if partner not in known:
                raise OwnDataError(
                    _UNUSABLE_MATCH, f"`match` names {partner!r}; the parties are {', '.join(known)}."
                )
            if partner in self._spec.partners and any(partner not in one.match for one in self.datasets):
                raise OwnDataError(
                    _UNUSABLE_MATCH,
                    f"The model is trained with a `match` column for {partner}. Name one in each data set.",
                )

    def begin(self) -> None:
        self._check_approved()
        self._ledger.charge_job(self._spec.id, self.config.policy)
        self._ledger.update(self._spec.id, state="running", error=None)

    def bind(self, number: int, marks: Marks) -> None:
        """An approval and a charge cover one set of inputs, and so do the rounds grown on them."""
        job = self._spec.id
        known = self._ledger.marks(job, number)
        if known and known != marks and self._party.models.has(job, "checkpoints"):
            whose = "Another party's" if known.own == marks.own else "This party's"
            raise ChangedInputsError(
                "a data set has changed since the job began; restore it, or start a new job",
                f"{whose} data has changed since the job began. Restore it, or start a new job.",
            )
        self._ledger.bind(job, number, marks, self.config.policy)
        self._check_approved()

    def play_from(self, rounds: int) -> None:
        """Nor do they cover a round that all parties had stored being grown again."""
        self._ledger.play_from(self._spec.id, rounds, self.config.policy)
        self._check_approved()

    def _check_consent(self, config: PartyConfig, consent: Consent) -> None:
        spec = self._spec
        if consent == "release_scores":
            if spec.label_party == config.name:
                check_release(config)
        elif consent == "approved_model":
            assert spec.base
            if not self._party.custody.is_approved(spec.base, spec, config.policy):
                model = self._party.custody.reference(spec.base, spec.model)
                raise refusal(
                    config,
                    f"model {model} lacks its owner's approval, which is given with "
                    f"`veilboost owner approve --model {model}`",
                )
        elif consent != "allow_screening" and not getattr(config.policy, consent):
            raise refusal(config, f"this needs every party's consent, and its policy has {consent} off")

    def _check_approved(self) -> None:
        job = self._spec.id
        if not self._ledger.decision(job) and (self.config.policy.approve_jobs or self._screens_unasked()):
            text = f"{self.config.name}'s owner has yet to approve job {job}: `veilboost owner approve {job}`"
            raise ServiceError("approval", text)

    def _screens_unasked(self) -> bool:
        """A job that chooses among a partner's columns can judge each alone, as a screening does."""
        spec, name = self._spec, self.config.name
        if spec.label_party == name or self.config.policy.allow_screening:
            return False
        if isinstance(spec, TrainSpec) and any(spec.aliases_of(name)):
            return not self._ledger.approved_screening(
                spec.label_party, spec.datasets[spec.parties.index(name)]
            )
        return "allow_screening" in spec.consents
