"""What training needs to know of any backbone, and the pretrained weights that it starts from."""

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import torch
from detectron2.modeling import Backbone
from torch import Tensor, nn

from ..errors import UserError, first_line, require
from ..runs.weights import load_whole, read_weights

WeightSource = Callable[[], Mapping[str, Tensor]]

# The shipped recipes' weights, so that a seed gives the same model next year. Other names get the hub's newest.
REVISIONS = {
    "timm/convnext_atto.d2_in1k": "435c0a8d02d5b872e90c8cde36887465982cb399",
    "timm/convnext_tiny.in12k_ft_in1k": "aa096f03029c7f0ec052013f64c819b34f8ad790",
    "timm/resnet18.tv_in1k": "bbd144b3e5565108aad885f145491d11bc6ce807",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}


class PretrainedBackbone(Backbone):
    """Building one reads no file and downloads nothing: `load_pretrained` does.

    It states its strides through `output_shape`. `network` is its pretrained part, which learns more slowly, and
    `architecture_keys` are the config keys, or their beginnings, that decide what its weights mean.
    """

    architecture_keys: tuple[str, ...] = ()

    def __init__(self, network: nn.Module, start: WeightSource | None) -> None:
        super().__init__()
        self.network, self._start = network, start

    def load_pretrained(self) -> None:
        """Does nothing once the backbone has weights, from here or from a checkpoint."""
        if self._start is not None:
            with torch.random.fork_rng(devices=[]):
                load_whole(self.network, self._start(), "the pretrained weights")
            self._start = None

    def _load_from_state_dict(self, state: Mapping[str, Any], prefix: str, *arguments: Any) -> None:
        if any(name.startswith(f"{prefix}network.") for name in state):
            self._start = None
        super()._load_from_state_dict(state, prefix, *arguments)

    def stage_maps(self, images: Tensor) -> list[Tensor]:
        self.load_pretrained()  # another trainer than ours must not run it on random weights unawares
        return self.network(images)


def pretrained_backbones(model: nn.Module) -> list[PretrainedBackbone]:
    return [module for module in model.modules() if isinstance(module, PretrainedBackbone)]


def load_pretrained(model: nn.Module) -> None:
    """Give each of the model's backbones the weights that its config names."""
    for backbone in pretrained_backbones(model):
        backbone.load_pretrained()


def create_timm_model(name: str, setting: str, **arguments: Any) -> Any:
    """A timm network with random weights. `setting` is the config key that an error should point to."""
    import timm

    # Names such as hf-hub:... would let a stranger's config choose what is fetched.
    require(timm.is_model(name), f"{setting}: {name!r} is neither a file nor a timm model name")
    try:
        return timm.create_model(name, **arguments)
    except (RuntimeError, TypeError, AssertionError, IndexError) as error:
        raise UserError(f"{setting}: {name} cannot be used here ({first_line(error)[:90]})") from error


def timm_weights(name: str, source: str, setting: str, **arguments: Any) -> dict[str, Tensor]:
    """The state of `create_timm_model(name, setting, **arguments)`, from the hub ("auto") or from a weights file."""
    if source == "auto":
        return published_weights(name, setting, **arguments)
    overlay = {"state_dict": read_weights(Path(source))}
    return create_timm_model(name, setting, pretrained=True, pretrained_cfg_overlay=overlay, **arguments).state_dict()


def published_weights(name: str, setting: str, **arguments: Any) -> dict[str, Tensor]:
    import timm

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        file = _hub_file(timm.get_pretrained_cfg(name).hf_hub_id)  # type: ignore[union-attr]
        return timm.create_model(name, True, pretrained_cfg_overlay={"file": file}, **arguments).state_dict()
    except Exception as error:  # the hub client and its HTTP library share no base class
        raise UserError(
            f"cannot get the pretrained weights {name} ({first_line(error)[:90]}); "
            f"connect to huggingface.co once, or set {setting} to a weights file"
        ) from error


def _hub_file(repository: Any) -> str:
    """The cached copy if there is one, so that a machine that has the weights never waits for the network."""
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    wanted = {"repo_id": repository, "filename": "model.safetensors", "revision": REVISIONS.get(repository)}
    cached = try_to_load_from_cache(**wanted)
    return cached if isinstance(cached, str) else hf_hub_download(**wanted)
