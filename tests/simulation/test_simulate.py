import json
import shutil

import pytest
import timm

from alearn import AlearnError, Workspace
from alearn.results import Run
from alearn.simulation.comparison import Comparison, cost_to_reach
from alearn.training import finetune
from tests.helpers import contents


def test_a_simulated_round_matches_a_real_one_and_resumes(
    workspace, land, tmp_path, cli, monkeypatch
):
    twin = Workspace(shutil.copytree(workspace.root, tmp_path / "twin"))
    before, train, rounds = contents(workspace)[0], finetune.finetune, []

    def interrupted_once(opened, *more):
        rounds.append(opened.store.rounds.open().number)
        if len(rounds) == 2:
            raise KeyboardInterrupt
        return train(opened, *more)

    monkeypatch.setattr(finetune, "finetune", interrupted_once)
    command = ["-C", workspace.root, "simulate", land.fields, "--strategy", "confidence", "--json"]
    command += ["--rounds", 2, "--n", 4, "--seeds", 0, "--epochs", 1]
    assert cli(*command)[0] == 130
    runs = json.loads(cli(*command)[1])["runs"]
    assert (json.loads(cli(*command)[1])["runs"], rounds) == (runs, [1, 2, 2])
    assert contents(workspace)[0] == before
    assert [(run["round"], run["chips"]) for run in runs] == [(0, 0), (1, 4), (2, 8)]
    monkeypatch.undo()
    monkeypatch.setattr("alearn.training.schedule.MIN_BATCHES", 2)
    twin.select("confidence", 4, push=False)
    twin.import_(land.fields)
    real = twin.finetune(epochs=1).evaluation.rows[-1]
    assert (runs[1]["pixel_iou"], runs[1]["object_f1"]) == (real.pixel_iou, real.object_f1)


def test_arms_share_the_first_round_of_an_imagenet_start(land, splits, tmp_path, monkeypatch):
    create = timm.create_model
    monkeypatch.setattr(
        timm, "create_model", lambda *a, **k: create(*a, **k | {"pretrained": False})
    )
    workspace = Workspace.init(tmp_path, base="imagenet:test_resnet", chip_size=32, upsample=1)
    workspace.add(land.imagery, splits=splits)
    result = workspace.simulate(land.fields, ["random", "auto"], rounds=2, n=3, seeds=[5], epochs=1)
    first, _, same, _ = result.runs
    assert vars(first) | {"strategy": "auto"} == vars(same)
    assert first.minutes == pytest.approx((19 * 30 + first.clicks * 1.5) / 60)
    assert 0 < first.held_out_clicks < first.clicks
    assert [(run.round, run.chips) for run in result.runs] == [(1, 3), (2, 6)] * 2
    assert "too few seeds to tell" in result.page.read_text("utf-8")


def test_patches_spread_the_same_hours_over_more_chips(workspace, land):
    options = {"rounds": 1, "hours": 0.1, "holdout": 2, "seeds": [0], "epochs": 1}
    with pytest.raises(AlearnError, match="chips here are 32 px"):
        workspace.simulate(land.fields, "random+patch112", **options)
    _, whole, _, patched = workspace.simulate(
        land.fields, ["random", "random+patch16"], **options
    ).runs
    assert patched.chips > whole.chips
    assert patched.held_out_clicks == whole.held_out_clicks
    assert patched.fields / patched.chips < 0.75 * whole.fields / whole.chips


def test_the_cost_at_which_a_curve_reaches_a_score():
    costs = [cost_to_reach([10, 20, 30], [0.2, 0.6, 0.5], f1) for f1 in (0.1, 0.5, 0.7)]
    assert costs == [10, 17.5, None]


def test_differences_are_paired_by_seed():
    def arm(name, gains):
        return [
            Run(name, seed, round, 10 * round, 50 * round, f1, f1, None, None, minutes=30 * round)
            for seed, gain in enumerate(gains)
            for round, f1 in ((1, seed / 10), (2, seed / 10 + 0.2 + gain))
        ]

    runs = arm("random", [0, 0, 0]) + arm("a", [0.04, 0.05, 0.06]) + arm("b", [-0.1, 0, 0.2])
    _, better, noisy = Comparison(runs).results("object_f1")
    assert better.interval == pytest.approx((0.05 - 0.0248, 0.05 + 0.0248), abs=1e-4)
    assert better.needed == pytest.approx({"hours": 0.9, "chips": 18, "fields": 90})
    assert (better.verdict, noisy.verdict) == ("better", "within noise")
