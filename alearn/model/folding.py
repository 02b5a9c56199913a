"""Folds a U-Net decoder's upsampling into its convolutions.

Nearest 2x upsampling followed by a 3 x 3 convolution equals one 4 x 4 transposed convolution,
which does four ninths of the arithmetic and never stores the enlarged features.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

TAPS = torch.tensor([[0.0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
"""Which of the three taps of the convolution each of the four of the transposed one sums."""


class FoldedBlock(nn.Module):
    """Stands in for a `UnetDecoderBlock` of segmentation-models-pytorch, for inference."""

    def __init__(self, block: nn.Module, upsampled: int) -> None:
        super().__init__()
        convolution, norm, _ = block.get_submodule("conv1").children()
        fused = fuse_conv_bn_eval(convolution, norm)  # type: ignore[type-var, arg-type]
        weight = fused.get_parameter("weight")
        self.bias = fused.get_parameter("bias")
        self.up = nn.Parameter(torch.einsum("ya,xb,oiab->ioyx", TAPS, TAPS, weight[:, :upsampled]))
        self.skip = nn.Parameter(weight[:, upsampled:].contiguous())
        self.rest = block.get_submodule("conv2")

    def forward(self, low: Tensor, *_size: int, skip_connection: Tensor | None = None) -> Tensor:
        features = nn.functional.conv_transpose2d(low, self.up, self.bias, stride=2, padding=1)
        if skip_connection is not None:
            features = nn.functional.conv2d(skip_connection, self.skip, padding=1) + features
        result: Tensor = self.rest(features.relu())
        return result


@torch.no_grad()
def fold_decoder(unet: nn.Module) -> None:
    blocks = unet.get_submodule("decoder.blocks")
    channels = unet.get_submodule("encoder").out_channels[-1]  # type: ignore[index]
    for name, block in list(blocks.named_children()):
        folded = FoldedBlock(block, int(channels))
        blocks.set_submodule(name, folded)
        channels = len(folded.bias)
