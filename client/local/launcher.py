"""The process that loads the libraries and kernels once, then forks each server of a local federation.

Its standard input is the servers' lifeline. The caller writes to it to stop them, and it closes when the
caller dies, however that happens. Standard output is the launcher's log.
"""

import gc
import json
import multiprocessing
import os
import select
import shutil
import sys
import time
from importlib import import_module
from pathlib import Path

from veilboost.boosting.warmup import warm_up
from veilboost.services.children import READY
from veilboost.services.errors import ServiceError
from veilboost.services.lifecycle import serve_until_stopped
from veilboost.services.memory import reuse_freed_memory

_GRACE_SECONDS = 3


def _serve(role: str, config: str, log: str, status: int, others: set[int], lifeline: int) -> None:
    """`status` gets READY or the reason for not starting, and closes when this server dies."""
    for descriptor in others:
        os.close(descriptor)
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), 2)
    running = import_module(f"veilboost.{role}.server").running
    try:
        serve_until_stopped(running, Path(config), lifeline, lambda: os.write(status, READY))
    except ServiceError as error:
        os.write(status, error.message.encode())
    os._exit(0)


def main(servers: list[tuple[str, str, str, int]], scratch: str | None) -> None:
    """`scratch` is a temporary folder to remove if the caller dies."""
    lifeline = os.dup(0)
    reuse_freed_memory()  # before any thread has made an arena, which the servers would inherit
    warm_up()
    import_module("veilboost.party.server")
    gc.freeze()  # so that collections neither walk nor copy what the servers share

    statuses = {status for *_, status in servers}
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=_serve, args=(*one, statuses - {one[3]}, lifeline)) for one in servers]
    for child in children:
        child.start()
    for status in statuses:
        os.close(status)

    select.select([lifeline], [], [])
    deadline = time.monotonic() + _GRACE_SECONDS
    for child in children:
        child.join(max(deadline - time.monotonic(), 0))
        child.kill()
        child.join()
    if scratch and not os.read(lifeline, 1):
        shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
