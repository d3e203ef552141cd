"""From columns that have been read, and the texts of the IDs, to a table."""

from collections.abc import Iterable, Mapping, Sequence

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
from veilboost.services.spill import Writer
from veilboost.services.tags import Tags


def assemble(
    cells: Cells,
    version: Version,
    keys: Iterable[Mapping[str, list[str]]],
    columns: Mapping[ColumnRequest, Column | None],
) -> tuple[Table, list[OwnDataError]]:
    """`keys` holds blocks of the trimmed cells that `id` or `match` names. Also returns their faults."""
    config, first, spill = cells.config, cells.shards[0], cells.spill
    names = {name: first.names[first.position(name, "the ID")] for name in config.key_columns}
    digests = {tuple(key): Writer(spill) for key in (config.id, config.id[:1], *config.match.values())}
    ids, start, problems = Writer(spill), 0, dict[str, OwnDataError]()
    for block in keys:
        texts, blanks = {name: np.array(own, "T") for name, own in block.items()}, {}
        for name in (name for name in block if name not in problems):
            try:
                blanks[name] = check_ids(names[name], texts[name], cells, start, required=name in config.id)
            except OwnDataError as problem:
                problems[name] = problem
        for key, writer in digests.items():
            writer.add(
                _digests([block[name] for name in key], [row for name in key for row in blanks.get(name, ())])
            )
        some = texts[config.id[0]]
        if len(config.id) > 1:
            some = np.array(list(map(as_text, zip(*(block[name] for name in config.id), strict=True))), "T")
        ids.add(some)
        start += len(some)

    found = {key: writer.array() for key, writer in digests.items()}
    whole, head = found[tuple(config.id)], found[tuple(config.id[:1])]
    matches = {partner: found[tuple(key)] for partner, key in config.match.items()}
    features, labels, weights, *others, _ = (
        [one for request, one in columns.items() if one and request.role is role] for role in Role
    )
    name, weight = JOINT.join(names[name] for name in config.id), weights[0] if weights else None
    table = Table(
        config, version, spill, name, ids.array(), whole, head, matches, features, labels, weight, *others
    )
    return table, list(problems.values())


def _digests(columns: Sequence[list[str]], blanks: list[int]) -> Tags:
    parts = [map(canonical, texts) for texts in columns]
    found = digest_ids(map(JOINT.join, zip(*parts, strict=True)) if len(parts) > 1 else parts[0])
    found[blanks] = BLANK
    return found
