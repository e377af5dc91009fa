"""The default training settings of each network. Importing this does not import torch."""

from dataclasses import dataclass, field
from typing import Any, Literal

type SamplerName = Literal[
    "motion_samples:moving_sample", "samples:paper_sample", "samples:still_sample", "samples:contour_sample"
]
type LossName = Literal["region_loss", "balanced_loss", "supervised_sides_loss", "contour_loss"]
"""Both are identifiers stored in training states, not import paths."""

_VGG = ("timm/vgg16.tv_in1k", "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f")
_MOBILENET = ("timm/mobilenetv3_large_100.ra_in1k", "96f46a1c52932f27492dff66c72378eb99b443a7")
_DINOV2 = ("timm/vit_small_patch14_reg4_dinov2.lvd142m", "c04b5193082a8d5b0c4856c7937384a48136c5de")


@dataclass(frozen=True)
class Recipe:
    sampler: SamplerName
    loss: LossName
    step_count: int
    batch_size: int
    learning_rate: float
    optimizer: str = "adamw"
    weight_decay: float = 0.03
    lr_factors: dict[str, float] = field(default_factory=dict)
    """With AdamW, a parameter's learning rate is multiplied by the first value whose key occurs in its name."""
    pretrained_encoder: tuple[str, str] | None = None
    """The hub repository and revision of the weights that a new network's encoder starts from."""
    input_sizes: tuple[int, ...] = ()
    """For equal fractions of the run. By default, the architecture's input size."""
    still_fraction: float = 0.7
    """The probability of drawing a still image, if the data has both stills and videos."""
    caches_flow: bool = False
    jitters_color: bool = True
    max_cpu_batch_pixels: int = 8 * 256**2
    """A CPU accumulates the gradients of a larger batch, to bound its memory."""
    uses_cpu_bfloat16: bool = True
    cpu_frozen_prefixes: tuple[str, ...] = ()
    """Of the parameters that a CPU does not train, which saves their backward pass."""
    cpu_distillation_frozen_prefixes: tuple[str, ...] = ()
    """The same, if a weight file continues on a teacher's maps. Fitting new masks needs these layers."""

    def serialize(self) -> dict[str, Any]:
        return {
            "sample": self.sampler,
            "loss": self.loss,
            "steps": self.step_count,
            "batch": self.batch_size,
            "rate": self.learning_rate,
            "optimiser": self.optimizer,
            "weight_decay": self.weight_decay,
            "rate_factors": self.lr_factors,
            "encoder": self.pretrained_encoder,
            "still_share": self.still_fraction,
            "caches_flow": self.caches_flow,
        }


_AMULET_LR_FACTORS = {"encoder": 0.1, "positional": 0.1}

# Layer-wise decay preserves the pretrained features of the early blocks.
_LARGE_LR_FACTORS = {
    **{f"encoder.blocks.{index}.": round(0.07 * 0.85 ** (11 - index), 4) for index in range(12)},
    "encoder.norm": 0.07,
    "encoder": 0.01,
    "flow_stem.3": 0.25,
}

_PAPER = Recipe(
    "samples:paper_sample",
    "balanced_loss",
    step_count=22_000,
    batch_size=32,
    learning_rate=6.6e-4,  # the paper's 1e-8 applies to a loss summed over 256² pixels; ours is their mean
    optimizer="sgd",
    weight_decay=1e-4,
    lr_factors={"encoder.features.0.": 1, **_AMULET_LR_FACTORS},  # the first layer must learn the flow channels
    caches_flow=True,
    jitters_color=False,
)

RECIPES = {
    "fast": Recipe(
        "motion_samples:moving_sample",
        "region_loss",
        step_count=9_000,
        batch_size=16,  # on one thread, torch selects slower convolutions for a smaller batch
        learning_rate=1.2e-3,
        lr_factors={"encoder": 0.25},
        pretrained_encoder=_MOBILENET,
        input_sizes=(256, 320, 256, 320, 256, 320, 288),
        max_cpu_batch_pixels=16 * 320**2,
        uses_cpu_bfloat16=False,  # depthwise gradients are slower in bfloat16
        cpu_distillation_frozen_prefixes=(
            *(f"encoder.{name}." for name in ("conv_stem", "bn1", "blocks.0", "blocks.1", "blocks.2")),
            "raw.0.",
        ),
    ),
    "large": Recipe(
        "motion_samples:moving_sample",
        "region_loss",
        step_count=6_000,
        batch_size=48,
        learning_rate=7e-4,
        weight_decay=0.05,
        lr_factors=_LARGE_LR_FACTORS,
        pretrained_encoder=_DINOV2,
        input_sizes=(384, 448, 384, 448, 448),
        still_fraction=0.76,
        max_cpu_batch_pixels=4 * 448**2,
        cpu_frozen_prefixes=(
            *(f"encoder.{name}" for name in ("patch_embed", "pos_embed", "cls_token", "reg_token")),
            *(f"encoder.blocks.{index}." for index in range(6)),
        ),
    ),
    "amulet": Recipe(
        "samples:still_sample",
        "supervised_sides_loss",
        step_count=20_000,
        batch_size=8,
        learning_rate=8e-4,
        lr_factors=_AMULET_LR_FACTORS,
        pretrained_encoder=_VGG,
    ),
    "contours": Recipe(
        "samples:contour_sample",
        "contour_loss",
        step_count=4_000,
        batch_size=4,
        learning_rate=3e-4,
        lr_factors={"encoder": 0.1},
        pretrained_encoder=_VGG,
    ),
    "paper": _PAPER,
    "woRGB": _PAPER,
    "woOP": _PAPER,
    "woRGBOP": _PAPER,
}
