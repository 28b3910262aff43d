"""Starting weights for WTConvNeXt: a ConvNeXt's, converted with its function preserved, or a WTConvNeXt's."""

from collections.abc import Mapping
from pathlib import Path

from torch import Tensor

from ..core.errors import require
from ..core.runs.weights import create_timm_model, load_whole, read_weights
from .wavelet import WTConv2d
from .wtconvnext import VARIANTS, WTConvNeXt

SETTING = "MODEL.WTCONVNEXT.PRETRAINED"


def is_weights_file(source: str) -> bool:
    return Path(source).suffix in (".pth", ".pt", ".safetensors", ".bin", ".tar") or Path(source).is_file()


def fetch_weights(source: str, variant: str) -> dict[str, Tensor]:
    """`source` is a file, a timm name, or "auto" for the variant's own ConvNeXt."""
    if is_weights_file(source):
        return read_weights(Path(source))
    return create_timm_model(VARIANTS[variant].convnext if source == "auto" else source, True, SETTING).state_dict()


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


def load_pretrained(network: WTConvNeXt, state: Mapping[str, Tensor], share: float, source: object) -> None:
    """Load ConvNeXt or WTConvNeXt weights. For `share`, see `WTConv2d.start_from`."""
    kept = {name: value for name, value in state.items() if not name.startswith(("head.", "norm_pre."))}
    for name, value in kept.items():
        if ".mlp." in name and value.ndim == 2:  # the larger variants store these as linear layers
            kept[name] = value[..., None, None]
    for name, layer in network.named_modules():
        kernel = kept.get(f"{name}.weight")
        if isinstance(layer, WTConv2d) and kernel is not None and kernel.shape == layer.base_conv.weight.shape:
            layer.start_from(kept.pop(f"{name}.weight"), kept.pop(f"{name}.bias"), share)
            kept |= layer.state_dict(prefix=f"{name}.")
    load_whole(network, kept, source)
