"""XGBoost's parameters that describe one party's data, and so belong in that party's own config."""

import json
from collections.abc import Mapping
from typing import Any

from veilboost.errors import InputError
from veilboost.services.names import split_column

ByParty = dict[str, dict[str, Any]]


def move_private_params(params: dict[str, Any], settings: ByParty, label_party: str) -> None:
    def place(parameter: str, text: object) -> tuple[dict[str, Any], str]:
        if not (found := split_column(str(text).strip(), settings)):
            parties = ", ".join(settings)
            raise InputError(f"{parameter} names {text!r}; write PARTY.COLUMN, with a party among {parties}")
        return settings[found[0]][parameter], found[1]

    if "scale_pos_weight" in params:
        settings[label_party]["scale_pos_weight"] = params.pop("scale_pos_weight")
    for parameter in params.keys() & {"monotone_constraints", "interaction_constraints"}:
        for own in settings.values():
            own[parameter] = {}
    for text, sign in _signs(params.pop("monotone_constraints", {})):
        constraints, column = place("monotone_constraints", text)
        constraints[column] = sign
    for number, group in enumerate(read_groups(params.pop("interaction_constraints", []))):
        for member in group:
            constraints, column = place("interaction_constraints", member)
            constraints.setdefault(column, []).append(number)


def read_groups(given: object) -> list[Any]:
    try:
        groups = json.loads(given) if isinstance(given, str) else given
    except ValueError:
        groups = None
    if not isinstance(groups, list | tuple) or not all(isinstance(group, list | tuple) for group in groups):
        raise InputError(
            'write interaction_constraints as lists, such as [["bank.a", "telco.b"], ["bank.c"]]'
        )
    return list(groups)


def _signs(given: object) -> list[tuple[object, int]]:
    if isinstance(given, str):
        given = dict(entry.rpartition(":")[::2] for entry in given.split(","))
    signs = {"1": 1, "+1": 1, "0": 0, "-1": -1}
    if not isinstance(given, Mapping) or any(str(sign).strip() not in signs for sign in given.values()):
        raise InputError(
            "give monotone_constraints as 1 or -1 by column, such as telco.tenure:1,bank.debt:-1"
        )
    return [(column, signs[str(sign).strip()]) for column, sign in given.items()]
