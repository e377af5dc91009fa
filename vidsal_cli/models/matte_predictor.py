"""Run `matte` on ONNX Runtime or torch."""

from collections.abc import Callable
from importlib.util import find_spec

import numpy as np

from vidsal_cli.core.arrays import Array, DenseArray, Logits, RgbImage
from vidsal_cli.dense import OPENCV_OPS, DenseOps
from vidsal_cli.models.weights import Weights

MATTE_GRID_SIZE = 80
"""Width and height of the grid of coefficients that covers a frame."""
MATTE_RADIUS = 3
"""The coefficients are 0 at more than this many grid cells from a boundary."""

type MattePredictor = Callable[[DenseArray, DenseArray], DenseArray]
"""Maps (N, h, w, 3) uint8 images and (N, 2h, 2w) logits to the (N, 6, h, w) float32 coefficients of `Matte.forward`."""


def create_matte_predictor(weights: Weights, ops: DenseOps = OPENCV_OPS) -> MattePredictor:
    """Use ONNX Runtime for host arrays if it is installed, otherwise torch."""
    if ops is OPENCV_OPS and find_spec("onnxruntime"):
        return _load_onnx_network(weights)
    return _load_torch_network(weights, ops)


def _load_onnx_network(weights: Weights) -> MattePredictor:
    from vidsal_cli.models.backends.onnx_runtime import BundledGraph

    graph = BundledGraph(weights)

    def predict_frame(image: RgbImage, logits: Logits) -> Array:
        planar_image = np.divide(image.transpose(2, 0, 1), 255, dtype=np.float32, order="C")
        inputs = {"image": planar_image[None], "logits": np.ascontiguousarray(logits)[None, None]}
        return graph.run(None, inputs)[0][0]

    return lambda images, logits: OPENCV_OPS.stack(list(map(predict_frame, images, logits, strict=True)))


def _load_torch_network(weights: Weights, ops: DenseOps) -> MattePredictor:
    import torch

    network = weights.build_network().requires_grad_(False).to(ops.device)

    def predict_coefficients(*inputs: DenseArray) -> DenseArray:
        images, logits = (torch.as_tensor(array, device=ops.device) for array in inputs)
        coefficients = network(images.permute(0, 3, 1, 2).contiguous() / 255, logits[:, None])
        return coefficients.numpy() if ops is OPENCV_OPS else coefficients

    return predict_coefficients
