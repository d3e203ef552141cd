"""Limits as each kind of host lays them out."""

import os

import psutil
import pytest

from veilboost.mpc import cgroups
from veilboost.mpc.cores import usable_cores
from veilboost.services.memory import memory_bytes

GIB, UNLIMITED = 1 << 30, 2**63 - 4096
HOSTS = {
    "a container under version 2": ("0::/", {"memory.max": GIB, "cpu.max": "150000 100000"}),
    "a service in a limited slice": (
        "0::/a.slice/b.service",
        {
            "a.slice/memory.max": GIB,
            "a.slice/cpu.max": "200000 100000",
            "a.slice/b.service/memory.max": "max",
            "a.slice/b.service/cpu.max": "max 100000",
        },
    ),
    "a container under version 1, which sees only its own group": (
        "4:memory:/docker/1f\n3:cpu,cpuacct:/docker/1f\n1:name=systemd:/docker/1f",
        {"memory/memory.limit_in_bytes": GIB, "cpu/cpu.cfs_quota_us": 20, "cpu/cpu.cfs_period_us": 10},
    ),
    "nested groups under version 1": (
        "4:memory:/a/b\n3:cpuacct,cpu:/c\n0::/",
        {
            "memory/memory.limit_in_bytes": UNLIMITED,
            "memory/a/memory.limit_in_bytes": GIB,
            "memory/a/b/memory.limit_in_bytes": 2 * GIB,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 10,
            "cpu/c/cpu.cfs_quota_us": 20,
            "cpu/c/cpu.cfs_period_us": 10,
        },
    ),
}


@pytest.fixture
def limits(tmp_path, monkeypatch):
    monkeypatch.setattr(cgroups, "MEMBERSHIPS", tmp_path / "cgroup")
    monkeypatch.setattr(cgroups, "MOUNT", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 5, 6}, raising=False)
    return lambda: (memory_bytes.__wrapped__(), usable_cores.__wrapped__())


@pytest.mark.parametrize("host", HOSTS)
def test_the_tightest_limit_holds(limits, tmp_path, host):
    memberships, files = HOSTS[host]
    for name, value in (files | {"cgroup": memberships}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{value}\n")
    assert limits() == (GIB, 2)


def test_without_groups_the_machines_memory_and_the_affinity_hold(limits):
    assert limits() == (psutil.virtual_memory().total, 3)
