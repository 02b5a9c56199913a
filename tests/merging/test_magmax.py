import pytest
import torch

from merging import MergeError, merge


def state(**values):
    return {name: torch.tensor(value) for name, value in values.items()}


def test_largest_magnitude_wins_and_the_later_round_on_a_tie():
    base = state(w=[1.0, 1.0, 1.0, 1.0])
    tuned = [state(w=[4.0, 0.0, 3.0, 1.0]), state(w=[2.0, -3.0, -1.0, 1.0])]
    assert merge(base, tuned, 0.5)["w"].tolist() == [2.5, -1.0, 0.0, 1.0]


def test_one_round_is_interpolation():
    assert merge(state(w=[2.0]), [state(w=[6.0])], 0.75)["w"].tolist() == [5.0]


def test_statistics_follow_the_last_model_and_counters_the_base():
    base = state(running_var=[4.0], count=3)
    tuned = [state(running_var=[100.0], count=50), state(running_var=[1.0], count=90)]
    assert merge(base, tuned, 0.5) == state(running_var=[2.5], count=3)
    assert merge(base, tuned, 2.0)["running_var"].tolist() == [1.0]


@pytest.mark.parametrize("other", [state(w=[1.0, 2.0]), state(v=[1.0])])
def test_models_with_other_tensors_are_refused(other):
    with pytest.raises(MergeError):
        merge(state(w=[1.0]), [other], 1)
