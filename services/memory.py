"""How much memory a server has, and when it gives some back."""

import ctypes
import gc
import threading
from functools import cache

import psutil

from veilboost.mpc.cgroups import memory_limits

_LIBC = ctypes.CDLL(None)
_GLIBC = hasattr(_LIBC, "gnu_get_libc_version")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


@cache
def memory_bytes() -> int:
    """All the memory of this machine, or of this container or service if that is less."""
    return min([psutil.virtual_memory().total, *memory_limits()])


def gibibytes(count: float) -> str:
    return f"{count / 2**30:.3g} GiB"


def reuse_freed_memory() -> None:
    """By default glibc unmaps each freed chunk or block of rows, and the next pays for new pages."""
    if _GLIBC:
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
        _LIBC.mallopt(_M_ARENA_MAX, 1)  # only the main arena can be trimmed whole after a job


def release_memory_soon() -> None:
    """Hand a job's memory back to the system once its frames have unwound."""
    timer = threading.Timer(0.5, _release_memory)
    timer.daemon = True
    timer.start()


def _release_memory() -> None:
    gc.collect()
    if _GLIBC:
        _LIBC.malloc_trim(0)
