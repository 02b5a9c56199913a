"""Combines preprocessing and a network into the one module that engines run."""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from alearn.model.engine import FEATURES
from alearn.model.preprocessing import Preprocessing


class InferenceModule(nn.Module):
    """A module that shares the weights of `network`. `zoom` resizes the imagery that it sees."""

    def __init__(self, network: nn.Module, preprocessing: Preprocessing, zoom: float = 1) -> None:
        super().__init__()
        self.network = network
        self.preprocessing = preprocessing
        self.zoom = zoom
        channels = int(network.get_submodule("encoder").out_channels[-1])  # type: ignore[index]
        projection = torch.randn(channels, FEATURES, generator=torch.Generator().manual_seed(0))
        self.projection = nn.Parameter(projection / channels**0.5)
        self.eval()

    def forward(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits, and a random projection of each chip's mean deepest features."""
        images = self.preprocessing.prepare(stacks)
        size = images.shape[-2:]
        if self.zoom != 1:
            images = interpolate(images, scale_factor=self.zoom, mode="bilinear")
        levels = self.network.get_submodule("encoder")(images)
        decoded = self.network.get_submodule("decoder")(levels)
        logits = self.network.get_submodule("segmentation_head")(decoded)
        if self.zoom != 1:
            logits = interpolate(logits, size=size, mode="bilinear")
        return self.preprocessing.outputs(logits), levels[-1].mean(dim=(2, 3)) @ self.projection
