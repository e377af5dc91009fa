"""Warping along optical flow, with a measure of where the flow can be trusted."""

import cv2
import numpy as np

from vidsal_cli.core.arrays import Array, Flow, RgbImage
from vidsal_cli.ops.image import flow_to_sampling_grid, get_size, resize_flow, warp

_ERROR_SCALE = 12
"""The mean absolute error over 3×3 pixels, in 8-bit levels, at which the confidence is 0.25."""


def invert_flow(flow: Flow) -> Flow:
    """Approximate the flow in the opposite direction, by one fixed-point iteration."""
    return -warp(flow, flow_to_sampling_grid(-flow))


def flip_flow(flow: Flow) -> Flow:
    """Return the flow between the horizontally flipped images."""
    return cv2.flip(flow, 1) * np.float32((-1, 1))


def compose_flows(first: Flow, second: Flow) -> Flow:
    """Return the flow from A to C, given the flows from A to B and from B to C, of one size."""
    return first + warp(second, flow_to_sampling_grid(first))


def warp_by_flow(values: Array, flow: Flow) -> Array:
    """Sample `values` where `flow` points. Both cover a whole frame, each at any resolution."""
    return warp(values, flow_to_sampling_grid(resize_flow(flow, get_size(values))))


def warp_labels(labels: Array, flow: Flow) -> Array:
    """Like `warp_by_flow` for int32 `labels`, by nearest neighbor."""
    points = flow_to_sampling_grid(resize_flow(flow, get_size(labels)))
    return cv2.remap(labels, points, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)


def compute_photometric_confidence(image: RgbImage, reference: RgbImage, flow: Flow) -> Array:
    """Return (height, width) float32 in 0..1: how well `reference`, warped by `flow`, matches `image` locally."""
    difference = cv2.absdiff(image, warp_by_flow(reference, flow))
    error = cv2.boxFilter(cv2.cvtColor(difference, cv2.COLOR_RGB2GRAY), cv2.CV_32F, (3, 3)) / _ERROR_SCALE
    return 1 / np.square(1 + error * error)
