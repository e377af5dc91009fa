import json
import os
import pickle
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error
from tests.format1 import write_format1_file
from tests.helpers import read_png_directory
from vidsal_cli.models.registry import InputSpec
from vidsal_cli.models.weights import Weights, get_bundled_path, load_weights, save_weights


def test_int8_error_is_at_most_half_a_quantization_step():
    rng = np.random.default_rng(0)
    shapes = {"large": (64, 1000), "small": (8, 8), "bias": (8,)}
    tensors = {name: rng.normal(size=shape).astype(np.float32) for name, shape in shapes.items()}
    save_weights(Weights("fast", tensors, {"steps": 3}), Path("w.safetensors"), int8=True)
    loaded = load_weights(Path("w.safetensors"))
    assert load_file("w.safetensors")["large"].dtype == np.int8
    assert (np.abs(loaded.tensors["large"] - tensors["large"]).max(1) <= np.abs(tensors["large"]).max(1) / 253).all()
    assert loaded.tensors["small"] == pytest.approx(tensors["small"], rel=1e-3)
    assert np.array_equal(loaded.tensors["bias"], tensors["bias"])
    assert loaded.training == {"steps": 3}


def test_weights_option_replaces_the_bundled_weights(video):
    weights = load_weights(get_bundled_path("fast"))
    weights.tensors["side.0.bias"] = weights.tensors["side.0.bias"] + 100
    save_weights(weights, Path("biased.safetensors"))
    invoke_cli("run", video, "--save-maps", "--weights", "biased.safetensors", "--no-stabilise")
    assert np.min(read_png_directory("clip_maps")) == 255


class DirectoryCreator:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_invalid_weight_file_error_names_the_cause(video):
    tensors = load_file(get_bundled_path("fast"))
    with safe_open(get_bundled_path("fast"), "numpy") as file:
        metadata = file.metadata()
    Path("cut").write_bytes(get_bundled_path("fast").read_bytes()[:1_000_000])
    Path("pickled").write_bytes(pickle.dumps(DirectoryCreator()))
    save_file(tensors, "bare")
    save_file(tensors, "newer", metadata | {"format_version": "99"})
    save_file(tensors, "other_input", metadata | {"input": metadata["input"].replace("rgb", "bgr")})
    save_file(tensors | {"side.0.bias": np.float32([np.nan])}, "nan", metadata)
    save_file({name: value for name, value in tensors.items() if name != "side.0.bias"}, "partial", metadata)
    save_file(tensors | {"side.0.bias": np.zeros(3, np.float32)}, "misshapen", metadata)
    causes = {
        "absent": "no such",
        "cut": "corrupt",
        "pickled": "not a safetensors",
        "bare": "not a vidsal",
        "newer": "newer vidsal",
        "other_input": "input settings",
        "nan": "not finite",
        "partial": "do not fit",
        "misshapen": "do not fit",
    }
    for name, cause in causes.items():
        assert cause in invoke_cli_expecting_error("run", video, "--weights", name)
    assert not Path("unpickled").exists()


def test_weights_of_another_architecture_are_refused(video):
    assert "'fast'" in invoke_cli_expecting_error(
        "run", video, "--model", "paper", "--weights", get_bundled_path("fast"), status=2
    )


@pytest.mark.parametrize(
    ("name", "expected_spec"),
    [("fast", InputSpec(320, "affine")), ("paper", InputSpec(256, "median")), ("contours", InputSpec(320, None))],
)
def test_format1_file_loads_into_its_network(name, expected_spec):
    header = write_format1_file(f"weights_{name}", Path("w.safetensors"))
    weights = load_weights(Path("w.safetensors"))
    assert weights.build_network().to_arrays().keys() == weights.tensors.keys()
    assert weights.input_spec == expected_spec
    assert weights.training == json.loads(header["__metadata__"]["training"])


def test_input_size_is_read_from_the_file():
    save_weights(Weights("fast", {}, input_size=512), Path("w.safetensors"))
    assert load_weights(Path("w.safetensors")).input_spec.size == 512
