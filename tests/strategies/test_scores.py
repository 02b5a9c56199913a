import numpy as np
import pytest

from strategies import measure_chip
from tests.helpers import drawing

ALL = np.ones((2, 10), bool)


def sure_of(classes, confidence=0.8):
    return np.where(np.arange(3)[:, None, None] == classes, confidence, (1 - confidence) / 2)


def farmed(columns):
    return np.tile((np.arange(10) < columns).astype(np.float32), (2, 1))


def test_the_four_measures():
    measures = measure_chip(sure_of(drawing("###+...... ###+......")), farmed(9), ALL)
    assert measures == pytest.approx(
        {"confidence": 0.8, "agriculture": 0.9, "discrepancy": 0.5, "discrepancy_interior": 0.6}
    )


def test_discrepancy_counts_in_either_direction():
    measures = measure_chip(sure_of(drawing("########## ##########")), farmed(3), ALL)
    assert measures["discrepancy"] == pytest.approx(0.7)


def test_missing_land_cover_is_not_non_agriculture():
    agriculture = farmed(9)
    agriculture[:, 9] = np.nan
    measures = measure_chip(sure_of(drawing("#########. #########.")), agriculture, ALL)
    assert (measures["agriculture"], measures["discrepancy"]) == (1, 0)


@pytest.mark.parametrize(("missing", "scored"), [(3, True), (4, False)])
def test_land_cover_must_reach_85_percent(missing, scored):
    agriculture = farmed(10)
    agriculture[0, :missing] = np.nan
    measures = measure_chip(sure_of(np.ones((2, 10))), agriculture, ALL)
    assert (measures["discrepancy"] is not None) == scored
    assert measures["confidence"] == pytest.approx(0.8)


def test_missing_imagery_does_not_lower_confidence():
    probabilities, valid = sure_of(np.ones((2, 10))), ALL.copy()
    probabilities[:, 0, 0], valid[0, 0] = 1 / 3, False
    assert measure_chip(probabilities, None, valid)["confidence"] == pytest.approx(0.8)
