import csv
from pathlib import Path

import numpy as np
import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error, invoke_cli_json
from tests.helpers import list_file_names, read_image_array, write_frames


def make_band(left, right):
    plane = np.zeros((20, 40), np.uint8)
    plane[:, left:right] = 255
    return plane


@pytest.fixture(autouse=True)
def write_directories():
    """`a` has two scored frames, with J = 1 and 1/2. `b` has a subdirectory per object and one, with J = 1."""
    write_frames(Path("masks/a"), [make_band(0, 20)] * 4)
    write_frames(Path("masks/b/1"), [make_band(0, 10)] * 3, "{:03d}.bmp")
    write_frames(Path("masks/b/2"), [make_band(10, 20)] * 3)
    write_frames(Path("masks/unused"), [make_band(0, 20)] * 3)
    write_frames(Path("=ours$_$/a"), [make_band(30, 40), make_band(0, 20), make_band(0, 10)])
    write_frames(Path("=ours$_$/b"), [make_band(0, 20)] * 2)
    for sequence, count in (("a", 4), ("b", 3)):
        write_frames(Path("exact", sequence), [make_band(0, 20)] * count)


def test_eval_averages_within_sequences_then_across_them():
    ours, exact = invoke_cli_json("eval", "=ours$_$", "exact", "--masks", "masks")
    expected = {"name": "=ours$_$", "sequences": 2, "frames": 3, "J": 0.875, "MAE": 0.0625, "flicker": 0.25}
    assert expected.items() <= ours.items()
    assert [exact[key] for key in ("S", "maxF", "maxE", "J", "boundaryF", "MAE", "flicker")] == [1, 1, 1, 1, 1, 0, 0]


def test_eval_accepts_single_sequence_without_subdirectory():
    assert invoke_cli_json("eval", "=ours$_$/a", "--masks", "masks/a")[0]["J"] == 0.75


def test_eval_report_has_three_plots_and_escapes_names():
    assert "0.8750" in invoke_cli("eval", "=ours$_$", "exact", "--masks", "masks", "-o", "report").stdout
    assert list_file_names("report") == ["f_measure_curve.png", "mae.png", "pr_curve.png", "sequences.csv"]
    assert read_image_array("report/pr_curve.png").std() > 10
    rows = list(csv.DictReader(Path("report/sequences.csv").read_text().splitlines()))
    assert [(row["name"], row["sequence"], row["J"]) for row in rows[:2]] == [
        ("'=ours$_$", "a", "0.75"),
        ("'=ours$_$", "b", "1.0"),
    ]


def test_eval_names_missing_or_wrongly_sized_map():
    write_frames(Path("exact/b"), [make_band(0, 20)[:10]] * 2)
    assert "exact/b/001.png is 40×10" in invoke_cli_expecting_error("eval", "exact", "--masks", "masks")
    Path("exact/a/002.png").unlink()
    assert "exact/a/002.png is missing" in invoke_cli_expecting_error("eval", "exact", "--masks", "masks")


def test_eval_scores_exact_map_as_one_against_instance_ids():
    write_frames(Path("ids"), [make_band(0, 10) // 255 + make_band(0, 20) // 255] * 4)
    assert invoke_cli_json("eval", "exact/a", "--masks", "ids")[0]["J"] == 1


def test_eval_replaces_edited_report_only_with_overwrite():
    command, table = ("eval", "exact", "--masks", "masks", "-o", "report"), Path("report/sequences.csv")
    invoke_cli(*command)
    invoke_cli(*command)
    table.write_text("notes")
    message = invoke_cli_expecting_error(*command, status=2)
    assert "sequences.csv" in message and "--overwrite" in message
    assert table.read_text() == "notes"
    invoke_cli(*command, "--overwrite")
    assert table.read_text().startswith("name,sequence")


def test_eval_refuses_input_directory_as_output():
    invoke_cli_expecting_error("eval", "exact", "--masks", "masks", "-o", "exact/../masks", "--overwrite", status=2)
    assert list_file_names("masks") == ["a", "b", "unused"]
