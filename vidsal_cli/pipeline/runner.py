"""The pipeline: a stream of frames in, a stream of saliency maps out."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any, Protocol

from vidsal_cli.core.accelerators import translate_memory_errors
from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.streams import StreamExecutor, defer_source_error, serial_map
from vidsal_cli.dense import create_dense_ops
from vidsal_cli.flow import create_flow_estimator
from vidsal_cli.models.devices import resolve_device
from vidsal_cli.models.loader import ModelLoader
from vidsal_cli.models.registry import MODEL_SPECS
from vidsal_cli.pipeline.config import PROMPT_MODEL, STAGE_NAMES, ModelConfig
from vidsal_cli.pipeline.config import StreamConfig as StreamConfig
from vidsal_cli.pipeline.postprocess import postprocess_stream
from vidsal_cli.pipeline.presets import EXTERNAL_MODEL, EXTERNAL_PRESET, PRESETS, PipelinePreset, StageContext
from vidsal_cli.pipeline.prompted import PromptPipeline
from vidsal_cli.stages.interpolation import interpolate_frames
from vidsal_cli.stages.keyframe_selection import select_keyframes
from vidsal_cli.stages.optical_flow import estimate_adjacent_flow, estimate_keyframe_flow
from vidsal_cli.stages.segmentation import segment_keyframes
from vidsal_cli.stages.shot_detection import ShotDetector
from vidsal_cli.stages.upsampling import upsample_frames
from vidsal_cli.structures.frame import Frame
from vidsal_cli.structures.saliency_frame import SaliencyFrame

type Stage[Input, Output] = Callable[[Generator[Input], StreamExecutor], Generator[Output]]


class StageRunner(Protocol):
    """Applies one named stage to its input. The benchmark supplies one that also times it."""

    def __call__[Input, Output](
        self, name: str, stage: Stage[Input, Output], items: Generator[Input], /
    ) -> Generator[Output]: ...


class Pipeline:
    """A loaded model, which can serve any number of streams."""

    def __init__(self, config: ModelConfig) -> None:
        graph_path = config.external_graph
        self.device = "cpu" if graph_path and not config.model else resolve_device(config.device)
        loader = ModelLoader(self.device, () if graph_path else config.weights, config.sam)
        if graph_path:
            self.model = config.model or EXTERNAL_MODEL
            preset = PRESETS.get(self.model, EXTERNAL_PRESET)
            self.segmenter = loader.load_external_segmenter(graph_path, config.normalization)
        else:
            self.model = config.model or _select_default_model(loader)
            preset = PRESETS.get(self.model, PipelinePreset(self.model))
            if self.model == "best" and "fast" in loader.user_paths:
                preset = replace(preset, architecture="fast")
            self.segmenter = loader.load_segmenter(preset.architecture)
        self.preset = preset = preset.remove_stages(config.without)
        needs_host = graph_path or any(spec.requires_host_logits for spec in preset.logits_stages)
        self.ops = create_dense_ops("cpu" if needs_host else self.device)
        self.flow_method = config.flow or ("dis" if graph_path else MODEL_SPECS[preset.architecture].default_flow)
        self.flow_estimator = create_flow_estimator(self.flow_method, self.device)
        context = StageContext(loader, self.segmenter, self.ops)
        self.logits_stages = {spec.name: spec.create(context) for spec in preset.logits_stages}
        self.upsampler = preset.upsampling.create(context)
        self.weight_files = loader.used_paths
        loader.validate_weights_used(self.model)

    def get_description(self) -> dict[str, Any]:
        """Return the settings that `--json` prints."""
        return {
            "model": self.model,
            "weights": [str(path) for path in self.weight_files],
            "flow": self.flow_method,
            "refinements": [name for name in (*self.logits_stages, self.preset.upsampling.name) if name in STAGE_NAMES],
            "device": self.device,
            "backend": self.segmenter.backend_name,
            "precision": self.segmenter.precision,
        }

    def get_context_seconds(self, frame_rate: Fraction) -> Fraction | None:
        """Return the margin around a time range with which its maps equal those of the whole source.

        None means that they depend on the whole shot, as object ids always do.
        """
        return self.preset.get_context_seconds(frame_rate)

    def stream(self, frames: Iterable[Frame], config: StreamConfig = StreamConfig()) -> Generator[SaliencyFrame]:
        """Yield one result for each frame, in order. An error in `frames` is raised after the last result."""
        if config.prompt:
            raise UsageError(f"model '{self.model}' accepts no prompt: omit `model`, or use '{PROMPT_MODEL}'")
        required = max((stage.min_look_ahead for stage in self.logits_stages.values()), default=0)
        if config.look_ahead < required:
            raise UsageError(
                f"look_ahead={config.look_ahead} is not supported by model '{self.model}', which buffers keyframes: "
                f"use look_ahead >= {required} or model 'fast'"
            )
        executor = StreamExecutor(config.look_ahead)

        def process(source: Generator[Frame]) -> Generator[SaliencyFrame]:
            results = self.run_stages(source, config, lambda name, stage, items: stage(items, executor))
            results = postprocess_stream(results, config)
            if config.adjacent_flow and self.preset.keyframes:
                results = estimate_adjacent_flow(self.flow_estimator, results, executor)
            with translate_memory_errors(self.device):
                yield from results

        return defer_source_error(process, frames)

    def run_stages(self, frames: Generator[Frame], config: StreamConfig, run: StageRunner) -> Generator[SaliencyFrame]:
        """Connect the stages from decoded frames to full-resolution maps."""
        preset = self.preset
        frames = run("resize", lambda items, executor: executor.map(_cache_thumbnail, items), frames)
        if preset.detects_shots:
            frames = run("shots", lambda items, executor: serial_map(ShotDetector().assign_shot, items), frames)
        groups = run("keyframes", partial(select_keyframes, preset.keyframes), frames)
        keyframes = run("flow", partial(estimate_keyframe_flow, self.flow_estimator), groups)
        segment = partial(segment_keyframes, self.segmenter, ops=self.ops, return_intermediates=config.stages)
        keyframe_logits = run("network", segment, keyframes)
        for name, stage in self.logits_stages.items():
            keyframe_logits = run(name, stage, keyframe_logits)
        frame_logits = run("interpolation", partial(interpolate_frames, ops=self.ops), keyframe_logits)
        return run(preset.upsampling.name, partial(upsample_frames, self.upsampler, ops=self.ops), frame_logits)


def create_pipeline(config: ModelConfig) -> Pipeline | PromptPipeline:
    return PromptPipeline(config) if config.model == PROMPT_MODEL else Pipeline(config)


def _select_default_model(loader: ModelLoader) -> str:
    if architectures := [name for name in loader.user_paths if name not in ("contours", "matte")]:
        return architectures[0]
    if "contours" in loader.user_paths:
        return "paper"
    return "fast" if loader.device == "cpu" else "large"


def _cache_thumbnail(frame: Frame) -> Frame:
    """Resize on all cores, before the sequential stages need the thumbnail."""
    _ = frame.thumbnail
    return frame
