"""`DenseOps` on torch. Each frame is uploaded once, and each operation is a few kernels for a whole batch."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from vidsal_cli.core.arrays import Array
from vidsal_cli.ops.boxes import Box
from vidsal_cli.ops.image import Size
from vidsal_cli.structures.frame import Frame


class TorchOps:
    batch_size, strip_pixel_count = 16, 2**25

    def __init__(self, device: str) -> None:
        self.device, self._is_cuda = device, device.startswith("cuda")

    def stack(self, arrays: Sequence[Array | Tensor]) -> Tensor:
        if isinstance(first := arrays[0], Tensor):
            return torch.stack(list(arrays))  # type: ignore[arg-type]
        # From pinned memory, the copy overlaps the host's work. torch keeps the buffer until it has completed.
        dtype = getattr(torch, first.dtype.name)
        buffer = torch.empty((len(arrays), *first.shape), dtype=dtype, device="cpu", pin_memory=self._is_cuda)
        np.stack(arrays, out=buffer.numpy())
        return buffer.to(self.device, non_blocking=True)

    def download(self, batch: Tensor) -> Array:
        return batch.cpu().numpy()

    def synchronize(self) -> None:
        if self._is_cuda:
            torch.cuda.current_stream(self.device).synchronize()  # waiting for the device would abort a graph's capture

    def resize_frames(self, frames: Sequence[Frame], size: int) -> Tensor:
        if _needs_host_resize(frames):
            return self.stack([frame.get_resized_rgb(size) for frame in frames])
        return self.crop_and_resize(frames, [Box.from_size(frames[0].pixels.size)] * len(frames), size)

    def crop_and_resize(self, frames: Sequence[Frame], boxes: Sequence[Box], size: int) -> Tensor:
        if _needs_host_resize(frames):
            return self.stack([frame.crop_and_resize(box, size) for frame, box in zip(frames, boxes, strict=True)])
        luma_edges = np.array(boxes)
        chroma_edges = (luma_edges + np.array((0, 0, 1, 1))) // 2
        planes = [
            self._sample_boxes(self._get_planes(frames, index).float(), edges, (size, size), is_crop=True)
            for index, edges in enumerate((luma_edges, chroma_edges, chroma_edges))
        ]
        to_rgb = self.stack([frames[0].pixels.channels[1].astype(np.float32)])[0]
        return (torch.stack(planes, 3) @ to_rgb[:, :3].T + to_rgb[:, 3]).round().clamp(0, 255).byte()

    def get_luma(self, frames: Sequence[Frame]) -> Tensor:
        if frames[0].pixels.is_yuv:
            return self._get_planes(frames, 0)
        return self.stack([frame.pixels.luma for frame in frames])

    def split_channels(self, images: Tensor) -> list[Tensor]:
        return list(images.float().unbind(3))

    def flip(self, batch: Tensor) -> Tensor:
        return batch.flip(2)

    def resize(self, batch: Tensor, size: Size) -> Tensor:
        height, width = batch.shape[1:]
        if (width, height) == size:
            return batch
        if width <= size[0] and height <= size[1]:
            return F.interpolate(batch[:, None], size[::-1], mode="bilinear")[:, 0]
        return self._sample_boxes(batch, np.array([(0, 0, width, height)]), size, is_crop=True)

    def resample(self, batch: Tensor, sources: Sequence[Box], targets: Sequence[Box], size: Size) -> Tensor:
        starts, ends = np.reshape(sources, (-1, 2, 1, 2)).swapaxes(0, 1)
        edges = (np.reshape(targets, (-1, 2, 2)) - starts) / (ends - starts) * (batch.shape[2], batch.shape[1])
        return self._sample_boxes(batch, edges.reshape(-1, 4), size, is_crop=False)

    def warp(self, batch: Tensor, flows: Tensor) -> Tensor:
        (count, height, width), (flow_height, flow_width) = batch.shape, flows.shape[1:3]
        identity = torch.eye(2, 3, device=self.device).expand(count, -1, -1)
        grid = F.affine_grid(identity, [count, 1, height, width], align_corners=False)
        for axis, length in enumerate((flow_width, flow_height)):
            grid[..., axis] += self.resize(flows[..., axis], (width, height)) * (2 / length)
        return F.grid_sample(batch[:, None], grid, padding_mode="border", align_corners=False)[:, 0]

    def dilate(self, batch: Tensor, radius: int) -> Tensor:
        return F.max_pool2d(batch[:, None], 2 * radius + 1, 1, radius)[:, 0]

    def rectify(self, batch: Tensor) -> Tensor:
        return batch.relu()

    def convert_to_maps(self, logits: Tensor, size: Size) -> Array:
        return self.download(self.resize(logits, size).sigmoid().mul_(255).round_().byte())

    def _get_planes(self, frames: Sequence[Frame], index: int) -> Tensor:
        """Return plane `index` of each frame as (N, height, width) uint8, uploading those that are not cached."""
        if missing := [frame for frame in frames if index not in frame.device_planes]:
            uploaded = self.stack([frame.pixels.planes[index] for frame in missing])
            for frame, plane in zip(missing, uploaded, strict=True):
                frame.device_planes[index] = plane
        return torch.stack([frame.device_planes[index] for frame in frames])

    def _sample_boxes(self, batch: Tensor, edges: Array, size: Size, is_crop: bool) -> Tensor:
        """Resample the boxes in (N or 1, 4) `edges` to `size`, by one matrix product for each axis.

        With `is_crop`, pixels are averaged over each output pixel's area, and none outside the box counts. Otherwise,
        sampling is bilinear, and the map's border is replicated.
        """
        left, top, right, bottom = self.stack([edges.astype(np.float32)])[0, :, :, None, None].unbind(1)
        rows = self._compute_weights(top, bottom, batch.shape[1], size[1], is_crop)
        columns = self._compute_weights(left, right, batch.shape[2], size[0], is_crop)
        return rows @ batch @ columns.mT

    def _compute_weights(self, start: Tensor, end: Tensor, length: int, new_length: int, is_crop: bool) -> Tensor:
        """Return (N, new_length, length): each pixel's overlap with each output pixel. A width of 1 is bilinear."""
        step = (end - start) / new_length
        centers = start + (torch.arange(new_length, device=self.device)[:, None] + 0.5) * step
        if is_crop:
            widths, centers = step.clamp(min=1), centers.clamp(start + 0.5, end - 0.5)
        else:
            widths, centers = torch.ones_like(step), centers.clamp(0.5, length - 0.5)
        offsets = centers - torch.arange(length, device=self.device)
        return ((offsets + widths / 2).clamp(0, 1) - (offsets - widths / 2).clamp(0, 1)) / widths


def _needs_host_resize(frames: Sequence[Frame]) -> bool:
    """Only opaque YUV frames are resized on the device."""
    return not frames[0].pixels.is_yuv or any(frame.alpha is not None for frame in frames)
