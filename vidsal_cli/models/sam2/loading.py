"""Loading SAM 2.1 from a directory."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from transformers import Sam2VideoModel
from transformers.utils import logging

from vidsal_cli.core.errors import VidsalError


def load_sam2_model(directory: Path) -> Any:
    """Return the float32 `Sam2VideoModel` in `directory`, on the CPU."""
    try:
        with _suppress_logging():
            loaded: Any = Sam2VideoModel.from_pretrained(
                directory, dtype=torch.float32, use_safetensors=True, output_loading_info=True
            )
    except Exception as error:  # the errors of json, safetensors and transformers have no narrower common base
        raise VidsalError(f"{directory}: corrupt, or not a SAM 2.1 video model") from error
    model, loading_info = loaded
    if missing_keys := loading_info["missing_keys"]:
        raise VidsalError(f"{directory}: not a SAM 2.1 video model: tensor {min(missing_keys)} is missing")
    return model.requires_grad_(False)


@contextmanager
def _suppress_logging() -> Iterator[None]:
    verbosity, had_progress_bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_progress_bars:
            logging.enable_progress_bar()
