"""Compare each model's maps on a GPU and on the CPU, and measure its GPU frame rates.

Usage: gpu_check.py VIDEO [DEVICE]

Exits with status 1 if a model's maps differ by more than `MAX_MEAN_DIFFERENCE`.
"""

import json
import subprocess
import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import torch

import vidsal_cli
from vidsal_cli.models.backends import create_segmenter
from vidsal_cli.models.devices import resolve_device
from vidsal_cli.models.registry import FLOW_INPUT_SIZE
from vidsal_cli.models.weights import get_bundled_path, load_weights

MAX_MEAN_DIFFERENCE = 1.0
"""In 8-bit levels."""
COMPARED_FRAME_COUNT = 4
TIMING_SECONDS = 2


def compute_map_difference(video: Path, model: str, device: str) -> float:
    with closing(vidsal_cli.detect(video, "fast", "cpu")) as detections:
        frames = [detection.frame for detection in islice(detections, COMPARED_FRAME_COUNT)]
    actual, expected = (
        np.array([detection.saliency for detection in vidsal_cli.detect(frames, model, name)])
        for name in (device, "cpu")
    )
    return float(np.abs(actual - expected).mean() * 255)


def measure_network_fps(architecture: str, device: str) -> float:
    """Include the upload of the inputs and the download of the logits."""
    segmenter = create_segmenter(load_weights(get_bundled_path(architecture)), device)
    size, batch_size, rng = segmenter.input_spec.size, segmenter.batch_size, np.random.default_rng(0)
    images = rng.integers(256, size=(batch_size, size, size, 3), dtype=np.uint8)
    flows = rng.standard_normal((batch_size, FLOW_INPUT_SIZE, FLOW_INPUT_SIZE, 2), np.float32)
    segmenter.predict_logits(images, flows)
    start, frame_count = time.perf_counter(), 0
    while (seconds := time.perf_counter() - start) < TIMING_SECONDS:
        frame_count += len(segmenter.predict_logits(images, flows))
    return frame_count / seconds


def measure_end_to_end(video: Path, model: str, device: str) -> str:
    command = [sys.executable, "-m", "vidsal_cli", "bench", str(video), "--model", model, "--device", device, "--json"]
    result = json.loads(subprocess.check_output(command))
    width, height = result["size"]
    return f"{result['end_to_end_fps']} fps at {width}×{height}, against {result['transcode_fps']} for a transcode"


def main() -> None:
    video, device = Path(sys.argv[1]), resolve_device(sys.argv[2] if sys.argv[2:] else "auto")
    print(f"{torch.cuda.get_device_name(device) if device.startswith('cuda') else device}, torch {torch.__version__}")
    differences = {model: compute_map_difference(video, model, device) for model in ("fast", "large", "best", "paper")}
    for model, difference in differences.items():
        print(f"{model}: mean difference from the CPU's maps {difference:.3f} of 255")
    for architecture in ("fast", "large"):
        print(f"{architecture}: network alone {measure_network_fps(architecture, device):.0f} fps")
    for model in ("fast", "large", "best"):
        print(f"{model}: end to end {measure_end_to_end(video, model, device)}")
    sys.exit(max(differences.values()) > MAX_MEAN_DIFFERENCE)


if __name__ == "__main__":
    main()
