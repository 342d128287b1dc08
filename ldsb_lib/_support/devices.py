"""Which device computes, and how exactly."""

import re
from contextlib import AbstractContextManager

import torch


def choose(device: str | torch.device) -> torch.device:
    """The device to compute on. "auto" takes a GPU where there is one."""
    name = str(device)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    if not re.fullmatch(r"cpu|cuda(:\d+)?", name):
        raise ValueError(f"device must be one of auto, cpu, cuda or cuda:N, not {device!r}.")
    chosen = torch.device(name)
    if chosen.type == "cuda" and (chosen.index or 0) >= (count := torch.cuda.device_count()):
        raise ValueError(
            f"device is {name!r}, but PyTorch finds {count or 'no'} CUDA GPU here. "
            "Use device 'cpu' or 'auto'."
        )
    return chosen


def full_float32() -> AbstractContextManager[None]:
    """Inside, a GPU does not round float32 products to TF32."""
    return torch.backends.cudnn.flags(enabled=True, allow_tf32=False)
