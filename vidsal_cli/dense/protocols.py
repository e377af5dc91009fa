"""The interface on which the dense stages are written."""

from collections.abc import Sequence
from typing import Protocol

from vidsal_cli.core.arrays import Array, DenseArray
from vidsal_cli.ops.boxes import Box
from vidsal_cli.ops.image import Size
from vidsal_cli.structures.frame import Frame


class DenseOps(Protocol):
    """Operations on batches: (N, height, width) float32 `DenseArray`s, unless stated otherwise.

    The frames of one call have the same `Frame.layout`. A result may be a view of an argument: do not modify it.
    """

    device: str
    batch_size: int
    """The preferred number of frames in a call."""
    strip_pixel_count: int
    """How many full-resolution pixels of a batch to process at a time."""

    def stack(self, arrays: Sequence[Array | DenseArray]) -> DenseArray:
        """Return a batch of arrays of one shape and dtype. Host arrays are uploaded in one transfer."""

    def download(self, batch: DenseArray) -> Array: ...

    def synchronize(self) -> None:
        """Wait for all queued work."""

    def resize_frames(self, frames: Sequence[Frame], size: int) -> DenseArray:
        """Return (N, size, size, 3) uint8, like `Frame.get_resized_rgb`."""

    def crop_and_resize(self, frames: Sequence[Frame], boxes: Sequence[Box], size: int) -> DenseArray:
        """Return (N, size, size, 3) uint8, like `Frame.crop_and_resize`."""

    def get_luma(self, frames: Sequence[Frame]) -> DenseArray:
        """Return each `Pixels.luma`, as uint8."""

    def split_channels(self, images: DenseArray) -> list[DenseArray]:
        """Return one float32 batch for each channel of (N, height, width, 3) uint8."""

    def flip(self, batch: DenseArray) -> DenseArray:
        """Mirror horizontally. `batch` may have channels, and any dtype."""

    def resize(self, batch: DenseArray, size: Size) -> DenseArray:
        """Downsample by area averaging, and upsample bilinearly."""

    def resample(self, batch: DenseArray, sources: Sequence[Box], targets: Sequence[Box], size: Size) -> DenseArray:
        """Apply `resample_box` to each map, with its own source and target."""

    def warp(self, batch: DenseArray, flows: DenseArray) -> DenseArray:
        """Apply `warp_by_flow` to each map at its own size. `flows` is (N, h, w, 2), at any resolution."""

    def dilate(self, batch: DenseArray, radius: int) -> DenseArray:
        """Return the maximum in a square of `2 * radius + 1` pixels."""

    def rectify(self, batch: DenseArray) -> DenseArray:
        """Return the maximum of `batch` and 0."""

    def convert_to_maps(self, logits: DenseArray, size: Size) -> Array:
        """Resize `logits`, and return their sigmoid as uint8 on the host."""
