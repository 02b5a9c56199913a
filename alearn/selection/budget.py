"""Fits a round into the annotators' hours."""

import math
from dataclasses import replace

import numpy as np

import strategies
from alearn.errors import RoundError
from alearn.words import duration
from strategies import Pick, Plan, Pool
from strategies.pool import Column

MAX_TRIES = 5
MAX_HELD_OUT_SHARE = 1 / 3  # this share of the hours applies only without --holdout


def fill(pool: Pool, plan: Plan, labelled: Column | None, budget: float) -> tuple[list[Pick], int]:
    """Return the best chips whose `minutes` fit into a budget, and the largest `n` that was tried.

    Diverse picks depend on `n`, so that is refined until it only just fills the budget.
    """
    largest = 0
    for _ in range(MAX_TRIES):
        largest = max(largest, plan.n)
        picks = strategies.select(pool, plan, labelled)
        minutes = minutes_of(pool, picks)
        if sum(minutes) < budget and len(picks) < plan.n:
            break
        enough = math.ceil(len(picks) * budget / sum(minutes) * 1.1) + 1
        if sum(minutes) >= budget and plan.n <= 1.3 * enough:
            break
        plan = replace(plan, n=enough)
    if picks and min(minutes) > budget:
        raise RoundError(
            f"No task fits into {duration(60 * budget)}: the quickest of the best chips takes "
            f"about {duration(60 * min(minutes))}. Give more --hours."
        )
    fitting = []
    for pick, needed in zip(picks, minutes, strict=True):
        if needed <= budget:
            budget -= needed
            fitting.append(pick)
    return fitting, largest


def minutes_of(pool: Pool, picks: list[Pick]) -> list[float]:
    """Return the estimated minutes of each pick."""
    chosen = pool.among(np.array([pick.id for pick in picks], np.int64))
    by_id = dict(zip(chosen.ids.tolist(), chosen.column("minutes").tolist(), strict=True))
    return [by_id[pick.id] for pick in picks]
