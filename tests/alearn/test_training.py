from dataclasses import replace

import numpy as np
import pytest
import torch

from alearn.chips.chip import Example
from alearn.evaluation.metrics import Estimate
from alearn.model import checkpoint
from alearn.model.checkpoint import Checkpoint, weights_of
from alearn.model.network import Architecture
from alearn.model.preprocessing import Preprocessing
from alearn.settings import TrainingSettings
from alearn.training.batches import Batches
from alearn.training.judge import Verdict
from alearn.training.loop import Trainer
from alearn.training.scales import choose_scale
from alearn.training.schedule import Schedule
from tests.helpers import chip_of, noise

CPU = torch.device("cpu")


def examples(count, truth):
    return [
        Example(chip_of(noise(seed=n)), np.full((32, 32), truth, np.uint8)) for n in range(count)
    ]


def batches(old=(), /, **settings):
    return Batches(examples(5, 1), old, Preprocessing(), TrainingSettings(**settings))


def verdict(value, error=0.0, blocks=9):
    return Verdict(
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

    def judge(engine):
        seen.append(replace(untrained, weights=weights_of(engine.model.network)).digest)
        return verdict(next(qualities))

    trainer = Trainer(untrained, batches(), Schedule(10, 1, 1e-3, False), CPU)
    trained = trainer.run(judge, 0, tmp_path / "progress.pt")
    assert (trained.best_epoch, len(trained.history)) == (2, 7)
    assert trained.checkpoint.digest == seen[1]


def test_all_weights_learn_and_a_trained_models_statistics_do_not(base, untrained, tmp_path):
    start = checkpoint.load(base)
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


def test_rule_5_the_smallest_scale_within_noise_is_taken():
    noisy = {0.25: verdict(0.3, 0.05), 0.5: verdict(0.59, 0.05), 1.0: verdict(0.6)}
    scale, reason = choose_scale(noisy)
    assert (scale, "within noise of the best (0.600, at 1)" in reason) == (0.5, True)
    assert choose_scale({0.5: verdict(0.59), 1.0: verdict(0.6)})[0] == 1


def test_the_old_region_has_an_equal_say():
    assert Verdict(verdict(0.8).region, verdict(0.2).region).quality.value == 0.5


@pytest.mark.parametrize(
    ("new", "worse"), [(verdict(0.4), True), (verdict(0.4, 0.2), False), (verdict(0.495), False)]
)
def test_only_a_clear_loss_is_worse(new, worse):
    assert new.clearly_worse_than(verdict(0.5)) == worse


@pytest.mark.parametrize(("quality", "worse"), [(0.45, False), (0.3, True)])
def test_on_too_few_blocks_only_a_collapse_is_worse(quality, worse):
    assert verdict(quality, blocks=4).clearly_worse_than(verdict(0.5, blocks=4)) == worse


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
