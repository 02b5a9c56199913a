"""Builds networks. No other module does."""

from dataclasses import dataclass

import segmentation_models_pytorch as smp
import timm
from torch import nn

IN_CHANNELS = 8
CLASSES = 3

DECODERS = {"unet": "Unet", "deeplabv3+": "DeepLabV3Plus", "upernet": "UPerNet"}


@dataclass(frozen=True)
class Architecture:
    """An encoder (`backbone`) and a decoder (`model`), named as in FTW's checkpoints."""

    backbone: str
    model: str = "unet"

    def __str__(self) -> str:
        return f"{self.model} with {self.backbone}"

    @property
    def is_known(self) -> bool:
        """Whether it can be built. A name that points to a hub or a file is never followed."""
        if self.backbone.startswith("tu-"):
            name = self.backbone.removeprefix("tu-")
            found = ":" not in name and timm.is_model(name)
        else:
            found = self.backbone in smp.encoders.get_encoder_names()
        return found and self.model in DECODERS

    def build(self, imagenet: bool = False) -> nn.Module:
        """Return a network with random weights, or with an ImageNet encoder if `imagenet`."""
        network: nn.Module = getattr(smp, DECODERS[self.model])(
            encoder_name=self.backbone,
            encoder_weights=True if imagenet else None,
            in_channels=IN_CHANNELS,
            classes=CLASSES,
        )
        return network
