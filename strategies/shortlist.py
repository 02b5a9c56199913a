"""Decides which chips need an exact score, when the rest have only rough ones."""

from dataclasses import replace

import numpy as np

from strategies.pool import Ids, Pool, shuffled
from strategies.selection import Plan, merit, ranking, select
from strategies.table import STRATEGIES

SPARE = 0.25
SAMPLE = 32
SURE = 99.5
"""A chip is ruled out if it falls short even with an error at this percentile in its favour."""


def first_shortlist(rough: Pool, plan: Plan) -> Ids:
    """The best by rough scores, with some to spare, and a random sample to judge errors by."""
    best = select(rough, replace(plan, n=round(plan.depth * (1 + SPARE)), diverse=False))
    sample = rough.ids[shuffled(rough.ids, plan.seed + 1)[:SAMPLE]]
    return np.union1d(np.array([choice.id for choice in best], np.int64), sample)


def in_doubt(rough: Pool, exact: Pool, plan: Plan) -> Ids:
    """The chips without an exact score that might still displace one of the best."""
    ids, in_rough, in_exact = np.intersect1d(rough.ids, exact.ids, return_indices=True)
    rest = rough.without(ids)
    best = select(exact, replace(plan, n=plan.depth, diverse=False))
    doubtful = np.zeros(len(rest), bool)
    for name in plan.names:
        strategy = STRATEGIES[name]
        rows = ranking(rest, strategy, plan.seed)
        picked = exact.among(np.array([c.id for c in best if c.strategy == name], np.int64))
        errors = merit(exact, strategy)[in_exact] - merit(rough, strategy)[in_rough]
        if len(best) < plan.depth or not len(picked) or np.isnan(errors).all():
            doubtful[rows[: plan.depth]] = True
            continue
        if strategy.clear_first and not picked.hazy.any():
            rows = rows[~rest.hazy[rows]]
        at_best = merit(rest, strategy)[rows] + np.nanpercentile(errors, SURE)
        doubtful[rows[at_best > merit(picked, strategy).min()]] = True
    return rest.ids[doubtful]
