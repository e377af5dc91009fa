"""Make astronaut.mp4 by animating scikit-image's photograph of Eileen Collins (NASA, public domain).

Needs scikit-image: python samples/make_sample.py
"""

import subprocess
from pathlib import Path

import cv2
import imageio_ffmpeg
import numpy as np
from skimage import data

from vidsal_cli.core.arrays import RgbImage

WIDTH, HEIGHT, FRAME_RATE, FRAME_COUNT = 480, 360, 24, 72


def render_frame(photograph: RgbImage, phase: float) -> RgbImage:
    """Apply a camera pan and zoom, and a horizontal displacement of the subject. `phase` is in radians."""
    x, y = np.meshgrid(np.linspace(-1, 1, WIDTH), np.linspace(-0.75, 0.75, HEIGHT))
    field_half_width = 232 - 8 * np.sin(phase)
    x, y = 256 + 12 * np.cos(phase) + field_half_width * x, 192 + 6 * np.sin(phase) + field_half_width * y
    half_width = np.interp(y, [190, 290], [85, 185])
    displacement = 9 * np.sin(2 * phase) * np.exp(-(((x - 220) / half_width) ** 8))
    return cv2.remap(photograph, (x + displacement).astype(np.float32), y.astype(np.float32), cv2.INTER_CUBIC)


if __name__ == "__main__":
    frames = b"".join(
        render_frame(data.astronaut(), 2 * np.pi * index / FRAME_COUNT).tobytes() for index in range(FRAME_COUNT)
    )
    source = f"-f rawvideo -pix_fmt rgb24 -s {WIDTH}x{HEIGHT} -r {FRAME_RATE} -i -"
    color_filter = "scale=out_color_matrix=bt709,format=yuv420p,setparams=color_primaries=bt709:color_trc=bt709"
    arguments = f"-v error -y {source} -vf {color_filter} -crf 23 -movflags +faststart".split()
    output = Path(__file__).with_name("astronaut.mp4")
    subprocess.run([imageio_ffmpeg.get_ffmpeg_exe(), *arguments, output], input=frames, check=True)
