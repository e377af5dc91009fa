"""Per-pixel and morphological operations on the finished map."""

from dataclasses import replace

import cv2

from vidsal_cli.ops.image import apply_gaussian_blur
from vidsal_cli.ops.masks import dilate_map, fill_holes
from vidsal_cli.stages.postprocess_config import PostprocessConfig
from vidsal_cli.structures.saliency_frame import SaliencyFrame


def postprocess_map(result: SaliencyFrame, config: PostprocessConfig) -> SaliencyFrame:
    """Apply all of `config` except object selection. The output never exceeds the frame's alpha."""
    saliency_map = result.saliency_map
    if config.threshold is not None:
        saliency_map = cv2.threshold(saliency_map, config.background_level, 255, cv2.THRESH_BINARY)[1]
    if config.fill_holes:
        saliency_map = fill_holes(saliency_map, config.background_level)
    if config.dilate:
        saliency_map = dilate_map(saliency_map, int(config.dilate))
    if config.feather:
        saliency_map = apply_gaussian_blur(saliency_map, config.feather / 2)
    if config.invert:
        saliency_map = cv2.bitwise_not(saliency_map)
    alpha = result.frame.alpha
    return replace(result, saliency_map=saliency_map if alpha is None else cv2.min(saliency_map, alpha))
