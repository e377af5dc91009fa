"""Camera motion compensation."""

import cv2
import numpy as np

from vidsal_cli.core.arrays import Flow
from vidsal_cli.ops.image import get_pixel_grid, get_size

_SAMPLE_GRID = np.s_[4::8, 4::8]
_ITERATION_COUNT = 5
_MIN_RESIDUAL_SCALE = 0.02


def compensate_camera_motion(flow: Flow) -> Flow:
    """Subtract the dominant affine motion (pan, zoom and roll), fitted by iteratively reweighted least squares."""
    grid = get_pixel_grid(get_size(flow))
    vectors, points = flow[_SAMPLE_GRID].reshape(-1, 2).astype(float), grid[_SAMPLE_GRID].reshape(-1, 2)
    design_matrix = np.column_stack([points, np.ones(len(points))])
    residuals = vectors - np.median(vectors, 0)
    for _ in range(_ITERATION_COUNT):
        errors = np.hypot(*residuals.T)
        weighted = design_matrix.T / np.square(1 + np.square(errors / (np.median(errors) + _MIN_RESIDUAL_SCALE)))
        affine = np.linalg.solve(weighted @ design_matrix, weighted @ vectors)
        residuals = vectors - design_matrix @ affine
    return flow - cv2.transform(grid, affine.T)
