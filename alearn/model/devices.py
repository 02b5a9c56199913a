"""Chooses where a model runs."""

import logging
import shutil
import warnings
from functools import cache

import torch

from alearn.errors import ModelError

log = logging.getLogger(__name__)

REINSTALL = "Install the build that pytorch.org names for your card and driver"


@cache
def choose_device(setting: str) -> torch.device:
    """The device that the setting names; for "auto", the fastest that works."""
    if setting != "auto":
        if fault := _fault_of(torch.device(setting)):
            raise ModelError(
                f'alearn.toml asks for the device "{setting}", but {fault}; or set device = "auto".'
            )
        return torch.device(setting)
    fault = _fault_of(torch.device("cuda"))
    if fault is None:
        log.info("Using the GPU, %s.", torch.cuda.get_device_name())
        return torch.device("cuda")
    if torch.backends.mps.is_available():
        log.info("Using Apple's GPU.")
        return torch.device("mps")
    if torch.cuda.is_available() or shutil.which("nvidia-smi"):
        log.warning(
            'Using the CPU, since %s; or set device = "cpu" to say that this is meant.', fault
        )
    return torch.device("cpu")


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last is faster, but has given BatchNorm wrong gradients on Apple's MPS."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def _fault_of(device: torch.device) -> str | None:
    """Why torch cannot use a device, and what to do about it."""
    if device.type == "cpu":
        return None
    if device.type == "mps":
        is_there = torch.backends.mps.is_available()
        return None if is_there else "torch cannot find Apple's GPU. Use an Apple-silicon Python"
    if not (torch.version.cuda or torch.version.hip):
        return f"torch cannot find a GPU: this build of it is for the CPU alone. {REINSTALL}"
    with warnings.catch_warnings(action="ignore"):  # its own, of the same faults
        if not torch.cuda.is_available():
            return (
                f"torch cannot find a GPU: the driver is missing or too old for CUDA "
                f"{torch.version.cuda}, or CUDA_VISIBLE_DEVICES hides the card. {REINSTALL}"
            )
        if (device.index or 0) >= torch.cuda.device_count():
            return f"torch cannot find it among {torch.cuda.device_count()} GPUs. Count from 0"
        try:
            _exercise(device)
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            return (
                f"the card may be too old for this torch, which fails on it ({cause}). {REINSTALL}"
            )
    return None


def _exercise(device: torch.device) -> None:
    ones = torch.ones(1, 1, 2, 2, device=device)
    torch.conv2d(ones, ones).item()
