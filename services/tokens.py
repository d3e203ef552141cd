"""API tokens. Only hashes are stored, one file each, so a change holds at once in a running server."""

import hashlib
import secrets
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from veilboost.services.config import Document, MemberConfig
from veilboost.services.errors import ServiceError
from veilboost.services.files import Signature, private_folder, signature
from veilboost.services.names import Name

DEFAULT_DAYS, MAX_DAYS = 90, 3650

# Each may do all that those before it may.
Role = Literal["viewer", "scorer", "modeller", "admin"]


class Token(Document):
    """Format 1 has only a name and a date, so it opens as a viewer of no party that never expires."""

    version: Literal[1, 2] = Field(default=2, description="The format of this file.")  # type: ignore[assignment]
    name: Name
    parties: tuple[Name, ...] = ()
    role: Role = "viewer"
    created: AwareDatetime
    expires: AwareDatetime | None = None

    @model_validator(mode="after")
    def _check_party(self) -> Self:
        if self.role != "viewer" and not self.parties:
            raise ValueError(f"the role {self.role} acts for a party; name it with --party")
        return self

    @property
    def expired(self) -> bool:
        return self.expires is not None and self.expires <= datetime.now(UTC)


class Tokens:
    def __init__(self, config: MemberConfig) -> None:
        self._folder = config.state / "tokens"
        at_party = config.role == "party"
        self._maker = f"{config.name}'s owner" if at_party else "the coordinator's host"
        self._options = "" if at_party else " --party PARTY --role ROLE"

    def create(
        self, name: str, parties: Sequence[str] = (), role: Role = "viewer", days: int = DEFAULT_DAYS
    ) -> str:
        """Return the text of a new token, which cannot be shown again."""
        if any(token.name == name for token in self.list()):
            raise ServiceError("conflict", f"a token named {name!r} exists; revoke it or choose another name")
        token = Token(
            name=name, parties=tuple(parties), role=role, created=datetime.now(UTC), expires=_after(days)
        )
        text = f"vb_{secrets.token_urlsafe(32)}"
        private_folder(self._folder.parent)
        private_folder(self._folder)
        token.write(self._path(text))
        return text

    def update(
        self, name: str, parties: Sequence[str] = (), role: Role | None = None, days: int | None = None
    ) -> Token:
        """Change what is given, and keep the token's text. One that had no expiry gets the default."""
        path = self._find(name)
        old = Token.load(path)
        token = Token(
            name=name,
            parties=tuple(parties) or old.parties,
            role=role or old.role,
            created=old.created,
            expires=(old.expires or _after(DEFAULT_DAYS)) if days is None else _after(days),
        )
        token.write(path)
        return token

    def revoke(self, name: str) -> None:
        self._find(name).unlink()

    def list(self) -> list[Token]:
        return sorted(map(Token.load, self._folder.glob("*.token")), key=lambda token: token.created)

    def check(self, authorization: str) -> Token:
        """Raise unless this header value is `Bearer` and a live token."""
        scheme, _, text = authorization.partition(" ")
        if scheme.lower() != "bearer" or not (version := signature(path := self._path(text.strip()))):
            raise ServiceError(
                "unauthenticated",
                f"send a live token as 'Authorization: Bearer TOKEN'; {self._maker} makes one with "
                f"`veilboost tokens create NAME{self._options}`",
            )
        if (token := _load(path, version)).expired:
            raise ServiceError(
                "unauthenticated",
                f"the token {token.name} expired on {token.expires:%Y-%m-%d}; {self._maker} renews "
                f"it with `veilboost tokens update {token.name} --days {DEFAULT_DAYS}`",
            )
        return token

    def _find(self, name: str) -> Path:
        for path in self._folder.glob("*.token"):
            if Token.load(path).name == name:
                return path
        raise ServiceError("not_found", f"there is no token named {name!r}; see `veilboost tokens list`")

    def _path(self, text: str) -> Path:
        return self._folder / f"{hashlib.sha256(text.encode(errors='replace')).hexdigest()}.token"


@lru_cache(256)
def _load(path: Path, _: Signature) -> Token:
    return Token.load(path)


def _after(days: int) -> datetime:
    if not 1 <= days <= MAX_DAYS:
        raise ServiceError("invalid", f"a token lasts 1 to {MAX_DAYS} days, not {days}")
    return datetime.now(UTC) + timedelta(days)
