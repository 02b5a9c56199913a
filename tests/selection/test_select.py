import shutil
from collections import Counter

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from affine import Affine

from alearn import AlearnError, Workspace
from alearn.selection.scoring import Scorer
from strategies import STRATEGIES
from tests.helpers import (
    TRANSFORM,
    contents,
    edit_settings,
    ground,
    noise,
    pixels_of,
    query,
    write_layer,
    write_raster,
)


def test_strategies_never_choose_held_out_chips(workspace):
    for name in STRATEGIES:
        chosen = workspace.select(name, 999, holdout=0, dry_run=True).chips
        assert {chip.split for chip in chosen} == {"train"}


def test_held_out_chips_go_with_the_first_round(workspace, land):
    def splits(**options):
        chips = workspace.select("confidence", 3, **options).chips
        workspace.import_(land.fields)
        workspace.cancel()
        return Counter(chip.split for chip in chips)

    assert splits(holdout=5) == {"train": 3, "val": 2, "test": 3}
    assert splits() == splits(holdout=5) == {"train": 3}
    assert splits(holdout=10) == {"train": 3, "val": 2, "test": 3}


def test_the_same_seed_gives_the_same_round(workspace, tmp_path):
    twin = Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))
    other = workspace.select("random", 9, seed=2, dry_run=True)
    assert workspace.select("random", 9, seed=1) == twin.select("random", 9, seed=1) != other


def test_one_pass_serves_every_strategy_and_the_score_file(workspace, tmp_path, monkeypatch):
    assert workspace.score(tmp_path / "scores.gpkg").new == 48
    monkeypatch.delattr(Scorer, "score")
    assert workspace.score(tmp_path / "scores.csv").new == 0
    table = pd.read_csv(tmp_path / "scores.csv").sort_values("confidence")
    assert workspace.select("trazo", 8, dry_run=True).chips
    chosen = workspace.select("confidence", 5, holdout=0).chips
    assert [chip.id for chip in chosen] == table["id"][:5].tolist()
    assert [chip.score for chip in chosen] == pytest.approx(table["confidence"][:5].tolist())
    for path in (tmp_path / "scores.gpkg", workspace.root / "rounds/001/selection.gpkg"):
        assert gpd.read_file(path).set_index("id").geometry[chosen[0].id].bounds == chosen[0].bounds


def test_other_agriculture_codes_make_the_scores_stale(workspace):
    workspace.score()
    edit_settings(workspace, "agriculture = [", "agriculture = [3, ")
    assert workspace.score().new == 48


@pytest.mark.parametrize("strategy", ["random", "confidence"])
def test_gaps_exclude_a_chip_but_a_nan_does_not(empty, tmp_path, caplog, strategy):
    pixels = noise(8, 32, 96).astype("float32")
    pixels[:, :5, :32], pixels[:, :4, 32:64], pixels[0, 9, 70] = 0, 0, np.nan
    no_holdout = write_layer(tmp_path / "s.gpkg", [ground(0, 0, 1, 1)], split=["val"])
    empty.add(write_raster(tmp_path / "s.tif", pixels), splits=no_holdout)
    assert sorted(chip.id for chip in empty.select(strategy, 3, holdout=0).chips) == [2, 3]
    assert query(empty, "select id from chip where exclusion is not null") == [(1,)]
    assert "Only 2 qualified" in caplog.text


@pytest.mark.parametrize(
    ("code", "shift", "cause"),
    [(39, 9000, "does not cover"), (3, 0, "none of the agriculture codes"), (None, 0, "needs a")],
)
def test_unusable_land_cover_is_refused(base, land, tmp_path, code, shift, cause):
    transform = TRANSFORM @ Affine.translation(shift, 0)
    path = code and write_raster(
        tmp_path / "m.tif", np.full((1, 256, 256), code, "uint8"), transform
    )
    workspace = Workspace.init(tmp_path / "w", base=base, landcover=path, chip_size=32)
    workspace.add(land.imagery)
    before = contents(workspace)
    with pytest.raises(AlearnError, match=cause):
        workspace.select("discrepancy", 5)
    assert contents(workspace) == before


def test_an_open_round_blocks_another_until_it_is_cancelled(workspace, land, tmp_path):
    first, *_ = workspace.select("confidence", 4, holdout=0).chips
    with pytest.raises(AlearnError, match="Round 1 is still open"):
        workspace.select("confidence", 4)
    done = write_layer(tmp_path / "done.gpkg", [shapely.box(*first.bounds)])
    workspace.import_(land.fields, done=done)
    assert workspace.cancel() == 3
    again = workspace.select("random", 999, holdout=0)
    assert (again.round, len(again.chips)) == (2, 47)
    assert [(r.state, r.labelled, r.waiting) for r in workspace.status().rounds] == [
        ("cancelled", 1, 0),
        ("open", 0, 47),
    ]


