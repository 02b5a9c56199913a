"""From packed examples to the network's input."""

from itertools import islice
from typing import get_args

import numpy as np
import pytest
import torch

from alearn.evaluation.examples import ExampleReader
from alearn.imagery.chip import UNKNOWN, Chip, Example
from alearn.labels.patches import Patch
from alearn.model.preprocessing import Preprocessing
from alearn.settings import AugmentationName, TrainingSettings
from alearn.training.augment import warp
from alearn.training.batches import Batches, fitted_settings
from alearn.training.losses import LOSSES, Costs, Output, total_loss
from alearn.training.schedule import Schedule
from tests.helpers import chip_of, grid, noise, packed

CPU = torch.device("cpu")
EVERY = list(get_args(AugmentationName))
AS_IT_IS = Preprocessing(window_order="ab", divisor=1)


def showing(truth, **more):
    """An example whose eight bands are its truth."""
    truth = np.asarray(truth, np.uint8)
    return packed([Example(chip_of(np.broadcast_to(truth, (8, *truth.shape))), truth, **more)])


def drawn(region, old=(), preprocessing=AS_IT_IS, count=1, seed=0, device=CPU, **settings):
    batches = Batches(region, old, preprocessing, TrainingSettings(**settings))
    images, truths = zip(
        *islice(batches.draw(np.random.default_rng(seed), device), count), strict=True
    )
    return torch.cat(images), torch.cat(truths)


@pytest.mark.parametrize("scale", [1, 0.37, 20])
def test_packing_loses_nothing(scale):
    rng = np.random.default_rng(0)
    cover = rng.choice(np.array([0, 1, np.nan], np.float32), (32, 32))
    chip = Chip(7, grid(32), noise().astype(np.float32) * np.float32(scale), cover != 1, cover)
    truth = rng.integers(4, size=(32, 32), dtype=np.uint8)
    _, second = packed([Example(chip_of(noise(seed=1)), truth.T), Example(chip, truth, (1, 2), 2)])
    back = second.example()
    np.testing.assert_equal((vars(back.chip), back.truth), (vars(chip), truth))
    assert (back.block, back.upsample) == ((1, 2), 2)


def test_a_run_makes_each_mask_once(workspace, land, monkeypatch):
    workspace.select("random", 6, holdout=4)
    workspace.import_(land.fields, complete=True)
    made, example = [], ExampleReader.example

    def counting(self, label, *more):
        made.append(label.chip_id)
        return example(self, label, *more)

    monkeypatch.setattr(ExampleReader, "example", counting)
    workspace.finetune(epochs=3)
    assert len(made) == len(set(made)) == 10


@pytest.mark.parametrize("preprocessing", [Preprocessing(), Preprocessing(upsample=2)])
def test_without_augmentation_a_sample_is_what_the_model_is_given_later(preprocessing):
    chip = chip_of(noise())
    example = Example(chip, np.eye(32, dtype=np.uint8))
    images, truth = drawn(packed([example]), (), preprocessing, augment=[])
    torch.testing.assert_close(images[:1], preprocessing.inputs([chip]))
    assert preprocessing.outputs(truth[0]).tolist() == example.truth.tolist()


def test_replay_takes_its_share_of_every_batch():
    new, old = showing(np.ones((32, 32))), showing(np.zeros((32, 32)))
    _, truth = drawn(new, old, count=3, batch_size=8, replay=0.25)
    assert truth[:, 0, 0].view(3, 8).sum(dim=1).tolist() == [6] * 3


