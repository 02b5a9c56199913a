"""The one place where networks are built and devices are chosen."""

from dataclasses import dataclass

import segmentation_models_pytorch as smp
import timm
import torch
from torch import nn

from alearn.errors import ModelError

IN_CHANNELS, CLASSES = 8, 3
STRIDE = 32
"""The encoder halves its input five times."""

DECODERS = {"unet": "Unet", "deeplabv3+": "DeepLabV3Plus", "upernet": "UPerNet"}


@dataclass(frozen=True)
class Architecture:
    """A decoder and an encoder, by the names that FTW's checkpoints use."""

    backbone: str
    model: str = "unet"

    def __str__(self) -> str:
        return f"{self.model} with {self.backbone}"

    @property
    def is_known(self) -> bool:
        """Names that point at a hub or a file are not: opening a checkpoint must not call out."""
        if self.backbone.startswith("tu-"):
            name = self.backbone.removeprefix("tu-")
            found = ":" not in name and timm.is_model(name)
        else:
            found = self.backbone in smp.encoders.get_encoder_names()
        return found and self.model in DECODERS

    def build(self, imagenet: bool = False) -> nn.Module:
        network: nn.Module = getattr(smp, DECODERS[self.model])(
            encoder_name=self.backbone,
            encoder_weights=True if imagenet else None,
            in_channels=IN_CHANNELS,
            classes=CLASSES,
        )
        return network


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
