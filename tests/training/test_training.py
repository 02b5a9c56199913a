from dataclasses import replace

import numpy as np
import pytest
import torch

from alearn.errors import TrainingError
from alearn.evaluation.metrics import Estimate
from alearn.imagery.chip import UNKNOWN, Example
from alearn.model import checkpoint
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.settings import TrainingSettings
from alearn.training.batches import Batches
from alearn.training.crops import crop
from alearn.training.loop import Trainer
from alearn.training.scales import choose_scale
from alearn.training.schedule import Schedule
from alearn.training.timing import Timing
from alearn.training.validation import ValMetrics
from tests.helpers import chip_of, noise

CPU = torch.device("cpu")


def examples(count, truth):
    return [
        Example(chip_of(noise(seed=n)), np.full((32, 32), truth, np.uint8)) for n in range(count)
    ]


def batches(old=(), /, **settings):
    return Batches(examples(5, 1), old, Preprocessing(), TrainingSettings(**settings))


def metrics(value, error=0.0, blocks=9):
    return ValMetrics(
        {"quality": Estimate(value, np.full(blocks, error / blocks**0.5), blocks, blocks - 1)}, None
    )


def test_replay_takes_its_share_of_every_batch():
    mixed = batches(examples(3, 0), batch_size=8, replay=0.25)
    drawn = [truth[:, 0, 0].tolist() for _, truth in mixed.draw(3, np.random.default_rng(0))]
    assert drawn == [[1, 1, 1, 1, 1, 1, 0, 0]] * 3


def test_the_rate_rises_holds_and_falls():
    schedule = Schedule(epochs=10, batches=10, peak_rate=1.0, frozen_statistics=False)
    assert [schedule.rate(n) for n in (0, 9, 50, 75)] == pytest.approx([0.1, 1, 1, 0.5])


def test_the_best_epoch_is_kept_and_a_stalled_run_stops(untrained, tmp_path):
    qualities, seen = iter([0.1, 0.5, *[0.2] * 8]), []

    def validator(engine):
        seen.append(replace(untrained, weights=weights_of(engine.model.network)).digest)
        return metrics(next(qualities))

    trainer = Trainer(untrained, batches(), Schedule(10, 1, 1e-3, False), CPU)
    trained = trainer.run(validator, 0, tmp_path / "progress.pt")
    assert (trained.best_epoch, len(trained.history)) == (2, 7)
    assert trained.checkpoint.digest == seen[1]


def test_all_weights_learn_and_a_trained_models_statistics_do_not(untrained, tmp_path):
    weights = {name: (tensor + 0.01).to(tensor.dtype) for name, tensor in untrained.weights.items()}
    start = replace(untrained, weights=weights)
    assert start.is_trained
    assert not untrained.is_trained
    schedule = Schedule.plan(batches(epochs=1), start.is_trained)
    after = Trainer(start, batches(), schedule, CPU).run(None, 0, tmp_path / "p.pt").checkpoint
    moved = {name for name, old in start.weights.items() if not old.equal(after.weights[name])}
    assert moved == {name for name, _ in start.network().named_parameters()}


@pytest.mark.parametrize("size", [3, 7])
def test_efficientnets_train_and_load(size, tmp_path):
    architecture = Architecture(f"efficientnet-b{size}")
    start = Checkpoint(architecture, weights_of(architecture.build()))
    trainer = Trainer(start, batches(batch_size=2), Schedule(1, 1, 1e-3, False), CPU)
    torch.save(trainer.run(None, 0, tmp_path / "p.pt").checkpoint.weights, tmp_path / "bare.pt")
    loaded = checkpoint.load(tmp_path / "bare.pt")
    assert (loaded.architecture, loaded.is_trained) == (architecture, True)


def test_the_smallest_scale_within_noise_is_taken():
    noisy = {0.25: metrics(0.3, 0.05), 0.5: metrics(0.59, 0.05), 1.0: metrics(0.6)}
    scale, reason = choose_scale(noisy)
    assert (scale, "within noise of the best (0.600, at 1)" in reason) == (0.5, True)
    assert choose_scale({0.5: metrics(0.59), 1.0: metrics(0.6)})[0] == 1


def test_both_regions_have_equal_weight():
    assert ValMetrics(metrics(0.8).region, metrics(0.2).region).quality.value == 0.5


@pytest.mark.parametrize(
    ("new", "worse"), [(metrics(0.4), True), (metrics(0.4, 0.2), False), (metrics(0.495), False)]
)
def test_only_a_clear_drop_is_worse(new, worse):
    assert new.clearly_worse_than(metrics(0.5)) == worse


