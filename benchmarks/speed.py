"""Whole runs against a plain transcode and against U²-Net: python benchmarks/speed.py VIDEO [WxH...]

The video is looped to 30 s and scaled to each size. Start-up counts. The output is the table of docs/performance.md.
"""

import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

from peer import time_forward_pass
from timing import FFMPEG, FRAME_RATE, VIDSAL, X264, make_clip, time_command

CLIP_SECONDS = 30
RUN_OPTIONS = (
    "-o out.mp4",
    "-o out.mp4 --render blur",
    "-o out.mp4 --render replace --background lime",
    "-o maps --save-maps",
    "-o out.mp4 --from-maps maps",
)


def main(video: Path, *sizes: str) -> None:
    peer_seconds, frame_count = time_forward_pass(), CLIP_SECONDS * FRAME_RATE
    print(f"U²-Net's forward pass takes {peer_seconds * 1000:.0f} ms.\n")
    print("| Input | Options | Seconds | Times the transcode's time | Times U²-Net's rate |")
    print("|---" * 5 + "|")
    video, clip = video.absolute(), Path("in.mp4")
    run = (*VIDSAL, "run", "--quiet", "--overwrite", "--device", "cpu", clip)
    with TemporaryDirectory() as directory, chdir(directory):
        for size in sizes or ("1280x720",):
            make_clip(video, clip, size, frame_count)
            transcode_seconds = time_command(*FFMPEG, "-i", clip, *X264, "out.mp4")
            print(f"| {video.stem}, {size} | The transcode | {transcode_seconds:.1f} | | |")
            for options in RUN_OPTIONS:
                seconds = time_command(*run, *options.split())
                ratios = f"{seconds / transcode_seconds:.2f} | {peer_seconds * frame_count / seconds:.1f}"
                print(f"| | `{options}` | {seconds:.1f} | {ratios} |", flush=True)
        make_clip(video, clip, "1280x720", 10)
        import_seconds, short_seconds = (
            min(time_command(*command) for _ in range(2))
            for command in ((sys.executable, "-c", "import torch"), (*run, "-o", "out.mp4"))
        )
        print(f"\n10 frames take {short_seconds:.2f} s, and importing torch takes {import_seconds:.2f} s.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), *sys.argv[2:])
