"""Chooses where a model runs."""

import torch

from alearn.errors import ModelError


def choose_device(setting: str) -> torch.device:
    """The device that the setting names; for "auto", the fastest that is present."""
    present = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    if setting == "auto":
        return torch.device(next(name for name, found in present.items() if found))
    device = torch.device(setting)
    if not present[device.type] or (device.index or 0) >= max(torch.cuda.device_count(), 1):
        raise ModelError(
            f'alearn.toml asks for the device "{setting}", which torch cannot find on this '
            'machine. Set device = "auto".'
        )
    return device
