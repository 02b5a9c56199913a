"""These tests simulate the failures of other hardware and operating systems."""

from pathlib import Path

import pytest
import torch

from alearn import AlearnError
from alearn.model import devices
from alearn.training.loop import Trainer
from connectors.errors import LabelStudioError
from connectors.label_studio import server
from tests.helpers import labels_of

choose = devices.choose_device.__wrapped__


def fail(message, kind=RuntimeError):
    def failing(*_, **__):
        raise kind(message)

    return failing


@pytest.mark.parametrize(
    ("cuda", "is_available", "cause"),
    [
        (None, False, "supports only the CPU"),
        ("13.0", False, "too old for CUDA 13.0"),
        ("13.0", True, "no kernel image"),
    ],
)
def test_a_gpu_that_torch_cannot_use_is_explained(monkeypatch, caplog, cuda, is_available, cause):
    monkeypatch.setattr(devices.shutil, "which", lambda name: name)
    monkeypatch.setattr(torch.version, "cuda", cuda)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: is_available)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch, "ones", fail("CUDA error: no kernel image is available"))
    assert choose("auto").type == "cpu"
    assert cause in caplog.text
    with pytest.raises(AlearnError, match=cause):
        choose("cuda")


def test_apples_gpu_gets_no_channels_last():
    formats = [devices.memory_format(torch.device(name)) for name in ("mps", "cuda")]
    assert formats == [torch.contiguous_format, torch.channels_last]


def test_training_that_runs_out_of_memory_says_so_and_loses_nothing(workspace, land, monkeypatch):
    workspace.select("random", 2, holdout=0)
    workspace.import_(land.fields)
    for failure in (
        fail("CUDA out of memory.", torch.OutOfMemoryError),
        fail("MPS backend out of memory"),
    ):
        monkeypatch.setattr(Trainer, "step", failure)
        with pytest.raises(AlearnError, match=r"run out of memory.*batch_size"):
            workspace.finetune(epochs=1)
    assert [(r.state, r.labelled) for r in workspace.status().rounds] == [("open", 2)]


def test_files_that_are_open_elsewhere_are_written_later(workspace, land, monkeypatch, caplog):
    workspace.select("random", 2, holdout=0)
    replace = Path.replace

    def as_on_windows(path, target):
        if target.name in ("labels.gpkg", "metrics.csv"):
            raise PermissionError(13, "The file is being used by another process", str(target))
        return replace(path, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", as_on_windows)
        assert workspace.import_(land.fields).chips == 2
        assert workspace.report().exists()
    for name in ("labels.gpkg", "metrics.csv"):
        assert f"{name} cannot be replaced" in caplog.text
    workspace.import_(land.fields)
    assert labels_of(workspace, layer="chips").shape[0] == 2


def test_a_python_that_cannot_install_the_server_finds_or_names_one_that_can(tmp_path, monkeypatch):
    monkeypatch.setattr(server.sys, "version_info", (3, 14, 0))
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(LabelStudioError, match=r"needs 3\.10 to 3\.13"):
        server.suitable_python()
    for name, script in (("python3.13", "exit 127"), ("python3.12", "echo /opt/python")):
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    assert server.suitable_python() == "/opt/python"
