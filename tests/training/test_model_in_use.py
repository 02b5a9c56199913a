"""The model in use is the best on val, and was not trained on any withdrawn label."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import shapely
import timm

from alearn import AlearnError, Workspace
from alearn.evaluation.metrics import Estimate
from alearn.training.choice import choose_model
from alearn.training.scales import Merger, choose_scale
from alearn.training.validation import ValMetrics
from tests.helpers import query, write_layer
from tests.models import by_brightness


def metrics(region, retain=None, error=0.0, blocks=9):
    def quality(value):
        return {"quality": Estimate(value, np.array([error, 0]), blocks, blocks - 1)}

    return ValMetrics(quality(region), retain and quality(retain))


@pytest.mark.parametrize(
    ("merged", "unmerged", "base_has_region", "chosen"),
    [
        (metrics(0.5), metrics(0.6, error=0.01), True, "finetuned"),
        (metrics(0.5), metrics(0.6, error=0.05), True, "merged"),
        (metrics(0.5, blocks=4), metrics(0.6, error=0.01, blocks=4), True, "merged"),
        (metrics(0.5, 0.8), metrics(0.6, 0.6, error=0.01), True, "merged"),
        (None, None, True, "merged"),
        (metrics(0.5), metrics(0.51, error=0.05), False, "finetuned"),
        (metrics(0.5), metrics(0.49, error=0.05), False, "merged"),
        (None, None, False, "finetuned"),
    ],
)
def test_which_model_a_round_ends_with(merged, unmerged, base_has_region, chosen):
    choice = choose_model(merged, unmerged, base_has_region)
    assert (choice.kind, "safer for other regions" in choice.reason) == (chosen, base_has_region)


def test_no_quality_is_given_up_for_a_base_without_a_region():
    by_scale = {0.5: metrics(0.58), 1.0: metrics(0.6, error=0.05)}
    assert [choose_scale(by_scale, base_has_region)[0] for base_has_region in (True, False)] == [
        0.5,
        1,
    ]


def lose_all_since(workspace, copy):
    shutil.rmtree(workspace.root / "backups")
    shutil.copy(copy, workspace.root / "alearn.db")


def test_a_clearly_better_unmerged_model_is_the_one_in_use_everywhere(
    empty, land, tmp_path, monkeypatch
):
    blind = by_brightness(field_from=9000, track_from=9999)
    monkeypatch.setattr(Merger, "at", lambda self, _: replace(self.base, weights=blind.weights))
    empty.add(land.imagery)
    before = shutil.copy(empty.root / "alearn.db", tmp_path / "before.db")
    empty.select("random", 2)
    empty.import_(land.fields)
    result = empty.finetune(epochs=1)
    assert (result.model.name, result.model.with_stem("merged").exists()) == (
        "finetuned.ckpt",
        True,
    )
    assert result.choice.startswith("The unmerged model was chosen, since it is clearly better")
    assert result.choice in result.report.read_text("utf-8")
    assert {change.model for change in result.evaluation.changes} == {"1:finetuned"}
    assert empty.use(1).name == "1:finetuned"
    lose_all_since(empty, before)
    empty.recover()
    assert empty.models().in_use == "1:finetuned"


def labelled_round(workspace, path, n=2):
    chips = workspace.select("random", n, holdout=0).chips
    workspace.import_(write_layer(path, [shapely.box(*chip.bounds).buffer(-60) for chip in chips]))


def test_training_continues_from_the_newest_model_without_withdrawn_labels(workspace, tmp_path):
    before = shutil.copy(workspace.root / "alearn.db", tmp_path / "before.db")
    for name in ("good", "bad", "later"):
        labelled_round(workspace, tmp_path / f"{name}.gpkg")
        workspace.finetune(epochs=1)
    workspace.withdraw_labels(from_=tmp_path / "bad.gpkg")
    workspace.cancel()
    labelled_round(workspace, tmp_path / "new.gpkg", n=1)
    report = workspace.finetune(epochs=1).report.read_text("utf-8")
    in_use = workspace.models().models[-1]
    assert (in_use.in_use, in_use.parents) == (True, ["0:base", "1:finetuned", "4:finetuned"])
    assert "added 1 training chip, for a total of 5." in report
    followed = [("0:base",), ("1:merged",), ("2:merged",), ("1:merged",)]
    assert query(workspace, "select followed from round") == followed
    lose_all_since(workspace, before)
    workspace.recover()
    assert query(workspace, "select followed from round") == followed


def test_a_base_with_withdrawn_labels_is_trained_again(land, splits, tmp_path, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda *a, **k: create(*a, **k | {"pretrained": False})
    )
    workspace = Workspace.init(
        tmp_path / "w", base="imagenet:test_resnet", chip_size=32, upsample=1
    )
    workspace.add(land.imagery, splits=splits)
    for name in ("bad", "good", "after"):
        labelled_round(workspace, tmp_path / f"{name}.gpkg")
        if name == "after":
            workspace.withdraw_labels(from_=tmp_path / "bad.gpkg")
        workspace.finetune(epochs=1)
    assert {model.name: model.parents for model in workspace.models().models} == {
        "1:finetuned": [],
        "2:finetuned": ["1:finetuned"],
        "2:merged": ["1:finetuned", "2:finetuned"],
        "3:finetuned": [],
    }
    assert (
        workspace.status().model
        == workspace.use(0).model
        == tmp_path / "w/rounds/003/finetuned.ckpt"
    )


@pytest.mark.parametrize("is_cancelled", [False, True])
def test_recover_takes_no_model_from_a_round_that_was_stopped(
    workspace, tmp_path, monkeypatch, is_cancelled
):
    def stop(*_):
        raise KeyboardInterrupt

    labelled_round(workspace, tmp_path / "f.gpkg")
    monkeypatch.setattr("merging.merge", stop)
    with pytest.raises(KeyboardInterrupt):
        workspace.finetune(epochs=1)
    for progress in workspace.root.rglob("progress-*.pt"):
        progress.unlink()  # as a second run with other options does, before its first epoch
    if is_cancelled:
        workspace.cancel()
    before = workspace.status()
    assert (workspace.recover().repairs, workspace.status()) == ([], before)


def test_readers_refuse_an_outdated_database_too(workspace, tmp_path):
    older = shutil.copy(workspace.root / "alearn.db", tmp_path / "older.db")
    workspace.select("random", 1)
    shutil.copy(older, workspace.root / "alearn.db")
    for read in (
        workspace.status,
        workspace.models,
        lambda: workspace.predict(out=tmp_path / "f.tif"),
    ):
        with pytest.raises(AlearnError, match="is an older copy"):
            read()
