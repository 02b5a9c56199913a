"""The four measures, on networks whose weakness is known."""

import numpy as np
import pytest
import torch

from alearn.evaluation.protocol import Protocol
from alearn.evaluation.robustness import (
    gains_with_offset,
    offset_advice,
    sensitivities,
    translation_consistency,
)
from alearn.imagery.chip import Example
from alearn.model.deployed import InferenceModule
from alearn.model.preprocessing import Preprocessing
from alearn.model.torch_engine import TorchEngine
from tests.helpers import chip_of


class Rule(torch.nn.Module):
    """An encoder that does all the work."""

    out_channels = (3,)

    def __init__(self, is_field):
        super().__init__()
        self.is_field = is_field

    def forward(self, images):
        return [torch.nn.functional.one_hot(self.is_field(images).long(), 3).movedim(-1, 1).float()]


class Deepest(torch.nn.Module):
    def forward(self, levels):
        return levels[-1]


def engine(is_field):
    parts = {
        "encoder": Rule(is_field),
        "decoder": Deepest(),
        "segmentation_head": torch.nn.Identity(),
    }
    return TorchEngine(
        InferenceModule(torch.nn.ModuleDict(parts), Preprocessing()), torch.device("cpu")
    )


def examples():
    """The left half is a field, which shows only in window B, at 1.2 times the divisor."""
    pixels = np.zeros((8, 32, 32))
    pixels[4:, :, :16] = 3600
    return [Example(chip_of(pixels), (pixels[4] > 0).astype(np.uint8))]


def test_translation():
    assert translation_consistency(engine(lambda x: x[:, 0] > 1), examples()) == 1
    by_place = engine(lambda x: (torch.arange(24) < 12).expand(len(x), 24, 24))
    assert translation_consistency(by_place, examples()) == 0.5


def test_order_divisor_and_scale():
    changes = sensitivities(engine(lambda x: x[:, 0] > 1), examples(), Protocol(0))
    # At twice the scale, interpolation dims the field's last column of 16 below the threshold.
    assert {name: each["pixel_iou"] for name, each in changes.items()} == pytest.approx(
        {"window_order": 1, "preprocessing": 0.5, "scale": (0 + 1 / 16) / 2}
    )


@pytest.mark.parametrize(
    ("threshold", "gain", "advice"), [(1.3, 1, "--offset -1000"), (0.2, -0.5, "clearly worse")]
)
def test_the_offset_that_suits_a_model(threshold, gain, advice):
    gains = gains_with_offset(
        engine(lambda images: images[:, 0] > threshold), examples() * 5, Protocol(0)
    )
    assert gains["pixel_iou"].value == gain
    assert advice in offset_advice(gains["quality"])
