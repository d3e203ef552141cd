"""The answer to a query, from any database that has an ADBC driver."""

from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from veilboost.mpc.stopping import current_signal
from veilboost.party.tables.cells import connect
from veilboost.party.tables.config import DatasetConfig
from veilboost.party.tables.files import File
from veilboost.party.tables.shards import Scan
from veilboost.party.tables.sources.access import reading
from veilboost.party.tables.sources.arrow import ArrowShard
from veilboost.party.tables.sources.watching import Watched

_ANSWER = File(Path("the query's answer"), "query")


class Answer(Watched):
    """One statement sees one state of its database. Only running it again can show a change."""

    def __init__(self) -> None:
        super().__init__([_ANSWER])

    def fetch(self, scan: Scan) -> ArrowShard:
        shard = _ask(scan)
        self.stamp, self._max_bytes = shard.digest(), scan.max_bytes
        return shard

    def _stamp_now(self, config: DatasetConfig) -> object:
        with connect(config, self._max_bytes) as database:
            return _ask(Scan(database, config, {})).digest()


def _ask(scan: Scan) -> ArrowShard:
    address, query = scan.config.address, scan.config.query
    assert address and query
    with reading(scan.config, address, "sql") as options:
        from adbc_driver_manager import AdbcConnection, AdbcStatement, Error

        def cancel() -> None:
            with suppress(Error):
                statement.cancel()

        with (
            _database(address, options) as database,
            AdbcConnection(database) as connection,
            AdbcStatement(connection) as statement,
            current_signal().interrupting(cancel),
        ):
            statement.set_sql_query(query)
            return ArrowShard(scan, _ANSWER, statement.execute_query()[0])


def _database(address: str, options: dict[str, str]) -> Any:
    if "driver" in options or not address.startswith(("postgresql:", "postgres:")):
        from adbc_driver_manager import AdbcDatabase

        return AdbcDatabase(**options | {"uri": address})
    from adbc_driver_postgresql import connect

    # This driver takes settings in the address alone, where the last of a name counts.
    server, _, own = address.partition("?")
    settings = "connect_timeout=30", own, urlencode(options, quote_via=quote)
    return connect(f"{server}?{'&'.join(filter(None, settings))}")
