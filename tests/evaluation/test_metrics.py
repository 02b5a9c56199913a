import numpy as np
import pytest
import shapely

from alearn.evaluation.counts import count, count_as_ftw
from alearn.evaluation.metrics import METRICS, estimate
from alearn.evaluation.polygons import score_polygons, summarise
from alearn.imagery.chip import Example
from tests.helpers import chip_of, drawing


def counted(truth, predicted, floor=0):
    return count(drawing(truth), drawing(predicted), floor)


def objects(counts):
    return counts.object_tp, counts.object_fp, counts.object_fn


def values(*chips):
    return {name: each.defined for name, each in estimate(chips).items()}


def test_all_metrics_on_one_row():
    assert values(counted("####+##...", "###++....#")) == pytest.approx(
        {
            "pixel_iou": 3 / 7,
            "pixel_precision": 3 / 4,
            "pixel_recall": 3 / 6,
            "right_farmland": 4 / 6,
            "object_precision": 1 / 2,
            "object_recall": 1 / 2,
            "object_f1": 1 / 2,
            "boundary_iou": 1 / 2,
            "boundary_dice": 2 / 3,
            "quality": (3 / 7 + 1 / 2 + 1 / 2) / 3,
        }
    )


def test_objects_are_4_connected():
    assert objects(counted("#. .#", ".. ..")) == (0, 0, 2)


def test_a_match_is_strictly_above_a_half():
    assert objects(counted("####", "##..")) == (0, 1, 1)
    assert objects(counted("####", "###.")) == (1, 0, 0)


def test_one_floor_for_both_sides():
    assert objects(counted("##.###....", "...###.##.", floor=3)) == (1, 0, 0)


def test_counts_are_summed_before_dividing():
    assert values(counted("#.#.#", "#.#.#"), counted("#....", "....."))["object_recall"] == 0.75


def test_unknown_ground_counts_for_nothing():
    assert values(counted("##.??", "##.##")) == values(counted("##.", "##."))


def test_ftw_counts_an_object_on_unknown_ground_as_false():
    counts = count_as_ftw(drawing("##.??"), drawing("##.##"))
    assert (objects(counts), counts.pixel_fp) == ((1, 1, 0), 0)


def test_precision_is_undefined_on_presence_only_labels():
    result = values(counted("?+##+?", "######"))
    undefined = [name for name in METRICS if result[name] is None]
    assert undefined == ["pixel_precision", "object_precision", "object_f1"]
    assert result["pixel_recall"] == 1


def test_nothing_to_find_is_undefined_not_zero():
    assert {values(counted("..", ".."))[name] for name in METRICS} == {None}


def test_an_interval_is_the_binomial_one():
    recall = estimate([counted("#.", "#."), counted("#.", "..")] * 50)["object_recall"]
    assert recall.interval == pytest.approx((0.4, 0.6), abs=0.015)
    assert estimate([counted("#.", "#.")])["object_recall"].interval is None


def test_an_interval_is_students_over_blocks():
    """Recalls of 1, 1/2 and 0 have a standard error of 1/2 / sqrt(3), and t is 4.303 at 2."""
    found = [counted("#.", "#."), counted("#.", "..")]
    chips = [found[n] for n in (0, 0, 0, 1, 1, 1)] * 20
    recall = estimate(chips, [0, 0, 1, 1, 2, 2] * 20)["object_recall"]
    assert (recall.blocks, recall.standard_error) == (3, pytest.approx(0.5 / 3**0.5))
    assert recall.interval[0] == pytest.approx(0.5 - 4.303 * 0.5 / 3**0.5, abs=1e-3)
    assert (recall.share_interval, recall.p_value, recall.sign) == ((0, 1), None, 0)


def test_blocks_without_a_field_are_no_evidence():
    assert estimate([counted("#.", "#.")] * 2 + [counted("..", "..")] * 9)["pixel_iou"].blocks == 2


def test_pairing_sees_a_small_gain_that_the_intervals_hide():
    def review_requests(extra):
        chips = [counted("#" * 20 + ".", ("#" * (n + extra)).ljust(21, ".")) for n in range(19)]
        return estimate(chips)["pixel_recall"]

    assert review_requests(1).interval[0] < review_requests(0).value
    assert (review_requests(1) - review_requests(0)).interval == pytest.approx((0.05, 0.05))
    assert [(review_requests(1) - review_requests(n)).sign for n in (0, 1, 2)] == [1, 0, -1]


def test_polygon_protocol_on_a_split_a_merge_and_an_invention():
    box = shapely.box
    truth = [box(-5, 1, 20, 11), box(1, 15, 7, 21), box(7, 15, 11, 21), box(25, 2, 26, 3)]
    predicted = [box(0, 1, 12, 11), box(12, 1, 20, 11), box(1, 15, 11, 21), box(22, 22, 30, 30)]
    example = Example(chip_of(np.ones((8, 32, 32))), np.zeros((32, 32), np.uint8))
    score = score_polygons(example, example.truth, truth, predicted, shapely.Polygon(), 400)
    assert score.matched == 2
    assert summarise([score], [1]) == pytest.approx(
        {
            "true_fields": 3,
            "predicted_fields": 4,
            "best_iou_mean": 1.6 / 3,
            "best_iou_median": 0.6,
            "predictions_on_no_field": 1,
            "fields_cut_by_frame": 1,
            "splits": 1,
            "merges": 1,
            "cut_gradient_ratio": None,
        },
        abs=1e-3,
    )


@pytest.mark.parametrize(("step", "low", "high"), [(0, 0.95, 1.1), (100, 5, 100)])
def test_the_gradient_tells_a_real_cut_from_an_invented_one(step, low, high):
    columns = np.arange(32.0)
    pixels = np.broadcast_to(columns + step * (columns >= 16), (8, 32, 32))
    example = Example(chip_of(pixels), np.ones((32, 32), np.uint8))
    classes = drawing(("#" * 15 + "++" + "#" * 15 + " ") * 32)
    halves = [shapely.box(0, 0, 16, 32), shapely.box(16, 0, 32, 32)]
    whole = [shapely.box(0, 0, 32, 32)]
    (ratio,) = score_polygons(example, classes, whole, halves, shapely.Polygon(), 0).gradient_ratios
    assert low < ratio < high
