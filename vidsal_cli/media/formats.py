"""The input formats that vidsal reads, by FFmpeg demuxer name and by lowercase file suffix."""

from pathlib import Path

STANDARD_STREAM = Path("-")
"""Standard input as a source, and standard output as a destination."""

VIDEO_DEMUXER_SUFFIXES = {
    "apng": (".apng",),
    "asf": (".asf", ".wmv"),
    "avi": (".avi",),
    "dv": (".dv",),
    "flv": (".flv",),
    "gif": (".gif",),
    "h264": (".h264", ".264"),
    "hevc": (".h265", ".265", ".hevc"),
    "ivf": (".ivf",),
    "jpeg_pipe": (),
    "m4v": (),
    "matroska": (".mkv", ".webm"),
    "mjpeg": (".mjpeg", ".mjpg"),
    "mov": (".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v"),
    "mpeg": (".mpg", ".mpeg", ".vob"),
    "mpegts": (".ts", ".mts", ".m2ts"),
    "mpegvideo": (".m1v", ".m2v"),
    "mxf": (".mxf",),
    "nut": (".nut",),
    "obu": (".obu",),
    "ogg": (".ogv", ".ogg"),
    "png_pipe": (),
    "rm": (".rm", ".rmvb"),
    "webp_anim": (),
    "wtv": (".wtv",),
    "yuv4mpegpipe": (".y4m",),
}
"""Self-contained formats only: a playlist or concat script would open other files or the network."""

VIDEO_SUFFIXES = frozenset(suffix for suffixes in VIDEO_DEMUXER_SUFFIXES.values() for suffix in suffixes)

IMAGE_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".hif", ".avif", ".exr", ".dpx"}
)
"""Still images, and the frames of an image sequence."""

INPUT_RESTRICTIONS = {"protocol_whitelist": "file", "format_whitelist": ",".join(VIDEO_DEMUXER_SUFFIXES)}
"""FFmpeg options for every input."""


def get_file_url(path: Path) -> str:
    """Return a name that FFmpeg cannot parse as an option or as another protocol."""
    return f"file:{path.absolute()}"
