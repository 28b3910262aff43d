"""WTConv: a depthwise convolution with a second branch in the wavelet domain (Finder et al., ECCV 2024)."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .depthwise import depthwise_conv
from .exchange import Exchange
from .transforms import HAAR_GAIN, add_haar_merged, filter_bank, filter_merge, filter_split, haar_split, pad_to_even


class Scale(nn.Module):
    """A learnt factor for each channel. It is folded into the kernels, so it has no forward pass."""

    def __init__(self, channels: int, value: float) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.full((1, channels, 1, 1), value))

    def fold(self, kernel: Tensor) -> Tensor:
        return kernel * self.weight.view(-1, 1, 1, 1)


class WTConv2d(nn.Module):
    """y = s * conv(x) + Z(1), where Z(i) = IWT(Y_low(i) + Z(i+1), Y_high(i)) and Y(i) = s(i) * conv(WT(X_low(i-1))).

    The arguments and the state dict are those of the WTConv authors' layer. `spatial_kernel_size` gives the
    spatial convolution a size of its own. Input and output are (N, C, H, W); the output is channels-last.
    """

    wt_filter: Tensor
    iwt_filter: Tensor
    idle_gain: Tensor | None  # (C, 1, 1): what the branch multiplies its input by, if that is all it does

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int = 5,
        stride: int = 1,
        bias: bool = True,
        wt_levels: int = 1,
        wt_type: str = "db1",
        *,
        spatial_kernel_size: int | None = None,
    ) -> None:
        super().__init__()
        if in_channels != out_channels:
            raise ValueError(f"WTConv2d is depthwise: in_channels {in_channels} != out_channels {out_channels}")
        channels, bands = in_channels, 4 * in_channels
        self.in_channels, self.stride, self.wt_levels = channels, stride, wt_levels
        self.is_haar = wt_type in ("db1", "haar")
        for name, filters in zip(("wt_filter", "iwt_filter"), filter_bank(wt_type), strict=True):
            self.register_buffer(name, filters.repeat(channels, 1, 1, 1))
        self.base_conv = nn.Conv2d(channels, channels, spatial_kernel_size or kernel_size, groups=channels, bias=bias)
        self.base_scale = Scale(channels, 1.0)
        self.wavelet_convs = nn.ModuleList(
            nn.Conv2d(bands, bands, kernel_size, groups=bands, bias=False) for _ in range(wt_levels)
        )
        self.wavelet_scale = nn.ModuleList(Scale(bands, 0.1) for _ in range(wt_levels))
        self.register_buffer("idle_gain", None, persistent=False)

    def forward(self, x: Tensor, exchange: Exchange | None = None) -> Tensor:
        dtype = torch.get_autocast_dtype(x.device.type) if torch.is_autocast_enabled(x.device.type) else x.dtype
        x = x.to(dtype).contiguous(memory_format=torch.channels_last)
        kernel, bias = self.base_scale.fold(self.base_conv.weight), self.base_conv.bias
        if bias is not None:
            bias = bias * self.base_scale.weight.flatten()
        if self.idle_gain is None or (exchange and not exchange.is_linear):
            y = depthwise_conv(x, kernel, bias)
            if self.wt_levels:
                y = self._add_branch(y, x, exchange)
        else:
            as_centre_tap = F.pad(self.idle_gain, [int(kernel.shape[-1]) // 2] * 4)[:, None]
            y = depthwise_conv(x, kernel + as_centre_tap, bias)
            if exchange:
                y = exchange.add_effect(y, x, self.idle_gain, self.wt_levels)
        return y[:, :, :: self.stride, :: self.stride] if self.stride > 1 else y

    def _add_branch(self, y: Tensor, x: Tensor, exchange: Exchange | None) -> Tensor:
        if self.is_haar and not torch.jit.is_tracing():  # a trace cannot record writes into slices
            return self._add_haar_branch(y, x, 0, exchange)
        return y + self._filtered_branch(x, 0, exchange)

    def _add_haar_branch(self, y: Tensor, x: Tensor, level: int, exchange: Exchange | None) -> Tensor:
        bands, low = haar_split(x)
        # Going down and back up, this level's bands pass 2 * (level + 1) unscaled transforms.
        bands = self._convolve(bands, level, HAAR_GAIN ** (-2 * (level + 1)), exchange)
        if level + 1 < self.wt_levels:
            self._add_haar_branch(bands[:, : self.in_channels], low, level + 1, exchange)
        return add_haar_merged(y, bands)

    def _filtered_branch(self, x: Tensor, level: int, exchange: Exchange | None) -> Tensor:
        bands, low = filter_split(pad_to_even(x), self.wt_filter)
        deeper = self._filtered_branch(low, level + 1, exchange) if level + 1 < self.wt_levels else None
        merged = filter_merge(self._convolve(bands, level, 1.0, exchange), deeper, self.iwt_filter)
        return merged[:, :, : x.shape[2], : x.shape[3]]

    def _convolve(self, bands: Tensor, level: int, factor: float, exchange: Exchange | None) -> Tensor:
        bands = depthwise_conv(bands, self._kernel(level, factor))
        return exchange(bands, level) if exchange else bands

    def _kernel(self, level: int, factor: float) -> Tensor:
        """The level's scaled kernels, reordered from four a channel to one block a band."""
        kernel, scale = self.get_parameter(f"wavelet_convs.{level}.weight"), self.wavelet_scale[level].weight
        by_channel = kernel.unflatten(0, (-1, 4)) * (scale.view(-1, 4, 1, 1, 1) * factor)  # type: ignore[operator]
        return by_channel.transpose(0, 1).flatten(0, 1)

    @torch.no_grad()
    def start_from(self, kernel: Tensor, bias: Tensor, share: float) -> None:
        """Compute exactly what this plain depthwise convolution does, with a live wavelet branch.

        `share` of each kernel's centre tap moves into the branch. There every high band, and the deepest low
        band, is multiplied by that amount, and the transform reconstructs exactly, so the sum is unchanged.
        """
        assert self.base_conv.bias is not None
        centre = kernel.shape[-1] // 2
        gain = kernel[:, 0, centre, centre] * (share if self.wt_levels else 0)
        self.base_conv.weight.copy_(kernel)
        self.base_conv.weight[:, 0, centre, centre] -= gain
        self.base_conv.bias.copy_(bias)
        self.base_scale.weight.fill_(1)
        for level in range(self.wt_levels):
            taps = self.get_parameter(f"wavelet_convs.{level}.weight").zero_().unflatten(0, (-1, 4))
            first_band, middle = 0 if level == self.wt_levels - 1 else 1, taps.shape[-1] // 2
            taps[:, first_band:, 0, middle, middle] = gain[:, None]
            self.get_parameter(f"wavelet_scale.{level}.weight").fill_(1)

    @torch.no_grad()
    def skip_idle_branch(self) -> None:
        """If the wavelet branch is still as `start_from` left it, compute its effect without the transform.

        The output is unchanged and far cheaper. Call this only once the branch will learn no more.
        """
        if not (self.wt_levels and self.is_haar):
            return
        kernels = torch.stack([self._kernel(level, 1.0) for level in range(self.wt_levels)]).unflatten(1, (4, -1))
        middle = kernels.shape[-1] // 2
        gain, idle = kernels[-1, 0, :, 0, middle, middle], torch.zeros_like(kernels)
        idle[:, 1:, :, 0, middle, middle] = idle[-1, 0, :, 0, middle, middle] = gain
        self.idle_gain = gain.view(-1, 1, 1).clone() if torch.equal(kernels, idle) else None


def skip_idle_branches(model: nn.Module) -> nn.Module:
    """In every layer whose branch is frozen."""
    for layer in model.modules():
        if isinstance(layer, WTConv2d) and not any(weight.requires_grad for weight in layer.wavelet_convs.parameters()):
            layer.skip_idle_branch()
    return model
