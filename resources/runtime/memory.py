"""Keeps the allocator and the garbage collector from taking a command's time."""

import ctypes
import gc
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MB = 1 << 20


@contextmanager
def loading() -> Iterator[None]:
    """For imports, whose objects all stay: collecting would scan them again and again, and free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def reuse_freed_memory() -> None:
    """By default glibc hands each large array back, and the next pays for every page again. Others ignore this."""
    import pyarrow as pa

    with suppress(AttributeError, OSError):
        mallopt = ctypes.CDLL(None).mallopt
        for option, size in ((_M_MMAP_THRESHOLD, 32 * _MB), (_M_TRIM_THRESHOLD, 512 * _MB), (_M_TOP_PAD, 16 * _MB)):
            mallopt(option, size)
        pa.set_memory_pool(pa.system_memory_pool())  # So that Arrow and NumPy reuse each other's.


def return_freed_memory() -> None:
    with suppress(AttributeError, OSError):
        ctypes.CDLL(None).malloc_trim(0)
