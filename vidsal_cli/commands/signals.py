"""Ending the program on a signal: by unwinding the stack or, if that deadlocks, after a timeout."""

import _thread
import os
import signal
import time
from types import FrameType

CLEANUP_TIMEOUT_SECONDS = 20


class SignalReceived(BaseException):
    """Unwinds the stack like `KeyboardInterrupt`, so that threads end and temporary files are removed."""

    def __init__(self, number: int) -> None:
        self.exit_status = 128 + number


def install_signal_handlers() -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        # An ignored signal, as under nohup, stays ignored.
        if (number := getattr(signal, name, None)) and (name == "SIGINT" or signal.getsignal(number) != signal.SIG_IGN):
            signal.signal(number, _handle_signal)


def find_signal(error: BaseException | None) -> SignalReceived | None:
    """Return the signal that `error` is or resulted from. Interrupted code in `threading` can raise `RuntimeError`."""
    return error if error is None or isinstance(error, SignalReceived) else find_signal(error.__context__)


def _handle_signal(number: int, frame: FrameType | None) -> None:
    signal.signal(number, signal.SIG_IGN)
    interruption = SignalReceived(number)
    # The exception can leave a lock in `threading` held, or be discarded in a finalizer. `_thread` takes no such lock.
    _thread.start_new_thread(_exit_after_timeout, (interruption.exit_status,))
    raise interruption


def _exit_after_timeout(exit_status: int) -> None:
    time.sleep(CLEANUP_TIMEOUT_SECONDS)
    os._exit(exit_status)
