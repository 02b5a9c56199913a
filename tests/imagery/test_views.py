from dataclasses import replace

import numpy as np
import pytest

from alearn.imagery.views import MISSING, VIEWS, render, render_with_margin
from tests.helpers import chip_of, noise


def test_a_faint_edge_shows_beside_a_bright_cloud():
    pixels = np.full((8, 32, 32), 1000.0) + noise() / 400
    pixels[:, :, 16:] += 30
    pixels[:, :3] = 9000
    picture = render(chip_of(pixels), "a").astype(float)
    assert picture[3:, 16:].mean() - picture[3:, :16].mean() > 50


@pytest.mark.parametrize("view", VIEWS)
def test_missing_pixels_are_a_chequer(view):
    chip = chip_of(noise())
    picture = render(replace(chip, valid=np.indices((32, 32))[0] >= 4), view)
    np.testing.assert_array_equal(picture[0, [0, 4]], MISSING)


def test_no_change_is_grey():
    assert (render(chip_of(np.tile(noise(4), (2, 1, 1))), "change") == 128).all()


def test_the_margin_is_dimmed_and_does_not_affect_the_stretch():
    bands = noise(height=40, width=40).astype("float32")
    bands[:, :4] = 20_000
    wide = chip_of(bands)
    wide.valid[:, :4] = False
    picture = render_with_margin(wide, "a")
    np.testing.assert_array_equal(picture[4:-4, 4:-4], render(chip_of(bands[:, 4:-4, 4:-4]), "a"))
    assert (np.unique(picture[:4, 4:]).tolist(), picture[:, :4].max()) == ([140], 0)
