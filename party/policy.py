"""What a party's config refuses, whoever asks."""

import threading
from pathlib import Path

from veilboost.party.config import PartyConfig, SharedDataset
from veilboost.services.errors import ServiceError
from veilboost.services.files import signature
from veilboost.services.logs import log
from veilboost.services.names import party_of
from veilboost.services.specs import DataUse, JobSpec


class LiveConfig:
    """The config as its file stands now."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._signature = signature(path)
        self._config = PartyConfig.load(path)

    def get(self) -> PartyConfig:
        with self._lock:
            if (current := signature(self._path)) != self._signature:
                try:
                    fresh = PartyConfig.load(self._path)
                except ServiceError as error:
                    # The broken edit may have been meant to tighten the policy, so the old one is not used.
                    log.error(error.message)
                    raise refusal(self._config, "its config file has an error, which its log names") from None
                self._config = self._config.model_copy(
                    update={"policy": fresh.policy, "datasets": fresh.datasets}
                )
                self._signature = current
            return self._config


def refusal(config: PartyConfig, reason: str) -> ServiceError:
    return ServiceError("refused", f"{config.name} refuses: {reason}", config.name)


def permitted_datasets(config: PartyConfig, spec: JobSpec) -> list[SharedDataset]:
    """This party's data set for each of the job's uses, if its config allows them all."""
    return [_permitted(config, spec, use) for use in spec.uses]


def _permitted(config: PartyConfig, spec: JobSpec, asked: DataUse) -> SharedDataset:
    [name] = (source.partition("/")[2] for source in asked.datasets if party_of(source) == config.name)
    partners = [party for party in spec.parties if party != config.name]
    if name not in config.datasets:
        offered = [name for name, one in config.datasets.items() if all(map(one.is_open_to, partners))]
        text = f"{config.name} has no data set {name!r}; it offers: {', '.join(offered) or 'none'}"
        raise ServiceError("not_found", text)
    dataset, section = config.datasets[name], f"[datasets.{name}]"
    if strangers := ", ".join(party for party in partners if not dataset.is_open_to(party)):
        raise refusal(
            config, f"{name!r} is not open to {strangers}; its owner can add that to `partners` in {section}"
        )
    if (leader := spec.label_party) != config.name and not dataset.may_be_led_by(leader):
        raise refusal(
            config,
            f"{name!r} serves no job that {leader} leads; its owner can add it to `leaders` in {section}",
        )
    if asked.use not in dataset.uses:
        raise refusal(
            config, f"{name!r} is not for {asked.use!r}; its owner can add that to `uses` in {section}"
        )
    return dataset


def check_release(config: PartyConfig) -> None:
    if not config.policy.release_scores:
        raise refusal(
            config,
            "its scores do not pass through the coordinator (release_scores is off); "
            f"get them from {config.name}'s own server, with its key",
        )


def check_minimum(config: PartyConfig, setting: str, value: int, what: str) -> None:
    if value < (least := getattr(config.policy, setting)):
        raise refusal(config, f"the job has {value} {what}, and its policy needs {least} ({setting})")
