"""Options applied to the finished map. Importing this does not import OpenCV."""

from dataclasses import dataclass

from vidsal_cli.core.errors import UsageError

MAX_FEATHER_PIXELS = 500
MAX_DILATE_PIXELS = 500


@dataclass(frozen=True)
class PostprocessConfig:
    """Applied in this order: object selection, `threshold`, `fill_holes`, `dilate`, `feather`, `invert`."""

    main_only: bool = False
    threshold: float | None = None
    feather: float = 0
    """In pixels, on each side of a boundary."""
    invert: bool = False
    dilate: int = 0
    """In pixels. A negative value erodes."""
    fill_holes: bool = False
    object_ids: frozenset[int] = frozenset()
    """The tracked objects to keep. Empty keeps the whole map."""

    def __post_init__(self) -> None:
        if not 0 <= (self.threshold or 0) <= 1:
            raise UsageError(f"`threshold` must lie in 0..1, not {self.threshold}")
        if not 0 <= self.feather <= MAX_FEATHER_PIXELS:
            raise UsageError(f"`feather` must lie in 0..{MAX_FEATHER_PIXELS} pixels, not {self.feather}")
        if self.dilate not in range(-MAX_DILATE_PIXELS, MAX_DILATE_PIXELS + 1):
            raise UsageError(f"`dilate` must be an integer within ±{MAX_DILATE_PIXELS} pixels, not {self.dilate}")
        if min(self.object_ids, default=1) < 1:
            raise UsageError(f"`object_ids` start at 1, not {min(self.object_ids)}")

    @property
    def background_level(self) -> int:
        """The highest 8-bit value that is not part of an object."""
        return int(255 * (0.5 if self.threshold is None else self.threshold))

    @property
    def selects_objects(self) -> bool:
        return self.main_only or bool(self.object_ids)
