"""Device, precision and memory settings, chosen by what the machine has."""

import ctypes
import platform
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import Any

import torch

from ..errors import require

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_TF32_SWITCH = threading.RLock()


def choose_device(wanted: str = "auto") -> str:
    if wanted == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(wanted)
    is_there = device.type == "cpu" or (device.index or 0) < torch.cuda.device_count()
    require(is_there, f"MODEL.DEVICE is {wanted}, and this machine has no such CUDA device; set MODEL.DEVICE cpu")
    return wanted


def has_bfloat16(device: str) -> bool:
    """True only where bf16 is native: emulated, it is far slower than float32."""
    if torch.device(device).type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return torch.cpu._is_avx512_bf16_supported()


def choose_precision(wanted: str, device: str) -> str:
    if wanted != "auto":
        return wanted
    if has_bfloat16(device):
        return "bfloat16"
    return "float16" if torch.device(device).type == "cuda" else "float32"


def autocast(device: str, precision: str) -> AbstractContextManager[object]:
    is_mixed = precision != "float32"
    return torch.autocast(torch.device(device).type, getattr(torch, precision) if is_mixed else None, is_mixed)


def full_precision(like: torch.Tensor) -> AbstractContextManager[object]:
    return torch.autocast(like.device.type, enabled=False)


@contextmanager
def without_tf32(device: torch.device) -> Iterator[None]:
    """By default, recent GPUs round float32 convolutions to 10 bits. The switch is one for all threads."""
    if device.type != "cuda":
        yield
        return
    # Reading the older flag `allow_tf32` raises once the host program has set these.
    switches: list[Any] = [torch.backends.cudnn.conv, torch.backends.cuda.matmul]  # type: ignore[attr-defined]
    with _TF32_SWITCH:
        before = [switch.fp32_precision for switch in switches]
        try:
            for switch in switches:
                switch.fp32_precision = "ieee"
            yield
        finally:
            for switch, precision in zip(switches, before, strict=True):
                switch.fp32_precision = precision


def channels_last[Module: torch.nn.Module](module: Module) -> Module:
    return module.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back to the system, only to fault them in again on the next step."""
    if platform.libc_ver()[0] == "glibc":
        for setting in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(setting, 1 << 29)


@contextmanager
def repeatable(device: str) -> Iterator[None]:
    """Bit-exact results on the CPU, leaving the caller's random state as it was. CUDA's ROIAlign cannot promise it."""
    before = torch._C._get_deterministic_algorithms()
    settings = torch.utils.deterministic
    filled = settings.fill_uninitialized_memory  # type: ignore[attr-defined]
    settings.fill_uninitialized_memory = False  # type: ignore[attr-defined]
    # The public setter imports the compiler stack, which costs seconds.
    torch._C._set_deterministic_algorithms(before or device == "cpu")
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        torch._C._set_deterministic_algorithms(before)
        settings.fill_uninitialized_memory = filled  # type: ignore[attr-defined]
