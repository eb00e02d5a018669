"""How a process that computes a year of rows after another gets its memory."""

import ctypes
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3
_MB = 1 << 20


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
