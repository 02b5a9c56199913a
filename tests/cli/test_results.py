"""Results print briefly, and become tables in a notebook."""

from pathlib import Path

import pandas as pd
import pytest

from alearn import AlearnError
from alearn.results import Evaluation, Finetuned, Mapped, Pulled, Row, SelectedChip, Selection


def chip(id, crs="EPSG:32722"):
    return SelectedChip(id, "train", "random", None, crs, (500_000, 8e6, 500_320, 8_000_320))


def row(round, interval):
    return Row(round, "base", "test", 0.5, 1, 0.5, None, 0, 0.25, 9, {"object_f1": interval})


def test_a_repr_is_short():
    selection = Selection(2, [chip(id) for id in range(400)], hours=12.34567)
    assert (
        repr(selection) == "Selection(round=2, chips=<400 items>, hours=12.346, timed=0, missed=0)"
    )
    result = Finetuned(1, True, Path("m.ckpt"), Evaluation("default", [], []), Path("r.html"))
    assert repr(result) == (
        "Finetuned(round=1, accepted=True, model='m.ckpt', evaluation=Evaluation(...), "
        "report='r.html')"
    )


def test_a_selection_is_a_layer():
    frame = Selection(1, [chip(7), chip(9)]).to_frame()
    assert (list(frame["id"]), frame.crs, list(frame.area)) == ([7, 9], "EPSG:32722", [320**2] * 2)
    zones = Selection(1, [chip(7), chip(9, "EPSG:32723")]).to_frame()
    assert list(zones.bounds["minx"]) == pytest.approx([-51, -45])


def test_intervals_become_columns():
    frame = Evaluation("default", [row(0, (0.2, 0.3)), row(None, None)], []).to_frame()
    shown = frame[["round", "object_f1", "object_f1_low", "object_f1_high"]]
    assert list(shown.iloc[0]) == [0, 0.25, 0.2, 0.3]
    assert list(pd.isna(shown.iloc[1])) == [True, False, True, True]


def test_an_empty_table_has_its_columns():
    assert list(Pulled(0, 0, []).to_frame()) == ["round", "chip", "reason", "url"]
    assert Evaluation("default", [], []).to_frame().empty


def test_a_map_is_read_back(workspace, tmp_path):
    mapped = workspace.predict(out=tmp_path / "fields.parquet")
    assert len(mapped.to_frame()) == mapped.fields > 0
    with pytest.raises(AlearnError, match="is a raster"):
        Mapped(Path("classes.tif"), None).to_frame()
