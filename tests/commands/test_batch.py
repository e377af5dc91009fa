import hashlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.commands.cli import invoke_cli, invoke_cli_expecting_error, invoke_cli_json
from tests.helpers import (
    COMMAND,
    SAMPLE,
    list_descendant_processes,
    list_file_names,
    make_clip,
    read_video,
    run_cli_expecting_error,
    run_ffmpeg,
)
from vidsal_cli.core import errors
from vidsal_cli.models.weights import get_bundled_path


def get_skipped_flags(*arguments, **options):
    return [source["skipped"] for source in invoke_cli_json("run", *arguments, **options)["sources"]]


def test_batch_reports_failed_file_and_continues():
    Path("in/deep").mkdir(parents=True)
    make_clip("in/a.mp4", frames=2)
    Path("in/b.MOV").write_text("broken")
    Path("in/notes.txt").write_text("not a video")
    make_clip("in/deep/c.mkv", frames=3)
    error_line, summary = invoke_cli(
        "run", "in", "--out-dir", "out", "--format", "webm", "--tracks", "t.csv", status=1
    ).stderr.splitlines()
    assert "in/b.MOV" in error_line
    assert "5 frames of 3 videos, 1 failed, 1 other file left out" in summary
    assert list_file_names("out") == [".vidsal", "a_saliency.webm", "a_t.csv", "deep"]
    assert len(read_video("out/deep/c_saliency.webm").frames) == 3


def test_batch_names_are_unique_for_equal_stems_across_runs():
    for count, name in enumerate(("x/a.mp4", "y/a.mp4", "y/A.mkv"), 2):
        Path(name).parent.mkdir(exist_ok=True)
        make_clip(name, frames=count)
    invoke_cli("run", "x/a.mp4", "--out-dir", "out")
    invoke_cli("run", "y", "--out-dir", "out")
    assert sorted(len(read_video(path).frames) for path in Path("out").glob("*.mp4")) == [2, 3, 4]
    assert get_skipped_flags("y/a.mp4", "y/A.mkv", "x/a.mp4", "x", "--out-dir", "out") == [True] * 3


def test_batch_skips_only_unchanged_jobs():
    for name in ("a.mp4", "b.mp4", "c.mp4"):
        make_clip(name, frames=2)
    assert get_skipped_flags(".") == [False] * 3
    make_clip("a.mp4", frames=3)
    Path("b_saliency.mp4").unlink()
    assert get_skipped_flags(".") == [False, False, True]
    assert get_skipped_flags(".", "--no-edges") == [False] * 3
    assert get_skipped_flags(".", "--no-edges", "--format", "png") == [False] * 3
    Path("c_saliency/000001.png").unlink()
    assert get_skipped_flags(".", "--no-edges", "--format", "png") == [True, True, False]


def test_batch_finds_every_format_and_follows_links_once():
    for name in ("in", "elsewhere"):
        Path(name).mkdir()
    for name in ("in/a.y4m", "in/b.h264", "elsewhere/c.mp4"):
        make_clip(name, frames=2)
    Path("in/link").symlink_to("../elsewhere")
    Path("in/link/loop").symlink_to("../in")
    for name in ("notes.txt", ".hidden.mp4", "link/poster.jpg"):
        Path("in", name).touch()
    summary = invoke_cli_json("run", "in")
    assert [source["input"] for source in summary["sources"]] == ["in/a.y4m", "in/b.h264", "in/link/c.mp4"]
    assert (summary["frames"], summary["ignored_files"]) == (6, 3)
    assert invoke_cli("run", "in", "--quiet").stderr == "vidsal: 3 other files left out\n"


def test_batch_runs_again_when_bundled_weights_change(video):
    assert get_skipped_flags(".") + get_skipped_flags(".") == [False, True]
    weights_hash = hashlib.sha256(get_bundled_path("fast").read_bytes()).hexdigest()
    record_path = Path(".vidsal/clip.json")
    assert json.loads(record_path.read_text())["weights"]["fast.safetensors"] == weights_hash
    record_path.write_text(record_path.read_text().replace(weights_hash, "0" * 64))
    assert get_skipped_flags(".") == [False]


def test_ray_on_unsupported_python_names_required_version(video, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    monkeypatch.setattr(errors, "sys", SimpleNamespace(version_info=(3, 15, 0)))
    monkeypatch.setattr(os, "environ", os.environ.copy())
    assert "--ray needs Python 3.14" in invoke_cli_expecting_error("run", video, "--ray", "local")


def test_batch_refuses_single_output_path(video):
    assert "--out-dir" in invoke_cli_expecting_error("run", video, SAMPLE, "-o", "out.mp4", status=2)


def test_ray_address_without_cluster_is_refused(video):
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        assert "cannot use Ray" in run_cli_expecting_error(
            "run", video, "--ray", f"127.0.0.1:{closed_socket.getsockname()[1]}"
        )


def list_listening_addresses(pids):
    sockets = set()
    for path in (path for pid in pids for path in Path(f"/proc/{pid}/fd").glob("*")):
        with suppress(FileNotFoundError):
            sockets.add(os.readlink(path))
    rows = [row.split() for table in Path("/proc/net").glob("tcp*") for row in table.read_text().splitlines()[1:]]
    return {row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_local_ray_listens_on_loopback_and_retries_killed_worker(tmp_path):
    run_ffmpeg("-stream_loop", 2, "-i", SAMPLE, "-c", "copy", "long.mp4")
    Path("bad.mp4").write_text("broken")
    command = [
        *COMMAND,
        "run",
        "long.mp4",
        "bad.mp4",
        "--out-dir",
        "out",
        "--ray",
        "local",
        "--json",
        "--device",
        "cpu",
    ]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | {"HOME": str(tmp_path)})
    while not any(path.stat().st_size for path in Path("out").glob("*.partial")):
        assert process.poll() is None
        time.sleep(0.05)
    processes = list_descendant_processes(process.pid)
    addresses = list_listening_addresses([process.pid, *processes])
    (worker,) = (pid for pid, line in processes.items() if line.startswith("ray::_run_task"))
    environment = Path(f"/proc/{worker}/environ").read_text()
    os.kill(worker, signal.SIGKILL)
    long, bad = json.loads(process.communicate(timeout=200)[0])["sources"]
    assert {address[-8:] for address in addresses} == {"0100007F"}
    assert "RAY_USAGE_STATS_ENABLED=0" in environment
    assert not any("dashboard/dashboard.py" in line for line in processes.values())
    assert (process.returncode, long["frames"], "bad.mp4" in bad["error"]) == (1, 216, True)
    assert len(read_video("out/long_saliency.mp4").frames) == 216
    assert list_file_names("out") == [".vidsal", "long_saliency.mp4"]
