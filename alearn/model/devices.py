"""Chooses the device that a model runs on."""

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
    """Return the device that the setting names, or for "auto" the fastest one that works."""
    if setting != "auto":
        if problem := _why_unusable(torch.device(setting)):
            raise ModelError(
                f'alearn.toml asks for the device "{setting}", but {problem}. You can also set '
                'device = "auto".'
            )
        return torch.device(setting)
    problem = _why_unusable(torch.device("cuda"))
    if problem is None:
        log.info("Using the GPU, %s.", torch.cuda.get_device_name())
        return torch.device("cuda")
    if torch.backends.mps.is_available():
        log.info("Using Apple's GPU.")
        return torch.device("mps")
    if torch.cuda.is_available() or shutil.which("nvidia-smi"):
        log.warning('Using the CPU, since %s. Set device = "cpu" to hide this warning.', problem)
    return torch.device("cpu")


def memory_format(device: torch.device) -> torch.memory_format:
    """Return the faster channels-last, except on MPS, where it has broken BatchNorm gradients."""
    return torch.contiguous_format if device.type == "mps" else torch.channels_last


def _why_unusable(device: torch.device) -> str | None:
    """Return why torch cannot use a device and what to do about it, or None if it can."""
    if device.type == "cpu":
        return None
    if device.type == "mps":
        is_found = torch.backends.mps.is_available()
        return None if is_found else "torch cannot find Apple's GPU. Use an Apple-silicon Python"
    if not (torch.version.cuda or torch.version.hip):
        return f"torch cannot find a GPU: this build supports only the CPU. {REINSTALL}"
    with warnings.catch_warnings(action="ignore"):  # torch's warnings repeat these messages.
        if not torch.cuda.is_available():
            return (
                f"torch cannot find a GPU: the driver is missing or too old for CUDA "
                f"{torch.version.cuda}, or CUDA_VISIBLE_DEVICES hides the card. {REINSTALL}"
            )
        if (device.index or 0) >= torch.cuda.device_count():
            return f"torch finds only {torch.cuda.device_count()} GPUs. Number them from cuda:0"
        try:
            ones = torch.ones(1, 1, 2, 2, device=device)
            torch.conv2d(ones, ones).item()
        except RuntimeError as error:
            cause = str(error).strip().partition("\n")[0]
            return f"torch fails on the card, which may be too old for it ({cause}). {REINSTALL}"
    return None
