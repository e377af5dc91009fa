import csv
import json
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest

from tests.helpers import (
    make_moving_subject,
    make_saliency_frames,
    read_png_directory,
    read_small_frames,
    run_cli,
    run_cli_expecting_error,
    write_frames,
)
from vidsal_cli.stages.postprocess_config import PostprocessConfig
from vidsal_cli.stages.postprocessing import postprocess_map
from vidsal_cli.stages.tracking import track_objects


def make_box_map(*column_ranges):
    saliency_map = np.zeros((100, 200), np.uint8)
    for left, right in column_ranges:
        saliency_map[20:60, left:right] = 204
    return saliency_map


def run_tracking(maps, main_only=False, **options):
    return list(track_objects(make_saliency_frames(maps, **options), PostprocessConfig(main_only)))


def test_tracking_measures_in_frame_pixels_and_ignores_tiny_regions():
    saliency_map = make_box_map((10, 40))
    saliency_map[90, 190] = 255
    ((actual,),) = [result.objects for result in run_tracking([saliency_map])]
    assert (actual.box, actual.centre, actual.area, actual.score) == ((10, 20, 40, 60), (25, 40), 1200, 0.8)


@pytest.mark.parametrize("has_model_labels", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_large_frame_is_measured_and_selected_exactly(seed, has_model_labels):
    rng = np.random.default_rng(seed)
    (height, width), (left, top) = rng.integers(1000, 2500, 2), rng.integers(300, size=2)
    expected = np.zeros((height, width), np.uint8)
    expected[top:, left : left + 301] = expected[top + 7, left : left + 400] = 204  # a limb of one pixel's width
    saliency_map = expected.copy()
    saliency_map[-101:, -103:] = 255
    labels = np.int32(saliency_map == 204) + 2 * np.int32(saliency_map == 255) if has_model_labels else None
    results = [replace(result, object_labels=labels) for result in make_saliency_frames([saliency_map])]
    (result,) = track_objects(results, PostprocessConfig())
    assert [(item.box, item.area) for item in result.objects] == [
        ((left, top, left + 400, height), np.count_nonzero(expected)),
        ((width - 103, height - 101, width, height), 101 * 103),
    ]
    (result,) = track_objects(results, PostprocessConfig(main_only=True))
    assert np.array_equal(result.saliency_map, expected)


def test_ids_persist_through_rank_change_and_dropout_but_not_cut():
    maps = [
        make_box_map((10, 50), (150, 170)),
        make_box_map((14, 30), (140, 180)),
        make_box_map((18, 34)),
        make_box_map((22, 38), (136, 180)),
    ]
    results = run_tracking([*maps, maps[-1]], shots=[0, 0, 0, 0, 1])
    assert [[item.id for item in result.objects] for result in results] == [[1, 2], [2, 1], [1], [2, 1], [3, 4]]


def test_id_persists_when_frame_interval_exceeds_timeout():
    assert {result.objects[0].id for result in run_tracking([make_box_map((10, 50))] * 3, rate=Fraction(1, 2))} == {1}


def test_main_object_switches_after_timeout_to_much_larger_object():
    results = run_tracking(
        [make_box_map((10, 40), (150, 175)), make_box_map((10, 40), (140, 175))]
        + [make_box_map((10, 40), (100, 175))] * 14,
        True,
    )
    assert [result.objects[0].id for result in results] == [1] * 13 + [2] * 3
    assert np.array_equal(results[1].saliency_map, make_box_map((10, 40)))


def test_object_ids_keep_only_selected_objects():
    maps = [make_box_map((10, 50), (100, 130), (150, 170)), make_box_map((10, 50))]
    first, second = track_objects(make_saliency_frames(maps), PostprocessConfig(object_ids=frozenset({2, 3})))
    assert [item.id for item in first.objects] == [2, 3]
    assert np.array_equal(first.saliency_map, make_box_map((100, 130), (150, 170)))
    assert not second.objects and not second.saliency_map.any()


def test_model_labels_split_touching_objects_join_disconnected_parts_and_leave_other_regions_to_tracker():
    labels = np.zeros((50, 100), np.int32)
    labels[10:30, 5:25], labels[10:30, 25:40], labels[10:30, 50:55] = 7, 4, 7
    (result,) = make_saliency_frames([make_box_map((10, 80), (100, 110), (150, 170))])
    (actual,) = track_objects([replace(result, object_labels=labels)], PostprocessConfig())
    assert [(item.id, item.box[::2]) for item in actual.objects] == [(1, (10, 110)), (2, (50, 80)), (3, (150, 170))]


def test_postprocess_map_fills_holes_before_eroding():
    values = make_box_map((10, 50))
    values[30:40, 20:30] = 0
    (result,) = make_saliency_frames([values])
    actual = postprocess_map(result, PostprocessConfig(threshold=0.5, fill_holes=True, dilate=-3)).saliency_map
    assert actual[23:57, 13:47].all() and np.count_nonzero(actual) == 34 * 34


def test_jsonl_and_csv_tracks_match_saved_maps():
    write_frames(Path("dir"), [*make_moving_subject(3)[0], *read_small_frames(2), np.zeros((9, 9, 3), np.uint8)])
    for name in ("t.jsonl", "t.csv"):
        run_cli("frames", "dir", "--fps", 25, "--save-maps", "--tracks", name)
    rows = [json.loads(line) for line in Path("t.jsonl").read_text().splitlines()]
    assert [(r["version"], r["frame"], r["time_s"], r["shot"]) for r in rows] == [
        (1, index, pytest.approx(index / 25), shot) for index, shot in enumerate((0, 0, 0, 1, 1, 2))
    ]
    assert [[item["id"] for item in row["objects"]] for row in rows[:3] + rows[-1:]] == [[1], [1], [1], []]
    y, x = np.nonzero(read_png_directory("dir_maps")[1] > 127)
    assert rows[1]["objects"][0]["box"] == [x.min(), y.min(), x.max() + 1, y.max() + 1]
    table = list(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert [(int(r["frame"]), int(r["area"])) for r in table] == [
        (r["frame"], o["area"]) for r in rows for o in r["objects"]
    ]
    assert ".jsonl or .csv" in run_cli_expecting_error("frames", "dir", "--tracks", "t.txt", status=2)


def test_threshold_feather_and_invert_options_modify_saved_maps(video):
    for name, options in {
        "plain": (),
        "hard": ("--threshold", 0.8),
        "soft": ("--threshold", 0.8, "--feather", 8, "--invert"),
    }.items():
        run_cli("run", video, "--save-maps", "-o", name, *options)
    plain, hard, soft = (read_png_directory(name)[0].astype(int) for name in ("plain", "hard", "soft"))
    assert np.array_equal(hard, (plain > 204) * 255)
    assert (255 - soft).mean() == pytest.approx(hard.mean(), abs=1)
    assert 15 < np.abs(np.diff(soft)).max() < 40
