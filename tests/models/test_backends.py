import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import torch

from tests.helpers import compute_mean_difference, read_small_frames
from vidsal_cli.core.accelerators import use_device
from vidsal_cli.core.errors import VidsalError
from vidsal_cli.core.streams import parallel_map
from vidsal_cli.models.backends import create_segmenter, get_graph_path
from vidsal_cli.models.backends.pytorch import TorchSegmenter
from vidsal_cli.models.export import export_model
from vidsal_cli.models.graph_export import export_graph
from vidsal_cli.models.registry import MODEL_SPECS
from vidsal_cli.models.weights import Weights, get_bundled_path, load_weights, save_weights
from vidsal_cli.ops.image import sigmoid

OUT_OF_MEMORY_ERRORS = [torch.OutOfMemoryError("CUDA out of memory."), RuntimeError("MPS backend out of memory (...)")]


def make_inputs(name, count=1, size=192):
    rng = np.random.default_rng(0)
    flows = [cv2.resize(rng.normal(size=(5, 5, 2)).astype(np.float32), (160, 160)) + 2 for _ in range(count)]
    images = np.stack(read_small_frames(count, (size, size)))
    return images, np.stack(flows) if MODEL_SPECS[name].input.camera_motion else None


def load_bundled_weights(name):
    return load_weights(get_bundled_path(name))


def create_reference_segmenter(name):
    return TorchSegmenter(load_bundled_weights(name), "cpu", torch.float32)


def predict_maps(segmenter, inputs):
    return np.array([sigmoid(output.logits) for output in segmenter.predict_logits(*inputs)])


@pytest.mark.parametrize("name", ["fast", "large"])
def test_onnx_runtime_matches_all_torch_outputs_at_several_sizes(name):
    segmenter, reference = create_segmenter(load_bundled_weights(name), "cpu"), create_reference_segmenter(name)
    assert segmenter.backend_name == "onnxruntime"
    for size, flow_scale in ((96, 0), (224, 1)):
        images, flows = make_inputs(name, size=size)
        (actual,), (expected,) = (
            item.predict_logits(images, flows * flow_scale, True) for item in (segmenter, reference)
        )
        assert np.abs(actual.logits - expected.logits).max() < 0.01
        assert {"OP", "SMP_1"} < set(actual.intermediate_maps) == set(expected.intermediate_maps)
        for key, values in expected.intermediate_maps.items():
            assert cv2.absdiff(actual.intermediate_maps[key], values).max() <= 1


def test_onnx_runtime_uses_all_cores_only_outside_worker_threads(monkeypatch):
    def create_recorded_session(path, tensors, thread_count=1):
        thread_counts.append(thread_count)
        return create_session(path, tensors, thread_count)

    onnx_runtime = pytest.importorskip("vidsal_cli.models.backends.onnx_runtime")
    thread_counts, create_session = [], onnx_runtime.create_session
    monkeypatch.setattr(onnx_runtime, "create_session", create_recorded_session)
    monkeypatch.setattr(onnx_runtime, "get_worker_count", lambda: 3)
    segmenter, inputs = create_segmenter(load_bundled_weights("fast"), "cpu"), make_inputs("fast")
    (expected,) = parallel_map(lambda item: predict_maps(segmenter, item), [inputs])
    assert thread_counts == [1]
    assert all(np.allclose(predict_maps(segmenter, inputs), expected, atol=1e-4) for _ in range(2))
    assert thread_counts == [1, 3]


