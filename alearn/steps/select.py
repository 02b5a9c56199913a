"""Chooses a round's chips, and opens the round."""

import logging
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.typing import NDArray

import strategies
from alearn.errors import RoundError
from alearn.progress import track
from alearn.results import SelectedChip, Selection
from alearn.steps.score import require_model, require_pool, update_scores, usable
from alearn.store import layers, scores
from alearn.store.chips import Chips
from alearn.store.store import Store
from alearn.store.tables import Pick, Round
from connectors.errors import LandCoverError
from strategies import RECIPES, STRATEGIES, Choice, Pool, agriculture_share, shuffled

log = logging.getLogger(__name__)

HOLDOUT, VAL_SHARE = 60, 0.4
LOOKED_AT_PER_HOLDOUT = 20
"""How many held-out chips are read, at most, for each that is wanted on farmland."""


@dataclass(frozen=True)
class Request:
    strategies: Sequence[str]
    n: int
    holdout: int | None
    seed: int | None
    dry_run: bool


def select(store: Store, request: Request) -> Selection:
    names = _checked(request)
    if (current := store.open_round()) and not request.dry_run:
        raise RoundError(
            f"Round {current.number} is still open. Finish it with `alearn finetune`, or give its "
            "unlabelled chips back with `alearn cancel`."
        )
    chips = Chips(store)
    seed = store.settings.seed if request.seed is None else request.seed
    pool, scoring_id = _pool(chips, names)
    choices = _choose(chips, pool, names, request.n, seed)
    choices += _held_out(chips, request.holdout, seed)
    number = len(store.rounds()) + 1
    if not request.dry_run:
        _open(chips, Round(number=number, key=secrets.token_hex(4), scoring_id=scoring_id), choices)
    return Selection(number, [_describe(chips, choice) for choice in choices])


def _checked(request: Request) -> list[str]:
    names = strategies.expand(request.strategies)
    if unknown := [name for name in names or [""] if name not in STRATEGIES]:
        known = ", ".join([*STRATEGIES, *RECIPES])
        raise RoundError(f"There is no strategy {unknown[0]!r}. Use one of: {known}.")
    if request.n < 1 or (request.holdout or 0) < 0:
        raise RoundError("Ask for at least one chip, and for no fewer than zero held-out chips.")
    return names


def _pool(chips: Chips, names: list[str]) -> tuple[Pool, int | None]:
    """The chips to choose from, with as many measures as these strategies need."""
    needs_model = any(STRATEGIES[name].needs_model for name in names)
    needing_landcover = [name for name in names if STRATEGIES[name].needs_landcover]
    model = require_model(chips.store) if needs_model else None
    ids = require_pool(chips)
    if needing_landcover:
        _require_agriculture(chips, ids, needing_landcover[0])
    elif not needs_model:
        return Pool(ids), None
    scoring, _ = update_scores(chips, model)
    return scores.load(chips.store.session, scoring.id, chips.available("train")), scoring.id


def _require_agriculture(chips: Chips, ids: NDArray[np.int64], strategy: str) -> None:
    """Refuse a useless map before the model's time is spent. A good one passes in a few reads."""
    if chips.landcover is None:
        raise LandCoverError(
            f"The strategy {strategy} needs a land-cover map. Set `path` under [landcover] in "
            "alearn.toml, or use --strategy confidence or random."
        )
    covered = False
    for id in track(ids[shuffled(ids, 0)].tolist(), "Checking land cover"):
        grid = chips.grid(id)
        agriculture = chips.landcover.agriculture(grid.crs, grid.transform, grid.size)
        if (agriculture == 1).any():
            return
        covered |= not np.isnan(agriculture).all()
    if not covered:
        raise LandCoverError(
            f"{chips.landcover.path} does not cover the imagery in the pool. Set `path` under "
            "[landcover] in alearn.toml to a map of this area."
        )
    raise LandCoverError(
        f"{chips.landcover.path} holds none of the agriculture codes {chips.landcover.codes} over "
        "the pool. Set `agriculture` under [landcover] in alearn.toml to this map's crop codes."
    )


