"""Figures describe the whole area, from ground that no model has learned."""

import shutil

import geopandas as gpd
import numpy as np
import pytest

from alearn import Workspace
from alearn.evaluation.reliability import Outcomes, Reliability
from alearn.evaluation.weights import HeldOutChip, Sample, SampledScene
from alearn.imagery.workspace_chips import Chips
from alearn.maps.mapper import Mapper
from alearn.maps.options import MapOptions
from alearn.migrations.checkpoints import load_checkpoint
from alearn.states import Split, Stratum
from alearn.store.opening import open_workspace
from tests.exports import annotation, pull, square
from tests.helpers import (
    ground,
    noise,
    pixels_of,
    query,
    sets_of,
    shifted,
    write_layer,
    write_raster,
)
from tests.models import painted

pytestmark = pytest.mark.xdist_group("weights")  # so that its fixtures are made once

ONE_SCENE = {1: SampledScene(chips=100, design="blocks", cohort="a")}
TEN = [
    HeldOutChip(id, 1, id < 4, Stratum.FARMLAND if id < 2 else Stratum.OTHER) for id in range(10)
]


def test_a_chip_represents_the_similar_chips_of_the_whole_area():
    sample = Sample(ONE_SCENE, TEN, labelled=[0, 1, 2, 3])
    assert (sample.weights, sample.share_of()) == ({0: 10, 1: 10, 2: 40, 3: 40}, pytest.approx(1))


def test_the_labelled_part_of_a_sample_represents_all_of_it_if_it_has_every_stratum():
    assert Sample(ONE_SCENE, TEN, labelled=[0, 2]).weights == {0: 20, 2: 80}
    farmland = Sample(ONE_SCENE, TEN, labelled=[0, 1])
    assert (farmland.share_of(), farmland.missing) == (pytest.approx(0.2), {Stratum.OTHER})


def test_a_chip_that_was_not_drawn_represents_no_other_held_out_chip():
    weights = Sample(ONE_SCENE, TEN, labelled=[0, 2, 9]).weights
    assert weights == pytest.approx({0: 20, 2: 70, 9: 10})


def test_a_draw_without_land_cover_counts_by_its_labels_beside_one_with_it():
    even = [HeldOutChip(id, 1, True, Stratum.ANY) for id in range(10, 20)]
    weights = Sample(ONE_SCENE, TEN + even, labelled=[0, 2, 10, 11]).weights
    assert weights == pytest.approx({0: 10, 2: 40, 10: 25, 11: 25})
    assert Sample(ONE_SCENE, even, labelled=[]).missing == {None}


def test_scenes_count_by_their_size_whatever_share_they_hold_out():
    scenes = ONE_SCENE | {2: SampledScene(10, "chips", None), 3: SampledScene(90, "other", None)}
    more = [HeldOutChip(id, scene, False, None) for id, scene in ((20, 2), (21, 2), (30, 3))]
    sample = Sample(scenes, TEN + more, labelled=[0, 2, 20, 21])
    assert sample.weights == {0: 20, 2: 80, 20: 5, 21: 5}
    assert [sample.share_of(ids) for ids in (None, [2], [3])] == pytest.approx([0.55, 1, 0])


def test_a_team_that_worked_by_place_has_measured_only_that_place():
    row = [HeldOutChip(id, 1, True, Stratum.ANY, x=id) for id in range(20)]
    shares = [
        Sample(ONE_SCENE, row, labelled).share_of() for labelled in (range(10), range(0, 20, 2))
    ]
    assert shares == pytest.approx([0.5, 1])


def test_the_probability_of_a_field_is_weighted_too():
    same = np.ones(400)
    right = np.arange(400) < 200
    outcomes = Outcomes(0.9 * same, 1e4 * same, right, weight=np.where(right, 1.0, 3.0))
    assert Reliability(outcomes)(0.9 * same[:1], 1e4 * same[:1]) == pytest.approx(0.25, abs=0.01)


