"""Time each feature through the CLI and the Python API: python benchmarks/features.py VIDEO WxH...

A cell gives frames per second, start-up included, and the time as a multiple of the feature's floor: ffmpeg decoding
the same input, and encoding it with the output's codec and size.
"""

import argparse
import re
import sys
from contextlib import chdir
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from timing import FFMPEG, VIDSAL, X264, make_clip, time_command

SHORT_FRAME_COUNT = 6
"""Of short.mp4, the input of the features that take about a second per frame."""


class Feature(NamedTuple):
    command: str | None
    """Arguments of `vidsal`. {x} and {y} are the frame's center."""
    call: str | None = None
    """A Python expression."""
    reads_stdin: bool = False


def create_run_feature(output: str, flags: str = "", keywords: str = "", source: str = "in.mp4") -> Feature:
    return Feature(f"run {source} -o {output} {flags}", f"process_video({source!r}, {output!r}, {keywords})")


FEATURES = {
    "overlay": create_run_feature("out.mp4"),
    "tracks": create_run_feature("out.mp4", "--tracks out.csv", "tracks='out.csv'"),
    "save-maps": create_run_feature("out", "--save-maps", "save_maps=True"),
    **{
        f"{style}{suffix}": create_run_feature(f"out{suffix}", f"--render {style}", f"render={style!r}")
        for style, suffixes in {
            "map": (".mkv", ".mov"),
            "cutout": ("", ".mov", ".webm"),
            **dict.fromkeys(("blur", "reframe", "objects", "panels", "stages"), (".mp4",)),
        }.items()
        for suffix in suffixes
    },
    "replace": create_run_feature(
        "out.mp4", "--render replace --background lime", "render='replace', background='lime'"
    ),
    "object-id": create_run_feature("out.mp4", "--object-id 1", "object_ids=[1]"),
    "dilate": create_run_feature("out.mp4", "--dilate 4 --fill-holes", "dilate=4, fill_holes=True"),
    "size": create_run_feature("out.mp4", "--size 1080x1920", "size='1080x1920'"),
    "crop-path": create_run_feature(
        "out.mp4", "--render reframe --crop-path out.csv", "render='reframe', crop_path='out.csv'"
    ),
    "from-maps": create_run_feature("out.mp4", "--from-maps maps", "from_maps='maps'"),
    "from-maps.mkv": create_run_feature("out.mp4", "--from-maps maps.mkv", "from_maps='maps.mkv'"),
    "preview": create_run_feature("out.png", "--start 0.2", "start=0.2"),
    "contact-sheet": create_run_feature("out.mp4", "--contact-sheet out.jpg", "contact_sheet='out.jpg'"),
    "pipe": Feature("run - -o -", "process_video('-', '-')", reads_stdin=True),
    "tracks-stdout": Feature("run in.mp4 --tracks -", "process_video('in.mp4', tracks='-')"),
    "onnx": create_run_feature("out.mp4", "--weights fast.onnx", "load_model(weights='fast.onnx')"),
    "point": create_run_feature("out.mp4", "--point {x},{y}", "points=[({x}, {y})]", "short.mp4"),
    "large": create_run_feature("out.mp4", "--model large", "'large'", "short.mp4"),
    "paper": create_run_feature("out.mp4", "--model paper", "'paper'", "short.mp4"),
    "ldof": create_run_feature("out.mp4", "--flow ldof", "load_model(flow='ldof')", "short.mp4"),
    "farneback": create_run_feature("out.mp4", "--flow farneback", "load_model(flow='farneback')"),
    "frames": Feature("frames jpg -o out --save-maps", "process_video('jpg', 'out', save_maps=True)"),
    "eval": Feature("eval maps --masks masks"),
    "detect": Feature(None, "[result.saliency.max() for result in detect('in.mp4')]"),
    "detect-live": Feature(None, "[result.saliency.max() for result in detect('in.mp4', look_ahead=0)]"),
}

FIXTURE_COMMANDS = {
    "maps": (*VIDSAL, "run", "in.mp4", "--save-maps", "-o", "maps", "--quiet"),
    "maps.mkv": (*VIDSAL, "run", "in.mp4", "--render", "map", "-o", "maps.mkv", "--quiet"),
    "masks": (*VIDSAL, "run", "in.mp4", "--save-maps", "--threshold", 0.5, "-o", "masks", "--quiet"),
    "fast.onnx": (*VIDSAL, "export", "fast", "-o", "fast.onnx", "--quiet"),
    "jpg": (*FFMPEG, "-i", "in.mp4", "-q:v", 3, "jpg/%03d.jpg"),
}
"""Create the inputs that a feature names, untimed."""


