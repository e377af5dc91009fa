import pytest
import torch

from vidsal_cli.core.errors import VidsalError
from vidsal_cli.models import devices


@pytest.fixture
def unsupported_first_gpu(monkeypatch):
    def create_ones(size, device):
        if device == "cuda:0":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nDetails")
        return torch.zeros(size)

    monkeypatch.setattr(torch, "ones", create_ones)
    monkeypatch.setattr(devices, "_has_mps", lambda: False)


@pytest.mark.parametrize(("gpu_count", "expected"), [(0, "cpu"), (1, "cpu"), (2, "cuda:1")])
def test_auto_skips_gpu_without_kernels(unsupported_first_gpu, monkeypatch, gpu_count, expected):
    monkeypatch.setattr(devices, "_count_cuda_devices", lambda: gpu_count)
    assert devices.resolve_device("auto") == expected


def test_explicit_gpu_without_kernels_is_an_error(unsupported_first_gpu, monkeypatch):
    monkeypatch.setattr(devices, "_count_cuda_devices", lambda: 1)
    with pytest.raises(VidsalError, match=r"not usable .* no kernel image .* device$"):
        devices.resolve_device("cuda")
