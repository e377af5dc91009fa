"""Loading the networks of one pipeline, from the user's weight files where there are any."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from vidsal_cli.core.errors import UsageError, VidsalError, format_missing_package_message
from vidsal_cli.dense import DenseOps
from vidsal_cli.models.backends import create_segmenter
from vidsal_cli.models.hub import download_hub_file
from vidsal_cli.models.matte_predictor import MattePredictor, create_matte_predictor
from vidsal_cli.models.protocols import Segmenter
from vidsal_cli.models.sam2_spec import SAM, SAM_FILES
from vidsal_cli.models.weights import Weights, get_bundled_path, load_weights

if TYPE_CHECKING:
    from vidsal_cli.models.sam2 import Sam2Propagator


class ModelLoader:
    def __init__(self, device: str, weight_paths: Sequence[Path] = (), sam_directory: Path | None = None) -> None:
        self.device, self._sam_directory = device, sam_directory
        self._user_weights = {path: load_weights(path) for path in weight_paths}
        self.user_paths = {weights.architecture: path for path, weights in self._user_weights.items()}
        """The user's weight file for each architecture."""
        self.used_paths: list[Path] = []

    def load_segmenter(self, architecture: str) -> Segmenter:
        return create_segmenter(self._load_weights(architecture), self.device)

    def load_matte_predictor(self, ops: DenseOps) -> MattePredictor:
        return create_matte_predictor(self._load_weights("matte"), ops)

    def _load_weights(self, architecture: str) -> Weights:
        path = self.user_paths.get(architecture, get_bundled_path(architecture))
        self.used_paths.append(path)
        return self._user_weights.get(path) or load_weights(path)

    def load_external_segmenter(self, path: Path, normalization: str | None) -> Segmenter:
        if not find_spec("onnxruntime"):
            raise VidsalError(f"{path} needs ONNX Runtime, which has no build for this Python version: use Python 3.14")
        from vidsal_cli.models.backends.external_graph import ExternalSegmenter

        self.used_paths.append(path)
        return ExternalSegmenter(path, normalization)

    def load_sam(self) -> Sam2Propagator:
        if not find_spec("transformers"):
            raise VidsalError(format_missing_package_message("transformers"))
        directory = self._sam_directory or download_sam()
        if missing := [name for name in SAM_FILES if not (directory / name).is_file()]:
            raise VidsalError(f"{directory} has no {missing[0]}: it should be a copy of huggingface.co/{SAM[0]}")
        from vidsal_cli.models.sam2 import Sam2Propagator

        self.used_paths.append(directory)
        # A thread that has used torch keeps its OpenMP workers until it ends. Together with the stream's, they
        # would oversubscribe the cores and slow SAM by half, so it loads on a temporary thread.
        with ThreadPoolExecutor(1) as executor:
            return executor.submit(Sam2Propagator, directory, self.device).result()

    def validate_weights_used(self, model: str) -> None:
        for path, weights in self._user_weights.items():
            if path not in self.used_paths:
                raise UsageError(f"{path} holds '{weights.architecture}', which this run of '{model}' would not use")


def download_sam() -> Path:
    """Return the cached directory of `SAM_FILES`."""
    offline_hint = f"copy its {' and '.join(SAM_FILES)} into a directory and pass that as `sam`"
    (directory,) = {download_hub_file(*SAM, name, offline_hint).parent for name in SAM_FILES}
    return directory
