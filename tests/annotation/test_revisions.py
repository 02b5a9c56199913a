"""Which versions of an annotation become labels, and whose they are."""

import pytest

from tests.exports import UNUSABLE, annotation, pull, region, square
from tests.helpers import labels_of

VIEW = {"from_name": "view", "type": "choices", "value": {"choices": ["B"]}}
CORNER = region([[60, 60], [100, 60], [100, 100], [60, 100]])


@pytest.fixture
def chip(workspace):
    return workspace.select("random-agriculture", 1, holdout=0).chips[0].id


def hectares(workspace):
    return labels_of(workspace).area.sum() / 1e4


def test_an_update_that_changes_no_shape_displaces_no_later_label(workspace, chip):
    bo, ana = annotation(1, square(50), CORNER), annotation(2, square(25), by=2)
    pull(workspace, {chip: [bo, ana]})
    again = annotation(1, CORNER, VIEW, square(50), minute=30)
    assert pull(workspace, {chip: [again, ana]}, day=2).new_revisions == 0
    assert hectares(workspace) == pytest.approx(0.64)


@pytest.mark.parametrize("change", [{"result": [square(50), UNUSABLE]}, {"was_cancelled": True}])
def test_a_new_answer_over_the_same_shapes_is_a_change(workspace, chip, change):
    pull(workspace, {chip: [annotation(1, square(50))]})
    updated = annotation(1, square(50), minute=30) | change
    assert pull(workspace, {chip: [updated]}, day=2).new_revisions == 1


def test_a_stale_export_does_not_bring_back_a_change_that_was_undone(workspace, chip):
    pull(workspace, {chip: [annotation(1, square(50))]})
    pull(workspace, {chip: [annotation(1, square(50), minute=30)]}, day=3)
    stale = pull(workspace, {chip: [annotation(1, square(25), minute=20)]}, day=2)
    assert (stale.new_revisions, hectares(workspace)) == (0, pytest.approx(2.56))


def test_a_revision_belongs_to_whoever_saved_it(workspace, chip):
    made = {"created_at": "2026-01-01T10:01:00Z"}
    pull(workspace, {chip: [annotation(1, square(50), by=7, updated_by=1, **made)]})
    corrected = annotation(1, square(25), by=7, minute=30, updated_by=8, **made)
    pull(workspace, {chip: [corrected]}, day=2)
    revisions = workspace.labels(chip).labels
    assert [(one.annotator, one.counts) for one in revisions] == [("7", False), ("8", True)]


@pytest.mark.parametrize(
    ("rejected", "accepted"),
    [
        ({"last_action": "rejected"}, {"last_action": "fixed_and_accepted"}),
        (
            {"reviews": [{"id": 1, "accepted": False}]},
            {"reviews": [{"id": 2, "accepted": True}, {"id": 1, "accepted": False}]},
        ),
    ],
)
def test_an_annotation_does_not_count_while_it_is_rejected(workspace, chip, rejected, accepted):
    """The keys are those in the API reference and the export format of Label Studio Enterprise."""
    made = annotation(1, square(50))
    counts = {"total_annotations": 1}
    assert pull(workspace, {chip: [made]}, **counts).waiting == 0
    pulled = pull(workspace, {chip: [made | rejected]}, day=2, **counts)
    assert (pulled.withdrawn, pulled.waiting) == (1, 1)
    assert pull(workspace, {chip: [made | accepted]}, day=3, **counts).waiting == 0
    assert hectares(workspace) == pytest.approx(2.56)


def test_a_chip_id_may_be_a_float_and_an_unknown_one_is_named(workspace, chip, caplog):
    pulled = pull(workspace, {float(chip): [annotation(1, square(50))], 9999: [annotation(2)]})
    assert (pulled.new_revisions, "1 task (9999) are left out" in caplog.text) == (1, True)
