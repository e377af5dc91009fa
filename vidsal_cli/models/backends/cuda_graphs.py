"""CUDA graphs: one launch replays all the kernels of a network's pass, each of which would otherwise need the GIL."""

import threading
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

_CAPTURE_LOCK = threading.Lock()
"""torch allows one capture at a time in a process."""


class CapturedGraph(NamedTuple):
    replay: Callable[[], None]
    output: Tensor
    """Valid from a call of `replay` until the replay of any graph of the same `GraphRecorder`."""


class GraphRecorder:
    """Captures graphs that share one memory pool, so they must not be replayed concurrently."""

    def __init__(self, device: str) -> None:
        self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def capture_graph(self, function: Callable[[], Tensor]) -> CapturedGraph:
        stream = self._stream
        with _CAPTURE_LOCK, torch.cuda.device(stream.device):
            # cuDNN and cuBLAS create their plans and workspaces in a first pass, which cannot be captured.
            stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(stream):
                function()
            graph = torch.cuda.CUDAGraph()
            # The other stages keep using the device from their own threads.
            with torch.cuda.graph(graph, self._pool, stream, capture_error_mode="thread_local"):
                output = function()
        return CapturedGraph(graph.replay, output)


class GraphedFunction:
    """Runs `function` through graphs. It must treat batch items independently, and never read them on the host.

    A batch is split into powers of two, which limits the number of graphs and computes no padding. After an error,
    such as a lack of memory for the pool, the graphs are freed and `function` is called directly.
    """

    def __init__(self, function: Callable[..., Tensor], recorder: GraphRecorder) -> None:
        self._function, self._recorder = function, recorder
        self._graphs: dict[Hashable, tuple[list[Tensor], CapturedGraph]] = {}
        self._lock = threading.Lock()
        self.is_enabled = True

    def __call__(self, *inputs: Tensor) -> Tensor:
        count = len(inputs[0])
        sizes = [1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1]
        with self._lock:
            if self.is_enabled:
                try:
                    chunks = zip(*(tensor.split(sizes) for tensor in inputs), strict=True)
                    return torch.cat([self._replay_graph(chunk) for chunk in chunks])
                except RuntimeError:
                    self.is_enabled = False
                    self._graphs.clear()
        return self._function(*inputs)

    def _replay_graph(self, inputs: Sequence[Tensor]) -> Tensor:
        key = tuple((tensor.shape, tensor.dtype) for tensor in inputs)
        if key not in self._graphs:
            buffers = [tensor.clone() for tensor in inputs]
            self._graphs[key] = buffers, self._recorder.capture_graph(partial(self._function, *buffers))
        buffers, graph = self._graphs[key]
        for buffer, tensor in zip(buffers, inputs, strict=True):
            buffer.copy_(tensor)
        graph.replay()
        return graph.output.clone()
