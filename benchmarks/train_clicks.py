"""Trains the click model that comes with alearn, on France's training chips.

python benchmarks/train_clicks.py MODEL

MODEL gives the probabilities, and should have seen few of these chips: `france.py` on 32 will do.
"""

import sys
from pathlib import Path

import numpy as np
import shapely
import sustainbench
import torch
from scipy import ndimage
from torch.nn.functional import binary_cross_entropy_with_logits

from alearn.annotation.click_model import WEIGHTS, ClickNetwork
from alearn.annotation.proposing import Canvas, Seed
from alearn.imagery.chip import INTERIOR
from alearn.labels.objects import regions
from alearn.labels.tracing import grow

CHIPS = 160
STEPS = 1800
BATCH = 16
SIDE = 96
rng = np.random.default_rng(0)


def load(model):
    table = sustainbench.index()
    chips = table[table["split"] == "train"].sample(CHIPS, random_state=0)
    for chip, probabilities, truth in sustainbench.predicted(chips, model):
        numbered = grow(truth, regions(truth == INTERIOR, sustainbench.MIN_PIXELS))[::2, ::2]
        canvas = Canvas.of(chip, probabilities)
        for number, bounds in enumerate(ndimage.find_objects(numbered), start=1):
            if bounds:
                yield canvas, numbered, number, bounds


def window_on(bounds):
    """The rows and columns of a crop. Some are enlarged, since fields elsewhere are larger."""
    zoom = rng.choice([1, 1, rng.uniform(0.7, 1.3), rng.uniform(1.5, 4)])
    reach = SIDE / zoom
    axes = []
    for along in bounds:
        start = (along.start + along.stop - reach) / 2 + rng.uniform(-0.3, 0.3) * reach
        start = np.clip(start, 0, sustainbench.SIZE - reach)
        axes.append((start + np.arange(SIDE) / zoom).astype(int))
    return axes


def prompts_for(field):
    """A box or a click near the middle, and perhaps corrections anywhere around."""
    (rows, cols), *_ = ndimage.find_objects(field.astype(int))
    depth = ndimage.distance_transform_edt(np.pad(field, 1))[1:-1, 1:-1]
    y, x = rng.choice(np.argwhere(depth >= 0.7 * depth.max())) + 0.5
    seeds = [Seed(x, y)]
    box = None
    if rng.random() < 0.25:
        seeds = []
        box = shapely.box(*rng.normal([cols.start, rows.start, cols.stop, rows.stop], 0.7))
    for _ in range(rng.choice([0, 0, 1, 2])):
        row, col = (
            np.clip(rng.integers(along.start - 10, along.stop + 10), 0, SIDE - 1)
            for along in (rows, cols)
        )
        seeds.append(Seed(col + 0.5, row + 0.5, field[row, col]))
    return seeds, box


def weakened(probabilities):
    """As from a model in a region that it does not know, which misses some boundaries or all."""
    background, interior, boundary = probabilities
    missed = boundary * rng.choice([0, 0, 0, rng.random(), 1])
    if rng.random() < 0.25:
        return np.broadcast_to(rng.dirichlet([1, 6, 1])[:, None, None], probabilities.shape)
    return np.stack([background, interior + missed, boundary - missed])


def sample(canvas, numbered, number, bounds):
    rows, cols = window_on(bounds)
    parts = canvas.probabilities, canvas.tones[:4], canvas.edges, numbered
    probabilities, tones, edges, numbered = (part.take(rows, -2).take(cols, -1) for part in parts)
    field = numbered == number
    if not field.any():
        return None
    is_drawn = rng.random(numbered.max() + 1) < rng.random()
    is_drawn[[0, number]] = False
    taken = np.roll(is_drawn[numbered], rng.integers(-1, 2, 2), (0, 1))  # as a hand would be off
    layers = Canvas(weakened(probabilities), tones, edges).layers(*prompts_for(field), taken)
    turned = np.rot90(np.concatenate([layers, field[None]]), rng.integers(4), (1, 2))
    return turned[:, :: rng.choice([1, -1])]


def main(model):
    torch.manual_seed(0)
    fields = list(load(model))
    network = ClickNetwork().to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 6e-3, total_steps=STEPS)
    for _ in range(STEPS):
        samples = [sample(*fields[index]) for index in rng.integers(len(fields), size=BATCH)]
        batch = torch.from_numpy(np.stack([found for found in samples if found is not None]))
        logits = network(batch[:, :-1].contiguous(memory_format=torch.channels_last))
        truth = batch[:, -1]
        shared = (logits.sigmoid() * truth).sum((1, 2))
        iou = shared / ((logits.sigmoid() + truth).sum((1, 2)) - shared + 1)
        optimizer.zero_grad()
        (binary_cross_entropy_with_logits(logits, truth) + 1 - iou.mean()).backward()
        optimizer.step()
        schedule.step()
    torch.save(network.half().state_dict(), WEIGHTS)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
