"""Prometheus metrics. Labels hold no name that a caller chose."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import ThreadingHTTPServer

from prometheus_client import Counter, Gauge, Histogram, MetricsHandler

from veilboost.services.errors import ServiceError
from veilboost.services.names import split_address

CALLS = Counter("veilboost_calls", "gRPC calls that have ended.", ["method", "outcome"])
RUNS = Counter("veilboost_runs", "Attempts at jobs that have ended.", ["kind", "outcome"])
ACTIVE_RUNS = Gauge("veilboost_active_runs", "Attempts under way, warm lookups included.")
TRAFFIC = Counter(
    "veilboost_traffic_bytes", "Protocol bytes: a party's own, or all links at the coordinator."
)
SCORED_ROWS = Counter("veilboost_scored_rows", "Rows scored.")
TREE_SECONDS = Histogram("veilboost_tree_seconds", "Boosting rounds.", buckets=[4**n / 16 for n in range(8)])
WAITING_LOOKUPS = Gauge("veilboost_waiting_lookups", "Lookups that this member has yet to answer.")
LOOKUP_SECONDS = Histogram("veilboost_lookup_seconds", "Lookups, as this member times them.")
_DRIFT_LABELS = "model_id", "dataset", "kind", "column"
DRIFT = {
    "stability": Gauge(
        "veilboost_stability_index", "Population stability index of scored rows.", _DRIFT_LABELS
    ),
    "missing": Gauge("veilboost_missing_share", "Scored rows with no value.", _DRIFT_LABELS),
    "unseen": Gauge(
        "veilboost_unseen_share", "Scored rows with a value that training lacked.", _DRIFT_LABELS
    ),
}


@contextmanager
def exporting(address: str | None, reserved: bool) -> Iterator[None]:
    if address is None:
        yield
        return
    host, port = split_address(address)

    class Server(ThreadingHTTPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        allow_reuse_port = reserved

    try:
        server = Server((host, port), MetricsHandler)
    except OSError as error:
        raise ServiceError("invalid", f"cannot serve metrics on {address}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
        yield
        server.shutdown()
