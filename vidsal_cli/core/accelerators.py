"""Thread safety and out-of-memory handling for work on a torch device. Importing this does not import torch."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext

from vidsal_cli.core.arrays import DenseArray
from vidsal_cli.core.errors import VidsalError

_MPS_LOCK = threading.RLock()


class DeviceMemoryError(VidsalError):
    """The device has too little free memory."""


@contextmanager
def use_device(device: str) -> Iterator[None]:
    """Serialize work on MPS, which is not thread-safe, and convert out-of-memory errors to `DeviceMemoryError`."""
    with _MPS_LOCK if device == "mps" else nullcontext(), translate_memory_errors(device):
        yield


@contextmanager
def translate_memory_errors(device: str) -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        # CUDA raises a subclass, torch.OutOfMemoryError, and MPS a plain RuntimeError. Both have this text.
        if "out of memory" not in str(error):
            raise
        raise DeviceMemoryError(f"{device} is out of memory: free some, or set `device` to cpu") from error


def run_in_device_memory[Output](
    function: Callable[..., list[Output]], inputs: Sequence[DenseArray], device: str
) -> list[Output]:
    """Return `function(*inputs)`, halving the batch (axis 0 of each input) for as long as it does not fit."""
    try:
        with use_device(device):
            return function(*inputs)
    except DeviceMemoryError:
        if len(inputs[0]) == 1:
            raise
    # Outside the handler, the traceback no longer keeps the failed batch's tensors alive.
    middle = len(inputs[0]) // 2
    halves = [array[:middle] for array in inputs], [array[middle:] for array in inputs]
    return [output for half in halves for output in run_in_device_memory(function, half, device)]
