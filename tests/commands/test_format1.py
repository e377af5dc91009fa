"""Compatibility with the files that vidsal 0.1.0 wrote."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error, invoke_cli_json
from tests.helpers import list_file_names, make_clip, read_video
from vidsal_cli.jobs.fingerprints import get_path_id

FIXTURES = Path(__file__).parent.parent / "fixtures" / "format1"
BATCH_OUTPUT_MTIME_NS = 1799333223195249355
"""The resume record covers the modification time of its output, which git does not store."""


@pytest.fixture(autouse=True)
def copy_fixtures(tmp_path):
    shutil.copytree(FIXTURES, tmp_path, dirs_exist_ok=True)


def restore_batch_directory():
    """Make `batch` what the release would have written for this directory's `clip.mp4`."""
    record_path = Path("batch/.vidsal/clip.json")
    record_path.write_text(json.dumps(json.loads(record_path.read_text()) | {"input": get_path_id(Path("clip.mp4"))}))
    os.utime("batch/clip_saliency.mp4", ns=(BATCH_OUTPUT_MTIME_NS,) * 2)


def assert_has_schema(actual, expected):
    """`actual` has every key of `expected`, in the same order, with a value of the same type."""
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, dict):
        assert [key for key in actual if key in expected] == list(expected)
        for key in expected:
            assert_has_schema(actual[key], expected[key])
    elif isinstance(expected, list) and expected:
        assert_has_schema(actual[0], expected[0])


def test_rerun_replaces_format1_maps_and_other_range_keeps_them():
    invoke_cli("run", "clip.mp4", "--save-maps", "-o", "maps", "--start", 0.05)
    assert len(list_file_names("maps")) == 3
    invoke_cli("run", "clip.mp4", "--save-maps", "-o", "maps")
    assert len(list_file_names("maps")) == 3


def test_other_input_removes_format1_maps():
    invoke_cli("run", make_clip("other.mp4", frames=1), "--save-maps", "-o", "maps")
    assert list_file_names("maps") == ["000000.png"]


def test_batch_replaces_unchanged_format1_output_then_skips_it():
    restore_batch_directory()
    arguments = ("run", "clip.mp4", "--out-dir", "batch", "--end", 0.05)
    assert [invoke_cli_json(*arguments)["sources"][0]["skipped"] for _ in range(2)] == [False, True]
    assert list_file_names("batch") == [".vidsal", "clip_saliency.mp4"]
    assert len(read_video("batch/clip_saliency.mp4").frames) == 2


def test_batch_keeps_edited_format1_output():
    restore_batch_directory()
    Path("batch/clip_saliency.mp4").write_text("user data")
    assert "--overwrite" in invoke_cli_expecting_error("run", "clip.mp4", "--out-dir", "batch", "--quiet")
    assert Path("batch/clip_saliency.mp4").read_text() == "user data"


def test_batch_keeps_format1_output_of_input_at_another_path():
    invoke_cli("run", "clip.mp4", "--out-dir", "batch")
    assert len(list(Path("batch").glob("clip*_saliency.mp4"))) == 2
    assert Path("batch/clip_saliency.mp4").read_bytes() == (FIXTURES / "batch/clip_saliency.mp4").read_bytes()


def test_json_summary_and_jsonl_tracks_keep_format1_schema():
    summary = invoke_cli_json("run", "clip.mp4", "--save-maps", "-o", "maps", "--tracks", "new.jsonl")
    expected_summary = json.loads(Path("run.json").read_text())
    assert_has_schema(summary, expected_summary)
    for key in ("render", "blur", "aspect", "crf", "feather", "start"):
        assert summary["settings"][key] == expected_summary["settings"][key]
    rows = (map(json.loads, Path(name).read_text().splitlines()) for name in ("new.jsonl", "tracks.jsonl"))
    for actual, expected in zip(*rows, strict=True):
        assert_has_schema(actual, expected)
        assert actual | {"objects": None} == expected | {"objects": None}


def test_csv_tracks_keep_format1_columns_and_match_jsonl():
    for name in ("new.csv", "new.jsonl"):
        invoke_cli("run", "clip.mp4", "--save-maps", "--tracks", name)
    header, first_row, *_ = csv.reader(Path("new.csv").read_text().splitlines())
    assert header == Path("tracks.csv").read_text().splitlines()[0].split(",")
    item = json.loads(Path("new.jsonl").read_text().splitlines()[0])["objects"][0]
    assert list(map(float, first_row)) == [1, 0, 0, 0, 1, *item["box"], *item["centre"], item["area"], item["score"]]
