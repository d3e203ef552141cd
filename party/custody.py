"""The life of a party's finished models: kept, approved, deleted, restored and destroyed."""

import threading

from veilboost.boosting.plans import ModelShape
from veilboost.party.audit import AuditLog
from veilboost.party.config import Policy
from veilboost.party.ledger import Ledger
from veilboost.party.models import Folder, Header, ModelStore, PartFile
from veilboost.party.policy import LiveConfig
from veilboost.party.results import Results
from veilboost.services import api
from veilboost.services.errors import ServiceError
from veilboost.services.names import split_version
from veilboost.services.specs import Spec
from veilboost.services.steps import HeldPart, Inventory

OWNER = "owner"  # who asked, when the call came with the party's own key


class Custody:
    def __init__(
        self, config: LiveConfig, models: ModelStore, results: Results, ledger: Ledger, audit: AuditLog
    ) -> None:
        self._name, self._config = config.get().name, config
        self._models, self._results, self._ledger, self._audit = models, results, ledger, audit
        self._lock = threading.Lock()

    def keep(self, model: str) -> None:
        """The coordinator has recorded that every party sealed its part. Safe to repeat."""
        with self._lock:
            if not self._models.has(model, "models", "deleted"):
                self._models.keep(model)
            if self._ledger.is_unfinished(model):  # the last step, so a crash before it repeats the others
                self._audit.record("model kept", **self._ledger.job(model).spec.named)
                self._ledger.update(model, state="succeeded", error=None)

    def delete(self, model: str, asked_by: str | None) -> None:
        with self._lock:
            self._audit.record("model deleted", job=model, asked_by=asked_by)
            self._models.delete(model)

    def delete_job(self, job: str, asked_by: str | None) -> None:
        """The results of a job that made a model are its validation, and stay with it."""
        with self._lock:
            self._audit.record("job deleted", job=job, asked_by=asked_by)
            self._models.destroy(job, "checkpoints")
            if not self._models.has(job, "models", "deleted"):
                self._results.drop(job)

    def restore(self, model: str) -> None:
        with self._lock:
            self._audit.record("model restored", job=model, asked_by=OWNER)
            self._models.restore(model)

    def destroy(self, model: str, asked_by: str | None = OWNER) -> None:
        with self._lock:
            self._audit.record("model destroyed", job=model, asked_by=asked_by)
            self._results.drop(model)
            self._models.destroy(model, "checkpoints", "models", "deleted")

    def destroy_expired(self) -> None:
        for model in self._models.expired():
            self.destroy(model, asked_by=None)

    def decide(self, model: str, approve: bool) -> None:
        self._audit.record("model approved" if approve else "approval withdrawn", job=model, asked_by=OWNER)
        self._ledger.decide_model(model, approve)

    def is_approved(self, model: str, job: Spec, policy: Policy) -> bool:
        """The owner's word, or else its standing consent. The label party needs none of its own."""
        decision = self._ledger.model_decision(model)
        return (job.label_party == self._name or not policy.approve_models) if decision is None else decision

    def record(self, header: Header, shape: ModelShape) -> api.ModelInfo:
        """What every member may know of a sealed part. Format 1 left the rows and the date to the ledger."""
        spec, job = header.spec, None if header.created else self._ledger.find(header.spec.id)
        return api.ModelInfo.model_validate(
            dict(spec)
            | {
                "name": spec.model,
                "rounds": shape.rounds,
                "rows": header.rows or (job.summary.get("matched", 0) if job else 0),
                "held_out_rows": header.held_out_rows,
                "created": header.created or (job.created if job else 0),
            }
        )

    def inventory(self) -> Inventory:
        policy = self._config.get().policy
        with self._lock:
            kept = self._models.finished("models")
            files = self._models.finished("checkpoints") | kept

        def held(model: str, file: PartFile) -> HeldPart:
            return HeldPart(
                model=self.record(file.header, file.shape),
                shape=file.shape,
                seal=file.header.seal or "",
                kept=model in kept,
                approved=self.is_approved(model, file.header.spec, policy),
            )

        parts = {model: held(model, file) if file else None for model, file in files.items()}
        return Inventory(parts=parts, versions=self._ledger.versions())

    def models(self) -> api.OwnModelList:
        return api.OwnModelList(models=self._listed("models"), deleted=self._listed("deleted"))

    def find(self, model: str, deleted_first: bool = False) -> api.OwnModel:
        """By its ID or NAME@VERSION, or by a name that only one version has."""
        listed, (name, version) = self.models(), split_version(model)
        for one in listed.models + listed.deleted:
            if one.id == model:
                return one
        for models in (listed.deleted, listed.models) if deleted_first else (listed.models, listed.deleted):
            found = [one for one in models if one.name == name and version in (None, one.version)]
            if len(found) > 1:
                text = f"{name} has several versions; name one: {', '.join(one.reference for one in found)}"
                raise ServiceError("invalid", text)
            if found:
                return found[0]
        text = f"{self._name} holds no part of a model {model[:70]!r}; `veilboost owner models` lists them"
        raise ServiceError("not_found", text)

    def reference(self, model: str, name: str) -> str:
        """What this party's owner can call the model of this ID."""
        versions = self._ledger.versions().get(name)
        if not versions or model not in versions.ids:
            return model
        return name if len(versions.ids) == 1 else f"{name}@{versions.ids.index(model) + 1}"

    def _listed(self, folder: Folder) -> list[api.OwnModel]:
        policy, versions = self._config.get().policy, self._ledger.versions()
        with self._lock:
            files = self._models.finished(folder)

        def placed(model: api.ModelInfo) -> api.ModelInfo:
            return versions[model.name].placed(model) if model.name in versions else model

        models = [
            api.OwnModel(
                **dict(placed(self.record(file.header, file.shape))),
                outputs=file.shape.outputs,
                approved=self.is_approved(model, file.header.spec, policy),
                deleted=file.changed if folder == "deleted" else None,
                split_counts=dict(file.split_counts),
                aliases=file.aliases,
                classes=file.classes,
            )
            for model, file in files.items()
            if file
        ]
        return sorted(models, key=lambda model: model.created, reverse=True)
