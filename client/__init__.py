"""Train and use XGBoost models across organisations, on secret shares."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from veilboost.datasets import Dataset as Dataset
    from veilboost.endpoint import Endpoint as Endpoint
    from veilboost.errors import DataError as DataError
    from veilboost.errors import InputError as InputError
    from veilboost.errors import NotFoundError as NotFoundError
    from veilboost.errors import RefusedError as RefusedError
    from veilboost.errors import UnavailableError as UnavailableError
    from veilboost.errors import VeilboostError as VeilboostError
    from veilboost.estimators import VeilboostClassifier as VeilboostClassifier
    from veilboost.estimators import VeilboostRegressor as VeilboostRegressor
    from veilboost.federation import Federation as Federation
    from veilboost.local.federation import LocalFederation as LocalFederation
    from veilboost.model import Model as Model
    from veilboost.model import OnlineScorer as OnlineScorer
    from veilboost.remote import RemoteFederation as RemoteFederation
    from veilboost.services.api import Job as Job
    from veilboost.services.screening import Screening as Screening

_EXPORTS = {
    "datasets": ["Dataset"],
    "endpoint": ["Endpoint"],
    "errors": [
        "DataError",
        "InputError",
        "NotFoundError",
        "RefusedError",
        "UnavailableError",
        "VeilboostError",
    ],
    "estimators": ["VeilboostClassifier", "VeilboostRegressor"],
    "federation": ["Federation"],
    "local.federation": ["LocalFederation"],
    "model": ["Model", "OnlineScorer"],
    "remote": ["RemoteFederation"],
    "services.api": ["Job"],
    "services.screening": ["Screening"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}


def __getattr__(name: str) -> Any:
    # Every server and command imports this package, and none should wait for what it does not use.
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(_MODULES)
