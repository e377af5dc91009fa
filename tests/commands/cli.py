"""Running the CLI in this process, which saves the start-up time of a subprocess."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from types import SimpleNamespace

from vidsal_cli.commands.app import run_command


def invoke_cli(*arguments, status=0):
    with redirect_stdout(io.StringIO()) as stdout, redirect_stderr(io.StringIO()) as stderr:
        actual_status = run_command(list(map(str, arguments)))
    assert actual_status == status, stderr.getvalue()
    return SimpleNamespace(stdout=stdout.getvalue(), stderr=stderr.getvalue())


def invoke_cli_json(*arguments, status=0):
    return json.loads(invoke_cli(*arguments, "--json", status=status).stdout)


def invoke_cli_expecting_error(*arguments, status=1):
    """Return the only line on stderr."""
    (line,) = invoke_cli(*arguments, status=status).stderr.splitlines()
    return line
