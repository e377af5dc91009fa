"""Errors that a user can act on.

Each message is one line. It names a parameter in backticks by its Python name, which the CLI prints as the flag.
"""

import sys

EXTRAS = {
    "huggingface_hub": "research",
    "matplotlib": "research",
    "scipy": "research",
    "ray": "ray",
    "transformers": "best",
}
"""The extra that installs each optional package."""

_RAY_PYTHON_VERSION = (3, 14)
"""The latest Python version that Ray has a build for."""


class VidsalError(Exception):
    """The job failed."""

    exit_status = 1


class UsageError(VidsalError):
    """An argument, or a combination of arguments, is invalid."""

    exit_status = 2


class DamagedInputError(VidsalError):
    """Every decodable frame was processed, but part of the input is corrupt."""

    exit_status = 3


def format_error(error: BaseException) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return "out of memory" if isinstance(error, MemoryError) else " ".join(str(error).split("\n")).strip()


def format_missing_package_message(package: str) -> str:
    instruction = f'in vidsal\'s source directory, run pip install ".[{EXTRAS[package]}]"'
    if package == "ray" and sys.version_info[:2] > _RAY_PYTHON_VERSION:
        actual, required = ("{}.{}".format(*version) for version in (sys.version_info, _RAY_PYTHON_VERSION))
        return f"`ray` needs Python {required}, as Ray has no build for {actual}: with Python {required}, {instruction}"
    return f"this needs {package}: {instruction}"
