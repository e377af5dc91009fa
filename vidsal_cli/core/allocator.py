"""Configuration of glibc's allocator. It is process-wide, so only the CLI applies it."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -2, -3, -4, -8
_MAX_MMAP_THRESHOLD_BYTES = 32 * 2**20


def configure_allocator(of_any_size: bool = False) -> None:
    """Keep freed blocks in the heap, so that each frame or training step does not page-fault them in again.

    This covers blocks of up to 32 MiB or, with `of_any_size`, of any size.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_TOP_PAD, 2 * _MAX_MMAP_THRESHOLD_BYTES)
        mallopt(_M_MMAP_THRESHOLD, _MAX_MMAP_THRESHOLD_BYTES)
        # With one arena per thread, each arena would grow to the peak usage of the largest stage.
        mallopt(_M_ARENA_MAX, 1)
        if of_any_size:
            mallopt(_M_MMAP_MAX, 0)
