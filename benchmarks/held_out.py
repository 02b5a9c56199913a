"""What val and test chips buy, by their number, on France.

python benchmarks/held_out.py DIR

One round is trained from the weak base of hours.py, and each of its epochs and merges is counted on
100 val chips. Smaller sets are drawn from those, and their decisions are judged on the chips that
were not drawn. The intervals are those of the round's gain on draws from the test split.
"""

import pickle
import sys
from dataclasses import dataclass, field
from itertools import permutations
from pathlib import Path

import numpy as np
import sustainbench
import torch
from harness import against
from hours import SHORT, weak_base
from sustainbench import MIN_PIXELS, PIXEL, SIZE

from alearn.evaluation.counts import count
from alearn.evaluation.metrics import estimate
from alearn.evaluation.protocol import Protocol
from alearn.imagery.chip import Example
from alearn.imagery.splits import TEST_CHIPS, VAL_CHIPS
from alearn.labels.tracing import trace
from alearn.model import checkpoint
from alearn.model.torch_engine import TorchEngine
from alearn.selection.effort import Rates, clicks_to_label
from alearn.settings import TrainingSettings
from alearn.training.batches import Batches
from alearn.training.loop import Trainer
from alearn.training.scales import SCALES, Merger, choose_scale
from alearn.training.schedule import Schedule
from alearn.training.validation import ValMetrics

PROTOCOL = Protocol(MIN_PIXELS * PIXEL**2)
CPU = torch.device("cpu")
DRAWS = 500
RELEASED_VAL = 24
RELEASED_TEST = 36
SIDES = (SIZE, 158, 112)


@dataclass
class Recorder:
    """A judge that keeps each model's counts on each chip."""

    val: list[Example]
    models: list = field(default_factory=list)

    def __call__(self, engine):
        pairs = PROTOCOL.predictions(engine, self.val)
        self.models.append([PROTOCOL.count(*pair) for pair in pairs])
        return ValMetrics(estimate(self.models[-1]), None)


def examples(split, number=None):
    table = sustainbench.index()
    chips = table[table["split"] == split].sample(frac=1, random_state=1)[:number]
    return [Example(*pair) for pair in sustainbench.with_truth(chips)]


def one_round(folder):
    """Counts by model and chip, of epochs and merges on val, and of before and after on test."""
    if not (path := folder / "held-out.pickle").exists():
        base = checkpoint.load(weak_base(folder))
        settings = TrainingSettings(**SHORT, epochs=8)
        batches = Batches(examples("train", 16), (), base.preprocessing, settings)
        trainer = Trainer(base, batches, Schedule.plan(batches, from_trained=True), CPU)
        epochs = Recorder(examples("val", 100))
        tuned = trainer.run(epochs, 0, folder / "progress.pt").checkpoint
        merges = Recorder(epochs.val)
        merged = Merger(base, [tuned], "magmax", CPU).best(merges, None).checkpoint
        test = on_test(base, merged)
        path.write_bytes(pickle.dumps((np.array(epochs.models), np.array(merges.models), test)))
    return pickle.loads(path.read_bytes())


def on_test(*models):
    """By the side of the square that is labelled: each chip's minutes, and each model's counts."""
    test = examples("test")
    engines = (TorchEngine.of(model, CPU) for model in models)
    maps = [[classes for _, classes in PROTOCOL.predictions(engine, test)] for engine in engines]
    found = {}
    for side in SIDES:
        truths = [example.truth[:side, :side] for example in test]
        clicks = [clicks_to_label(trace(truth, MIN_PIXELS / 4)) for truth in truths]
        counts = [
            [count(t, c[:side, :side], MIN_PIXELS) for t, c in zip(truths, classes, strict=True)]
            for classes in maps
        ]
        found[side] = Rates().minutes(clicks), np.array(counts)
    return found


def verdicts(models, chips):
    return [ValMetrics(estimate(counts[chips]), None) for counts in models]


def qualities(models, chips):
    return np.array([verdict.quality.value for verdict in verdicts(models, chips)])


def report_val(epochs, merges, rng):
    """A loss is from the best that any choice had. Rejection is tried on every pair of merges."""
    print("Val chips: quality lost by the epoch; by the scale; rejected if 0.02 worse; if no worse")
    for size in (4, 6, 8, 12, 16, 24):
        by_epoch = []
        by_scale = []
        rejected = {True: [], False: []}
        for _ in range(DRAWS):
            drawn, others = np.split(rng.permutation(epochs.shape[1]), [size])
            true = qualities(epochs, others)
            by_epoch.append(true.max() - true[qualities(epochs, drawn).argmax()])
            true = qualities(merges, others)
            seen = verdicts(merges, drawn)
            scale, _ = choose_scale(dict(zip(SCALES, seen[1:], strict=True)))
            by_scale.append(true.max() - true[1 + SCALES.index(scale)])
            for new, old in permutations(range(len(merges)), 2):
                if not 0 < (loss := true[old] - true[new]) < 0.02:
                    rejected[bool(loss > 0)].append(seen[new].clearly_worse_than(seen[old]))
        losses = f"{np.mean(by_epoch):.4f}  {np.mean(by_scale):.4f}"
        print(f"{size:4}  {losses}  {np.mean(rejected[True]):.0%}  {np.mean(rejected[False]):.1%}")


def half_width(counts, size, rng):
    """The median, of the 95% interval on the gain in object F1."""
    widths = []
    for _ in range(DRAWS):
        drawn = rng.choice(counts.shape[1], size, replace=False)
        before, after = (estimate(model[drawn])["object_f1"] for model in counts)
        widths.append(np.ptp((after - before).interval) / 2)
    return np.median(widths)


def report_test(test, rng):
    print("Test chips, of a side: hours; half the interval on the gain")
    for side, (minutes, counts) in test.items():
        for size in (12, 18, 24, 36, 60, 90):
            hours = size * minutes.mean() / 60
            print(f"{size:4} {side:4} px  {hours:5.1f}  {half_width(counts, size, rng):.3f}")
    _, counts = test[SIZE]
    released = half_width(counts, RELEASED_TEST, np.random.default_rng(0))
    default = half_width(counts, TEST_CHIPS, np.random.default_rng(0))
    against("times the width of a73fc42's", default / released, 1, most=True)
    share = (VAL_CHIPS + TEST_CHIPS) / (RELEASED_VAL + RELEASED_TEST)
    against("times its hours", share, 0.5, most=True)


def main(folder):
    folder.mkdir(parents=True, exist_ok=True)
    epochs, merges, test = one_round(folder)
    rng = np.random.default_rng(0)
    print("Quality of the epochs:", qualities(epochs, slice(None)).round(3))
    print("Of the base and the merges:", qualities(merges, slice(None)).round(3))
    report_val(epochs, merges, rng)
    report_test(test, rng)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
