"""The pipeline for a user's prompt: SAM alone, with no saliency network."""

from collections.abc import Generator, Iterable
from contextlib import closing
from fractions import Fraction
from typing import Any

import numpy as np

from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.streams import StreamExecutor, defer_source_error, serial_map
from vidsal_cli.flow import create_flow_estimator
from vidsal_cli.media.masks import read_mask
from vidsal_cli.models.devices import resolve_device
from vidsal_cli.models.loader import ModelLoader
from vidsal_cli.pipeline.config import PROMPT_MODEL, ModelConfig, StreamConfig
from vidsal_cli.pipeline.postprocess import postprocess_stream
from vidsal_cli.stages.optical_flow import estimate_adjacent_flow
from vidsal_cli.stages.propagation.config import PropagationConfig
from vidsal_cli.stages.propagation.prompted import propagate_prompt
from vidsal_cli.stages.shot_detection import ShotDetector
from vidsal_cli.stages.upsampling import upsample_bilinear, upsample_frames
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.keyframes import FrameLogits
from vidsal_cli.structures.saliency_frame import SaliencyFrame


class PromptPipeline:
    """SAM 2.1, loaded once, which can serve any number of streams with a prompt each."""

    model = PROMPT_MODEL

    def __init__(self, config: ModelConfig, propagation: PropagationConfig = PropagationConfig()) -> None:
        self.device, self._propagation = resolve_device(config.device), propagation
        loader = ModelLoader(self.device, config.weights, config.sam)
        loader.validate_weights_used(self.model)
        self._detects_shots, self.flow_method = "cuts" not in config.without, config.flow or "dis"
        self.flow_estimator = create_flow_estimator(self.flow_method, self.device)
        self.propagator = loader.load_sam()
        self.weight_files = loader.used_paths

    def get_description(self) -> dict[str, Any]:
        """Return the settings that `--json` prints."""
        return {
            "model": self.model,
            "weights": [str(path) for path in self.weight_files],
            "flow": self.flow_method,
            "refinements": ["cuts"] if self._detects_shots else [],
            "device": self.device,
            "backend": "torch",
            "precision": self.propagator.precision,
        }

    def get_context_seconds(self, frame_rate: Fraction) -> Fraction | None:
        """A time range needs no margin, as `StreamConfig.read_source` supplies the frames up to the prompt."""
        return Fraction(0)

    def stream(self, frames: Iterable[Frame], config: StreamConfig) -> Generator[SaliencyFrame]:
        """Yield one result for each frame, in order. An error in `frames` is raised after the last result."""
        if not (prompt := config.prompt):
            raise UsageError(f"model '{self.model}' needs a prompt: give `points`, `box` or `prompt_mask`")
        if config.stages:
            raise UsageError("a prompt runs no saliency network, so it has no intermediate maps to render")
        mask = read_mask([prompt.mask]) if prompt.mask else None
        executor = StreamExecutor(config.look_ahead)
        read_source = config.read_source
        reread = (lambda: self._assign_shots(read_source())) if read_source else None

        def predict_logits(source: Generator[Frame]) -> Generator[FrameLogits]:
            zero_flow = np.zeros((self.flow_estimator.input_size,) * 2 + (2,), np.float32)
            # The prompt selects one object, however many components it has.
            labels = np.ones((1, 1), np.int32)
            outputs = propagate_prompt(
                self._assign_shots(source), reread, prompt, mask, self.propagator, self._propagation
            )
            with closing(outputs):
                for frame, logits in outputs:
                    yield FrameLogits(frame, zero_flow, frame.index, logits, object_labels=labels)

        def process(source: Generator[Frame]) -> Generator[SaliencyFrame]:
            results = upsample_frames(upsample_bilinear, predict_logits(source), executor)
            return postprocess_stream(estimate_adjacent_flow(self.flow_estimator, results, executor), config)

        return defer_source_error(process, frames)

    def _assign_shots(self, frames: Iterable[Frame]) -> Iterable[Frame]:
        return serial_map(ShotDetector().assign_shot, frames) if self._detects_shots else frames
