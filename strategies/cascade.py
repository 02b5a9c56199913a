"""Scores only the chips that a regression on their textures expects to be picked (`--fast`)."""

from typing import NamedTuple

import numpy as np

from strategies.pool import Column, Ids, Pool, random_keys
from strategies.search import Search, highest, priority
from strategies.table import STRATEGIES

SAMPLE = 128
"""The number of random chips that start the search. The final check scores as many again."""

GIVE_UP_SHARE = 0.6
"""Once this share of the chips is scored, the regression has little time left to save."""

MAX_MISSED_SHARE = 0.04
NEGLIGIBLE_PROBABILITY = 0.01
MAX_Z_SCORE = 20
ROWS_AT_ONCE = 8192


class Outcome(NamedTuple):
    """The end of a search. `missed` is the expected share of the best chips that it left out."""

    missed: float
    failed_checks: int
    gave_up: bool = False


class Estimate(NamedTuple):
    """Each chip's predicted lead over a strategy's cutoff, and its probability of passing it.

    They are NaN and 0 for a chip that is already scored, or that cannot pass.
    """

    z_score: Column
    probability: Column
    relative_error: Column


def run(search: Search) -> Outcome:
    """Score chips until few of the best are missed. Their `features` must hold their textures."""
    ids = search.known.ids
    eligible = search.possible | ~search.unscored
    draw = np.where(eligible, (random_keys(ids, search.plan.seed + 1) + 1.0) / 2**32, np.nan)
    search.score(ids[highest(-draw, SAMPLE)])
    failures = 0
    while True:
        estimates = [_estimate(search, name) for name in search.plan.names]
        probability = 1 - np.prod([1 - each.probability for each in estimates], axis=0)
        missed = float(probability.sum()) / search.plan.depth
        if missed <= MAX_MISSED_SHARE / 2**failures:
            # The random check favours the chips whose estimates are the least certain.
            weight = np.max([each.relative_error for each in estimates], axis=0) ** 2
            check = highest(-draw / weight, SAMPLE * 2 ** (failures + 1))
            if _passes_check(search, check[search.possible[check]], probability):
                return Outcome(missed, failures)
            failures += 1
        elif len(search.scored) > GIVE_UP_SHARE * eligible.sum():
            search.finish()
            return Outcome(0, failures, gave_up=True)
        else:
            misses = np.array([each.probability.sum() for each in estimates])
            counts = np.ceil(search.batch_size * misses / misses.sum()).astype(int)
            rows = [highest(each.z_score, n) for each, n in zip(estimates, counts, strict=True)]
            search.score(ids[np.concatenate(rows)])


def _passes_check(search: Search, rows: Ids, probability: Column) -> bool:
    """Score some skipped chips, and return whether all the unlikely ones miss the cutoffs."""
    cutoffs = search.cutoffs
    ids = search.known.ids[rows]
    search.score(ids)
    unlikely = search.scored.among(ids[probability[rows] < NEGLIGIBLE_PROBABILITY])
    return not any(
        (priority(unlikely, STRATEGIES[name], search.plan.seed) >= cutoff).any()
        for name, cutoff in cutoffs.items()
    )


def _estimate(search: Search, name: str) -> Estimate:
    """Calibrate the probabilities on the scored chips, so that any spread of errors will do."""
    from sklearn.linear_model import LogisticRegression

    strategy = STRATEGIES[name]
    known = search.known
    seed = search.plan.seed
    bounds = search.upper_bounds(name)
    can_pass = ~np.isnan(bounds)
    truth = _aligned(search, priority(search.scored, strategy, seed))
    is_scored = ~np.isnan(truth)
    if not (strategy.measure and can_pass.any() and is_scored.sum() >= SAMPLE / 8):
        return Estimate(bounds, can_pass * 1.0, np.ones(len(known)))
    target = search.scored.column((strategy.compares or strategy.measure).__name__)
    value, error = _predict_with_error(known, _aligned(search, target))
    if strategy.compares:
        value = abs(known.column("agriculture") - value.clip(0, 1))
    expected = priority(known.with_column(strategy.measure.__name__, value), strategy, seed)
    cutoff = max(search.cutoffs[name], truth[is_scored].min())
    z_score = (expected - cutoff) / error
    passes = truth[is_scored] >= cutoff
    probability = np.ones(len(known))
    if not passes.all():
        z = np.nan_to_num(z_score).clip(-MAX_Z_SCORE, MAX_Z_SCORE)[:, None]
        probability = LogisticRegression().fit(z[is_scored], passes).predict_proba(z)[:, 1]
    z_score = np.where(can_pass, z_score, np.nan)
    return Estimate(z_score, probability * can_pass, error / np.median(error))


def _predict_with_error(known: Pool, measure: Column) -> tuple[Column, Column]:
    """The error is large for a chip unlike all scored ones, or like badly predicted ones."""
    value, spread = _regress(known, measure)
    residual = abs(measure - value) / spread
    likely_residual, _ = _regress(known, residual)
    return value, spread * np.maximum(likely_residual, np.nanmean(residual) / 2 + 1e-9)


def _regress(known: Pool, target: Column) -> tuple[Column, Column]:
    """Return leave-one-out ridge predictions, and the factors by which leverage widens errors."""
    from sklearn.linear_model import RidgeCV
    from sklearn.preprocessing import StandardScaler

    is_scored = ~np.isnan(target)
    scaler = StandardScaler()
    inputs = scaler.fit_transform(_inputs(known, is_scored))
    ridge = RidgeCV(np.logspace(-1, 5, 13)).fit(inputs, target[is_scored])
    inverse = np.linalg.inv(inputs.T @ inputs + ridge.alpha_ * np.eye(inputs.shape[1]))
    value = np.empty(len(known))
    leverage = np.empty(len(known))
    for start in range(0, len(known), ROWS_AT_ONCE):
        rows = slice(start, start + ROWS_AT_ONCE)
        scaled = scaler.transform(_inputs(known, rows))
        value[rows] = ridge.predict(scaled)
        leverage[rows] = np.einsum("ij,ij->i", scaled @ inverse, scaled) + 1 / len(inputs)
    variance = 1 + leverage
    variance[is_scored] = 1 / (1 - leverage[is_scored].clip(max=0.99))
    left_out = target - (target - value) * variance
    return np.where(is_scored, left_out, value), np.sqrt(variance)


def _inputs(known: Pool, rows: slice | np.ndarray) -> Column:
    shares = (np.nan_to_num(known.column(name)[rows]) for name in ("agriculture", "haze"))
    return np.column_stack([known.column("features")[rows], *shares]).astype(float)


def _aligned(search: Search, values: Column) -> Column:
    """Return the scored chips' values in the known chips' rows, with NaN in the others."""
    _, rows, scored_rows = np.intersect1d(search.known.ids, search.scored.ids, return_indices=True)
    aligned = np.full(len(search.known), np.nan)
    aligned[rows] = values[scored_rows]
    return aligned
