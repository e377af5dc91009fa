"""Files from huggingface.co. At a pinned revision, a file that is cached needs no connection."""

import os
from pathlib import Path

from vidsal_cli.core.errors import VidsalError

_MAX_TIMEOUT_SECONDS = 24 * 3600
"""The HTTP client raises `OverflowError` above 2**31 ms. The HF_HUB variables can set a higher timeout."""


def download_hub_file(repository: str, revision: str, name: str, offline_hint: str) -> Path:
    """Return the path of the cached file. `offline_hint` completes the error message with an alternative."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import constants, hf_hub_download

    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, _MAX_TIMEOUT_SECONDS)
    try:
        return Path(hf_hub_download(repository, name, revision=revision))
    except OSError as error:
        raise VidsalError(f"cannot download {repository} from huggingface.co: go online, or {offline_hint}") from error
