"""Servers as child processes that never outlive their parent."""

import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from veilboost.services.children import READY, SUPERVISED
from veilboost.services.errors import ServiceError


class Child:
    """A party or coordinator. It stops when its standard input closes, as happens when this process dies."""

    def __init__(self, role: str, config: Path, log: Path) -> None:
        self.log = log
        log.touch(0o600)
        self.process = self._start(role, config)

    def _start(self, role: str, config: Path) -> subprocess.Popen[bytes]:
        with self.log.open("ab") as errors:
            return subprocess.Popen(
                [sys.executable, "-P", "-m", f"veilboost.{role}", str(config), SUPERVISED],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,  # Ctrl-C is for the parent, which then stops its children in order
            )

    def wait_ready(self) -> None:
        assert self.process.stdout
        if self.process.stdout.readline() != READY:
            self.process.wait()
            last = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise ServiceError("unavailable", f"a server did not start: {last} (see {self.log})")


def stop_children(children: Iterable[Child]) -> None:
    processes = [child.process for child in children]
    for process in processes:
        for pipe in (process.stdin, process.stdout):
            assert pipe
            pipe.close()
    for process in processes:
        try:
            process.wait(10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
