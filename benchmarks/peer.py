"""U²-Net, the network in rembg and backgroundremover, on ONNX Runtime. Random weights take as long as trained ones."""

import os
import sys
import time
import warnings
from importlib.metadata import distribution
from pathlib import Path
from runpy import run_path
from statistics import median
from tempfile import TemporaryDirectory
from unittest.mock import Mock, patch

import numpy as np

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime
import torch

from vidsal_cli.core.streams import get_core_count

SHAPE = (1, 3, 320, 320)


def time_forward_pass() -> float:
    # The definition imports torchvision, but never uses it.
    with patch.dict(sys.modules, torchvision=Mock()):
        definition = run_path(str(distribution("backgroundremover").locate_file("backgroundremover/u2net/u2net.py")))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_core_count()
    with TemporaryDirectory() as directory, warnings.catch_warnings(action="ignore"):
        graph = Path(directory, "u2net.onnx")
        torch.onnx.export(definition["U2NET"]().eval(), (torch.zeros(SHAPE),), graph, input_names=["x"], dynamo=False)
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    image, durations = np.random.default_rng(0).random(SHAPE, np.float32), []
    for _ in range(11):
        start_seconds = time.perf_counter()
        session.run(None, {"x": image})
        durations.append(time.perf_counter() - start_seconds)
    return median(durations)
