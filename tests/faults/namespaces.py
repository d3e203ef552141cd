"""Tests with a network and mounts of their own, which they may shape without touching the machine's."""

import os
import subprocess
import sys

import pytest

from tests.snippets import ROOT

_INSIDE = "VEILBOOST_TEST_IS_ISOLATED"
_UNSHARE = ["unshare", "--map-root-user", "--mount", "--net"]


def shell(line):
    subprocess.run(line, shell=True, check=True)


def isolated(test):
    """Run the test in a second pytest, inside new namespaces whose only interface is loopback."""

    def outside(request):
        if subprocess.run(" ".join([*_UNSHARE, "ip link set lo up"]), shell=True).returncode:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("this needs Linux namespaces and `ip`")
        start = ["sh", "-c", 'ip link set lo up && exec "$@"', "sh", sys.executable, "-m", "pytest", "-q"]
        done = subprocess.run(
            [*_UNSHARE, *start, request.node.nodeid],
            cwd=ROOT,
            env=os.environ | {_INSIDE: "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stdout + done.stderr

    return test if os.environ.get(_INSIDE) else outside
