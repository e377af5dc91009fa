"""Shot boundary detection."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, RgbImage, Uint8Plane
from vidsal_cli.ops.image import BLANK_RANGE, flow_to_sampling_grid, get_size, is_blank, resize, warp
from vidsal_cli.structures.frame import Frame


@dataclass(frozen=True)
class ShotDetectionConfig:
    min_histogram_distance: float = 0.15
    """The total variation distance, in 0..1, between the color histograms on both sides of a cut."""
    max_correlation: float = 0.42
    """The normalized cross-correlation of high-pass detail across a cut, after motion compensation."""
    max_detail: float = 8
    """Clips that detail, in gray levels, so that a logo or caption that persists across a cut cannot dominate."""


class ShotDetector:
    """Numbers the shots of one stream from 0. A run of blank frames is a shot of its own."""

    def __init__(self, config: ShotDetectionConfig = ShotDetectionConfig()) -> None:
        self._config, self._shot = config, 0
        self._previous_thumbnail: RgbImage | None = None

    def assign_shot(self, frame: Frame) -> Frame:
        if self._previous_thumbnail is not None:
            self._shot += _is_cut(self._previous_thumbnail, frame.thumbnail, self._config)
        self._previous_thumbnail = frame.thumbnail
        return replace(frame, shot=self._shot)


def _is_cut(first: RgbImage, second: RgbImage, config: ShotDetectionConfig) -> bool:
    """A cut changes both the colors and the detail. A whip pan or a lighting change alters only one of them."""
    if any(blanks := (is_blank(first), is_blank(second))):
        return not all(blanks)
    if _compute_histogram_distance(first, second) < config.min_histogram_distance / 3:
        return False  # below the threshold even if a letterbox covers two thirds of the frame
    first, second = _crop_letterbox(first, second)
    return (
        _compute_histogram_distance(first, second) > config.min_histogram_distance
        and _compute_warped_correlation(first, second, config.max_detail) < config.max_correlation
    )


def _crop_letterbox(first: RgbImage, second: RgbImage) -> tuple[RgbImage, RgbImage]:
    """A letterbox persists across cuts, and would make any two shots similar."""
    both = np.stack([first, second])
    rows, columns = (np.flatnonzero(np.ptp(both, (0, axis)).max(1) >= BLANK_RANGE) for axis in (2, 1))
    if min(len(rows), len(columns)) < 3:
        return first, second
    # The outermost rows and columns are partly letterbox.
    inner = np.s_[rows[0] + 1 : rows[-1], columns[0] + 1 : columns[-1]]
    return resize(first[inner], get_size(first)), resize(second[inner], get_size(first))


def _compute_histogram_distance(first: RgbImage, second: RgbImage) -> float:
    histograms = [cv2.calcHist([image], [0, 1, 2], None, [6] * 3, [0, 256] * 3).ravel() for image in (first, second)]
    return cv2.norm(histograms[0], histograms[1], cv2.NORM_L1) / (2 * first[..., 0].size)


def _compute_warped_correlation(first: RgbImage, second: RgbImage, max_detail: float) -> float:
    target, source = (cv2.cvtColor(image, cv2.COLOR_RGB2GRAY) for image in (second, first))
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
    estimator.setFinestScale(0)
    flow = estimator.calc(target, source, None)  # type: ignore[call-overload]
    a, b = (
        _apply_high_pass(image).clip(-max_detail, max_detail)
        for image in (target, warp(source, flow_to_sampling_grid(flow)))
    )
    return float((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum() + 1))


def _apply_high_pass(gray_image: Uint8Plane) -> Array:
    values = gray_image.astype(np.float32)
    return values - cv2.blur(values, (9, 9))
