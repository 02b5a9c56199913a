from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from alearn.errors import TrainingError
from alearn.evaluation.metrics import Estimate
from alearn.imagery.chip import Example
from alearn.model import checkpoint
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.settings import TrainingSettings
from alearn.training.batches import Batches
from alearn.training.loop import Trainer
from alearn.training.scales import choose_scale
from alearn.training.schedule import Schedule
from alearn.training.timing import Timing
from alearn.training.validation import ValMetrics
from tests.helpers import chip_of, noise, packed

CPU = torch.device("cpu")


def examples(count, truth):
    mask = np.full((32, 32), truth, np.uint8)
    return packed(Example(chip_of(noise(seed=n)), mask) for n in range(count))


def batches(old=(), /, **settings):
    return Batches(examples(5, 1), old, Preprocessing(), TrainingSettings(**settings))


def metrics(value, error=0.0, blocks=9):
    return ValMetrics(
        {"quality": Estimate(value, np.full(blocks, error / blocks**0.5), blocks, blocks - 1)}, None
    )


def test_the_rate_rises_holds_and_falls():
    schedule = Schedule(epochs=10, batches=10, peak_rate=1.0, frozen_statistics=False)
    assert [schedule.rate(n / 100) for n in (0, 9, 50, 75)] == pytest.approx([0.1, 1, 1, 0.5])


def test_the_last_epoch_within_noise_of_the_best_is_kept(untrained, tmp_path):
    qualities, seen = iter([0.5, 0.49, 0.475, 0.2]), []

    def validator(engine):
        seen.append(replace(untrained, weights=weights_of(engine.model.network)).digest)
        return metrics(next(qualities))

    trainer = Trainer(untrained, batches(), Schedule(4, 1, 1e-3, False), CPU)
    trained = trainer.run(validator, 0, tmp_path / "progress.pt")
    assert (trained.best_epoch, len(trained.history)) == (2, 4)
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


def test_four_times_the_labels_train_for_twice_as_long():
    def steps(count, **settings):
        chips = (
            packed([Example(chip_of(np.ones((8, 250, 250))), np.zeros((250, 250), np.uint8))])
            * count
        )
        plan = Batches(chips, (), Preprocessing(), TrainingSettings(batch_size=8, **settings))
        return Schedule.plan(plan, from_trained=False).steps

    assert steps(16, crop=96) == 120 * 14  # a million pixels are 14 batches of crops
    assert steps(64, crop=96) == pytest.approx(2 * steps(16, crop=96), rel=0.03)
    assert steps(16, crop=96, epochs=3) == 3 * 14
    assert [steps(count) for count in (96, 400, 6400)] == [32 * 12, 16 * 50, 8 * 800]


@pytest.mark.parametrize(
    ("seconds", "val_chips", "epochs", "batches"),
    [(1000, 0, 10, 1000), (1000, 30, 3, 3033), (1, 30, 1, 1)],
)
def test_validation_takes_at_most_a_tenth_of_the_minutes(seconds, val_chips, epochs, batches):
    fitted = Timing(step=0.1, chip=1).fit_schedule(Schedule(9, 9, 1, False), seconds, val_chips)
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
        plan.region[:] = packed(
            [Example(chip_of(np.full((8, 32, 32), np.nan)), np.ones((32, 32), np.uint8))]
        )
        return metrics(0.5)

    with pytest.raises(TrainingError, match=r"epoch 2.*weights of epoch 1 are in .*last-good"):
        Trainer(untrained, plan, Schedule(3, 1, 1e-3, False), CPU).run(spoiling, 0, tmp_path / "p")
    assert [checkpoint.load(tmp_path / "last-good.ckpt").digest] == good


def test_a_timed_run_ends_by_the_clock_at_a_rate_near_zero(untrained, tmp_path, monkeypatch):
    """Steps were expected to take 0.1 s, and take 1 s. A pause takes 3 s."""
    now, rates = [0.0], []

    def step(self, *_):
        now[0] += 1
        rates.append(self._optimizer.param_groups[0]["lr"])
        return torch.zeros(())

    def validator(_engine):
        now[0] += 3
        return metrics(0.5)

    monkeypatch.setattr(Trainer, "step", step)
    monkeypatch.setattr("alearn.training.loop.time", SimpleNamespace(monotonic=lambda: now[0]))
    schedule = Schedule(4, 250, 1.0, False, seconds=100)
    Trainer(untrained, batches(), schedule, CPU).run(validator, 0, tmp_path / "p.pt")
    assert (now[0], len(rates), max(rates), rates[-1] < 0.03) == (100, 88, 1, True)
