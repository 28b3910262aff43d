"""Config keys that both packages share, and loading a recipe with overrides, safely."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, get_cfg

from ..console import note
from ..errors import UserError, did_you_mean, first_line, require, require_choice
from ..io.files import PathLike, read_text
from ..runtime.hardware import choose_device, choose_precision

Overrides = Mapping[str, Any] | Sequence[Any] | None

MAX_CONFIG_VALUES = 20_000
_MAX_BASE_DEPTH = 16


def add_trainer_config(cfg: CfgNode) -> None:
    # Train on batches of pairs, first half A and second half B. Everything that mixes the halves follows this key.
    cfg.DATALOADER.PAIRS = False
    # The value that means white in 16-bit images. 0: 1023, 4095, 16383 or 65535, from the training images.
    cfg.INPUT.WHITE_LEVEL = 0
    cfg.SOLVER.OPTIMIZER = "adamw"  # adamw, sgd, or muon: AdamW with orthogonalised updates for the new kernels
    cfg.SOLVER.BACKBONE_LR_FACTOR = 1.0
    # With MAX_ITER 0 the run is EPOCHS passes over the data, kept within ITER_RANGE.
    cfg.SOLVER.EPOCHS = 40.0
    cfg.SOLVER.ITER_RANGE = (1, 1_000_000)
    cfg.SOLVER.MAX_GRADIENT_NORM = 0.0  # 0: no clipping
    cfg.SOLVER.PRECISION = "auto"  # bfloat16 where the hardware has it, else float32


def recipe_path(family: str, recipe: PathLike, job: str = "") -> Path:
    """A config file of the user's, or a shipped recipe. A job's own recipes are named JOB.yaml and JOB_NAME.yaml."""
    if Path(recipe).suffix in (".yaml", ".yml"):
        return Path(recipe)
    paths = sorted((Path(str(files("cwcn.configs"))) / family).glob(f"{job or '[!_]'}*.yaml"))
    shipped = {path.stem.removeprefix(job).lstrip("_") or "default": path for path in paths}
    require_choice("--recipe", recipe, shipped)
    return shipped[str(recipe)]


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets"))


def read_config_file(path: Path, depth: int = 0) -> dict[str, Any]:
    """Dotted keys of a YAML file and its _BASE_ files. Detectron2's own reader runs Python tags and fetches URLs."""
    require(depth < _MAX_BASE_DEPTH, f"{path}: its _BASE_ files include each other")
    try:
        content = yaml.safe_load(read_text(path)) or {}
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: not plain YAML ({first_line(error)})") from error
    require(isinstance(content, dict), f"{path}: not a config file")
    pending: list[Any] = [content]
    for value in pending:  # aliases can unfold a small file into a huge one
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        require(len(pending) < MAX_CONFIG_VALUES, f"{path}: more than the limit of {MAX_CONFIG_VALUES:,} values")
    bases = content.pop("_BASE_", [])
    settings: dict[str, Any] = {}
    for base in bases if isinstance(bases, list) else [bases]:
        settings |= read_config_file(path.parent / str(base), depth + 1)
    return settings | dict(flatten(content))


def flatten(node: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def as_mapping(overrides: Overrides) -> dict[str, Any]:
    if overrides is None or isinstance(overrides, Mapping):
        return dict(overrides or {})
    require(len(overrides) % 2 == 0, f"overrides come as KEY VALUE pairs; got: {' '.join(map(str, overrides))}")
    return dict(zip(overrides[::2], overrides[1::2], strict=True))


def apply_settings(cfg: CfgNode, settings: Mapping[str, Any]) -> None:
    known = dict(flatten(cfg))
    for key, given in settings.items():
        if key not in known:
            raise UserError(f"unknown setting {key}{did_you_mean(str(key).upper(), known)}")
        *parents, leaf = key.split(".")
        node = cfg
        for parent in parents:
            node = node[parent]
        node[leaf] = _coerce(key, given, known[key])


def _coerce(key: str, given: Any, default: Any) -> Any:
    if isinstance(default, str):
        return str(given)
    value = CfgNode._decode_cfg_value(str(given) if isinstance(given, Path) else given)
    if isinstance(default, bool) and isinstance(value, str):
        value = {"true": True, "false": False}.get(value.lower(), value)
    if isinstance(default, list | tuple):
        return type(default)(value if isinstance(value, list | tuple) else [value])
    if isinstance(default, float) and type(value) is int:
        return float(value)
    if default is not None and type(value) is not type(default):
        raise UserError(f"{key} takes a value of type {type(default).__name__}, like {default!r}; got {given!r}")
    return value


def load_config(add_keys: Callable[[CfgNode], None], path: Path, overrides: Overrides = None) -> CfgNode:
    cfg = get_cfg()
    add_keys(cfg)
    apply_settings(cfg, read_config_file(path))
    apply_settings(cfg, as_mapping(overrides))
    return cfg


def tell_unused(overrides: Mapping[str, Any], used: Sequence[str]) -> None:
    """A finished run is evaluated with its own settings. Say which overrides therefore have no effect."""
    unused = [key for key in overrides if not key.startswith((*used, "DATASETS.", "OUTPUT_DIR", "MODEL.WEIGHTS"))]
    if unused:
        note(f"warning: the run's own settings apply, and not {', '.join(unused)}")


def load_stored_config(add_keys: Callable[[CfgNode], None], path: Path) -> CfgNode:
    """A run's config, for this machine. It may come from a Detectron2 with keys that this one lacks."""
    cfg = get_cfg()
    add_keys(cfg)
    known = dict(flatten(cfg))
    apply_settings(cfg, {key: value for key, value in read_config_file(path).items() if key in known})
    cfg.MODEL.DEVICE = choose_device()
    return cfg


def settle_training(cfg: CfgNode, epoch_size: int) -> None:
    """Fill in the device, the precision and the length of the run. `epoch_size` counts A-side samples."""
    solver = cfg.SOLVER
    cfg.MODEL.DEVICE = choose_device(cfg.MODEL.DEVICE)
    solver.PRECISION = choose_precision(solver.PRECISION, cfg.MODEL.DEVICE)
    cfg.SEED = max(cfg.SEED, 0)
    require(solver.IMS_PER_BATCH > 0, "SOLVER.IMS_PER_BATCH must be at least 1")
    require(solver.BASE_LR > 0, "SOLVER.BASE_LR must be above 0")
    require(solver.MAX_ITER >= 0, "SOLVER.MAX_ITER must be at least 1, or 0 to derive it from the data")
    require(len(solver.ITER_RANGE) == 2, "SOLVER.ITER_RANGE takes two numbers, like (100, 1000)")
    if not solver.MAX_ITER:
        fewest, most = solver.ITER_RANGE
        per_step = solver.IMS_PER_BATCH / (2 if cfg.DATALOADER.PAIRS else 1)
        solver.MAX_ITER = min(max(round(solver.EPOCHS * epoch_size / per_step), fewest, 1), most)
    if solver.WARMUP_ITERS < 0:
        solver.WARMUP_ITERS = solver.MAX_ITER // 10
