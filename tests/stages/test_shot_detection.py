import cv2
import numpy as np

from tests.helpers import make_moving_subject, make_texture, read_small_frames
from tests.stages.records import make_frames
from vidsal_cli.stages.shot_detection import ShotDetector


def detect_shots(images):
    return [frame.shot for frame in map(ShotDetector().assign_shot, make_frames(images))]


def test_shot_detector_finds_cuts_inside_letterbox_and_around_blank_frames():
    black = np.zeros((120, 160, 3), np.uint8)
    images = [*read_small_frames(2), *make_moving_subject(2, (160, 120))[0], black, black, *read_small_frames(1)]
    assert detect_shots([np.pad(image, ((30, 30), (0, 0), (0, 0))) for image in images]) == [0, 0, 1, 1, 2, 2, 3]


def test_shot_detector_ignores_fast_pan_flash_and_noise():
    scene, rng = read_small_frames(1, (400, 300))[0], np.random.default_rng(0)
    pan = [scene[:200, left : left + 260] for left in range(0, 120, 24)]
    flash = [scene, cv2.convertScaleAbs(scene, alpha=1.4, beta=30), scene]
    for images in (pan, flash, [make_texture(rng, 120, 160) for _ in range(3)]):
        assert set(detect_shots(images)) == {0}
