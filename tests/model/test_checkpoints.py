import os
from argparse import Namespace
from dataclasses import replace

import numpy as np
import pytest
import segmentation_models_pytorch as smp
import torch

from alearn import AlearnError, Workspace
from alearn.model import catalogue, checkpoint
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.devices import choose_device
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from tests.helpers import chip_of


def altered(base, tmp_path, change):
    content = torch.load(base)
    change(content)
    torch.save(content, tmp_path / "altered.ckpt")
    return tmp_path / "altered.ckpt"


def test_input_has_window_b_first_and_is_divided_by_3000():
    chip = chip_of(np.arange(8).reshape(8, 1, 1) * np.full((2, 2), 3000))
    assert Preprocessing().inputs([chip])[0, :, 0, 0].tolist() == [4, 5, 6, 7, 0, 1, 2, 3]
    assert Preprocessing(upsample=2).inputs([chip]).shape == (1, 8, 4, 4)


def test_a_round_keeps_the_preprocessing_of_its_base(base, land, tmp_path):
    own = Preprocessing(window_order="ab", divisor=5000, upsample=2, boundary_width=2)
    replace(checkpoint.load(base), preprocessing=own).save(tmp_path / "own.ckpt")
    workspace = Workspace.init(tmp_path / "w", base=tmp_path / "own.ckpt", chip_size=32)
    workspace.add(land.imagery)
    workspace.select("random", 2, holdout=0)
    workspace.import_(land.fields)
    assert checkpoint.load(workspace.finetune(epochs=1).model).preprocessing == own


def test_a_checkpoint_from_elsewhere_gets_ftws_preprocessing(base, tmp_path):
    foreign = checkpoint.load(altered(base, tmp_path, lambda content: content.pop("alearn")))
    assert foreign.preprocessing == Preprocessing(window_order="ba", upsample=1, boundary_width=1)


def test_loading_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": Trap()}, tmp_path / "trap.ckpt")
    with pytest.raises(AlearnError, match="would run code"):
        checkpoint.load(tmp_path / "trap.ckpt")
    assert not (tmp_path / "ran").exists()


class Settings(dict):
    """As Lightning's AttributeDict."""


class Stages(list):
    pass


class Loud:
    def __reduce__(self):
        return print, ("code ran",)


def test_weights_load_from_a_file_with_untrusted_classes(base, tmp_path, capsys):
    def spoil(content):
        extras = {
            "loss": torch.nn.CrossEntropyLoss(torch.ones(3)),
            "root": tmp_path,
            "rate": np.float64(1),
        }
        content["hyper_parameters"] = Settings(content["hyper_parameters"] | extras)
        content["callbacks"] = [Namespace(best=np.ones(2)), Loud(), Stages([1, 2])]

    assert checkpoint.load(altered(base, tmp_path, spoil)).digest == checkpoint.load(base).digest
    assert not capsys.readouterr().out


def test_our_checkpoints_have_what_ftw_requires(base):
    content = torch.load(base, weights_only=True)
    assert content["pytorch-lightning_version"] >= "2"
    assert content["hyper_parameters"]["loss"] == "ce"
    assert "weights" not in content["hyper_parameters"]
    assert [key for key in content["state_dict"] if key[:6] != "model."] == ["criterion.weight"]


@pytest.mark.parametrize(
    ("stated", "cause"),
    [
        ({"backbone": "resnet18"}, "do not fit"),
        ({"backbone": "tu-hf-hub:someone/model"}, "cannot build"),
    ],
)
def test_models_of_another_kind_are_refused(base, tmp_path, stated, cause):
    with pytest.raises(AlearnError, match=cause):
        checkpoint.load(altered(base, tmp_path, lambda c: c["hyper_parameters"].update(stated)))


