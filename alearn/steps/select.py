"""Chooses a round's chips, and opens the round."""

import logging
import secrets
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import numpy as np

import strategies
from alearn.errors import ExhaustedError, OutputError, RoundError
from alearn.results import SelectedChip, Selection
from alearn.scoring.blocks import agriculture_share
from alearn.steps.candidates import Candidates, gather
from alearn.store import layers
from alearn.store.chips import Chips
from alearn.store.store import Store
from alearn.store.tables import Pick, Round
from strategies import RECIPES, STRATEGIES, Choice, Plan, Pool, shuffled

log = logging.getLogger(__name__)

HOLDOUT, VAL_SHARE = 60, 0.4
LOOKED_AT_PER_HOLDOUT = 20
"""How many held-out chips are read, at most, for each that is wanted on farmland."""


@dataclass(frozen=True)
class Request:
    """The options of `Workspace.select`."""

    strategies: Sequence[str]
    n: int
    holdout: int | None = None
    seed: int | None = None
    dry_run: bool = False
    diverse: bool = False
    min_distance: float = 0
    within: Path | None = None
    fast: bool = False
    scheduler: str | None = None
    sheet: Path | None = None


def select(store: Store, request: Request) -> Selection:
    plan = plan_of(store, request)
    if (current := store.open_round()) and not request.dry_run:
        raise RoundError(
            f"Round {current.number} is still open. Finish it with `alearn finetune`, or give its "
            "unlabelled chips back with `alearn cancel`."
        )
    if request.sheet and request.sheet.suffix.lower() not in (".html", ".htm"):
        raise OutputError(f"The contact sheet is a web page. Name it {request.sheet.stem}.html.")
    chips = Chips(store)
    plan = _without_model(request, plan) if store.current_model() is None else plan
    candidates = gather(chips, plan, request.within, request.fast, request.scheduler)
    choices = _choose(chips, candidates, plan)
    if request.sheet:
        from alearn.report.sheet import write_sheet

        write_sheet(chips, choices, request.sheet)
    choices += _held_out(chips, request.holdout, plan.seed)
    round = Round(number=len(store.rounds()) + 1, key=secrets.token_hex(4))
    if not request.dry_run:
        round.scoring_id = candidates.scoring.id if candidates.scoring else None
        _open(chips, round, choices)
    return Selection(round.number, [_describe(chips, choice) for choice in choices])


def plan_of(store: Store, request: Request) -> Plan:
    seed = store.settings.seed if request.seed is None else request.seed
    plan = Plan.of(request.strategies, request.n, seed, request.diverse, request.min_distance)
    if unknown := [name for name in plan.names or [""] if name not in STRATEGIES]:
        known = ", ".join([*STRATEGIES, *RECIPES])
        raise RoundError(f"There is no strategy {unknown[0]!r}. Use one of: {known}.")
    if request.n < 1 or (request.holdout or 0) < 0:
        raise RoundError("Ask for at least one chip, and for no fewer than zero held-out chips.")
    if not 0 <= request.min_distance < 20_000:
        raise RoundError(
            f"Chips cannot lie {request.min_distance} km apart. Give a distance in km."
        )
    return plan


def _without_model(request: Request, plan: Plan) -> Plan:
    """Before an `imagenet:` start is trained, there are no scores and no features."""
    if list(request.strategies) == ["auto"]:
        log.info("There is no model yet, so this first round is drawn at random.")
        return replace(plan, names=("random",), diverse=False)
    if plan.diverse and not any(each.measure for each in plan.strategies):
        log.warning("There is no model yet to tell chips apart, so --diverse does nothing.")
    return replace(plan, diverse=False)


def _choose(chips: Chips, candidates: Candidates, plan: Plan) -> list[Choice]:
    """Select, and select again without any chip that proves on reading to be of no use."""
    pool, sound = candidates.pool, set[int]()
    while True:
        choices = strategies.select(pool, plan, candidates.labelled)
        unread = set() if candidates.scoring else {choice.id for choice in choices} - sound
        sound |= {chip.id for chip in chips.usable(sorted(unread))}
        if unread <= sound:
            break
        pool = pool.without(np.array(list(unread - sound)))
    _explain_shortfall(choices, pool, plan)
    return choices


def _explain_shortfall(choices: list[Choice], pool: Pool, plan: Plan) -> None:
    taken = Counter(choice.strategy for choice in choices)
    short = [name for name in plan.names if taken[name] < plan.n // len(plan.names)]
    needs = [f"{name} needs {STRATEGIES[name].condition}" for name in short or plan.names]
    if plan.min_distance:
        needs.append(f"picks must lie {plan.min_distance:g} km apart (--min-distance)")
    why = f"the pool has {len(pool)} usable chips left, and {'; '.join(needs)}"
    if not choices:
        raise ExhaustedError(f"No chip qualifies: {why}. Add imagery, or use another strategy.")
    if len(choices) < plan.n:
        log.warning("Only %d qualified, of the %d chips asked for: %s.", len(choices), plan.n, why)
    elif short and not (plan.diverse or plan.min_distance):
        log.warning("Some strategies fell short of their share, and others made it up: %s.", why)


def _held_out(chips: Chips, total: int | None, seed: int) -> list[Choice]:
    """Held-out chips to label, so that the workspace has up to `total` of them."""
    store = chips.store
    total = _usual_total(chips) if total is None else total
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


def _usual_total(chips: Chips) -> int:
    """Held-out chips go with the first round, and again if a cancel has just given some back."""
    picks = [pick for pick, _ in chips.store.picks()]
    if all(pick.released for pick in picks):
        return HOLDOUT
    held_out = [pick for pick in picks if pick.strategy == "holdout"]
    given_back = sum(pick.released and pick.round == picks[-1].round for pick in held_out)
    return given_back + sum(not pick.released for pick in held_out) if given_back else 0


def _draw(chips: Chips, split: str, n: int, seed: int) -> list[int]:
    ids = chips.available(split)
    candidates = chips.usable(map(int, ids[shuffled(ids, seed)]), landcover=True)
    looked_at = islice(candidates, n * LOOKED_AT_PER_HOLDOUT if chips.landcover else n)
    shares = {chip.id: agriculture_share(chip) for chip in looked_at}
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
