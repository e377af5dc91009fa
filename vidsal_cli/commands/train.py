"""`vidsal train`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from vidsal_cli.commands import options
from vidsal_cli.commands.console import create_progress_factory, print_json, print_message
from vidsal_cli.core.errors import UsageError
from vidsal_cli.core.ownership import OverwritePolicy
from vidsal_cli.models.devices import resolve_device
from vidsal_cli.models.registry import BUNDLED_MODELS, INPUT_SIZE_MULTIPLE, MODEL_SPECS
from vidsal_cli.training.config import TrainingConfig
from vidsal_cli.training.recipes import RECIPES

if TYPE_CHECKING:
    RecipeName = str
else:
    RecipeName = Literal[*RECIPES, "matte"]


def train(
    name: Annotated[RecipeName, Argument(help="The recipe.", metavar="RECIPE")],
    output: Annotated[Path, Option("--output", "-o", help="The .safetensors file to write.")],
    data: Annotated[list[Path] | None, Option(help="The root of a published data set. Repeatable.")] = None,
    frames: Annotated[list[Path] | None, Option(help="Your own frames: a directory, or a directory of them.")] = None,
    masks: Annotated[list[Path] | None, Option(help="The masks of --frames, in the same layout.")] = None,
    init: Annotated[str | None, Option(help="A bundled model's name, or a weight file, to start from.")] = None,
    teacher: Annotated[str | None, Option(help="large, or a weight file of it, to distill from.")] = None,
    unlabeled: Annotated[list[Path] | None, Option(help="Videos and images for --teacher to label.")] = None,
    distill_features: Annotated[
        bool, Option("--distill-features", help="fast: also match the teacher's features on each batch.")
    ] = False,
    steps: Annotated[int | None, Option(min=0, help="Stop after this many steps.")] = None,
    minutes: Annotated[float | None, Option(min=0.001, help="Stop after this much training time.")] = None,
    batch_size: Annotated[int | None, Option("--batch", min=1, help="Images per step.")] = None,
    learning_rate: Annotated[float | None, Option("--rate", min=0, help="The learning rate.")] = None,
    optimizer: Annotated[Literal["sgd", "adamw"] | None, Option("--optimiser", help="The optimizer.")] = None,
    sizes: Annotated[str | None, Option(help="Input sizes for equal fractions of the run, as 128,256.")] = None,
    flow: options.Flow = None,
    hold_out: Annotated[list[str] | None, Option(help="Sequences to validate on instead of training on.")] = None,
    frame_stride: Annotated[int, Option("--every", min=1, help="Use every Nth labeled frame.")] = 1,
    freeze_extractor: Annotated[bool, Option("--freeze-extractor", help="Train only a new aggregation.")] = False,
    calibrate: Annotated[bool, Option("--calibrate", help="Fit paper's threshold to the validation frames.")] = False,
    int8: Annotated[bool, Option("--int8", help="Store large tensors in 8 bits.")] = False,
    seed: Annotated[int, Option(min=0, help="Determines the initial weights and every sample.")] = 0,
    cache: Annotated[
        Path | None, Option(help="The directory for flow and teacher maps.", show_default="flow_cache beside -o")
    ] = None,
    save_every: Annotated[float, Option(min=0, help="Seconds between saves of the state to resume from.")] = 120,
    device: options.Device = "auto",
    overwrite: options.Overwrite = False,
    quiet: options.Quiet = False,
    json: options.Json = False,
) -> None:
    """Train or fine-tune a model. The same command resumes an interrupted run."""
    for is_invalid, message in (
        (output.suffix != ".safetensors" or output.is_dir(), f"{output}: the output must be a .safetensors file"),
        (len(frames or ()) != len(masks or ()), "give one --masks for each --frames"),
        (not (data or frames or unlabeled), "name the training data with --data, or with --frames and --masks"),
        (steps == 0 and not init, "--steps 0 needs --init: it would write untrained weights"),
        (calibrate and not hold_out, "--calibrate needs --hold-out"),
        (
            bool(teacher) != bool(unlabeled or distill_features),
            "--teacher goes with --unlabeled or --distill-features",
        ),
        (teacher and name not in ("fast", "large"), "--teacher applies to `fast` and `large`"),
        (distill_features and name != "fast", "--distill-features applies to `fast`"),
    ):
        if is_invalid:
            raise UsageError(message)
    if name == "matte":
        overrides = (frames, init, minutes, batch_size, learning_rate, optimizer, sizes, flow, hold_out, cache)
        if any(value is not None for value in overrides) or freeze_extractor or int8 or frame_stride != 1:
            raise UsageError("the matte recipe takes only --data, --steps and --seed")
        from vidsal_cli.training.matte import DEFAULT_STEPS, train_matte

        policy, create_progress = OverwritePolicy(overwrite), create_progress_factory(quiet)
        record = train_matte(data or (), output, steps or DEFAULT_STEPS, seed, policy, create_progress)
        _print_record(record, output, quiet, json)
        return
    spec, defaults = MODEL_SPECS[name], RECIPES[name]
    recipe = replace(
        defaults,
        batch_size=batch_size or defaults.batch_size,
        learning_rate=defaults.learning_rate if learning_rate is None else learning_rate,
        optimizer=optimizer or defaults.optimizer,
    )
    input_sizes = _parse_sizes(sizes) if sizes else recipe.input_sizes or (spec.input.size,)

    from vidsal_cli.media.directories import parse_sequence_names
    from vidsal_cli.training.trainer import Trainer

    config = TrainingConfig(
        name,
        recipe,
        output,
        dataset_roots=tuple(data or ()),
        custom_directories=tuple(zip(frames or (), masks or (), strict=True)),
        flow_method=flow or spec.default_flow,
        input_sizes=input_sizes,
        max_steps=recipe.step_count if steps is None and minutes is None else steps,
        max_minutes=minutes,
        initial_weights=_resolve_weights(init),
        validation_sequences=tuple(parse_sequence_names(hold_out or ())),
        frame_stride=frame_stride,
        freeze_extractor=freeze_extractor,
        calibrate=calibrate,
        seed=seed,
        int8=int8,
        teacher_weights=_resolve_weights(teacher),
        unlabeled_roots=tuple(unlabeled or ()),
        distill_features=distill_features,
        overwrite=overwrite,
    )
    cache_directory = cache or output.with_name("flow_cache")
    trainer = Trainer(config, resolve_device(device), cache_directory, create_progress_factory(quiet))
    if not quiet:
        resumption = f", resuming at step {trainer.state.step}" if trainer.state.step else ""
        print_message(f"Training {name} on {trainer.device} with {len(trainer.pool.examples)} images{resumption}")
    _print_record(trainer.run(save_every), output, quiet, json)


def _print_record(record: dict[str, Any], output: Path, quiet: bool, json: bool) -> None:
    if json:
        print_json(record)
    if not quiet:
        duration = f" in {record['minutes_spent']} min" if "minutes_spent" in record else ""
        keys = [key for key in ("loss", "held_out_J", "boundary_MAE") if key in record["last"]]
        metrics = "".join(f", {key} {record['last'][key]}" for key in keys)
        print_message(f"{record['steps_done']} steps{duration}{metrics} → {output}")


def _resolve_weights(name_or_path: str | None) -> Path | None:
    from vidsal_cli.models.weights import get_bundled_path

    if not name_or_path:
        return None
    return get_bundled_path(name_or_path) if name_or_path in BUNDLED_MODELS else Path(name_or_path)


def _parse_sizes(text: str) -> tuple[int, ...]:
    parts, multiple = [part.strip() for part in text.split(",")], INPUT_SIZE_MULTIPLE
    if not all(part.isdecimal() and int(part) >= 2 * multiple and int(part) % multiple == 0 for part in parts):
        raise UsageError(f"--sizes takes multiples of {multiple} from {2 * multiple} up, not {text!r}")
    return tuple(map(int, parts))
