"""The versions under one model name, and which of them holds it."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field

from veilboost.services.api import ModelInfo
from veilboost.services.names import Name


class Versions(BaseModel):
    """The coordinator and each party keep a copy. Of two copies, the one with the higher revision counts."""

    model_config = ConfigDict(frozen=True)

    name: Name
    label_party: Name
    revision: int = 0
    ids: tuple[Name, ...] = Field(default=(), description="From version 1 on. Deleted ones keep their place.")
    promoted: tuple[Name, ...] = Field(default=(), description="Those that got the name. The last holds it.")

    @property
    def live(self) -> str | None:
        return self.promoted[-1] if self.promoted else None

    def find(self, version: int) -> str | None:
        return self.ids[version - 1] if version <= len(self.ids) else None

    def placed(self, model: ModelInfo) -> ModelInfo:
        """With its version. If its name has since gone to another label party, it goes by its ID."""
        if model.id not in self.ids:
            return model.model_copy(update={"name": model.id, "live": False})
        version = self.ids.index(model.id) + 1
        return model.model_copy(update={"version": version, "live": model.id == self.live})

    def adding(self, model: str) -> Self:
        return self if model in self.ids else self._revised(ids=(*self.ids, model))

    def promoting(self, model: str) -> Self:
        return self._revised(promoted=(*(other for other in self.promoted if other != model), model))

    def rolled_back_to(self, model: str) -> Self:
        return self._revised(promoted=self.promoted[: self.promoted.index(model) + 1])

    def _revised(self, **changes: tuple[str, ...]) -> Self:
        return self.model_copy(update={"revision": self.revision + 1, **changes})
