"""Kills each command of a round at a random moment, and runs it again.

ALEARN_KILLS=100 makes this the long version.
"""

import os
import shutil
import time

import numpy as np
import pytest

from alearn import Workspace
from tests import processes
from tests.helpers import labels_of, query

KILLS = int(os.environ.get("ALEARN_KILLS", 3))
STATE = [
    "pragma integrity_check",
    "select id, files, mask, gains, offsets, reflectance, crs, transform from scene",
    "select width, height, retain, nodata, year, cohort is null from scene",
    "select * from chip",
    "select * from pick",
    "select number, state, training from round",
    "select id, chip_id, round, origin, status, digest from label",
    "select round, kind, path, digest, parents from model",
    "select model from modelchoice",
]


@pytest.fixture
def play(empty, land, splits, server, tmp_path):
    """Play a round in a new workspace, with `disturb` called before each command."""
    commands = [
        ["add", land.imagery, "--splits", splits],
        ["select", "--strategy", "confidence", "--n", 6, "--holdout", 5, "--no-push"],
        ["push"],
        ["pull"],
        ["import", land.fields],
        ["finetune", "--epochs", 3],
    ]

    def run(disturb):
        shutil.rmtree(tmp_path / "w", ignore_errors=True)
        workspace, seconds = Workspace(shutil.copytree(empty.root, tmp_path / "w")), {}
        for command in commands:
            if command == ["pull"]:
                for task in server.tasks(workspace)[:3]:
                    server.annotate(task)
            disturb(workspace, command)
            started = time.monotonic()
            code, printed = processes.run(workspace, *command)
            seconds[command[0]] = time.monotonic() - started
            assert code == 0 or (command[0] == "select" and "is still open" in printed), printed
        tasks = [task["data"]["chip_id"] for task in server.tasks(workspace)]
        files = sorted(
            str(path.relative_to(workspace.root)) for path in workspace.root.rglob("*.*")
        )
        state = (
            [query(workspace, sql) for sql in STATE],
            tasks,
            labels_of(workspace).to_wkb().to_csv(),
        )
        assert any(file.startswith("backups/") for file in files)
        kept = [file for file in files if not file.startswith((".lock", "backups/saved-"))]
        return (*state, kept), seconds

    return run


def test_killed_commands_end_as_undisturbed_ones(play, empty):
    processes.run(empty, "status")  # the first process starts slowly
    expected, seconds = play(lambda *_: None)
    assert expected[0][0] == [("ok",)]
    rng, killed = np.random.default_rng(0), []

    def kill(workspace, command):
        process = processes.start(workspace, *command)
        process.join(rng.uniform(0, seconds[command[0]]))
        process.kill()
        process.join()
        killed.extend(command[:1] * (process.exitcode < 0))

    while len(killed) < KILLS:
        assert play(kill)[0] == expected, killed
