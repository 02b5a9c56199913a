import numpy as np
import pytest
import torch

from strategies import MEASURES, Evidence, measure
from tests.helpers import drawing

ALL = np.ones((2, 10), bool)
CLEAR = np.full((8, 2, 10), 500.0)


def measured(probabilities, agriculture, valid=ALL, bands=CLEAR, to=np.asarray):
    arrays = (to(each[None]) for each in (bands, valid, agriculture, np.log(probabilities)))
    return dict(zip(MEASURES, measure(Evidence(*arrays))[0].tolist(), strict=True))


def sure_of(classes, confidence=0.8):
    return np.where(np.arange(3)[:, None, None] == classes, confidence, (1 - confidence) / 2)


def farmed(columns):
    return np.tile((np.arange(10) < columns).astype(np.float32), (2, 1))


@pytest.mark.parametrize("to", [np.asarray, torch.from_numpy])
def test_every_measure_on_one_chip(to):
    assert measured(sure_of(drawing("###+...... ###+......")), farmed(9), to=to) == pytest.approx(
        {
            "agriculture": 0.9,
            "haze": 0,
            "confidence": 0.8,
            "discrepancy": 0.5,
            "discrepancy_interior": 0.6,
            "disagreement": 0.4,  # five columns differ; one is three from the map's edge
            "boundary": 0.2,
            "lines": 0.1,
            "field_share": 0.4,
            "interior_share": 0.3,
        }
    )


def test_discrepancy_counts_in_either_direction():
    measures = measured(sure_of(drawing("########## ##########")), farmed(3))
    assert measures["discrepancy"] == pytest.approx(0.7)


def test_a_missed_field_and_a_false_one_cancel_only_in_the_discrepancy():
    measures = measured(sure_of(drawing(".....##### .....#####")), farmed(5))
    assert (measures["discrepancy"], measures["disagreement"]) == pytest.approx((0, 0.4))


def test_an_edge_that_is_a_little_off_is_no_disagreement():
    assert measured(sure_of(drawing("#######... #######...")), farmed(5))["disagreement"] == 0


def test_haze_is_bright_in_blue_in_either_window():
    bands = CLEAR.copy()
    bands[2, :, :2], bands[4:7, :, 9] = 1100, 3000
    assert measured(sure_of(np.ones((2, 10))), farmed(5), bands=bands)["haze"] == pytest.approx(0.3)


def test_missing_land_cover_is_not_non_agriculture():
    agriculture = farmed(9)
    agriculture[:, 9] = np.nan
    measures = measured(sure_of(drawing("#########. #########.")), agriculture)
    assert (measures["agriculture"], measures["discrepancy"]) == (1, 0)


@pytest.mark.parametrize(("missing", "scored"), [(3, True), (4, False)])
def test_land_cover_must_reach_85_percent(missing, scored):
    agriculture = farmed(10)
    agriculture[0, :missing] = np.nan
    measures = measured(sure_of(np.ones((2, 10))), agriculture)
    assert np.isfinite(measures["discrepancy"]) == scored
    assert measures["confidence"] == pytest.approx(0.8)


def test_missing_imagery_does_not_lower_confidence():
    probabilities, valid = sure_of(np.ones((2, 10))), ALL.copy()
    probabilities[:, 0, 0], valid[0, 0] = 1 / 3, False
    assert measured(probabilities, farmed(9), valid)["confidence"] == pytest.approx(0.8)
