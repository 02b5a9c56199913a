import pytest

from alearn import AlearnError
from alearn.settings import Settings
from tests.helpers import edit_settings


def test_one_class_weight_leaves_the_others_as_they_were(empty):
    edit_settings(
        empty, "{ background = 0.15, interior = 0.25, boundary = 0.6 }", "{ boundary = 0.7 }"
    )
    weights = Settings.read(empty.root / "alearn.toml").training.class_weights
    assert weights.values() == [0.15, 0.25, 0.7]


def test_a_dot_before_three_digits_is_not_guessed_at(empty, cli, base, tmp_path):
    edit_settings(empty, "min_field_area = 4000.0", "min_field_area = 10.000")
    with pytest.raises(AlearnError, match=r"min_field_area, 10\.000 could be 10 or 10000"):
        empty.status()
    status, _, error = cli("init", tmp_path / "new", "--base", base, "--min-field-area", "2.500")
    assert (status, "2.500 could be" in error) == (2, True)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("= 4000.0", '= "10.000"', "could be 10 or 10000"),
        ("0.15, interior = 0.25, boundary = 0.6", "0, interior = 0, boundary = 0", "above 0"),
    ],
)
def test_other_settings_that_are_refused(empty, old, new, cause):
    edit_settings(empty, old, new)
    with pytest.raises(AlearnError, match=cause):
        empty.status()
