"""Reads the packages and label files of format 0004, which list their chips in another way."""

from alearn.labels.handouts import Handout
from alearn.labels.surveys import LABELLED_CHIPS, Layer, Survey
from alearn.store.workspace import LABELS_FILE

ASSIGNMENT = "alearn_assignment"
"""The layer in which a package of format 0004 lists its annotator's chips."""


def read_handout(survey: Survey) -> Handout | None:
    """Return the package or label file that a survey is, in any format, or None if neither."""
    if handout := Handout.of(survey):
        return handout
    path = survey.fields.path
    if {"fields", "unknown", LABELLED_CHIPS} <= survey.layer_names:
        record = Layer.read(path, LABELLED_CHIPS)
        if record.names_chips:
            return Handout(survey, record, is_package=False, key=LABELS_FILE)
    if ASSIGNMENT in survey.layer_names:
        record = Layer.read(path, ASSIGNMENT)
        return Handout(survey, record, True, f"package of {record.value(0, 'annotator')}")
    return None
