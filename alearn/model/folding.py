"""Folds a U-Net decoder's upsampling into its convolutions.

Nearest 2x upsampling followed by a 3 x 3 convolution equals one 4 x 4 transposed convolution,
which does four ninths of the arithmetic and never stores the enlarged features.
"""

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

TAPS = torch.tensor([[0.0, 0, 1], [0, 1, 1], [1, 1, 0], [1, 0, 0]])
"""Each row marks the taps of the convolution that add up to one tap of the transposed one."""


class FoldedBlock(nn.Module):
    """A faster, inference-only replacement for a `UnetDecoderBlock`."""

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
        """Return what the original block would."""
        features = nn.functional.conv_transpose2d(low, self.up, self.bias, stride=2, padding=1)
        if skip_connection is not None:
            features = nn.functional.conv2d(skip_connection, self.skip, padding=1) + features
        result: Tensor = self.rest(features.relu())
        return result


@torch.no_grad()
def fold_decoder(unet: nn.Module) -> None:
    """Replace each block of a U-Net's decoder with a `FoldedBlock`, in place."""
    blocks = unet.get_submodule("decoder.blocks")
    channels = unet.get_submodule("encoder").out_channels[-1]  # type: ignore[index]
    for name, block in list(blocks.named_children()):
        folded = FoldedBlock(block, int(channels))
        blocks.set_submodule(name, folded)
        channels = len(folded.bias)
