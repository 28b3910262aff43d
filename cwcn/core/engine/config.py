"""Loading a recipe with overrides, safely."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml
from detectron2.config import CfgNode, get_cfg

from ..errors import UserError, did_you_mean, first_line, require, require_choice
from ..io.files import PathLike, read_text
from ..limits import Limit, check_limits

Overrides = Mapping[str, Any] | Sequence[Any] | None

MAX_CONFIG_VALUES = 20_000
_MAX_BASE_DEPTH = 16


def recipe_path(family: str, recipe: PathLike, job: str = "") -> Path:
    """A config file of the user's, or a shipped recipe. A job's own recipes are named JOB.yaml and JOB_NAME.yaml."""
    if Path(recipe).suffix in (".yaml", ".yml") or (isinstance(recipe, Path) and recipe.is_file()):
        return Path(recipe)
    paths = sorted((Path(str(files("cwcn.configs"))) / family).glob(f"{job or '[!_]'}*.yaml"))
    shipped = {path.stem.removeprefix(job).lstrip("_") or "default": path for path in paths}
    require_choice("--recipe", recipe, shipped)
    return shipped[str(recipe)]


def datasets_root() -> Path:
    return Path(os.environ.get("DETECTRON2_DATASETS", "datasets"))


def read_config_file(path: Path) -> dict[str, Any]:
    """Dotted keys of a YAML file and its _BASE_ files."""
    return {key: value for _, content in _read_with_bases(path) for key, value in flatten(content)}


def _read_with_bases(path: Path, depth: int = 0) -> Iterator[tuple[Path, dict[str, Any]]]:
    """The bases come first. Detectron2's own reader runs Python tags and fetches URLs."""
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
    for base in bases if isinstance(bases, list) else [bases]:
        yield from _read_with_bases(path.parent / str(base), depth + 1)
    yield path, content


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


def default_config(add_keys: Callable[[CfgNode], None]) -> CfgNode:
    cfg = get_cfg()
    add_keys(cfg)
    return cfg


@dataclass(frozen=True)
class Request:
    """What the user asked for. A job derives its own settings from this once, and freezes them."""

    cfg: CfgNode  # frozen, and within its limits
    chosen: Mapping[str, Any]  # the overrides, which win over anything derived or inherited
    files: Sequence[Path]  # the recipe and its bases

    def draft(self) -> CfgNode:
        cfg = self.cfg.clone()
        cfg.defrost()
        return cfg

    def inherit(self, cfg: CfgNode, stored: CfgNode, keys: tuple[str, ...]) -> None:
        """Copy into `cfg` an earlier run's settings whose keys begin with one of `keys`."""
        wanted = {key: value for key, value in flatten(stored) if key.startswith(keys) and key not in self.chosen}
        apply_settings(cfg, wanted)


def read_request(
    add_keys: Callable[[CfgNode], None], limits: Mapping[str, Limit], path: Path, overrides: Overrides = None
) -> Request:
    cfg, chosen, recipes = default_config(add_keys), as_mapping(overrides), list(_read_with_bases(path))
    for _, content in recipes:
        apply_settings(cfg, dict(flatten(content)))
    apply_settings(cfg, chosen)
    check_limits(dict(flatten(cfg)), limits)
    cfg.freeze()
    return Request(cfg, chosen, [file for file, _ in recipes])


def with_arguments(arguments: Mapping[str, Any], overrides: Overrides) -> dict[str, Any]:
    """The overrides, and the settings that came as a function's arguments. Those are None where not given."""
    return {key: value for key, value in arguments.items() if value is not None} | as_mapping(overrides)