@pytest.mark.parametrize(
    ("options", "kind"), [({"in_channels": 4}, "single-window"), ({"classes": 2}, "two-class")]
)
def test_other_kinds_are_recognised_from_the_weights_alone(tmp_path, options, kind):
    network = smp.Unet("tu-test_resnet", 5, None, **{"in_channels": 8, "classes": 3} | options)
    torch.save(network.state_dict(), tmp_path / "bare.pt")
    with pytest.raises(AlearnError, match=f"bare.pt is a {kind} model"):
        checkpoint.load(tmp_path / "bare.pt")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "damaged"),
        (None, "damaged, cut short"),
        (b"\n<!DOCTYPE html><h1>404</h1>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    ],
)
def test_the_error_says_what_an_unreadable_file_is(base, tmp_path, content, cause):
    (tmp_path / "bad.ckpt").write_bytes(base.read_bytes()[:9999] if content is None else content)
    with pytest.raises(AlearnError, match=rf"bad\.ckpt is {cause}"):
        checkpoint.load(tmp_path / "bad.ckpt")


def test_every_published_checkpoint_layout_loads(tmp_path):
    weights = weights_of(Architecture("efficientnet-b3").build())
    state = {f"model.{name}": tensor for name, tensor in weights.items()}
    stated = {"model": "unet", "backbone": "efficientnet-b3", "loss": "logcoshdice"}
    forms = {
        "bare": weights,
        "merged": {"state_dict": state},
        "half": {n: t.half() if t.is_floating_point() else t for n, t in state.items()},
        **{
            loss: {"state_dict": state | {loss: torch.ones(3)}, "hyper_parameters": stated}
            for loss in ("criterion.weight", "ce_loss.weight", "criterion.ce_loss.weight")
        },
    }
    for name, content in forms.items():
        torch.save(content, tmp_path / name)
        loaded = checkpoint.load(tmp_path / name)
        assert loaded.architecture.backbone == "efficientnet-b3"
        torch.testing.assert_close(loaded.weights, weights, atol=1e-3 * (name == "half"), rtol=0)


def test_imagenet_names_are_timms():
    assert (
        catalogue.imagenet_architecture("imagenet:efficientnet-b3").backbone == "tu-efficientnet_b3"
    )
    with pytest.raises(AlearnError, match="no pretrained encoder 'resnet19'"):
        catalogue.imagenet_architecture("imagenet:resnet19")


def test_a_device_that_is_not_there_is_refused():
    assert choose_device("cpu").type == "cpu"
    with pytest.raises(AlearnError, match="cuda:99"):
        choose_device("cuda:99")


def test_merge_of_three_equals_the_papers_rule(base, tmp_path, cli):
    start, paths = checkpoint.load(base), [tmp_path / f"{n}.ckpt" for n in range(3)]
    names = [name for name, _ in start.network().named_parameters()]
    for path in paths:
        noisy = {
            name: start.weights[name] + torch.randn(start.weights[name].shape) for name in names
        }
        replace(start, weights={**start.weights, **noisy}).save(path)
    assert cli("merge", base, *paths, "--out", tmp_path / "m.ckpt", "--scale", 0.5)[0] == 0
    merged, *tuned = (checkpoint.load(path).weights for path in (tmp_path / "m.ckpt", *paths))
    for name in names:
        vectors = torch.stack([each[name] - start.weights[name] for each in reversed(tuned)])
        largest = vectors.gather(0, vectors.abs().argmax(dim=0, keepdim=True))[0]
        assert merged[name].equal(start.weights[name] + 0.5 * largest)


def test_merge_names_the_checkpoint_that_does_not_match(base, tmp_path):
    other = Architecture("tu-test_efficientnet")
    Checkpoint(other, weights_of(other.build())).save(tmp_path / "other.ckpt")
    with pytest.raises(AlearnError, match=r"other\.ckpt .* does not match"):
        Workspace.merge(base, tmp_path / "other.ckpt", out=tmp_path / "m.ckpt")
    assert not (tmp_path / "m.ckpt").exists()
