import subprocess
import sys

import pytest

SCRIPT = """
import signal, threading
from vidsal_cli.commands import app, signals

def run_app(*arguments, **keywords):
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        {cleanup}

signals.CLEANUP_TIMEOUT_SECONDS = {timeout_seconds}
app.app = run_app
app.main()
"""


@pytest.mark.parametrize(
    ("cleanup", "timeout_seconds", "expected_message"),
    [("threading.Event().wait()", 0.1, ""), ("threading.Lock().release()", 60, "vidsal: interrupted\n")],
    ids=["deadlock", "error"],
)
def test_signal_sets_exit_status_when_cleanup_fails(cleanup, timeout_seconds, expected_message):
    script = SCRIPT.format(cleanup=cleanup, timeout_seconds=timeout_seconds)
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=50)
    assert (process.returncode, process.stderr) == (143, expected_message)
