"""What is missing or cloudy is shown and said, by `add` and by `predict`."""

import pytest

from alearn.imagery import gaps
from alearn.imagery.reader import ChipReader
from tests.helpers import ground, open_scene, write_raster
from tests.models import painted


@pytest.fixture
def flawed(tmp_path):
    """Half of window B is missing, and an eighth of window A, in the other half, is cloud."""
    bands = painted([ground(8, 8, 120, 120)], 128)
    bands[4:, :, :64] = 0
    bands[:4, :32, 64:] += 4000
    return write_raster(tmp_path / "flawed.tif", bands)


def test_add_its_sheet_and_predict_give_the_shares(empty, flawed, cli, tmp_path):
    sheet = tmp_path / "look.html"
    _, out, warnings = cli("-C", empty.root, "add", flawed, "--sheet", sheet)
    assert "flawed.tif lacks 0% of window A and 50% of window B" in " ".join(warnings.split())
    assert "50% of the area has no imagery" in out
    page = sheet.read_text("utf-8")
    assert "Window A:</b> 0% missing, 12% cloudy" in page
    assert "Window B:</b> 50% missing, 0% cloudy" in page
    for name in ("f.gpkg", "f.tif"):
        mapped = empty.predict(out=tmp_path / name)
        assert (mapped.missing, mapped.cloudy) == pytest.approx((0.5, 0.125), abs=0.01)


def test_a_large_scene_is_sampled_evenly(flawed, monkeypatch):
    monkeypatch.setattr(gaps, "SQUARE", 4)
    monkeypatch.setattr(gaps, "MAX_ACROSS", 8)
    with ChipReader(32) as reader:
        assert gaps.Gaps.of(reader, open_scene(flawed)) == ((0, 0.5, 0.5), (0.125, 0, 0.125))
