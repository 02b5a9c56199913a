"""Fits a round into the annotators' hours."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import strategies
from alearn.errors import RoundError
from alearn.words import duration
from strategies import Choice, Plan, Pool
from strategies.pool import Column

TRIES = 5
HELD_OUT_SHARE = 1 / 3
"""Of a budget, at most, unless held-out chips are asked for by number."""


def fill(
    pool: Pool, plan: Plan, labelled: Column | None, budget: float
) -> tuple[list[Choice], int]:
    """The best chips whose `minutes` fit into a budget, and the largest `n` that was tried.

    The plan's `n` is a first guess. A varied batch depends on its size, so it is chosen anew until
    it is only a little too long.
    """
    largest = 0
    for _ in range(TRIES):
        largest = max(largest, plan.n)
        choices = strategies.select(pool, plan, labelled)
        minutes = minutes_of(pool, choices)
        if sum(minutes) < budget and len(choices) < plan.n:
            break
        enough = math.ceil(len(choices) * budget / sum(minutes) * 1.1) + 1
        if sum(minutes) >= budget and plan.n <= 1.3 * enough:
            break
        plan = replace(plan, n=enough)
    if choices and min(minutes) > budget:
        raise RoundError(
            f"No task fits into {duration(60 * budget)}: the quickest of the best chips takes "
            f"about {duration(60 * min(minutes))}. Give more --hours."
        )
    fitting = []
    for choice, needed in zip(choices, minutes, strict=True):
        if needed <= budget:
            budget -= needed
            fitting.append(choice)
    return fitting, largest


def minutes_of(pool: Pool, choices: Sequence[Choice]) -> list[float]:
    chosen = pool.among(np.array([choice.id for choice in choices], np.int64))
    by_id = dict(zip(chosen.ids.tolist(), chosen.column("minutes").tolist(), strict=True))
    return [by_id[choice.id] for choice in choices]
