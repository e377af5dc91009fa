"""The time from a frame to its map with `look_ahead=0`: python benchmarks/latency.py VIDEO

The frames are decoded first, and given as arrays of 1280×720, as from a camera.
"""

import sys
import time
from itertools import islice

import av
import numpy as np

from vidsal_cli import detect, load_model

FRAME_COUNT = 150


def main(video: str) -> None:
    with av.open(video) as container:
        decoded_frames = islice(container.decode(video=0), FRAME_COUNT)
        frames = [frame.to_ndarray(width=1280, height=720, format="rgb24") for frame in decoded_frames]
    end_times = [time.perf_counter() for _ in detect(frames, load_model("fast", "cpu"), look_ahead=0)]
    milliseconds = np.diff(end_times) * 1000
    print(f"mean {milliseconds.mean():.1f} ms, 95th percentile {np.percentile(milliseconds, 95):.1f} ms")


if __name__ == "__main__":
    main(sys.argv[1])
