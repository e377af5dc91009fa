import inspect
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
import typer

import vidsal_cli
from tests.commands.cli import invoke_cli
from tests.helpers import (
    SAMPLE,
    compute_iou,
    compute_mean_difference,
    list_file_names,
    make_clip,
    make_moving_subject,
    read_png_directory,
    read_video,
    write_frames,
)
from vidsal_cli.commands.app import app
from vidsal_cli.pipeline.config import STAGE_NAMES


@pytest.fixture(scope="module")
def model():
    return vidsal_cli.load_model(device="cpu")


def test_detect_equals_cli_maps(video, model):
    results, source = list(vidsal_cli.detect(str(video), model)), read_video(video)
    invoke_cli("run", video, "--save-maps", "--device", "cpu")
    assert [item.index for item in results] == list(range(6))
    assert [item.time_s for item in results] == pytest.approx(source.times)
    assert (results[0].saliency.dtype, results[0].saliency.max()) == (np.float32, 1)
    assert np.array_equal([(item.saliency * 255).round() for item in results], read_png_directory("clip_maps"))
    assert compute_mean_difference([item.frame for item in results], source.frames) < 4


def test_detect_gives_equal_maps_for_directory_and_arrays(model):
    frames, masks = make_moving_subject(4)
    directory_results = list(vidsal_cli.detect(write_frames(Path("dir"), frames), model, objects=True))
    array_results = list(vidsal_cli.detect(np.array(frames), model))
    assert np.array_equal([item.saliency for item in directory_results], [item.saliency for item in array_results])
    assert compute_iou(array_results[2].saliency > 0.5, masks[2]) > 0.9
    assert [[item.id for item in result.objects] for result in directory_results] == [[1]] * 4


def test_zero_look_ahead_yields_result_before_reading_next_frame(model):
    (frames, masks), reader_threads = make_moving_subject(5), []

    def read_camera_frames():
        buffer = np.empty_like(frames[0])
        for frame in frames:
            reader_threads.append(threading.current_thread())
            buffer[:] = frame
            yield buffer

    for result in vidsal_cli.detect(read_camera_frames(), model, look_ahead=0):
        assert reader_threads == [threading.current_thread()] * (result.index + 1)
    assert compute_iou(result.saliency > 0.5, masks[-1]) > 0.88


def test_leaving_detect_loop_ends_threads_and_closes_source(model):
    thread_count = threading.active_count()
    frames = (frame for frame in make_moving_subject(2)[0] * 100)
    for source in (SAMPLE, frames):
        for _ in vidsal_cli.detect(source, model, objects=True, feather=2):
            assert threading.active_count() > thread_count
            break
        assert threading.active_count() == thread_count
    assert inspect.getgeneratorstate(frames) == inspect.GEN_CLOSED


@pytest.mark.parametrize("look_ahead", [0, 6])
def test_detect_yields_every_frame_before_source_error(model, look_ahead):
    def read_frames():
        yield from make_moving_subject(15, size=(160, 120), step=2)[0]
        raise ConnectionError("camera disconnected")

    indices = []
    with pytest.raises(ConnectionError, match="camera disconnected"):
        for result in vidsal_cli.detect(read_frames(), model, look_ahead=look_ahead, objects=True):
            indices.append(result.index)
    assert indices == list(range(15))


@pytest.mark.parametrize("source", ["sys.argv[1]", "itertools.repeat(numpy.zeros((48, 64, 3), 'uint8'))"])
def test_open_detect_iterator_prints_nothing_at_interpreter_exit(source):
    script = (
        f"import itertools, sys, numpy, vidsal_cli; results = vidsal_cli.detect({source}, 'fast', 'cpu'); next(results)"
    )
    result = subprocess.run([sys.executable, "-c", script, SAMPLE], capture_output=True, text=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, "")


def test_detect_time_range_selects_frames_of_video_and_arrays(video, model):
    for source in (video, read_video(video).frames):
        assert [result.index for result in vidsal_cli.detect(source, model, start=2 / 24, end="0:00.2")] == [2, 3, 4]


def test_process_video_equals_cli_and_reports_progress(video, model):
    calls = []
    options = {"render": "replace", "background": (0, 0, 255), "dilate": 2, "start": 0.04, "tracks": "actual.csv"}
    report = vidsal_cli.process_video(
        video, "actual.mkv", model, progress=lambda *values: calls.append(values), **options
    )
    flags = "--render replace --background blue --dilate 2 --start 0.04 --tracks expected.csv --device cpu"
    invoke_cli("run", video, "-o", "expected.mkv", *flags.split())
    np.testing.assert_array_equal(read_video("actual.mkv").frames, read_video("expected.mkv").frames)
    assert Path("actual.csv").read_text() == Path("expected.csv").read_text()
    assert (report.frame_count, report.output_paths) == (5, [Path("actual.mkv"), Path("actual.csv")])
    assert calls == [(count, 5) for count in range(1, 6)]


def test_python_api_has_parameter_for_every_single_video_option():
    cli_names = {parameter.name for parameter in typer.main.get_command(app).commands["run"].params}
    api_names = {
        *inspect.signature(vidsal_cli.process_video).parameters,
        *inspect.signature(vidsal_cli.load_model).parameters,
    }
    assert cli_names - api_names - set(STAGE_NAMES) == {"videos", "output_directory", "format", "ray", "quiet", "json"}


def test_process_video_applies_overwrite_rule(video, model):
    Path("out.mp4").write_text("user data")
    with pytest.raises(vidsal_cli.UsageError, match="`overwrite`"):
        vidsal_cli.process_video(video, "out.mp4", model)
    assert vidsal_cli.process_video(video, "out.mp4", model, overwrite=True).frame_count == 6


def test_process_video_writes_nothing_if_progress_callback_raises(video, model):
    with pytest.raises(ZeroDivisionError):
        vidsal_cli.process_video(video, "out.mp4", model, save_maps=True, progress=lambda count, total: 1 / (3 - count))
    assert list_file_names(".") == ["clip.mp4"]


def test_detect_raises_damaged_input_after_decodable_frames(model):
    content, results = Path(make_clip("in.mkv", "-g", 1, frames=12)).read_bytes(), []
    Path("in.mkv").write_bytes(content[: len(content) // 2])
    with pytest.raises(vidsal_cli.DamagedInputError):
        for result in vidsal_cli.detect("in.mkv", model):
            results.append(result.index)
    assert 3 < len(results) < 8
    with pytest.raises(vidsal_cli.DamagedInputError):
        vidsal_cli.process_video("in.mkv", "out.mp4", model)
    assert len(read_video("out.mp4").frames) == len(results)


def test_detect_errors_name_invalid_argument(model):
    with pytest.raises(vidsal_cli.VidsalError, match="no such file"):
        vidsal_cli.detect("absent.mp4", model)
    with pytest.raises(vidsal_cli.UsageError, match="huge"):
        vidsal_cli.detect(SAMPLE, "huge")
    with pytest.raises(vidsal_cli.UsageError, match="frame 0 is float64"):
        list(vidsal_cli.detect([np.zeros((8, 8, 3))], model))