@pytest.fixture(scope="module")
def sparse(base, tmp_path_factory):
    """A fifth of 20 x 20 chips has a field. The model finds one just like it on every chip."""
    folder = tmp_path_factory.mktemp("sparse")
    is_farmed = (np.arange(400) % 5 == 0).reshape(20, 20)
    squares = [
        ground(32 * x + 6, 32 * y + 6, 32 * x + 26, 32 * y + 26) for y, x in np.ndindex(20, 20)
    ]
    cover = np.where(is_farmed, 39, 3).astype("uint8").repeat(32, 0).repeat(32, 1)
    made = Workspace.init(
        folder / "farm",
        base=base,
        chip_size=32,
        landcover=write_raster(folder / "c.tif", cover[None]),
    )
    made.add(write_raster(folder / "s.tif", painted(squares, 640)))
    made.select("random", 60)
    write_layer(folder / "fields.gpkg", np.array(squares)[is_farmed.ravel()])
    return made


def test_every_figure_is_the_landscapes_and_so_is_that_of_a_first_part(sparse, tmp_path):
    workspace = Workspace(shutil.copytree(sparse.root, tmp_path / "farm"))
    queue = gpd.read_file(workspace.root / "rounds/001/selection.gpkg")
    assert list(queue["rank"]) == list(range(1, 109))
    assert queue[:36]["split"].value_counts().to_dict() == pytest.approx(
        {"train": 20, "val": 4, "test": 12}, abs=1
    )
    shares = dict(
        query(workspace, "select split, avg(stratum = 'farmland') from chip group by split")
    )
    for finished in (36, 108):
        queue.assign(done=queue["rank"] <= finished).to_file(tmp_path / "done.gpkg")
        workspace.import_(sparse.root.with_name("fields.gpkg"), done=tmp_path / "done.gpkg")
        evaluation = workspace.evaluate()
        assert {row.set: row.object_precision for row in evaluation.rows} == pytest.approx(
            {split: shares[split] for split in ("val", "test")}
        )
        (by_size,) = evaluation.breakdown
        assert by_size.figures["object_precision"] == pytest.approx(shares["test"])
        assert not any("describe" in note for note in evaluation.notes)
    with sets_of(workspace) as sets:
        examples = sets.of(Split.VAL)
        assert sum(example.weight for example in examples) == pytest.approx(400)
        judged = sets.protocol.metrics(sets._base_engine, examples)
    assert judged["object_precision"].value == pytest.approx(shares["val"])
    workspace.add(write_raster(tmp_path / "more.tif", noise(8, 640, 640), shifted(999)))
    assert any("describe only about" in note for note in workspace.evaluate().notes)


def test_teams_with_and_without_land_cover_have_the_same_figures_once_pooled(
    sparse, base, tmp_path
):
    fields = sparse.root.with_name("fields.gpkg")
    mapped = Workspace(shutil.copytree(sparse.root, tmp_path / "farm"))
    plain = Workspace.init(tmp_path / "plain", base=base, chip_size=32)
    plain.add(sparse.root.with_name("s.tif"))
    plain.select("random", 1, seed=5)
    for team in (mapped, plain):
        team.import_(fields, complete=True)
    plain.add(mapped.root)
    mapped.add(plain.root)
    shares = dict(query(mapped, "select split, avg(stratum = 'farmland') from chip group by split"))
    for team in (mapped, plain):
        assert {row.set: row.object_precision for row in team.evaluate().rows} == pytest.approx(
            {split: shares[split] for split in ("val", "test")}
        )


def test_the_land_cover_is_taken_over_with_the_other_settings(sparse, base, tmp_path):
    new = Workspace.init(tmp_path / "new", base=base, from_=sparse.root)
    with sets_of(new) as sets:
        assert sets.chips.read(1, landcover=True).agriculture.all()


@pytest.mark.parametrize("seed", range(3))
def test_a_small_area_has_enough_held_out_ground_and_keeps_it_in_every_year(empty, tmp_path, seed):
    def scene(year):
        return write_raster(tmp_path / f"{year}.tif", noise(8, 320, 480, year), shifted(777 * seed))

    assert empty.add(scene(2023), year=2023).chips == {"train": 105, "val": 15, "test": 30}
    empty.add(scene(2024), year=2024)
    assert set(query(empty, "select count(distinct split) from chip group by row, col")) == {(1,)}
    with open_workspace(empty.root) as opened:
        for split in (Split.VAL, Split.TEST):
            assert len(set(map(Chips(opened).block, opened.store.chips.of_region(split)))) >= 8