def _choose(chips: Chips, pool: Pool, names: list[str], n: int, seed: int) -> list[Choice]:
    """Select, and select again without any chip that proves on reading to lack imagery."""
    sound = set(pool.ids.tolist()) if pool.measures else set()
    while True:
        choices = strategies.select(pool, names, n, seed)
        unread = {choice.id for choice in choices} - sound
        sound |= {chip.id for chip in usable(chips, sorted(unread))}
        if unread <= sound:
            break
        pool = Pool(np.setdiff1d(pool.ids, list(unread - sound)))
    taken = Counter(choice.strategy for choice in choices)
    short = [name for name in names if taken[name] < n // len(names)] or names
    why = "; ".join(f"{name} needs {STRATEGIES[name].condition}" for name in short)
    why = f"the pool has {len(pool.ids)} usable chips left, and {why}"
    if not choices:
        raise RoundError(f"No chip qualifies: {why}. Add imagery, or use another strategy.")
    if len(choices) < n:
        log.warning("Only %d chips qualify, of the %d asked for: %s.", len(choices), n, why)
    elif min(taken[name] for name in names) < n // len(names):
        log.warning("Some strategies fell short of their share, and others made it up: %s.", why)
    return choices


def _held_out(chips: Chips, total: int | None, seed: int) -> list[Choice]:
    """Held-out chips to label, so that the workspace has up to `total` of them."""
    store = chips.store
    if total is None:
        total = 0 if any(not pick.released for pick, _ in store.picks()) else HOLDOUT
    waiting = Counter(chips.row(pick.chip_id).split for pick in store.waiting())
    quotas = {"val": round(total * VAL_SHARE), "test": total - round(total * VAL_SHARE)}
    drawn = {}
    for split, quota in quotas.items():
        had = len(chips.labelled(split)) + waiting[split]
        drawn[split] = _draw(chips, split, max(quota - had, 0), seed)
        if quota and not had and not drawn[split]:
            log.warning("The imagery has no %s chips. Add more, or add it with --splits.", split)
    if drawn["val"] or drawn["test"]:
        log.info(
            "Also sending %d val and %d test chips, drawn at random. They measure every round "
            "and are never trained on.",
            len(drawn["val"]),
            len(drawn["test"]),
        )
    return [Choice(id, "holdout", None) for ids in drawn.values() for id in ids]


def _draw(chips: Chips, split: str, n: int, seed: int) -> list[int]:
    ids = chips.available(split)
    candidates = usable(chips, ids[shuffled(ids, seed)].tolist(), landcover=True)
    shares = {
        chip.id: None
        if chip.agriculture is None
        else agriculture_share(chip.agriculture, chip.valid)
        for chip in islice(candidates, n * LOOKED_AT_PER_HOLDOUT if chips.landcover else n)
    }
    measures = {"agriculture": np.array(list(shares.values()), np.float64)}
    return strategies.draw_holdout(Pool(np.array(list(shares), np.int64), measures), n, seed)


def _open(chips: Chips, round: Round, choices: list[Choice]) -> None:
    store = chips.store
    picks = [
        Pick(round=round.number, chip_id=c.id, rank=rank, strategy=c.strategy, score=c.score)
        for rank, c in enumerate(choices, start=1)
    ]
    layers.write_selection(chips, picks, store.round_folder(round.number) / "selection.gpkg")
    store.session.add(round)
    store.session.flush()
    store.session.add_all(picks)
    store.session.commit()


def _describe(chips: Chips, choice: Choice) -> SelectedChip:
    grid, split = chips.grid(choice.id), chips.row(choice.id).split
    return SelectedChip(
        choice.id, split, choice.strategy, choice.score, grid.crs, grid.footprint.bounds
    )
