"""WTConv's equations, written literally, with the transforms as grouped strided convolutions.

It is the reference for values and gradients, and the baseline for speed. It shares no code with the package.
"""

import pywt
import torch
from torch import nn
from torch.nn import functional as F


def bank(low, high, channels):
    low, high = torch.tensor(low), torch.tensor(high)
    planes = [torch.outer(low, low), torch.outer(high, low), torch.outer(low, high), torch.outer(high, high)]
    return torch.stack(planes * channels).unsqueeze(1)


class Factor(nn.Module):
    def __init__(self, channels, value):
        super().__init__()
        self.weight = nn.Parameter(torch.full((1, channels, 1, 1), value))

    def forward(self, x):
        return self.weight * x


class OracleWTConv(nn.Module):
    def __init__(self, channels, kernel_size=5, stride=1, bias=True, wt_levels=1, wt_type="db1"):
        super().__init__()
        wavelet, wide = pywt.Wavelet(wt_type), 4 * channels
        self.channels, self.stride, self.margin = channels, stride, wavelet.dec_len // 2 - 1
        self.register_buffer("wt_filter", bank(wavelet.dec_lo[::-1], wavelet.dec_hi[::-1], channels))
        self.register_buffer("iwt_filter", bank(wavelet.rec_lo, wavelet.rec_hi, channels))
        self.base_conv = nn.Conv2d(channels, channels, kernel_size, padding="same", groups=channels, bias=bias)
        self.base_scale = Factor(channels, 1.0)
        self.wavelet_convs = nn.ModuleList(
            nn.Conv2d(wide, wide, kernel_size, padding="same", groups=wide, bias=False) for _ in range(wt_levels)
        )
        self.wavelet_scale = nn.ModuleList(Factor(wide, 0.1) for _ in range(wt_levels))

    def forward(self, x, cross=None):
        """`cross(high, level)` may replace a level's convolved high bands, (N, C, 3, H, W)."""
        strided = {"stride": 2, "padding": self.margin, "groups": self.channels}
        low, levels = x, []
        for convolve, scale in zip(self.wavelet_convs, self.wavelet_scale, strict=True):
            height, width = low.shape[2:]
            if height % 2 or width % 2:
                low = F.pad(low, (0, width % 2, 0, height % 2))
            bands = F.conv2d(low, self.wt_filter, **strided)  # Eq. 2
            low = bands.unflatten(1, (-1, 4))[:, :, 0]
            y = scale(convolve(bands)).unflatten(1, (-1, 4))  # Eq. 8
            high = cross(y[:, :, 1:], len(levels)) if cross else y[:, :, 1:]
            levels.append((y[:, :, 0], high, height, width))
        z = 0
        for y_low, y_high, height, width in reversed(levels):
            bands = torch.cat([(y_low + z).unsqueeze(2), y_high], 2).flatten(1, 2)
            z = F.conv_transpose2d(bands, self.iwt_filter, **strided)[:, :, :height, :width]  # Eqs. 3 and 9
        y = self.base_scale(self.base_conv(x)) + z
        return y[:, :, :: self.stride, :: self.stride]


def oracle_network(variant="tiny", levels=(5, 4, 3, 2)):
    """timm's ConvNeXt with the oracle in place of each depthwise convolution: WTConvNeXt as its authors build it."""
    import timm

    network = timm.create_model(f"convnext_{variant}", num_classes=0)
    for stage, level in zip(network.stages, levels, strict=True):
        for block in stage.blocks:
            block.conv_dw = OracleWTConv(block.conv_dw.in_channels, wt_levels=level)
    return network