def test_small_areas_that_come_one_after_another_hold_out_one_share(empty, tmp_path):
    added = [
        empty.add(
            write_raster(tmp_path / f"{n}.tif", noise(8, 384, 384, n), shifted(999 * n))
        ).chips
        for n in range(3)
    ]
    assert [chips["test"] for chips in added] == [28] * 3


def test_one_split_makes_up_what_the_other_lacks(workspace):
    held_out = [chip.split for chip in workspace.select("random", 1, holdout=15).chips[1:]]
    assert (held_out.count("val"), held_out.count("test")) == (7, 8)


def test_a_note_says_that_the_user_chose_the_held_out_areas(two_rounds):
    assert any("The figures describe those areas" in note for note in two_rounds.evaluate().notes)


@pytest.mark.parametrize("way", ["exported", "merged again", "beside ours"])
def test_no_figure_comes_from_an_area_that_a_model_was_trained_on_in_any_year(
    two_rounds, base, land, tmp_path, way
):
    model = two_rounds.export(tmp_path / "handover").model
    if way == "merged again":
        model = Workspace.merge(base, model, out=tmp_path / "merged.ckpt")
    theirs = Workspace.init(
        tmp_path / "w", base=base if way == "beside ours" else model, chip_size=32
    )
    next_year = write_raster(tmp_path / "next.tif", pixels_of(land.imagery) + 1)
    all_test = write_layer(tmp_path / "s.gpkg", [ground(0, 0, 256, 256)], split=["test"])
    theirs.add(next_year, splits=all_test, fields=land.fields)
    rows = theirs.evaluate(model=model if way == "beside ours" else None).rows
    assert {row.chips for row in rows} == {64 - 16 - 8}  # less those that trained it, and val's


def test_a_named_model_is_not_calibrated_on_an_area_that_it_was_trained_on(
    two_rounds, empty, land, tmp_path
):
    all_val = write_layer(tmp_path / "s.gpkg", [ground(0, 0, 256, 256)], split=["val"])
    empty.add(land.imagery, splits=all_val, fields=land.fields)
    options = MapOptions(out=tmp_path / "f.gpkg", model=str(two_rounds.status().model))
    with open_workspace(empty.root) as opened:
        mapper = Mapper(opened, Chips(opened), [], options, tmp_path, load_checkpoint)
        assert len(mapper.sets.of(Split.VAL)) == 64 - 16


def test_a_flagged_label_is_left_out_until_it_is_checked(workspace, base, tmp_path):
    test = [chip.id for chip in workspace.select("random", 1).chips if chip.split == "test"]
    ((farmed,),) = query(
        workspace, "select min(id) from chip where split = 'test' and stratum = 'farmland'"
    )
    answers = {id: [annotation(id, square(50))] for id in test} | {farmed: [annotation(farmed)]}
    assert [flag.chip for flag in pull(workspace, answers).flags] == [farmed]
    evaluation = workspace.evaluate()
    assert evaluation.rows[0].chips == 7
    assert any(f"1 chip ({farmed}) are flagged" in note for note in evaluation.notes)
    new = Workspace.init(tmp_path / "new", base=base, from_=workspace.root)
    assert [chip.chip for chip in new.review(0, dry_run=True).chips] == [farmed]
    answers[farmed].append(annotation(999, square(50), by=2, minute=59))
    pull(workspace, answers, day=2)
    workspace.withdraw_labels(annotator=2)
    assert workspace.confirm_labels(chip=farmed).revisions == 1
    assert [label.standing for label in workspace.labels(farmed).labels] == [
        "counts",
        "withdrawn",
    ]
    assert (workspace.evaluate().rows[0].chips, pull(workspace, answers, day=3).flags) == (8, [])
