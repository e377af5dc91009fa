"""Graph replay. On a CPU, a recording of torch's operators stands in for a CUDA graph."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from vidsal_cli.models.backends.cuda_graphs import CapturedGraph, GraphedFunction, GraphRecorder
from vidsal_cli.models.backends.pytorch import _compute_logits
from vidsal_cli.models.networks.inference import Inference
from vidsal_cli.models.registry import MODEL_SPECS
from vidsal_cli.models.weights import get_bundled_path, load_weights

HOST_TRANSFER_OPERATORS = {"_local_scalar_dense", "lift_fresh", "nonzero", "masked_select", "equal"}


class OperatorRecording(TorchDispatchMode):
    """Like a CUDA graph, it replays on the tensors of the capture, and rejects transfers from or to the host."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        if operator.overloadpacket.__name__ in HOST_TRANSFER_OPERATORS:
            raise RuntimeError(f"{operator} is not permitted during a capture")
        call = partial(operator, *arguments, **options or {})
        outputs = call()
        if not operator.is_view:
            self.calls.append((call, outputs))
        return outputs

    @torch.no_grad()
    def replay(self):
        for call, outputs in self.calls:
            for buffer, output in zip(tree_leaves(outputs), tree_leaves(call()), strict=True):
                buffer.copy_(output)


class CpuGraphRecorder:
    def capture_graph(self, function):
        with OperatorRecording() as recording:
            output = function()
        output.fill_(torch.nan)  # a capture runs no kernel
        return CapturedGraph(recording.replay, output)


def create_graphed_function(function, device):
    return GraphedFunction(function, CpuGraphRecorder() if device == "cpu" else GraphRecorder(device))


@pytest.mark.parametrize("name", ["fast", "large", "paper", "contours"])
def test_each_network_can_be_captured_and_replayed_on_other_inputs(name, device):
    torch.manual_seed(0)
    module = Inference(load_weights(get_bundled_path(name)).build_network()).eval().to(device)
    function = partial(_compute_logits, module, torch.float32 if device == "cpu" else torch.float16)
    graphed = create_graphed_function(function, device)
    for _ in range(2):
        inputs = [torch.randint(256, (1, 64, 64, 3), dtype=torch.uint8, device=device)]
        inputs += [torch.randn(1, 160, 160, 2, device=device)] if MODEL_SPECS[name].input.camera_motion else []
        torch.testing.assert_close(graphed(*inputs), function(*inputs))
    assert graphed.is_enabled


def test_concurrent_batches_of_any_size_match_direct_calls_and_share_few_graphs(device):
    def combine(left, right):
        captured_shapes.add(tuple(left.shape))
        return left * 2 + right[:, None]

    rng, captured_shapes = np.random.default_rng(0), set()
    batches = [
        [torch.as_tensor(rng.normal(size=shape), device=device) for shape in ((count, width), (count,))]
        for count in rng.permutation(32) + 1
        for width in (3, 5)
    ]
    graphed = create_graphed_function(combine, device)
    with ThreadPoolExecutor(4) as pool:
        outputs = list(pool.map(lambda inputs: graphed(*inputs), batches))
    assert captured_shapes == {(2**exponent, width) for exponent in range(6) for width in (3, 5)}
    for actual, inputs in zip(outputs, batches, strict=True):
        torch.testing.assert_close(actual, combine(*inputs))


def test_function_that_reads_values_on_the_host_is_called_directly():
    graphed = create_graphed_function(lambda batch: batch - batch.max().item(), "cpu")
    assert [graphed(torch.tensor([0.0, value])).tolist() for value in (1, 2)] == [[-1, 0], [-2, 0]]
    assert not graphed.is_enabled
