"""A model as the tuned paths run it: one graph, from a file's own bands to logits and features."""

import torch
from torch import Tensor, nn

from alearn.model.checkpoint import Checkpoint
from alearn.model.engine import FEATURES
from alearn.model.folding import fold_decoder


class Deployed(nn.Module):
    """The features are the encoder's deepest, averaged over the chip and randomly projected."""

    def __init__(self, checkpoint: Checkpoint, fold: bool) -> None:
        super().__init__()
        network = checkpoint.network()
        if fold and checkpoint.architecture.model == "unet":
            fold_decoder(network)
        self.encoder, self.decoder, self.head = (
            network.get_submodule(name) for name in ("encoder", "decoder", "segmentation_head")
        )
        self.preprocessing = checkpoint.preprocessing
        channels = int(self.encoder.out_channels[-1])  # type: ignore[index]
        projection = torch.randn(channels, FEATURES, generator=torch.Generator().manual_seed(0))
        self.projection = nn.Parameter(projection / channels**0.5)
        self.eval()

    def forward(self, stacks: Tensor) -> tuple[Tensor, Tensor]:
        levels = self.encoder(self.preprocessing.prepare(stacks))
        logits = self.preprocessing.outputs(self.head(self.decoder(levels)))
        return logits, levels[-1].mean(dim=(2, 3)) @ self.projection
