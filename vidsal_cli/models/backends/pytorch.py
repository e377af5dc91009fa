"""torch: float16 batches on a GPU, and the networks that have no ONNX graph on a CPU."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from vidsal_cli.core.accelerators import run_in_device_memory
from vidsal_cli.core.arrays import Array, DenseArray
from vidsal_cli.models.backends.cuda_graphs import GraphedFunction, GraphRecorder
from vidsal_cli.models.networks.inference import Inference
from vidsal_cli.models.precision import autocast, select_dtype
from vidsal_cli.models.protocols import Segmentation, unbatch_outputs
from vidsal_cli.models.weights import Weights

_GPU_BATCH_SIZE = 32


class TorchSegmenter:
    backend_name, thread_count = "torch", 1

    def __init__(self, weights: Weights, device: str, dtype: torch.dtype | None = None) -> None:
        network = weights.build_network()
        self._module = Inference(network).eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._device = device
        self._set_dtype(dtype or select_dtype(device))
        self.input_spec = weights.input_spec
        self.batch_size = 1 if device == "cpu" else _GPU_BATCH_SIZE

    @property
    def precision(self) -> str:
        return str(self._dtype).removeprefix("torch.")

    def predict_logits(
        self, images: DenseArray, flows: DenseArray | None, return_intermediates: bool = False
    ) -> list[Segmentation]:
        inputs = (images,) if flows is None else (images, flows)
        run_batch = partial(self._run_batch, return_intermediates=return_intermediates)
        return run_in_device_memory(run_batch, inputs, self._device)

    def _set_dtype(self, dtype: torch.dtype) -> None:
        """A graph holds the kernels of one dtype, so the previous graphs are discarded."""
        self._compute_logits: Callable[..., Tensor] = partial(_compute_logits, self._module, dtype)
        if self._device.startswith("cuda"):
            self._compute_logits = GraphedFunction(self._compute_logits, GraphRecorder(self._device))
        self._dtype = dtype

    def _run_batch(self, *inputs: DenseArray, return_intermediates: bool) -> list[Segmentation]:
        dtype, tensors = self._dtype, [torch.as_tensor(array, device=self._device) for array in inputs]
        logits, *intermediates = (
            _run_module(self._module, dtype, *tensors) if return_intermediates else (self._compute_logits(*tensors),)
        )
        if dtype == torch.float16 and not logits.isfinite().all():
            self._set_dtype(torch.float32)  # these weights overflow float16
            return self._run_batch(*inputs, return_intermediates=return_intermediates)
        return unbatch_outputs(
            logits.float() if isinstance(inputs[0], Tensor) else _download_tensor(logits),
            *map(_download_tensor, intermediates),
        )


def _run_module(module: Inference, dtype: torch.dtype, *inputs: Tensor) -> tuple[Tensor, ...]:
    with torch.no_grad(), autocast(inputs[0].device.type, dtype):
        return module(*inputs)


def _compute_logits(module: Inference, dtype: torch.dtype, *inputs: Tensor) -> Tensor:
    return _run_module(module, dtype, *inputs)[0]


def _download_tensor(tensor: Tensor) -> Array:
    return tensor.float().cpu().numpy()
