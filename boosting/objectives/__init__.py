"""The objectives. One class holds every fact about each, and `params.OBJECTIVES` names the classes."""

from pkgutil import resolve_name

from veilboost.boosting.objectives.base import Objective
from veilboost.boosting.params import OBJECTIVES


def objective_class(name: str) -> type[Objective]:
    found: type[Objective] = resolve_name(OBJECTIVES[name])
    return found
