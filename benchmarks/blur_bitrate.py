"""File size saved by background blur at equal foreground quality: python benchmarks/blur_bitrate.py VIDEO...

The blurred video is encoded at CRF 23. The plain one's size at the same subject PSNR is interpolated from its
CRF 22 and CRF 26 encodings. Subject PSNR is on luma, where vidsal's map is above one half. Sizes exclude audio.
Each video is held in memory.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np

from vidsal_cli.media.containers import EncoderConfig
from vidsal_cli.media.reader import FrameReader
from vidsal_cli.media.sources import open_reader
from vidsal_cli.media.video_writer import VideoWriter
from vidsal_cli.pipeline.config import ModelConfig
from vidsal_cli.pipeline.runner import Pipeline
from vidsal_cli.render.blur import BlurRenderer
from vidsal_cli.render.config import RenderConfig
from vidsal_cli.structures.pixels import Pixels
from vidsal_cli.structures.saliency_frame import SaliencyFrame

BLUR_STRENGTHS = (0.3, 1.0)


def measure_size_and_psnr(
    source: FrameReader, results: list[SaliencyFrame], render_frame: Callable[[SaliencyFrame], Pixels], crf: int
) -> tuple[int, float]:
    with TemporaryDirectory() as directory:
        writer = VideoWriter(path := Path(directory, "out.mp4"), path, source, EncoderConfig(crf=crf))
        for result in results:
            writer.write(result.frame, render_frame(result))
        writer.finish()
        squared_error = pixel_count = 0
        for frame, result in zip(open_reader(path).frames(), results, strict=True):
            subject = (result.saliency_map > 127).view(np.uint8)
            squared_error += cv2.norm(frame.pixels.planes[0], result.frame.pixels.planes[0], cv2.NORM_L2SQR, subject)
            pixel_count += cv2.countNonZero(subject)
        with av.open(path) as container:
            return sum(packet.size for packet in container.demux(video=0)), 10 * np.log10(
                255**2 * pixel_count / squared_error
            )


def main(*videos: Path) -> None:
    pipeline = Pipeline(ModelConfig())
    for source in map(open_reader, videos):
        results = list(pipeline.stream(source.frames()))
        sizes, psnrs = zip(
            *(measure_size_and_psnr(source, results, lambda r: r.frame.display_pixels, crf) for crf in (22, 26)),
            strict=True,
        )
        rate_distortion_fit = np.polyfit(psnrs, np.log(sizes), 1)
        for strength in BLUR_STRENGTHS:
            size, psnr = measure_size_and_psnr(
                source, results, BlurRenderer(RenderConfig(blur=strength)).render_frame, 23
            )
            plain = np.exp(np.polyval(rate_distortion_fit, psnr))
            print(f"{source.path.name}, --blur {strength}: {size / 1000:.0f} kB at {psnr:.2f} dB", end="; ")
            print(f"plain {plain / 1000:.0f} kB; {size / plain - 1:+.0%}", flush=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
