"""Write the maps of the paper's ablation table, for `vidsal eval` to score.

    python benchmarks/ablations.py FRAMES SPLIT OUT HEAD.safetensors...

One pass serves every row, as all use the bundled extractor. It gives the same maps as `vidsal frames`.

    OUT/paper       the whole system            OUT/woCS        without snapping
    OUT/threshold   (SA + [SA > 0.5]) / 2       OUT/head_<stem> each retrained aggregation, without snapping
"""

import sys
from pathlib import Path

import numpy as np
import torch

from vidsal_cli.core.arrays import Logits
from vidsal_cli.core.streams import StreamExecutor
from vidsal_cli.dense import OPENCV_OPS
from vidsal_cli.media.directories import find_sequence_directories, parse_sequence_names
from vidsal_cli.media.images import encode_image
from vidsal_cli.media.sources import open_reader
from vidsal_cli.models.networks.paper import Paper
from vidsal_cli.models.precision import autocast, select_dtype
from vidsal_cli.models.registry import FLOW_INPUT_SIZE, MODEL_SPECS
from vidsal_cli.models.weights import get_bundled_path, load_weights
from vidsal_cli.ops.image import logit, resize_flow, sigmoid
from vidsal_cli.pipeline.config import ModelConfig
from vidsal_cli.pipeline.runner import Pipeline
from vidsal_cli.stages.contour_snapping import ContourSnappingStage, combine_maps
from vidsal_cli.stages.keyframe_selection import select_keyframes
from vidsal_cli.stages.optical_flow import estimate_keyframe_flow
from vidsal_cli.stages.upsampling import upsample_bilinear
from vidsal_cli.structures.keyframes import Keyframe, KeyframeLogits


def load_head(path: Path, device: str) -> Paper:
    return load_weights(path).build_network().to(device, memory_format=torch.channels_last)


@torch.inference_mode()
def predict_variants(
    keyframe: Keyframe, heads: dict[str, Paper], snapping: ContourSnappingStage, device: str
) -> dict[str, Logits]:
    arrays = (
        keyframe.frame.get_resized_rgb(MODEL_SPECS["paper"].input.size) / np.float32(255),
        resize_flow(keyframe.flow, (FLOW_INPUT_SIZE,) * 2),
    )
    inputs = [torch.from_numpy(array[None]).to(device).permute(0, 3, 1, 2) for array in arrays]
    with autocast(device, select_dtype(device)):
        side_maps = heads["woCS"].side_maps(*inputs)
        logits_by_head = {
            name: head(*inputs, side_maps).logits[0, 0].float().cpu().numpy() for name, head in heads.items()
        }
    aggregated = sigmoid(logits_by_head["woCS"])
    snapped = snapping.snap_to_contours(
        *snapping.detect_contours([KeyframeLogits(keyframe, logits_by_head["woCS"])])[0]
    )
    return logits_by_head | {"paper": snapped.logits, "threshold": logit(combine_maps(aggregated, aggregated > 0.5))}


def main(frames: Path, split: Path, output_directory: Path, *head_files: Path) -> None:
    pipeline = Pipeline(ModelConfig("paper"))
    files = {"woCS": get_bundled_path("paper")} | {f"head_{path.stem}": path for path in head_files}
    heads = {name: load_head(path, pipeline.device) for name, path in files.items()}
    for directory in find_sequence_directories(frames, parse_sequence_names([str(split)])):
        executor = StreamExecutor(1)
        groups = select_keyframes(None, open_reader(directory).frames(), executor)
        for keyframe in estimate_keyframe_flow(pipeline.flow_estimator, groups, executor):
            for name, logits in predict_variants(
                keyframe, heads, pipeline.logits_stages["snap"], pipeline.device
            ).items():
                path = output_directory / name / directory.name / f"{keyframe.frame.name}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(encode_image(upsample_bilinear(OPENCV_OPS, [keyframe.frame], logits[None])[0]))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
