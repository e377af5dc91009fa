"""Device selection. On a machine with no GPU driver, it does not import torch."""

import ctypes
import platform
import re
import sys
import warnings

from vidsal_cli.core.errors import UsageError, VidsalError


def validate_device_name(name: str) -> str:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:[0-9]{1,3})?", name):
        raise UsageError(f"unknown device {name!r}: choose auto, cpu, cuda, cuda:N or mps")
    return name


def resolve_device(name: str) -> str:
    """Return `cpu`, `cuda:N` or `mps`. Only `auto` falls back to the CPU."""
    kind, _, index = validate_device_name(name).partition(":")
    if kind == "auto":
        cuda_devices = (f"cuda:{number}" for number in range(_count_cuda_devices()))
        usable = next((device for device in cuda_devices if not _find_kernel_error(device)), None)
        return usable or ("mps" if _has_mps() else "cpu")
    if kind == "cuda":
        if int(index or 0) >= (count := _count_cuda_devices()):
            raise VidsalError(f"device {name} is not available: torch finds {count or 'no'} CUDA GPUs here")
        if error := _find_kernel_error(device := f"cuda:{int(index or 0)}"):
            raise VidsalError(f"device {name} is not usable with the installed torch: {error}")
        return device
    if kind == "mps" and not _has_mps():
        raise VidsalError("device mps is not available: it needs a Mac with Apple silicon")
    return kind


def _count_cuda_devices() -> int:
    try:
        ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def _find_kernel_error(device: str) -> str | None:
    """Launch one kernel: torch also lists GPUs whose compute capability it was not compiled for."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=device).item()
    except RuntimeError as error:
        return str(error).partition("\n")[0]
    return None


def _has_mps() -> bool:
    if (platform.system(), platform.machine()) != ("Darwin", "arm64"):
        return False
    import torch

    return torch.backends.mps.is_available()
