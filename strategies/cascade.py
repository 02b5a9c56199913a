"""Scores only the chips that are likely to be picked, by a regression from their textures."""

from typing import NamedTuple

import numpy as np

from strategies.pool import Column, Ids, Pool, lots
from strategies.reach import Search, highest, standing
from strategies.table import STRATEGIES

SAMPLE = 128
"""Chips at random: so many to start from, and as many again to check the end.

The check leans toward the chips whose guesses are the least sure.
"""

TOLERANCE = 0.04
"""The search ends when no more than this share of the best chips is expected to be missed."""

GIVE_UP = 0.6
"""A regression that still doubts when this share is scored has little left to save."""

NO_CHANCE = 0.01
MAX_LEAD = 20
ROWS_AT_ONCE = 8192


class Outcome(NamedTuple):
    """The share of the best chips that is expected to be `missed`, and the checks that failed."""

    missed: float
    surprises: int
    gave_up: bool = False


class Prospects(NamedTuple):
    """What one strategy expects of each known chip.

    That is its `lead` over the cutoff, in errors, and its `chance` of passing it: NaN and 0 unless
    it is a contender. `error` is relative to the usual one.
    """

    lead: Column
    chance: Column
    error: Column


def is_worthwhile(unscored: int, depth: int) -> bool:
    return unscored > 4 * (depth + SAMPLE)


def run(search: Search) -> Outcome:
    """The search's known chips need their textures, as the column `features`."""
    ids = search.known.ids
    eligible = search.possible | ~search.waiting
    draw = np.where(eligible, (lots(ids, search.plan.seed + 1) + 1.0) / 2**32, np.nan)
    search.score(ids[highest(-draw, SAMPLE)])
    surprises = 0
    while True:
        prospects = [_prospects(search, name) for name in search.plan.names]
        chance = 1 - np.prod([1 - strategy.chance for strategy in prospects], axis=0)
        missed = float(chance.sum()) / search.plan.depth
        if missed > TOLERANCE / 2**surprises:
            if len(search.scored) > GIVE_UP * eligible.sum():
                search.finish()
                return Outcome(0, surprises, gave_up=True)
            search.score(ids[_likeliest(prospects, search.batch)])
            continue
        weight = np.max([strategy.error for strategy in prospects], axis=0) ** 2
        check = highest(-draw / weight, SAMPLE * 2 ** (surprises + 1))
        if _passes(search, check[search.possible[check]], chance):
            return Outcome(missed, surprises)
        surprises += 1


def _likeliest(prospects: list[Prospects], batch: int) -> Ids:
    """The rows to score next. The strategies share the batch by what each stands to miss."""
    at_stake = np.array([strategy.chance.sum() for strategy in prospects])
    counts = np.ceil(batch * at_stake / at_stake.sum()).astype(int)
    return np.concatenate([highest(s.lead, n) for s, n in zip(prospects, counts, strict=True)])


def _passes(search: Search, rows: Ids, chance: Column) -> bool:
    """Score some chips that were passed over. None that had next to no chance should be good."""
    cutoffs = search.cutoffs
    search.score(search.known.ids[rows])
    hopeless = search.scored.among(search.known.ids[rows[chance[rows] < NO_CHANCE]])
    return not any(
        (standing(hopeless, STRATEGIES[name], search.plan.seed) >= cutoff).any()
        for name, cutoff in cutoffs.items()
    )


def _prospects(search: Search, name: str) -> Prospects:
    """The chance is calibrated on the scored chips, so it holds however the errors are spread."""
    from sklearn.linear_model import LogisticRegression

    strategy = STRATEGIES[name]
    known = search.known
    seed = search.plan.seed
    best = search.contenders(name)
    is_open = ~np.isnan(best)
    truth = _aligned(known, search.scored, standing(search.scored, strategy, seed))
    is_scored = ~np.isnan(truth)
    if not (strategy.measure and is_open.any() and is_scored.sum() >= SAMPLE / 8):
        return Prospects(best, is_open * 1.0, np.ones(len(known)))
    learned = (strategy.compares or strategy.measure).__name__
    value, error = _guess(known, _aligned(known, search.scored, search.scored.column(learned)))
    if strategy.compares:
        value = abs(known.column("agriculture") - value.clip(0, 1))
    expected = standing(known.with_column(strategy.measure.__name__, value), strategy, seed)
    cutoff = max(search.cutoffs[name], truth[is_scored].min())
    lead = (expected - cutoff) / error
    passes = truth[is_scored] >= cutoff
    chance = np.ones(len(known))
    if not passes.all():
        evidence = np.nan_to_num(lead).clip(-MAX_LEAD, MAX_LEAD)[:, None]
        chance = LogisticRegression().fit(evidence[is_scored], passes).predict_proba(evidence)[:, 1]
    return Prospects(np.where(is_open, lead, np.nan), chance * is_open, error / np.median(error))


def _guess(known: Pool, measure: Column) -> tuple[Column, Column]:
    """Each chip's measure, guessed without its own score, and the likely error.

    The error is large for a chip unlike all scored ones, or like those that were misjudged.
    """
    value, spread = _regress(known, measure)
    miss = abs(measure - value) / spread
    likely_miss, _ = _regress(known, miss)
    return value, spread * np.maximum(likely_miss, np.nanmean(miss) / 2 + 1e-9)


def _regress(known: Pool, target: Column) -> tuple[Column, Column]:
    """Ridge regression's guess for each chip, and by how many times leverage widens its error."""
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
        some = scaler.transform(_inputs(known, rows))
        value[rows] = ridge.predict(some)
        leverage[rows] = np.einsum("ij,ij->i", some @ inverse, some) + 1 / len(inputs)
    variance = 1 + leverage
    variance[is_scored] = 1 / (1 - leverage[is_scored].clip(max=0.99))
    left_out = target - (target - value) * variance
    return np.where(is_scored, left_out, value), np.sqrt(variance)


def _inputs(known: Pool, rows: slice | np.ndarray) -> Column:
    plain = (np.nan_to_num(known.column(name)[rows]) for name in ("agriculture", "haze"))
    return np.column_stack([known.column("features")[rows], *plain]).astype(float)


def _aligned(known: Pool, scored: Pool, values: Column) -> Column:
    """The scored chips' values in the known chips' rows, with NaN in the others."""
    _, in_known, in_scored = np.intersect1d(known.ids, scored.ids, return_indices=True)
    aligned = np.full(len(known), np.nan)
    aligned[in_known] = values[in_scored]
    return aligned