@pytest.mark.parametrize(("region", "retained"), [(1, 2), (2, 1)])
def test_replayed_chips_keep_their_own_scale(region, retained):
    old = showing(np.tile(np.arange(32) // 4 % 2, (32, 1)), upsample=retained)
    images, truth = drawn(
        showing(np.ones((32, 32))), old, Preprocessing(upsample=region), augment=[]
    )
    assert images.shape == (4, 8, 32 * region, 32 * region)
    edges = truth[-1, 16, 6:26].diff().nonzero().flatten()
    assert set(edges.diff().tolist()) == {4 * retained}


@pytest.mark.parametrize(
    ("names", "count"), [([], 1), (["flips"], 4), (["turns"], 4), (["flips", "turns"], 8)]
)
def test_each_symmetry_is_drawn_and_moves_the_truth_too(names, count):
    pattern = np.random.default_rng(0).integers(3, size=(32, 32))
    images, truth = drawn(showing(pattern), count=20, augment=names)
    assert images[:, 0].long().equal(truth)
    seen = {each.numpy().tobytes() for each in truth}
    assert len(seen) == count
    assert (np.rot90(pattern).tobytes() in seen) == ("turns" in names)


def test_a_window_swap_keeps_each_windows_bands_in_order():
    bands = np.broadcast_to(np.arange(8).reshape(8, 1, 1), (8, 32, 32))
    images, _ = drawn(
        packed([Example(chip_of(bands), np.ones((32, 32), np.uint8))]),
        count=4,
        augment=["window-swap"],
    )
    assert set(map(tuple, images[..., 0, 0].tolist())) == {
        (0, 1, 2, 3, 4, 5, 6, 7),
        (4, 5, 6, 7, 0, 1, 2, 3),
    }


def test_a_plain_crop_is_whole_pixels_from_the_labelled_part():
    truth = np.full((96, 96), UNKNOWN, np.uint8)
    truth[50:, 10:60] = 1
    places = np.broadcast_to(np.arange(96 * 96).reshape(96, 96), (8, 96, 96))
    images, moved = drawn(packed([Example(chip_of(places), truth)]), count=8, crop=32, augment=[])
    inside = images[:, 0][moved == 1]
    torch.testing.assert_close(inside, inside.round(), atol=0.05, rtol=0)
    assert truth.ravel()[inside.round().long()].tolist() == [1] * len(inside)
    assert (moved == 1).sum(dim=(1, 2)).min() >= 28**2


@pytest.mark.parametrize("crop", [None, 32])
def test_truth_moves_with_the_image(crop):
    blocks = np.random.default_rng(0).integers(3, size=(6, 6)).repeat(16, 0).repeat(16, 1)
    names = [name for name in EVERY if name != "brightness"]
    images, truth = drawn(showing(blocks), count=8, crop=crop, augment=names)
    assert (images[:, 0].round() == truth)[truth != UNKNOWN].float().mean() > 0.95
    assert (truth != UNKNOWN).float().mean() > 0.7


def test_pixels_from_outside_the_chip_are_unknown():
    shift = torch.tensor([[[1.0, 0, 1], [0, 1, 0]]])
    _, truth = warp(torch.ones(1, 8, 4, 4), torch.zeros(1, 4, 4), shift, 4)
    assert truth.tolist() == [[[0, 0, UNKNOWN, UNKNOWN]] * 4]


def test_batches_depend_only_on_the_seed():
    region = packed(Example(chip_of(noise(seed=n)), np.ones((32, 32), np.uint8)) for n in range(9))
    first, again, other = (
        drawn(region, count=5, seed=seed, augment=EVERY)[0] for seed in (1, 1, 2)
    )
    assert (first.equal(again), first.equal(other)) == (True, False)


@pytest.mark.parametrize("crop", [None, 32])
def test_augmenting_and_the_loss_never_wait_for_the_device(crop):
    """Torch's `meta` device holds no values, so it fails wherever a GPU would be waited for."""
    meta = torch.device("meta")
    names = EVERY if crop else ["flips", "turns"]
    images, truth = drawn(
        showing(np.ones((64, 64))),
        (),
        Preprocessing(upsample=2),
        device=meta,
        crop=crop,
        augment=names,
    )
    costs = Costs.of(TrainingSettings(), meta)
    assert total_loss(Output(images[:, :3], truth), list(LOSSES), costs).is_meta
    with pytest.raises(RuntimeError):
        truth[truth != UNKNOWN].sum().item()


@pytest.mark.parametrize(
    ("chips", "side", "gigabytes", "size"),
    [(400, 256, 0, 4), (400, 256, 80, 16), (40, 256, 80, 4), (400, 512, 8, 4), (130, 256, 8, 8)],
)
def test_a_gpu_gets_the_batch_that_its_memory_and_the_labels_allow(chips, side, gigabytes, size):
    assert (
        fitted_settings(TrainingSettings(), [None] * chips, side, gigabytes * 10**9).batch_size
        == size
    )
    given = TrainingSettings(batch_size=6)
    assert fitted_settings(given, [None] * chips, side, gigabytes * 10**9).batch_size == 6
    assert fitted_settings(given, [Patch(0, 0, 128)] * chips, side, 0).crop == 128


def test_a_larger_batch_gets_a_larger_rate():
    def rate(size):
        batches = Batches(
            showing(np.ones((32, 32))), (), AS_IT_IS, TrainingSettings(batch_size=size)
        )
        return Schedule.plan(batches, from_trained=True).peak_rate

    assert [rate(size) for size in (4, 8, 32)] == pytest.approx([3e-4, 3e-4, 6e-4])