@pytest.mark.parametrize("backend", ["onnxruntime", "torch", "export"])
def test_detail_head_of_version_0_1_adds_its_residual(backend):
    torch.manual_seed(0)
    bundled, inputs = load_bundled_weights("fast"), make_inputs("fast", size=320)
    tensors = MODEL_SPECS["fast_detail_head"].build().to_arrays() | bundled.tensors
    tensors["aggregate.2.weight"][:], tensors["aggregate.2.bias"][:] = 0, 3
    weights = Weights("fast", tensors)
    if backend == "export":
        save_weights(weights, Path("w.safetensors"))
        session = pytest.importorskip("onnxruntime").InferenceSession(export_model("fast", Path("w.safetensors")))
        actual = session.run(None, dict(zip(("frames", "flows"), inputs, strict=True)))[0][0, 0]
    else:
        segmenter = (
            TorchSegmenter(weights, "cpu", torch.float32) if backend == "torch" else create_segmenter(weights, "cpu")
        )
        actual = segmenter.predict_logits(*inputs)[0].logits
    expected = create_reference_segmenter("fast").predict_logits(*inputs)[0].logits + 3
    assert np.abs(actual - expected).max() < 0.01


def test_create_segmenter_uses_torch_without_onnx_runtime(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert create_segmenter(load_bundled_weights("fast"), "cpu").backend_name == "torch"


@pytest.mark.parametrize("name", ["fast", "fast_detail_head"])
def test_bundled_graph_matches_torch_definition_and_holds_no_paths(name):
    def get_weight_shapes(model):
        return {tensor.name: tensor.dims for tensor in model.graph.initializer if tensor.external_data}

    bundled = onnx.load(get_graph_path(name), load_external_data=False)
    assert get_weight_shapes(bundled) == get_weight_shapes(export_graph(name))
    assert b".py" not in get_graph_path(name).read_bytes()


@pytest.mark.parametrize("name", ["fast", "large", "paper", "contours"])
@pytest.mark.parametrize("device", ["cuda:0", "mps"])
def test_gpu_maps_match_float32_cpu_maps(name, device):
    if not (torch.backends.mps.is_available() if device == "mps" else torch.cuda.is_available()):
        pytest.skip(f"needs {device}")
    inputs = make_inputs(name, 3)
    actual = predict_maps(create_segmenter(load_bundled_weights(name), device), inputs)
    assert compute_mean_difference(actual, predict_maps(create_reference_segmenter(name), inputs)) < 0.004


@pytest.mark.parametrize(
    ("name", "dtype", "size"), [("fast", "float16", 192), ("fast", "bfloat16", 192), ("paper", "bfloat16", 64)]
)
def test_16_bit_maps_differ_only_slightly_from_float32_maps(name, dtype, size):
    """The dtype is forced, so the test means the same on a CPU without 16-bit instructions."""
    segmenter = TorchSegmenter(load_bundled_weights(name), "cpu", getattr(torch, dtype))
    inputs = make_inputs(name, size=size)
    difference = compute_mean_difference(
        predict_maps(segmenter, inputs), predict_maps(create_reference_segmenter(name), inputs)
    )
    assert segmenter.precision == dtype
    assert 0 < difference < (0.002 if dtype == "float16" else 0.004)


@pytest.mark.parametrize("error", OUT_OF_MEMORY_ERRORS)
def test_torch_segmenter_splits_batch_when_out_of_memory_and_fails_at_one_image(monkeypatch, error):
    segmenter, inputs = create_reference_segmenter("fast"), make_inputs("fast", 3, 64)
    expected, run_batch = predict_maps(segmenter, inputs), segmenter._run_batch

    def run_with_limit(images, *arguments, **options):
        if len(images) > max_batch_size:
            raise error
        return run_batch(images, *arguments, **options)

    monkeypatch.setattr(segmenter, "_run_batch", run_with_limit)
    max_batch_size = 1
    assert np.abs(predict_maps(segmenter, inputs) - expected).max() < 0.001
    max_batch_size = 0
    with pytest.raises(VidsalError, match="cpu is out of memory"):
        predict_maps(segmenter, inputs)


@pytest.mark.parametrize(("device", "is_exclusive"), [("mps", True), ("cuda:0", False)])
def test_use_device_serializes_only_mps(device, is_exclusive):
    entered = threading.Event()

    def enter_device():
        with use_device(device):
            entered.set()

    with ThreadPoolExecutor(1) as pool, use_device(device):
        pool.submit(enter_device)
        assert entered.wait(0.1 if is_exclusive else 30) != is_exclusive
    assert entered.is_set()
