"""The exceptions that the Python client raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from veilboost.boosting import errors as core
from veilboost.services.errors import Code, ServiceError, explain


class VeilboostError(Exception):
    """The base of the others. `party` is the member at fault, and `job` the ID of the job that failed."""

    def __init__(
        self, message: str, code: Code = "invalid", party: str | None = None, job: str | None = None
    ) -> None:
        super().__init__(message)
        self.code, self.party, self.job = code, party, job


class InputError(VeilboostError, ValueError):
    """A parameter, name or setting is wrong, or the job is past a limit."""


class DataError(VeilboostError, ValueError):
    """A party's table cannot be used, or the parties have no rows in common."""


class NotFoundError(VeilboostError, LookupError):
    """There is no such model, job, party or data set."""


class RefusedError(VeilboostError):
    """The token is not accepted, or a party's policy says no."""


class UnavailableError(VeilboostError, ConnectionError):
    """A member or a link is down or busy. Trying again, or resuming the job, may help."""


_KINDS: dict[Code, type[VeilboostError]] = {
    "invalid": InputError,
    "conflict": InputError,
    "capacity": InputError,
    "data": DataError,
    "not_found": NotFoundError,
    "unauthenticated": RefusedError,
    "refused": RefusedError,
    "approval": RefusedError,
    "unavailable": UnavailableError,
    "busy": UnavailableError,
    "stale": UnavailableError,
}


def error_for(code: Code, message: str, party: str | None = None, job: str | None = None) -> VeilboostError:
    return _KINDS.get(code, VeilboostError)(message, code, party, job)


@contextmanager
def translated() -> Iterator[None]:
    """Turns the errors of the layers below into the ones above."""
    try:
        yield
    except ServiceError as error:
        raise error_for(error.code, error.message, error.party) from None
    except ValidationError as error:
        raise InputError(explain(error)) from None
    except core.OwnDataError as error:
        raise error_for("data", error.detail) from None