@pytest.mark.parametrize(("quality", "worse"), [(0.45, False), (0.3, True)])
def test_on_too_few_blocks_only_a_large_drop_is_worse(quality, worse):
    assert metrics(quality, blocks=4).clearly_worse_than(metrics(0.5, blocks=4)) == worse


@pytest.mark.parametrize(("region", "retained"), [(1, 2), (2, 1)])
def test_replayed_chips_keep_their_own_scale(region, retained):
    stripes = np.tile(np.arange(32) // 4 % 2, (32, 1)).astype(np.uint8)
    old = [Example(chip_of(np.broadcast_to(stripes, (8, 32, 32))), stripes, upsample=retained)]
    mixed = Batches(
        examples(1, 1), old, Preprocessing(upsample=region), TrainingSettings(augment=[])
    )
    ((images, truth),) = mixed.draw(1, np.random.default_rng(0))
    assert images.shape == (4, 8, 32 * region, 32 * region)
    edges = truth[-1, 5, :30].diff().nonzero().flatten()
    assert set(edges.diff().tolist()) == {4 * retained}


@pytest.mark.parametrize("seed", range(8))
def test_a_plain_crop_is_whole_pixels_and_a_turned_one_keeps_its_truth(seed):
    rng = np.random.default_rng(seed)
    places = torch.arange(64.0 * 64).view(1, 64, 64)
    image, truth = crop(places, torch.ones(64, 64).long(), 32, [], rng)
    inside = image[0][truth == 1]
    assert len(inside) >= 28**2
    torch.testing.assert_close(inside, inside.round(), atol=0.01, rtol=0)
    blocks = torch.from_numpy(rng.integers(3, size=(4, 4)).repeat(16, 0).repeat(16, 1))
    image, truth = crop(blocks[None].float(), blocks, 32, ["angle", "scale"], rng)
    assert (image[0].round() == truth)[truth != UNKNOWN].float().mean() > 0.93


def test_four_times_the_labels_train_for_twice_as_long():
    def steps(count, **settings):
        chips = [Example(chip_of(np.ones((8, 250, 250))), np.zeros((250, 250), np.uint8))] * count
        plan = Batches(chips, (), Preprocessing(), TrainingSettings(batch_size=8, **settings))
        return Schedule.plan(plan, from_trained=False).steps

    assert steps(16, crop=96) == 120 * 14  # a million pixels are 14 batches of crops
    assert steps(64, crop=96) == pytest.approx(2 * steps(16, crop=96), rel=0.03)
    assert (steps(16, crop=96, epochs=3), steps(400)) == (3 * 14, 32 * 50)


@pytest.mark.parametrize(
    ("seconds", "val_chips", "epochs", "batches"),
    [(1010, 0, 10, 1000), (1010, 30, 3, 3033), (1, 30, 1, 2)],
)
def test_validation_takes_at_most_a_tenth_of_the_minutes(seconds, val_chips, epochs, batches):
    fitted = Timing(step=0.1, chip=1).fit_schedule(Schedule(9, 9, 1, False), seconds, val_chips, 10)
    assert (fitted.epochs, fitted.batches) == (epochs, batches)


def test_a_run_resumes_on_the_schedule_that_it_began_with(untrained, tmp_path):
    def run(name, schedule, validator=None):
        return Trainer(untrained, batches(), schedule, CPU).run(validator, 0, tmp_path / name)

    def interrupted(_engine, qualities=iter([0.0])):  # noqa: B008
        return metrics(next(qualities))

    timed, timed_again = Schedule(3, 2, 1e-3, False), Schedule(4, 1, 1e-3, False)
    with pytest.raises(StopIteration):
        run("killed.pt", timed, interrupted)
    assert run("killed.pt", timed_again).checkpoint.digest == run("p.pt", timed).checkpoint.digest


def test_a_loss_that_is_not_finite_leaves_the_last_good_weights(untrained, tmp_path):
    plan, good = batches(), []

    def spoiling(engine):
        good.append(replace(untrained, weights=weights_of(engine.model.network)).digest)
        for example in plan.region:
            example.chip.bands[:] = np.nan
        return metrics(0.5)

    with pytest.raises(TrainingError, match=r"epoch 2.*weights of epoch 1 are in .*last-good"):
        Trainer(untrained, plan, Schedule(3, 1, 1e-3, False), CPU).run(spoiling, 0, tmp_path / "p")
    assert [checkpoint.load(tmp_path / "last-good.ckpt").digest] == good
