import math
from typing import get_args

import pytest
import torch

from alearn.imagery.chip import UNKNOWN
from alearn.settings import LossName, TrainingSettings
from alearn.training.losses import LOSSES, Costs, Output

# Three pixels, which are interior, boundary and unknown.
LOGITS = torch.tensor([[0.25, 0.5, 0.25], [0.1, 0.3, 0.6], [0.8, 0.1, 0.1]]).T.log()[None, :, None]
TRUTH = torch.tensor([[[1, 2, UNKNOWN]]])
WEIGHTS = {"background": 0.05, "interior": 0.2, "boundary": 0.75}
INTERIOR_DICE, BOUNDARY_DICE = 1 - 1.0 / 1.8, 1 - 1.2 / 1.85


def loss(name, logits=LOGITS, truth=TRUTH, **settings):
    costs = Costs.of(TrainingSettings(class_weights=WEIGHTS, **settings), logits.device)
    return LOSSES[name](Output(logits, truth), costs)


def test_the_tables_match_the_settings():
    assert set(LOSSES) == set(get_args(LossName))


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
