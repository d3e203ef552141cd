"""From columns that have been read, and the texts of the IDs, to a table."""

from collections.abc import Mapping, Sequence

import numpy as np

from veilboost.boosting.data import Column
from veilboost.boosting.errors import OwnDataError
from veilboost.party.tables.cells import Cells
from veilboost.party.tables.files import Version
from veilboost.party.tables.ids import JOINT, as_text, canonical
from veilboost.party.tables.problems import check_ids
from veilboost.party.tables.selection import ColumnRequest, Role
from veilboost.party.tables.table import Table
from veilboost.party.tables.tags import BLANK, digest_ids
from veilboost.services.tags import Tags


def assemble(
    cells: Cells,
    version: Version,
    keys: Mapping[str, list[str]],
    columns: Mapping[ColumnRequest, Column | None],
) -> tuple[Table, list[OwnDataError]]:
    """`keys` holds the trimmed cells of each column that `id` or `match` names. Also returns their faults."""
    config, first = cells.config, cells.shards[0]
    names = {name: first.names[first.position(name, "the ID")] for name in keys}
    texts, blanks, problems = {name: np.array(own, "T") for name, own in keys.items()}, {}, []
    for name in keys:
        try:
            blanks[name] = check_ids(names[name], texts[name], cells, required=name in config.id)
        except OwnDataError as problem:
            problems.append(problem)

    def digests(key: Sequence[str]) -> Tags:
        parts = [map(canonical, keys[name]) for name in key]
        found = digest_ids(map(JOINT.join, zip(*parts, strict=True)) if len(key) > 1 else parts[0])
        found[[row for name in key for row in blanks.get(name, ())]] = BLANK
        return found

    ids, whole = texts[config.id[0]], digests(config.id)
    head, matches = whole, {partner: digests(key) for partner, key in config.match.items()}
    if len(config.id) > 1:
        ids = np.array(list(map(as_text, zip(*(keys[name] for name in config.id), strict=True))), "T")
        head = digests(config.id[:1])
    features, labels, weights, *others, _ = (
        [one for request, one in columns.items() if one and request.role is role] for role in Role
    )
    name, weight = JOINT.join(names[name] for name in config.id), weights[0] if weights else None
    table = Table(config, version, name, ids, whole, head, matches, features, labels, weight, *others)
    return table, problems
