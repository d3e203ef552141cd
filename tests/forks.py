"""Servers forked from one process that has loaded the libraries and kernels, which saves seconds a start."""

import multiprocessing
import multiprocessing.forkserver
import os
import pkgutil
import subprocess
import sys
from contextlib import chdir

from tests.children import Child
from tests.snippets import ROOT
from veilboost.services.children import SUPERVISED

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["tests.preload"])


def _serve(main, role, config, log, stdin, stdout, environment):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    for number, end in enumerate((stdin, stdout)):
        os.dup2(end.fileno(), number)
        end.close()
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    sys.argv[1:] = [str(config), SUPERVISED]
    pkgutil.resolve_name(main)(pkgutil.resolve_name(f"veilboost.{role}.server:running"))


class _Process:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, *arguments):
        with chdir(ROOT):  # where it finds the tests
            multiprocessing.forkserver.ensure_running()
        (stdin, self.stdin), (said, stdout) = _FORKS.Pipe(duplex=False), _FORKS.Pipe(duplex=False)
        with stdin, stdout, said:
            self._fork = _FORKS.Process(
                target=_serve, args=(*arguments, stdin, stdout, dict(os.environ)), daemon=True
            )
            self._fork.start()
            self.stdout = os.fdopen(os.dup(said.fileno()), "rb")
        self.pid, self.kill, self.terminate = self._fork.pid, self._fork.kill, self._fork.terminate

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._fork.join(timeout)
        if self._fork.exitcode is None:
            raise subprocess.TimeoutExpired("a server", timeout)
        return self._fork.exitcode


class ForkedChild(Child):
    main = "veilboost.services.lifecycle:main"

    def _start(self, role, config):
        return _Process(self.main, role, config, self.log)
