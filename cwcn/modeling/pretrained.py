"""Starting weights for WTConvNeXt: a ConvNeXt's, converted with its function preserved, or a WTConvNeXt's."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from torch import Tensor

from ..core.engine.backbones import WeightSource, create_timm_model, published_weights
from ..core.errors import require
from ..core.runs.weights import read_weights
from .wavelet import WTConv2d
from .wtconvnext import VARIANTS, WTConvNeXt

SETTING = "MODEL.WTCONVNEXT.PRETRAINED"


def is_weights_file(source: str) -> bool:
    return Path(source).suffix in (".pth", ".pt", ".safetensors", ".bin", ".tar") or Path(source).is_file()


def starting_weights(network: WTConvNeXt, source: str, variant: str, share: float) -> WeightSource:
    """`source` is a file, a timm name, or "auto" for the variant's own ConvNeXt. Nothing is read until it is called."""
    if is_weights_file(source):
        return partial(_converted, network, partial(read_weights, Path(source)), share)
    name = VARIANTS[variant].convnext if source == "auto" else source
    create_timm_model(name, SETTING)  # refuses a wrong name now; a seed's head starts from the numbers drawn after it
    return partial(_converted, network, partial(published_weights, name, SETTING), share)


def _converted(network: WTConvNeXt, fetch: WeightSource, share: float) -> dict[str, Tensor]:
    return convert_weights(network, fetch(), share)


def describe_weights(state: Mapping[str, Tensor], source: str) -> dict[str, object]:
    """The MODEL.WTCONVNEXT settings that these weights need."""

    def count(prefix: str, suffix: str) -> int:
        return sum(name.startswith(prefix) and name.endswith(suffix) for name in state)

    depths = tuple(count(f"stages.{stage}.", ".gamma") for stage in range(4))
    width = len(state.get("stem.0.weight", ()))
    fitting = [name for name, variant in VARIANTS.items() if (variant.depths, variant.widths[0]) == (depths, width)]
    require(fitting, f"{source} holds no ConvNeXt or WTConvNeXt of size {', '.join(VARIANTS)} with timm's names")
    settings: dict[str, object] = {"VARIANT": fitting[0]}
    spatial = state.get("stages.0.blocks.0.conv_dw.base_conv.weight")
    if spatial is not None:
        settings["SPATIAL_KERNEL_SIZE"] = spatial.shape[-1]
        settings["LEVELS"] = tuple(count(f"stages.{stage}.blocks.0.conv_dw.wavelet_convs.", "") for stage in range(4))
    return settings


def convert_weights(network: WTConvNeXt, state: Mapping[str, Tensor], share: float) -> dict[str, Tensor]:
    """The network's state, from a ConvNeXt's or a WTConvNeXt's. For `share`, see `WTConv2d.start_from`."""
    kept = {name: value for name, value in state.items() if not name.startswith(("head.", "norm_pre."))}
    for name, value in kept.items():
        if ".mlp." in name and value.ndim == 2:  # the larger variants store these as linear layers
            kept[name] = value[..., None, None]
    for name, layer in network.named_modules():
        kernel = kept.get(f"{name}.weight")
        if isinstance(layer, WTConv2d) and kernel is not None and kernel.shape == layer.base_conv.weight.shape:
            layer.start_from(kept.pop(f"{name}.weight"), kept.pop(f"{name}.bias"), share)
            kept |= layer.state_dict(prefix=f"{name}.")
    return kept
