"""Listing the images and the image sequences in a directory."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from vidsal_cli.core.errors import UsageError, VidsalError
from vidsal_cli.core.ownership import read_manifest
from vidsal_cli.media.formats import IMAGE_SUFFIXES


def sort_naturally[Item](items: Iterable[Item], get_name: Callable[[Item], str] = str) -> list[Item]:
    """Sort by name, ignoring case, with `2` before `10`."""
    from natsort import natsorted, ns  # Deferred: a run on one video lists no directory.

    return natsorted(sorted(items, key=get_name), key=get_name, alg=ns.IGNORECASE)


def _list_visible_entries(directory: Path) -> list[Path]:
    entries = (path for path in directory.iterdir() if not path.name.startswith(".") and path.name != "__MACOSX")
    return sort_naturally(entries, lambda path: path.stem if is_image_file(path) else path.name)


def _list_image_names(directory: Path) -> set[str]:
    return {path.name for path in _list_visible_entries(directory) if is_image_file(path)}


def is_image_file(path: Path) -> bool:
    return path.suffix.lower() in IMAGE_SUFFIXES


def list_subdirectories(directory: Path) -> list[Path]:
    return [path for path in _list_visible_entries(directory) if path.is_dir()]


def list_images_by_stem(directory: Path) -> dict[str, Path]:
    """Return the images directly in `directory`, in natural order."""
    images: dict[str, Path] = {}
    for path in _list_visible_entries(directory):
        if is_image_file(path) and not path.is_dir():
            first_path = images.setdefault(path.stem.casefold(), path)
            if first_path is not path:
                raise VidsalError(f"{first_path} and {path} have one stem, so their maps would collide: remove one")
    return {path.stem: path for path in images.values()}


def list_masks_by_stem(directory: Path) -> dict[str, list[Path]]:
    """Return the masks of a sequence, in natural order. A frame has several if each object has a subdirectory."""
    masks = defaultdict(list)
    for mask_directory in (directory, *list_subdirectories(directory)):
        for stem, path in list_images_by_stem(mask_directory).items():
            masks[stem].append(path)
    return {stem: masks[stem] for stem in sort_naturally(masks)}


def find_sequence_directories(root: Path, names: Sequence[str] = ()) -> list[Path]:
    """Return the subdirectories that contain images, or `[root]` if it has more images than such subdirectories."""
    if not root.is_dir():
        raise VidsalError(f"{root}: no such directory")
    if names:
        directories = {directory.name: directory for directory in list_subdirectories(root)}
        if missing_names := [name for name in names if name not in directories]:
            raise UsageError(f"{root} has no sequence named {missing_names[0]!r}")
        return [directories[name] for name in dict.fromkeys(names)]
    image_names = {directory: _list_image_names(directory) for directory in list_subdirectories(root)}
    sequences = [directory for directory in image_names if image_names[directory]]
    root_image_count = len(_list_image_names(root))
    # Outputs that were written into `root` are not inputs, unless `root` contains nothing else.
    user_sequences = [directory for directory in sequences if not _is_output(directory, image_names[directory])]
    if user_sequences or root_image_count:
        sequences = user_sequences
    if not sequences and not root_image_count:
        raise VidsalError(f"{root} contains no images, and no directories of images")
    # SegTrack has one image beside its sequences, and a directory of frames may have a subdirectory of thumbnails.
    return sequences if len(sequences) >= root_image_count else [root]


def _is_output(directory: Path, image_names: set[str]) -> bool:
    """True if vidsal wrote most of the images."""
    return 2 * len(image_names & read_manifest(directory).keys()) > len(image_names)


def parse_sequence_names(specifications: Sequence[str]) -> list[str]:
    """Expand comma-separated names and split files, whose lines are names or start with the path of a frame."""
    names: list[str] = []
    for specification in specifications:
        if Path(specification).is_file():
            lines = Path(specification).read_text(encoding="utf-8-sig", errors="replace").splitlines()
            new_names = [_parse_split_line(line) for line in lines if line.strip()]
        else:
            new_names = [name.strip() for name in specification.split(",") if name.strip()]
        if not new_names:
            raise UsageError(f"{specification!r} names no sequence")
        names += new_names
    return list(dict.fromkeys(names))


def _parse_split_line(line: str) -> str:
    frame_path = re.search(r"([^/\\]+)[/\\][^/\\]+\.\w+(\s|$)", line)
    # SegTrack's lists prefix each name with an asterisk.
    return frame_path[1] if frame_path else line.strip().lstrip("*").rstrip("/")
