import math
from typing import get_args

import numpy as np
import pytest
import torch

from alearn.imagery.chip import UNKNOWN
from alearn.settings import AugmentationName, LossName, TrainingSettings
from alearn.training.augment import AUGMENTATIONS, augment
from alearn.training.crops import warp
from alearn.training.losses import LOSSES

# Three pixels, which are interior, boundary and unknown.
LOGITS = torch.tensor([[0.25, 0.5, 0.25], [0.1, 0.3, 0.6], [0.8, 0.1, 0.1]]).T.log()[None, :, None]
TRUTH = torch.tensor([[[1, 2, UNKNOWN]]])
WEIGHTS = {"background": 0.05, "interior": 0.2, "boundary": 0.75}
INTERIOR_DICE, BOUNDARY_DICE = 1 - 1.0 / 1.8, 1 - 1.2 / 1.85


def loss(name, logits=LOGITS, truth=TRUTH, **settings):
    return LOSSES[name](logits, truth, TrainingSettings(class_weights=WEIGHTS, **settings))


def test_the_tables_match_the_settings():
    assert set(LOSSES) == set(get_args(LossName))
    assert {*AUGMENTATIONS, "angle", "scale"} == set(get_args(AugmentationName))


def test_cross_entropy():
    expected = -(0.2 * math.log(0.5) + 0.75 * math.log(0.6)) / 0.95
    assert loss("cross-entropy").item() == pytest.approx(expected)


def test_log_cosh_dice():
    expected = math.log(math.cosh((0.2 * INTERIOR_DICE + 0.75 * BOUNDARY_DICE) / 3))
    assert loss("log-cosh-dice").item() == pytest.approx(expected, rel=1e-4)


def test_tversky_uses_the_costs_of_each_class():
    costs = {"false_positives": {"boundary": 0.2}, "false_negatives": {"boundary": 0.8}}
    boundary = 1 - 0.6 / (0.6 + 0.2 * 0.25 + 0.8 * 0.4)
    assert loss("tversky", **costs).item() == pytest.approx(0.2 * INTERIOR_DICE + 0.75 * boundary)


@pytest.mark.parametrize("name", LOSSES)
def test_unknown_pixels_have_no_gradient(name):
    logits = LOGITS.clone().requires_grad_()
    loss(name, logits).backward()
    assert logits.grad[..., :2].any()
    assert not logits.grad[..., 2].any()
    assert loss(name, truth=torch.full_like(TRUTH, UNKNOWN)).item() == 0


@pytest.mark.parametrize("seed", range(12))
def test_truth_moves_with_the_image(seed):
    rng = np.random.default_rng(seed)
    truth = torch.from_numpy(rng.integers(3, size=(3, 3)).repeat(16, 0).repeat(16, 1))
    names = set(AUGMENTATIONS) - {"brightness"}
    image, moved = augment(truth.float().expand(8, -1, -1), truth, names, rng)
    known = moved != UNKNOWN
    assert (image[0].round() == moved)[known].float().mean() > 0.96


def test_pixels_from_outside_the_chip_are_unknown():
    _, truth = warp(torch.ones(8, 4, 4), torch.zeros(4, 4).long(), [[1, 0, 1], [0, 1, 0]], 4)
    assert truth.tolist() == [[0, 0, UNKNOWN, UNKNOWN]] * 4


def test_a_window_swap_keeps_each_windows_bands_in_order():
    image, truth = torch.arange(8.0).view(8, 1, 1), torch.zeros(1, 1)
    swapped = (augment(image, truth, ["window-swap"], np.random.default_rng(s)) for s in range(9))
    orders = {tuple(each.flatten().tolist()) for each, _ in swapped}
    assert orders == {(0, 1, 2, 3, 4, 5, 6, 7), (4, 5, 6, 7, 0, 1, 2, 3)}
