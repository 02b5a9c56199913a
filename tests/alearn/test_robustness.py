"""The four measures, on networks whose weakness is known."""

import numpy as np
import pytest
import torch

from alearn.chips.chip import Example
from alearn.evaluation.protocol import Protocol
from alearn.evaluation.robustness import sensitivities, translation_consistency
from alearn.model.predictor import Predictor
from alearn.model.preprocessing import Preprocessing
from tests.helpers import chip_of


class Rule(torch.nn.Module):
    def __init__(self, is_field):
        super().__init__()
        self.is_field = is_field

    def forward(self, images):
        return torch.nn.functional.one_hot(self.is_field(images).long(), 3).movedim(-1, 1).float()


def predictor(is_field):
    return Predictor(Rule(is_field), Preprocessing(), torch.device("cpu"))


def examples():
    """The left half is a field, which shows only in window B, at 1.2 times the divisor."""
    pixels = np.zeros((8, 32, 32))
    pixels[4:, :, :16] = 3600
    return [Example(chip_of(pixels), (pixels[4] > 0).astype(np.uint8))]


def test_translation():
    assert translation_consistency(predictor(lambda x: x[:, 0] > 1), examples()) == 1
    by_place = predictor(lambda x: (torch.arange(24) < 12).expand(len(x), 24, 24))
    assert translation_consistency(by_place, examples()) == 0.5


def test_order_divisor_and_scale():
    changes = sensitivities(predictor(lambda x: x[:, 0] > 1), examples(), Protocol(0))
    # At twice the scale, interpolation dims the field's last column of 16 below the threshold.
    assert {name: each["pixel_iou"] for name, each in changes.items()} == pytest.approx(
        {"window_order": 1, "preprocessing": 0.5, "scale": (0 + 1 / 16) / 2}
    )
