"""Rebuild the everyday-footage tuning set, whose reference masks are model-labelled by SAM 2.1.

Writes OUTPUT_DIRECTORY/frames/NAME/000000.jpg for every frame of an excerpt, and OUTPUT_DIRECTORY/masks/NAME/000000.png
(0 or 255) for every `label_stride`-th frame that is not in `excluded_frames`. Requires `vidsal[best]`.

In the prompts file, `first_frame` is an index into the source clip; all other frame indices are relative to it.
Coordinates are (x, y) in source pixels. A mask is the union of all objects, and all zero if `prompts` is empty.
"""

import argparse
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np
import torch
from transformers import Sam2VideoInferenceSession, Sam2VideoModel

from vidsal_cli.models.loader import download_sam
from vidsal_cli.models.networks.inputs import normalize_image
from vidsal_cli.models.sam2.loading import load_sam2_model

INPUT_SIZE = 1024
MEMORY_FRAME_COUNT = 3  # The model's default is 7; memory attention time is proportional to this count.
MIN_COMPONENT_FRACTION = 0.005


def load_model() -> Sam2VideoModel:
    model = load_sam2_model(download_sam())
    model.num_maskmem = MEMORY_FRAME_COUNT
    return model


def read_frames(excerpt: dict[str, Any], clip_directories: list[Path]) -> list[np.ndarray]:
    """Decode the excerpt to BGR frames."""
    source, first_frame, frame_count = excerpt["source"], excerpt["first_frame"], excerpt["frame_count"]
    paths = [path for directory in clip_directories for path in directory.rglob(source)]
    if len(paths) != 1:
        raise ValueError(f"expected 1 file named {source} in clip_directories, found {len(paths)}")
    with av.open(paths[0]) as container:
        decoded_frames = islice(container.decode(video=0), first_frame, first_frame + frame_count)
        frames = [frame.to_ndarray(format="bgr24") for frame in decoded_frames]
    if len(frames) != frame_count:
        raise ValueError(f"{source}: expected {frame_count} frames from index {first_frame}, decoded {len(frames)}")
    return frames


def preprocess_frame(frame: np.ndarray) -> torch.Tensor:
    pixels = torch.from_numpy(frame[..., ::-1].copy()).permute(2, 0, 1)[None] / 255
    pixels = torch.nn.functional.interpolate(pixels, (INPUT_SIZE, INPUT_SIZE), mode="bilinear", antialias=True)
    return normalize_image(pixels)[0]


def encode_prompt(prompt: dict[str, Any], width: int, height: int) -> dict[str, torch.Tensor]:
    """Convert a prompt to SAM's point labels: 2 and 3 for box corners, 1 for foreground, 0 for background."""
    points = [(prompt["box"][:2], 2), (prompt["box"][2:], 3)]
    points += [(point, 1) for point in prompt.get("foreground_points", [])]
    points += [(point, 0) for point in prompt.get("background_points", [])]
    coordinates, labels = zip(*points, strict=True)
    return {
        "point_coords": torch.tensor([[coordinates]]) * INPUT_SIZE / torch.tensor([width, height]),
        "point_labels": torch.tensor([[labels]]),
    }


@torch.inference_mode()
def predict_masks(
    model: Sam2VideoModel, frames: list[np.ndarray], excerpt: dict[str, Any]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield (frame index, boolean mask) for every `label_stride`-th frame."""
    height, width = frames[0].shape[:2]
    session = Sam2VideoInferenceSession(video_height=height, video_width=width, dtype=torch.float32)
    for frame in frames[:: excerpt["label_stride"]]:
        session.add_new_frame(preprocess_frame(frame))
    for session_index, frame_index in enumerate(range(0, len(frames), excerpt["label_stride"])):
        if not excerpt["prompts"]:
            yield frame_index, np.zeros((height, width), bool)
            continue
        for prompt in excerpt["prompts"]:
            if prompt["frame"] == frame_index:
                object_index = session.obj_id_to_idx(prompt["object_id"])
                session.add_point_inputs(object_index, session_index, encode_prompt(prompt, width, height))
                session.obj_with_new_inputs.append(prompt["object_id"])
        logits = model(session, frame_idx=session_index).pred_masks
        logits = torch.nn.functional.interpolate(logits, (height, width), mode="bilinear")
        yield frame_index, (logits > 0).any(dim=0)[0].numpy()


def clean_mask(mask: np.ndarray) -> np.ndarray:
    """Close seams between objects, then invert holes and islands smaller than `MIN_COMPONENT_FRACTION` of the mask."""
    kernel = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    mask = cv2.morphologyEx(mask.astype(np.uint8), cv2.MORPH_CLOSE, kernel) > 0
    min_area = MIN_COMPONENT_FRACTION * mask.sum()
    for value in (False, True):
        _, labels, statistics, _ = cv2.connectedComponentsWithStats((mask == value).astype(np.uint8), connectivity=4)
        mask[(labels > 0) & (statistics[labels, cv2.CC_STAT_AREA] < min_area)] = not value
    return mask


def write_image(path: Path, image: np.ndarray, parameters: tuple[int, ...] = ()) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(path.suffix, image, parameters)[1].tobytes())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip_directories", type=Path, nargs="+", help="searched recursively for the source clips")
    parser.add_argument("--output-directory", type=Path, required=True)
    parser.add_argument("--prompts", type=Path, default=Path(__file__).with_name("everyday_prompts.json"))
    arguments = parser.parse_args()
    model = load_model()
    for name, excerpt in json.loads(arguments.prompts.read_text()).items():
        frames = read_frames(excerpt, arguments.clip_directories)
        for frame_index, frame in enumerate(frames):
            path = arguments.output_directory / "frames" / name / f"{frame_index:06d}.jpg"
            write_image(path, frame, (cv2.IMWRITE_JPEG_QUALITY, 92))
        for frame_index, mask in predict_masks(model, frames, excerpt):
            if frame_index not in excerpt["excluded_frames"]:
                path = arguments.output_directory / "masks" / name / f"{frame_index:06d}.png"
                write_image(path, clean_mask(mask).astype(np.uint8) * 255)


if __name__ == "__main__":
    main()
