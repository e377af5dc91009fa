"""OpenCV's flow estimators. They run on the CPU whatever the device."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import cv2

from vidsal_cli.core.arrays import Flow, RgbImage, Uint8Plane
from vidsal_cli.core.streams import get_worker_count


class _GrayscaleEstimator(ABC):
    input_size, batch_size = 320, 1

    def __init__(self, device: str = "cpu") -> None:
        self.thread_count = get_worker_count()

    def __call__(self, images: Sequence[RgbImage], reference_images: Sequence[RgbImage]) -> list[Flow]:
        return [
            self.estimate_flow(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), cv2.cvtColor(reference, cv2.COLOR_RGB2GRAY))
            for image, reference in zip(images, reference_images, strict=True)
        ]

    @abstractmethod
    def estimate_flow(self, image: Uint8Plane, reference: Uint8Plane) -> Flow: ...


class DisFlow(_GrayscaleEstimator):
    """Dense inverse search (Kroeger et al., 2016), at the resolution that OpenCV's fast preset uses for 320² input."""

    input_size = 160

    def estimate_flow(self, image: Uint8Plane, reference: Uint8Plane) -> Flow:
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        estimator.setFinestScale(1)
        return estimator.calc(image, reference, None)  # type: ignore[call-overload]


class UltrafastDisFlow(DisFlow):
    """A third of the cost of `DisFlow`, and as accurate for warping logits over a few frames."""

    def estimate_flow(self, image: Uint8Plane, reference: Uint8Plane) -> Flow:
        estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_ULTRAFAST)
        estimator.setFinestScale(1)
        estimator.setPatchStride(6)
        estimator.setGradientDescentIterations(8)
        return estimator.calc(image, reference, None)  # type: ignore[call-overload]


class FarnebackFlow(_GrayscaleEstimator):
    """Polynomial expansion (Farnebäck, 2003)."""

    def estimate_flow(self, image: Uint8Plane, reference: Uint8Plane) -> Flow:
        return cv2.calcOpticalFlowFarneback(
            image, reference, None, pyr_scale=0.5, levels=4, winsize=15, iterations=3, poly_n=5, poly_sigma=1.2, flags=0
        )