H264 = f"-i in.mp4 {' '.join(X264)}"
PRORES = "-i in.mp4 -c:v prores_ks -q:v 3 -profile:v 4444 -c:a copy"
VP9 = "-i in.mp4 -c:v libvpx-vp9 -crf 32 -deadline realtime -cpu-used 6 -row-mt 1"
DECODE_ONLY = "-i in.mp4 -an -f null -"
FLOORS = {
    "save-maps": "-i in.mp4 -pix_fmt gray -compression_level 1 floor%03d.png",
    "map.mkv": "-i in.mp4 -c:v ffv1 -g 1 -pix_fmt gray -c:a copy floor.mkv",
    "map.mov": f"{PRORES} -pix_fmt yuv444p10le floor.mov",
    "cutout": "-i in.mp4 -pix_fmt rgba -compression_level 1 floor%03d.png",
    "cutout.mov": f"{PRORES} -pix_fmt yuva444p10le floor.mov",
    "cutout.webm": f"{VP9} -pix_fmt yuva420p floor.webm",
    **dict.fromkeys(("reframe.mp4", "crop-path"), f"{H264} -vf crop=ih*9/16:ih floor.mp4"),
    "panels.mp4": f"{H264} -filter_complex split=3,hstack=3 floor.mp4",
    "stages.mp4": f"{H264} -s 1544x480 floor.mp4",
    "size": f"{H264} -vf scale=1080:-2,pad=1080:1920 floor.mp4",
    "preview": "-ss 0.2 -i in.mp4 -frames:v 1 floor.png",
    "frames": "-i jpg/%03d.jpg -pix_fmt gray -compression_level 1 floor%03d.png",
    "eval": "-i maps/%06d.png -i masks/%06d.png -map 0 -map 1 -f null -",
    **dict.fromkeys(("tracks-stdout", "detect", "detect-live"), DECODE_ONLY),
}
"""Arguments of ffmpeg, for each feature whose floor is not an H.264 transcode."""


def time_feature(feature: Feature, size: str) -> list[float | None]:
    """Return the CLI's and the API's duration in seconds, or None for an interface that lacks the feature."""
    for name in FIXTURE_COMMANDS.keys() & (feature.command or "").split():
        if not Path(name).exists():
            if name == "jpg":
                Path(name).mkdir()
            time_command(*FIXTURE_COMMANDS[name])
    x, y = (int(length) // 2 for length in size.split("x"))
    commands = (
        feature.command and (*VIDSAL, *feature.command.format(x=x, y=y).split(), "--quiet"),
        feature.call and (sys.executable, "-c", f"from vidsal_cli import *; {feature.call.format(x=x, y=y)}"),
    )
    durations = []
    for command in commands:
        with Path("in.mkv").open("rb") as stream:
            durations.append(time_command(*command, stdin=stream if feature.reads_stdin else None) if command else None)
    return durations


def measure_features(video: Path, size: str, frame_count: int, names: list[str]) -> dict[str, list[str]]:
    """Return the CLI's and the API's table cell for each of `names`."""
    time_floor = cache(lambda arguments: time_command(*FFMPEG, *arguments.split()))
    cells = {}
    with TemporaryDirectory() as directory, chdir(directory):
        make_clip(video, Path("in.mp4"), size, frame_count)
        make_clip(video, Path("short.mp4"), size, SHORT_FRAME_COUNT)
        time_command(*FFMPEG, "-i", "in.mp4", "-c", "copy", "in.mkv")
        for name in names:
            is_short = "short.mp4" in (FEATURES[name].command or "")
            clip, count = ("short.mp4", SHORT_FRAME_COUNT) if is_short else ("in.mp4", frame_count)
            count = 1 if name == "preview" else count
            floor = FLOORS.get(name, f"{H264} floor.mp4").replace("in.mp4", clip)
            cells[name] = [
                f"{count / seconds:.3g} ({seconds / time_floor(floor):.1f}×)" if seconds else ""
                for seconds in time_feature(FEATURES[name], size)
            ]
            print(size, name, *cells[name], file=sys.stderr)
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("sizes", nargs="+", metavar="WxH")
    parser.add_argument("--frames", type=int, default=120, help="the frame count of the input")
    parser.add_argument("--only", default="", metavar="REGEX", help=f"selects from: {', '.join(FEATURES)}")
    options = parser.parse_args()
    names = [name for name in FEATURES if re.search(options.only, name)]
    columns = [measure_features(options.video.absolute(), size, options.frames, names) for size in options.sizes]
    headers = ["Command", *(f"{size} {interface}" for size in options.sizes for interface in ("CLI", "API"))]
    print(f"| {' | '.join(headers)} |\n{'|---' * len(headers)}|")
    for name in names:
        label = FEATURES[name].command or FEATURES[name].call or ""
        print(f"| `{label.strip()}` | {' | '.join(cell for column in columns for cell in column[name])} |")


if __name__ == "__main__":
    main()