def test_retain_chips_are_never_selected(empty, land):
    empty.add(land.imagery, fields=land.fields, retain=True)
    with pytest.raises(AlearnError, match="pool is empty"):
        empty.select("random", 1)


def test_picks_keep_within_a_layer_and_apart(workspace, tmp_path, caplog):
    column = write_layer(tmp_path / "w.gpkg", [ground(0, 0, 32, 256)])
    options = {"holdout": 0, "dry_run": True, "within": column}
    assert len(workspace.select("confidence", 99, **options).chips) == 6
    picks = workspace.select("random", 6, min_distance=0.5, **options).chips
    assert np.diff(sorted(chip.bounds[1] for chip in picks)).min() >= 640
    assert "chips must lie 0.5 km apart" in caplog.text
    with pytest.raises(AlearnError, match="None of the pool's 48 chips"):
        workspace.select(within=write_layer(tmp_path / "far.gpkg", [ground(900, 0, 999, 9)]))


def test_a_diverse_round_takes_one_of_each_kind_and_none_that_is_labelled(empty, land, tmp_path):
    three = pixels_of(land.imagery)[:, :32, :96]
    pool = write_layer(tmp_path / "s.gpkg", [ground(0, 0, 1, 1)], split=["val"])
    empty.add(write_raster(tmp_path / "s.tif", np.tile(three, (1, 2, 1))), splits=pool)

    def kinds(n, **options):
        return sorted(chip.id % 3 for chip in empty.select("confidence", n, **options).chips)

    assert len(set(kinds(3, dry_run=True))) == 2
    assert kinds(3, dry_run=True, diverse=True) == [0, 1, 2]
    first = kinds(1)
    empty.import_(land.fields)
    empty.cancel()
    assert sorted(first + kinds(2, diverse=True)) == [0, 1, 2]


def test_a_dry_run_shows_its_picks_and_opens_nothing(workspace, cli, tmp_path):
    sheet = tmp_path / "sheet.html"
    _, out, _ = cli("-C", workspace.root, "select", "--n", 3, "--dry-run", "--sheet", sheet)
    assert workspace.status().rounds == []
    page = sheet.read_text("utf-8")
    assert (page.count("<img"), page.count("so it gets no suggested outlines")) == (
        3 * 4 + 16 * 3,
        16,
    )
    for chip in workspace.select(n=3, holdout=0).chips:
        assert f"Chip {chip.id}, at -12." in page
        assert f"\n {chip.id} " in out


def test_the_sheet_numbers_every_chip_and_gives_each_its_own_reason(
    workspace, tmp_path, monkeypatch
):
    monkeypatch.setattr("alearn.selection.select.MAX_CHIPS_ON_SHEET", 2)
    chips = workspace.select(
        "confidence", 5, holdout=3, dry_run=True, sheet=tmp_path / "s.html"
    ).chips
    picks = (tmp_path / "s.html").read_text("utf-8").split('<section class="pick">')[1:]
    assert ["<img" in pick for pick in picks] == [
        True,
        True,
        False,
        False,
        False,
        True,
        True,
        False,
    ]
    for number, (chip, pick) in enumerate(zip(chips, picks, strict=True), start=1):
        assert (f"<h3>{number}. " in pick, f"Chip {chip.id}," in pick) == (True, True)
        assert chip.score is None or f"confidence here is {chip.score:.0%}" in pick


def test_each_mark_without_a_chip_gets_its_reason(two_rounds, tmp_path):
    labelled = next(one.chip for one in two_rounds.labels().labels if one.split == "train")
    free = two_rounds.select("random", 2, dry_run=True).chips
    row, col = divmod(labelled - 1, 8)
    marks = [shapely.box(*chip.bounds).centroid for chip in free]
    marks += [
        ground(x, y, x + 1, y + 1).centroid for x, y in ((32 * col + 9, 32 * row + 9), (900, 9))
    ]
    path = write_layer(tmp_path / "marks.gpkg", marks)
    unmet = two_rounds.select("random", 1, within=path, dry_run=True).unmet
    causes = "among those chosen", "labelled already", "no imagery there"
    assert [cause in sentence for cause, sentence in zip(causes, unmet, strict=True)] == [True] * 3
    assert [sentence.split()[1] for sentence in unmet[1:]] == ["3", "4"]
