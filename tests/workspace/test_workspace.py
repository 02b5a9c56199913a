"""The settings, the database and the command contract."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlmodel import SQLModel

import configs
from alearn import AlearnError, Workspace
from alearn.demo.run import run_demo
from alearn.evaluation.metrics import METRICS
from alearn.migrations.schema import migrate
from alearn.settings import Settings, TrainingSettings
from alearn.store import database
from alearn.store.opening import open_workspace
from tests.helpers import contents, edit_settings


def test_the_migrations_build_the_tables(tmp_path):
    migrate(tmp_path / "new.db")
    with database.connect(tmp_path / "new.db").connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, SQLModel.metadata) == []
        assert context.get_current_revision() == database.REVISION


def test_presets(base, tmp_path):
    found = {}
    for name in configs.preset_names():
        root = Workspace.init(tmp_path / name, base=base, preset=name).root
        settings = Settings.read(root / "alearn.toml")
        training, landcover = settings.training, settings.landcover
        prices = training.false_positives.values(), training.false_negatives.values()
        found[name] = *prices, 15 in landcover.agriculture, landcover.mask_predictions
    assert found == {
        "soy": ([0.5, 0.5, 0.5], [0.5, 0.5, 0.5], False, False),
        "pasture": ([0.5, 0.5, 0.2], [0.5, 0.5, 0.8], True, True),
        "oil-palm": ([0.5, 0.5, 0.3], [0.5, 0.5, 0.7], False, False),
    }


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("# batch_size", "batchsize", "did you mean training.batch_size"),
        ("seed = 0", 'seed = "x"', "seed: input should be a valid integer"),
        ("chip_size = 32", "chip_size = 64", "chip_size .* was 32"),
        ("[model]", "[model", "not valid TOML"),
    ],
)
def test_mistakes_in_the_settings(workspace, old, new, cause):
    edit_settings(workspace, old, new)
    with pytest.raises(AlearnError, match=cause):
        workspace.status()


def test_a_workspace_moves_with_the_imagery_inside_it(empty, land, tmp_path):
    empty.add(shutil.copy(land.imagery, empty.root))
    moved = empty.root.rename(tmp_path / "São José?#1")
    assert Workspace(moved / "rounds").score().chips > 0


def test_one_writer_at_a_time_while_status_answers(workspace):
    with open_workspace(workspace.root):
        assert workspace.status().chips == 64
        with pytest.raises(AlearnError, match=r"in use by a script \(process \d+"):
            workspace.score()


def test_help_and_status_import_nothing_heavy(two_rounds):
    code = (
        "import sys, alearn.cli; alearn.Workspace(sys.argv[1]).status();"
        "print({'torch', 'rasterio', 'pandas', 'alembic', 'label_studio_sdk'} & set(sys.modules))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", code, two_rounds.root]).strip() == b"set()"
    )


def test_json_contract(two_rounds, cli):
    def ask(*arguments):
        code, out, err = cli("-C", two_rounds.root, *arguments, "--json")
        assert (code, "Next: " in err) == (0, True)
        return json.loads(out)

    status = ask("status")
    assert status["chips"] == 64
    rounds = [(r["round"], r["state"], r["selected"], r["labelled"]) for r in status["rounds"]]
    assert rounds == [(1, "closed", 24, 24), (2, "closed", 8, 8)]
    assert (
        Path(status["rounds"][1]["checkpoints"]["merged"])
        == two_rounds.root / "rounds/002/merged.ckpt"
    )
    selection = ask(
        "select", "--strategy", "confidence", "--strategy", "random", "--n", 2, "--dry-run"
    )
    assert (selection["round"], len(ask("status")["rounds"])) == (3, 2)
    released_keys = ["id", "split", "strategy", "score", "crs", "bounds"]
    assert list(selection["chips"][0]) == [*released_keys, "minutes", "patch"]
    for protocol in ("default", "polygons", "ftw"):
        rows = [
            row for row in ask("evaluate", "--protocol", protocol)["rows"] if row["set"] == "test"
        ]
        assert [(row["round"], row["model"]) for row in rows] == [
            (0, "base"),
            *((number, kind) for number in (1, 2) for kind in ("finetuned", "merged")),
        ]
        assert all(0 < rows[-1][metric] <= 1 for metric in METRICS)
    assert 0.5 < ask("evaluate", "--robustness")["robustness"][-1]["translation_consistency"] <= 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("select --strategy best --n 5", "Use one of: discrepancy,"),
        ("finetune", "no labels"),
        ("finetune --merge ties", "Use one of: magmax, none"),
        ("import absent.gpkg", "absent.gpkg does not exist"),
        ("pull", "No Label Studio is configured"),
        ("pull --file absent.json", "absent.json cannot be read"),
        ("push", "No chips are waiting"),
        ("cancel", "No round is open"),
        ("init --base trazo2", "a workspace already"),
        ("init new --base imagenet:resnet18 --chip-size 100", "--chip-size 96"),
        ("init new --base trazo9", "one of: trazo1"),
        ("init new --base imagenet:resnet18 --landcover absent.tif", "absent.tif does not exist"),
        ("init new --base imagenet:resnet18 --preset rice", "oil-palm, pasture, soy"),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(workspace, cli, arguments, cause):
    before = contents(workspace)
    code, out, err = cli("-C", workspace.root, *arguments.split())
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert cause in err
    assert contents(workspace) == before


def test_no_workspace_and_bad_usage(tmp_path, cli):
    code, _, err = cli("-C", tmp_path, "status")
    assert (code, "alearn init" in err) == (1, True)
    assert cli("select")[0] == 2


def test_the_demo_says_that_it_is_synthetic_and_spares_other_folders(tmp_path):
    result, plots = run_demo(tmp_path / "demo", epochs=1, chips_across=8)
    assert (result.round, [farm.checked for farm in plots.farms]) == (2, [1] * 30)
    assert "The data is synthetic" in result.report.read_text("utf-8")
    with pytest.raises(AlearnError, match="is not an empty folder"):
        run_demo(tmp_path)


def test_rotation_and_resize_are_other_names_of_angle_and_scale():
    assert TrainingSettings(augment=["rotation", "resize"]).augment == ["angle", "scale"]
