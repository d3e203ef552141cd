"""The limits that a container or a service manager puts on this process."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

MEMBERSHIPS, MOUNT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def memory_limits() -> Iterator[int]:
    """In bytes, from each group around this process that sets one."""
    for folder in _groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # "max" is no limit
                yield int((folder / name).read_text())


def cpu_limits() -> Iterator[float]:
    """In cores, likewise."""
    for folder in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (folder / name).read_text().split())
                if quota > 0:
                    yield quota / period


def _groups(controller: str) -> Iterator[Path]:
    """This process's group and those above it. Version 1 has a tree for each controller, and 2 has one."""
    with suppress(OSError):
        for line in MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                root, own = MOUNT / controller if controllers else MOUNT, Path(path.lstrip("/"))
                yield from (root / group for group in (own, *own.parents))
