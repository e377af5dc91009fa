"""`Sam2Propagator` with the real SAM 2.1, which the first of these tests downloads."""

from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
import torch.nn.functional as F
from transformers import Sam2VideoConfig, Sam2VideoInferenceSession, Sam2VideoModel

from tests.helpers import compute_iou, make_moving_subject
from vidsal_cli import VidsalError
from vidsal_cli.models import sam2
from vidsal_cli.models.hub import download_hub_file
from vidsal_cli.models.networks.inputs import normalize_image
from vidsal_cli.models.sam2 import Sam2Propagator, memory
from vidsal_cli.models.sam2.attention import compute_chunked_attention, compute_fused_attention
from vidsal_cli.models.sam2_spec import SAM, SAM_FILES

INPUT_SIZE = 352
"""Not a multiple of the attention windows' size, so that they are padded."""


@pytest.fixture(scope="module")
def sam_directory():
    (directory,) = {download_hub_file(*SAM, name, "skip this test").parent for name in SAM_FILES}
    return directory


def load_propagator(directory, dtype):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sam2, "select_dtype", lambda device, training: dtype)
        return Sam2Propagator(directory, "cpu")


@pytest.fixture(scope="module")
def propagator(sam_directory):
    return load_propagator(sam_directory, torch.float32)


@pytest.fixture(scope="module")
def clip():
    return make_moving_subject(3, (INPUT_SIZE, INPUT_SIZE), step=14)


@pytest.fixture(scope="module")
def embeddings(propagator, clip):
    return [propagator.encode_image(image) for image in clip[0]]


def encode_mask_memory(propagator, embedding, mask):
    prediction = propagator.predict_from_mask(embedding, mask)
    return propagator.encode_memory(embedding, prediction.logits, prediction.object_pointer)


def test_propagation_from_mask_matches_transformers(sam_directory, propagator, clip, embeddings, monkeypatch):
    images, masks = clip
    config = Sam2VideoConfig.from_pretrained(sam_directory)
    config.image_size = config.prompt_encoder_config.image_size = INPUT_SIZE
    config.memory_attention_rope_feat_sizes = [INPUT_SIZE // 16] * 2
    config.vision_config.backbone_feature_sizes = [[INPUT_SIZE // stride] * 2 for stride in (4, 8, 16)]
    reference = Sam2VideoModel.from_pretrained(sam_directory, config=config)
    session = Sam2VideoInferenceSession(dtype=torch.float32)
    session.add_mask_inputs(session.obj_id_to_idx(1), 0, torch.from_numpy(masks[0])[None, None])
    session.obj_with_new_inputs = [1]
    for image in images:
        expected = reference(session, frame=normalize_image(torch.from_numpy(image).permute(2, 0, 1) / 255))

    conditioning = encode_mask_memory(propagator, embeddings[0], masks[0])
    expected_pointer = session.get_output(0, 0, "object_pointer")[0]
    torch.testing.assert_close(conditioning.object_pointer, expected_pointer, atol=1e-3, rtol=0)
    # transformers gives a conditioning frame's pointer its true age, where vidsal uses a fixed one.
    monkeypatch.setattr(memory, "_CONDITIONING_POINTER_AGE", 1)
    second = propagator.predict_from_memory(embeddings[1], [conditioning], {})
    recent = propagator.encode_memory(embeddings[1], second.logits, second.object_pointer)
    monkeypatch.setattr(memory, "_CONDITIONING_POINTER_AGE", 2)
    actual = propagator.predict_from_memory(embeddings[2], [conditioning], {1: recent})
    assert np.abs(actual.logits - expected.pred_masks[0, 0].numpy()).mean() < 0.1


def test_memory_pooling_barely_changes_mask(propagator, clip, embeddings, monkeypatch):
    memories = [encode_mask_memory(propagator, embeddings[index], clip[1][index]) for index in (0, 1)]
    pooled = propagator.predict_from_memory(embeddings[2], memories, {2: memories[0]}).logits
    monkeypatch.setattr(sam2, "_MEMORY_POOL_SIZE", 1)
    exact = propagator.predict_from_memory(embeddings[2], memories, {2: memories[0]}).logits
    assert compute_iou(pooled > 0, exact > 0) > 0.98 and not np.array_equal(pooled, exact)


def test_bfloat16_matches_float32(sam_directory, propagator):
    (image,), (mask,) = make_moving_subject(1, (128, 128))
    masks = []
    for each in (propagator, load_propagator(sam_directory, torch.bfloat16)):
        embedding = each.encode_image(image)
        conditioning = encode_mask_memory(each, embedding, mask)
        from_memory = each.predict_from_memory(embedding, [conditioning], {2: conditioning})
        prompt = np.array([[0.4, 0.5]]), np.array([True]), np.array([0.15, 0.25, 0.66, 0.75])
        masks.append([from_memory.logits > 0, each.predict_from_prompt(embedding, *prompt, False)[0].logits > 0])
    assert min(map(compute_iou, *masks, strict=True)) > 0.95


@pytest.mark.parametrize(("batch_shape", "value_channels"), [((), 65), ((), 256), ((3, 2), 256)])
def test_fused_attention_gets_4d_tensors_and_matches_chunked(batch_shape, value_channels, monkeypatch):
    torch.manual_seed(0)
    inputs = [torch.randn(*batch_shape, *shape) for shape in ((300, 256), (40, 256), (40, value_channels))]
    attention, shapes = F.scaled_dot_product_attention, []
    monkeypatch.setattr(
        F,
        "scaled_dot_product_attention",
        lambda *tensors: shapes.extend((each.ndim, each.shape[-1]) for each in tensors) or attention(*tensors),
    )
    torch.testing.assert_close(compute_fused_attention(*inputs), compute_chunked_attention(*inputs))
    assert shapes == [(4, 256)] * 3


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [
        (torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2 GiB"), VidsalError),
        (RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)"), VidsalError),
        (RuntimeError("shape mismatch"), RuntimeError),
    ],
)
def test_encode_image_converts_only_out_of_memory_errors(propagator, monkeypatch, error, expected_type):
    def raise_error(*arguments):
        raise error

    monkeypatch.setattr(sam2, "compute_feature_maps", raise_error)
    with pytest.raises(expected_type):
        propagator.encode_image(np.zeros((64, 64, 3), np.uint8))


def test_non_finite_logits_raise(propagator, clip, embeddings):
    conditioning = encode_mask_memory(propagator, embeddings[0], clip[1][0])
    overflowed = memory.Sam2Memory(conditioning.tokens * torch.inf, conditioning.object_pointer)
    with pytest.raises(VidsalError, match="non-finite"):
        propagator.predict_from_memory(embeddings[1], [overflowed], {})


@pytest.mark.parametrize(
    ("fault", "expected_message"), [("truncated", "corrupt"), ("other_model", "is missing"), ("config", "corrupt")]
)
def test_invalid_directory_is_named_in_error(sam_directory, fault, expected_message, capfd):
    Path("sam").mkdir()
    Path("sam/config.json").write_text("{" if fault == "config" else (sam_directory / "config.json").read_text())
    content = safetensors.numpy.save({"weight": np.zeros(9, np.float32)})
    Path("sam/model.safetensors").write_bytes(content[:-5] if fault == "truncated" else content)
    with pytest.raises(VidsalError, match=f"^sam.*{expected_message}"):
        Sam2Propagator(Path("sam"), "cpu")
    assert not capfd.readouterr().err
