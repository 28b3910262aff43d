"""Reading a recipe. The default gives way to `fast` where the network is a convolutional one."""

from cwcn.core.engine.config import Overrides, Request, default_config, flatten, read_request, recipe_path
from cwcn.core.engine.models import load_run_config
from cwcn.core.errors import require
from cwcn.core.io.files import PathLike
from cwcn.core.runs.folder import Run

from .config import QUALITY_LIMITS, add_quality_config
from .deploy.grader import TASK
from .modeling.patch_classifier import judges_patches


def quality_request(recipe: PathLike, overrides: Overrides = None, workflow: str | None = None) -> Request:
    """`recipe` is a YAML file, or the name of one of the `workflow`'s shipped recipes."""
    path = recipe_path(TASK, recipe, _prefix(workflow))
    request = read_request(add_quality_config, QUALITY_LIMITS, path, overrides)
    stated = request.cfg.QUALITY.WORKFLOW
    require(workflow in (None, stated), f"the recipe {recipe} is for {stated}, not for {workflow}")
    cause = _why_convolutional(request) if judges_patches(request.cfg) and stated != "novelty" else ""
    if not cause:
        return request
    default, fast = (recipe_path(TASK, name, _prefix(stated)) for name in ("default", "fast"))
    require(path.read_bytes() == default.read_bytes(), f"{cause}; give {path} the base {fast.name}")
    return read_request(add_quality_config, QUALITY_LIMITS, fast, overrides)


def _prefix(workflow: str | None) -> str:
    return "" if workflow in (None, "train") else str(workflow)


def _why_convolutional(request: Request) -> str:
    cfg = request.cfg
    if cfg.QUALITY.WORKFLOW != "train" and cfg.MODEL.WEIGHTS:
        stored = load_run_config(Run.open(cfg.MODEL.WEIGHTS, TASK), add_quality_config)
        return "" if judges_patches(stored) else f"{cfg.MODEL.WEIGHTS} holds a convolutional network"
    untouched = dict(flatten(default_config(add_quality_config)))
    for key, value in flatten(cfg.QUALITY.NETWORK, "QUALITY.NETWORK."):
        if not key.endswith(".SIZE") and (key in request.chosen or value != untouched[key]):
            return f"{key} is a setting of convolutional networks"
    return ""
