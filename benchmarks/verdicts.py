"""How often a round that changed nothing is called a change. The chips are synthetic.

python benchmarks/verdicts.py
"""

from collections import Counter

import numpy as np
from scipy.special import expit

from alearn.evaluation.counts import Counts
from alearn.evaluation.metrics import estimate
from alearn.evaluation.verdicts import HEADLINE_METRICS, Direction, direction
from alearn.results import Change

BLOCK_SPREAD = 0.3
CHIP_SPREAD = 0.2
"""Of a model's skill, in log odds: what a block's chips share, and what is each chip's own."""


def counts_of_a_model(rng, block_of, fields, skill):
    """It finds each field and pixel with a chance that its block and its chip shift."""
    luck = rng.normal(0, BLOCK_SPREAD, block_of.max() + 1)[block_of]
    chance = expit(skill + luck + rng.normal(0, CHIP_SPREAD, len(fields)))
    columns = []
    for true in (200 * fields, 40 * fields, fields):
        found = rng.binomial(true, chance)
        columns += [found, rng.binomial(true, 1 - chance), true - found]
    return [Counts(*row, background=1, unknown=0) for row in np.transpose(columns)]


def verdicts(blocks, trials, gain=0.0, by_block=True):
    """The share of each verdict. Blocks hold 1 to 9 chips, and differ in fields and difficulty."""
    rng = np.random.default_rng(blocks)
    found = Counter()
    for _ in range(trials):
        block_of = np.repeat(np.arange(blocks), rng.integers(1, 10, blocks))
        fields = 1 + rng.poisson(rng.lognormal(2.5, 0.7, blocks)[block_of])
        skill = rng.normal(0.5, 0.6, blocks)[block_of]
        grouping = block_of.tolist() if by_block else None
        before = estimate(counts_of_a_model(rng, block_of, fields, skill), grouping)
        after = estimate(counts_of_a_model(rng, block_of, fields, skill + gain), grouping)
        changes = []
        for metric in HEADLINE_METRICS:
            change = after[metric] - before[metric]
            changes.append(
                Change(1, "test", metric, change.value, None, False, p_value=change.p_value)
            )
        found[direction(changes)] += 1
    return {verdict: count / trials for verdict, count in found.items()}


def called_a_change(shares):
    return sum(shares.get(way, 0) for way in (Direction.BETTER, Direction.WORSE, Direction.MIXED))


if __name__ == "__main__":
    print("blocks | noise called a change | were chips taken as independent | a gain of 0.5 found")
    for blocks in (5, 6, 8, 12, 20, 40):
        false = called_a_change(verdicts(blocks, 10_000))
        naive = called_a_change(verdicts(blocks, 10_000, by_block=False))
        power = verdicts(blocks, 2_000, gain=0.5)[Direction.BETTER]
        print(f"{blocks:6} | {false:.1%} | {naive:.1%} | {power:.0%}")
