"""These tests cover lineage, the choice of a model, and lost or replaced checkpoints."""

import json
import shutil

import pytest

from alearn import AlearnError, Workspace
from alearn.model import checkpoint
from alearn.training import loop
from tests.helpers import contents, edit_settings, execute, query


@pytest.fixture
def trained(two_rounds, tmp_path):
    return Workspace(shutil.copytree(two_rounds.root, tmp_path / "farm"))


def parents(workspace):
    return {model.name: model.parents for model in workspace.models().models}


def test_models_with_their_parents_labels_and_figures(two_rounds, cli):
    listed = json.loads(cli("-C", two_rounds.root, "models", "--json")[1])
    assert [(m["name"], m["parents"], m["chips"], m["in_use"]) for m in listed["models"]] == [
        ("0:base", [], None, False),
        ("1:finetuned", ["0:base"], 8, False),
        ("1:merged", ["0:base", "1:finetuned"], 8, False),
        ("2:finetuned", ["1:finetuned"], 16, False),
        ("2:merged", ["0:base", "1:finetuned", "2:finetuned"], 16, True),
    ]
    row = two_rounds.evaluate().rows[-1]
    assert listed["models"][-1]["figures"][-1]["object_f1"] == row.object_f1
    assert f"{row.pixel_iou:.3f} / {row.object_f1:.3f}" in cli("-C", two_rounds.root, "models")[1]


def test_the_next_round_follows_a_roll_back(trained):
    assert trained.use("2:finetuned").model == trained.status().model
    assert trained.finetune(epochs=2, scale=0.5).model.name == "finetuned.ckpt"  # It stays in use.
    assert (trained.use(1).name, trained.score().new) == ("1:merged", 0)
    edit_settings(trained, "# learning_rate = 0.0003", "learning_rate = 1e-12")
    result = trained.finetune(epochs=1, scale=0.5)
    assert parents(trained)["3:merged"] == ["0:base", "1:finetuned", "3:finetuned"]
    changes = [change for change in result.evaluation.changes if change.round == 3]
    assert {(change.against, change.change) for change in changes} == {("1:merged", 0)}


@pytest.mark.parametrize("name", ["7", "1:base", "two", "1:merged:x", "9" * 30])
def test_no_such_model(two_rounds, name):
    with pytest.raises(AlearnError, match="Use one of: 0:base, 1:finetuned"):
        two_rounds.use(name)


def test_another_scale_or_merge_trains_nothing(trained, monkeypatch):
    monkeypatch.delattr(loop.Trainer, "run")
    assert trained.finetune(scale=0.9).round == 3
    trained.use(2)
    assert trained.finetune("none", epochs=2).round == 4
    assert trained.finetune(epochs=2, scale=0.5).round == 5
    digests = {model.name: model.digest for model in trained.models().models}
    assert digests["5:merged"] == digests["2:merged"] != digests["3:merged"]
    assert digests["4:finetuned"] == digests["2:finetuned"]
    assert parents(trained)["5:merged"] == ["0:base", "1:finetuned", "5:finetuned"]


def test_any_checkpoint_is_evaluated_with_the_workspaces_models(trained, tmp_path):
    other = shutil.copy(trained.root / "rounds/001/finetuned.ckpt", tmp_path / "theirs.ckpt")
    evaluation = trained.evaluate(model=other)
    f1 = {(row.round, row.model): row.object_f1 for row in evaluation.rows if row.set == "test"}
    assert f1[None, str(other)] == f1[1, "finetuned"]
    wanted = None, "test", "object_f1"
    (change,) = [c for c in evaluation.comparisons if (c.round, c.set, c.metric) == wanted]
    assert change.change == pytest.approx(f1[1, "finetuned"] - f1[2, "merged"])


def test_a_replaced_checkpoint_is_refused_everywhere_and_rebuilt(trained, base, tmp_path, caplog):
    path = trained.status().model
    trained.score()
    checkpoint.load(path).save(tmp_path / "same.ckpt")
    shutil.copy(base, path)
    before = contents(trained)
    for command in (
        trained.score,
        lambda: trained.select("confidence", 1),
        lambda: trained.predict(out=tmp_path / "m.tif"),
        lambda: trained.export(tmp_path / "out"),
        lambda: trained.finetune(epochs=1),
    ):
        with pytest.raises(AlearnError, match=r"merged\.ckpt, the model 2:merged, was replaced"):
            command()
    assert contents(trained) == before
    assert trained.recover().repairs == [f"Rebuilt {path}."]
    assert checkpoint.load(path).digest == checkpoint.load(tmp_path / "same.ckpt").digest
    assert path.with_stem("merged.kept-1").read_bytes() == base.read_bytes()


def test_training_can_continue_after_checkpoints_are_deleted(trained):
    shutil.rmtree(trained.root / "rounds/000")
    (trained.root / "rounds/001/finetuned.ckpt").unlink()
    assert trained.recover().problems == ["The model 1:finetuned is missing."]
    execute(trained, "delete from metric")
    assert len(trained.evaluate().rows) == 2 * 4
    with pytest.raises(AlearnError, match=r"1:finetuned, is missing.*`alearn use`"):
        trained.finetune(epochs=1)
    trained.use(0)
    assert trained.finetune("none", epochs=1).round == 3
    assert query(trained, "select parents from model where round = 3") == [('["0:base"]',)]
