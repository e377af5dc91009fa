"""The primitives of the dense stages, on OpenCV for a CPU and on torch for a CUDA device."""

from vidsal_cli.dense.opencv import OPENCV_OPS as OPENCV_OPS
from vidsal_cli.dense.protocols import DenseOps as DenseOps


def create_dense_ops(device: str) -> DenseOps:
    if not device.startswith("cuda"):
        return OPENCV_OPS
    from vidsal_cli.dense.pytorch import TorchOps

    return TorchOps(device)
