"""Every stored format opens whole, and its work can go on."""

import shutil
from pathlib import Path

import geopandas as gpd
import pytest

from alearn import Workspace
from alearn.store.database import REVISION
from tests.helpers import query

ARCHIVES = sorted(Path(__file__).parent.glob("*.tar.xz"))


def test_the_newest_format_is_stored():
    assert ARCHIVES[-1].name == f"{REVISION}.tar.xz"


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_a_stored_workspace(archive, tmp_path):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    workspace = Workspace(tmp_path / "farm")
    status = workspace.status()
    rounds = [(each.state, each.labelled, each.waiting) for each in status.rounds]
    assert (status.chips, rounds) == (6, [("closed", 3, 0), ("open", 1, 1)])
    assert (status.model.name, status.rounds[1].minutes_per_chip) == ("merged.ckpt", 1.5)
    assert query(workspace, "select count(*) from label where raw like '%points%'") == [(1,)]

    labels = gpd.read_file(workspace.export(tmp_path / "out").folder / "labels.gpkg", layer=0)
    assert sorted(labels.area / 100) == pytest.approx([256, 400, 400, 400])
    assert [row.pixel_recall for row in workspace.evaluate().rows] == [1] * 6
    assert workspace.score().chips == 1
    assert workspace.finetune(epochs=1).round == 2
