import pytest

pytest.register_assert_rewrite("tests.helpers")

from tests.helpers import TONE, make_clip  # noqa: E402


@pytest.fixture(autouse=True)
def use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def video(tmp_path):
    """Six frames, with audio."""
    return make_clip(tmp_path / "clip.mp4", "-t", "0.25", inputs=TONE)


@pytest.fixture(params=["cpu", "cuda:0"])
def device(request):
    import torch

    if request.param != "cpu" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return request.param
