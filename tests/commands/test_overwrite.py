"""The overwrite rule: only an unchanged file that vidsal wrote is replaced, and a default name only for its input."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error
from tests.helpers import list_file_names, make_clip, read_video
from vidsal_cli import UsageError
from vidsal_cli.core.ownership import read_manifest, write_output

OUTPUTS = [
    (("-o", "holiday.mp4"), "holiday.mp4"),
    ((), "clip_saliency.mp4"),
    (("-o", "frame.png"), "frame.png"),
    (("--save-maps", "--tracks", "notes.csv"), "notes.csv"),
    (("--contact-sheet", "sheet.jpg"), "sheet.jpg"),
    (("--render", "reframe", "--crop-path", "crop.csv"), "crop.csv"),
    (("--save-maps",), "clip_maps/000001.png"),
]


def read_tree():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(arguments, name, status=2):
    expected_tree = read_tree()
    message = invoke_cli_expecting_error("run", *arguments, "--quiet", status=status)
    assert name in message
    assert "--overwrite" in message
    assert read_tree() == expected_tree


@pytest.mark.parametrize(("options", "name"), OUTPUTS)
def test_foreign_or_edited_file_needs_overwrite_and_own_file_does_not(video, options, name):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("user data")
    assert_refused((video, *options), name)
    invoke_cli("run", video, *options, "--overwrite")
    assert Path(name).read_bytes() != b"user data"
    invoke_cli("run", video, *options)
    status = Path(name).stat()
    Path(name).write_bytes(Path(name).read_bytes()[::-1])
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert_refused((video, *options), name)


@pytest.mark.parametrize("output", ["missing/../clip.mp4", "directory/../clip.mp4"])
def test_overwrite_never_applies_to_input(video, output):
    Path("directory").mkdir()
    expected_tree = read_tree()
    assert "is an input" in invoke_cli_expecting_error("run", video, "-o", output, "--overwrite", status=2)
    assert read_tree() == expected_tree


def test_foreign_file_behind_missing_directory_is_kept(video):
    Path("holiday.mp4").write_text("user data")
    assert_refused((video, "-o", "missing/../holiday.mp4"), "holiday.mp4")


@pytest.mark.parametrize(("options", "name"), [((), "clip_saliency.mp4"), (("--save-maps",), "clip_maps")])
def test_default_name_is_not_replaced_for_another_input(video, options, name):
    invoke_cli("run", video, *options)
    assert_refused((make_clip("clip.mkv", frames=2), *options), name)
    invoke_cli("run", "clip.mkv", *options, "--overwrite")


def test_default_name_is_replaced_after_directory_is_moved(video):
    Path("before").mkdir()
    invoke_cli("run", shutil.move(video, "before"))
    Path("before").rename("after")
    invoke_cli("run", "after/clip.mp4", "--end", 0.05)
    assert len(read_video("after/clip_saliency.mp4").frames) == 2


def test_explicit_name_is_replaced_for_another_input(video):
    invoke_cli("run", video, "-o", "out.mp4")
    invoke_cli("run", make_clip("other.mp4", frames=2), "-o", "out.mp4")
    assert len(read_video("out.mp4").frames) == 2


def test_time_ranges_accumulate_and_another_input_removes_them(video):
    invoke_cli("run", video, "--end", 0.1, "--save-maps", "-o", "maps")
    invoke_cli("run", video, "--start", 0.1, "--save-maps", "-o", "maps")
    assert list_file_names("maps") == [f"{index:06d}.png" for index in range(6)]
    invoke_cli("run", video, "-o", "maps/preview.png")
    invoke_cli("run", make_clip("other.mp4", frames=2), "--save-maps", "-o", "maps")
    assert list_file_names("maps") == ["000000.png", "000001.png", "preview.png"]


def test_batch_keeps_foreign_file_and_continues(video):
    make_clip("other.mp4", frames=2)
    Path("clip_saliency.mp4").write_text("user data")
    assert "--overwrite" in invoke_cli_expecting_error("run", video, "other.mp4", "--quiet")
    assert Path("clip_saliency.mp4").read_text() == "user data"
    assert len(read_video("other_saliency.mp4").frames) == 2


def test_write_output_keeps_file_created_during_write():
    with pytest.raises(UsageError, match="no record"), write_output(Path("out.txt")) as temporary_path:
        temporary_path.write_text("output")
        Path("out.txt").write_text("user data")
    assert read_tree() == {Path("out.txt"): b"user data"}


def test_concurrent_writers_all_reach_manifest():
    def write_file(name):
        with write_output(Path(name)) as temporary_path:
            temporary_path.write_text(name)

    names = [f"{index:02d}.txt" for index in range(24)]
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write_file, names))
    assert sorted(read_manifest(Path())) == list_file_names(".") == names
