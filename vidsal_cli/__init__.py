"""Segment the salient object in every frame of a video."""

from importlib import import_module
from typing import TYPE_CHECKING

from vidsal_cli.core.errors import DamagedInputError, UsageError, VidsalError

if TYPE_CHECKING:
    from vidsal_cli.api import (
        Detection,
        JobReport,
        Model,
        SalientObject,
        detect,
        export_model,
        load_model,
        process_video,
    )

__version__ = "0.2.0"
__all__ = [
    "DamagedInputError",
    "Detection",
    "JobReport",
    "Model",
    "SalientObject",
    "UsageError",
    "VidsalError",
    "detect",
    "export_model",
    "load_model",
    "process_video",
]


def __getattr__(name: str) -> object:
    """Import the API on first use, so that the CLI starts without NumPy and OpenCV."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("vidsal_cli.api"), name)
