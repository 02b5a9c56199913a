"""Chooses a round's chips, and opens the round."""

import logging
import math
import secrets
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

import strategies
from alearn.campaign import budget, layers
from alearn.campaign.campaign import SELECTION_FILE, Campaign
from alearn.campaign.candidates import Candidates, depends_on_n, gather
from alearn.campaign.chips import Chips
from alearn.campaign.cost import Costs
from alearn.campaign.models import engine_of
from alearn.campaign.outputs import output, require_page, write_output
from alearn.campaign.pool import require_pool
from alearn.campaign.sampling import Draw, draw_held_out, record_draws
from alearn.campaign.within import chips_within
from alearn.errors import ExhaustedError, RoundError
from alearn.evaluation.protocol import Protocol
from alearn.labels.patches import SMALLEST, Patch
from alearn.progress import track
from alearn.results import SelectedChip, Selection
from alearn.store.tables import Pick, Round
from alearn.words import counted, duration
from strategies import RECIPES, STRATEGIES, Choice, Plan, Pool

log = logging.getLogger(__name__)

ON_SHEET = 60
HALVED_FROM = 192
"""The size of chip from which `auto` spends its hours on patches."""

GROWTH = 1.25
"""When more chips fit into the hours than were gathered for, so many times those are gathered."""


@dataclass(frozen=True)
class SelectOptions:
    """The options of `Workspace.select`. In a simulation, held-out chips come `on_top` of hours."""

    strategies: Sequence[str]
    n: int | None
    holdout: int | None = None
    seed: int | None = None
    dry_run: bool = False
    diverse: bool = False
    min_distance: float = 0
    within: Path | None = None
    fast: bool = False
    scheduler: str | None = None
    sheet: Path | None = None
    hours: float | None = None
    patch: int | None = None
    on_top: bool = False

    def side(self, chip_size: int) -> int:
        """Of the square that is asked for on each training chip. A patch could miss a mark."""
        if self.patch is not None:
            return self.patch
        is_ours_to_choose = self.hours and strategies.is_auto(self.strategies) and not self.within
        return chip_size // 2 if is_ours_to_choose and chip_size >= HALVED_FROM else chip_size

    @property
    def holds_out_by_hours(self) -> bool:
        return bool(self.hours) and self.holdout is None and not self.on_top

    def share_of(self, chips: Chips) -> float:
        return (self.side(chips.size) / chips.size) ** 2


def select(campaign: Campaign, options: SelectOptions) -> Selection:
    store = campaign.store
    plan = plan_of(campaign, options)
    if (current := store.rounds.open()) and not options.dry_run:
        raise RoundError(
            f"Round {current.number} is still open. Finish it with `alearn finetune`, or give its "
            "unlabelled chips back with `alearn cancel`."
        )
    if options.sheet:
        require_page(options.sheet)
    chips = Chips(campaign)
    plan = _without_model(plan) if store.models.in_use() is None else plan
    costs = Costs(chips)
    typical = costs.typical
    minutes = (options.hours or 0) * 60 / costs.repeats
    if minutes:
        plan = replace(plan, n=math.ceil(minutes / typical / options.share_of(chips)))
    candidates = _priced(chips, costs, plan, options)
    affordable = int(minutes * budget.HELD_OUT_SHARE / typical)
    draws = draw_held_out(
        chips, options.holdout, plan.seed, affordable if options.holds_out_by_hours else None
    )
    held_out = [Choice(id, "holdout", None) for draw in draws.values() for id in draw.chosen]
    if minutes and not options.on_top:
        minutes = _left_for_training(minutes, len(held_out), typical)
    choices, candidates = _choose_enough(chips, costs, candidates, plan, options, minutes)
    side = options.side(chips.size)
    patches = {
        choice.id: Patch.drawn(side, chips.size, [plan.seed % 2**32, choice.id])
        for choice in (choices if side < chips.size else [])
    }
    if options.sheet:
        _write_sheet(chips, choices, held_out, patches, options.sheet)
    expected = budget.minutes_of(candidates.pool, choices) + [typical] * len(held_out)
    round = Round(number=store.rounds.next_number(), key=secrets.token_hex(4))
    ranks = _ranks([choice.id for choice in choices], draws.values())
    picks = [
        Pick(
            round=round.number,
            chip_id=c.id,
            rank=ranks[c.id],
            strategy=c.strategy,
            score=c.score,
            minutes=m,
            patch=list(patches[c.id]) if c.id in patches else None,
        )
        for c, m in zip(choices + held_out, expected, strict=True)
    ]
    if not options.dry_run:
        round.scoring_id = candidates.scoring.id if candidates.scoring else None
        _open(chips, round, picks, draws.values(), options.holds_out_by_hours)
    return Selection(
        round.number,
        [_describe(chips, pick) for pick in picks],
        hours=sum(expected) * costs.repeats / 60,
        held_out_hours=typical * len(held_out) * costs.repeats / 60,
        timed=costs.rates.timed,
        missed=candidates.missed,
    )


def plan_of(campaign: Campaign, options: SelectOptions) -> Plan:
    seed = campaign.settings.seed if options.seed is None else options.seed
    plan = Plan.of(options.strategies, options.n or 1, seed, options.diverse, options.min_distance)
    if unknown := [name for name in plan.names or [""] if name not in STRATEGIES]:
        known = ", ".join([*STRATEGIES, *RECIPES])
        raise RoundError(f"There is no strategy {unknown[0]!r}. Use one of: {known}.")
    if (options.n is None) == (options.hours is None):
        raise RoundError("Say how much to label with either --n, in chips, or --hours.")
    if options.hours is not None and not 0 < options.hours < 100_000:
        raise RoundError(f"A round cannot take {options.hours:g} hours. Give more than zero.")
    if (options.n is not None and options.n < 1) or (options.holdout or 0) < 0:
        raise RoundError("Ask for at least one chip, and for no fewer than zero held-out chips.")
    size = campaign.settings.model.chip_size
    if options.patch is not None and not SMALLEST <= options.patch <= size:
        raise RoundError(
            f"A patch is a part of a chip, and chips here are {size} px. Give it from {SMALLEST} "
            f"to {size}, such as {size // 2}."
        )
    if not 0 <= options.min_distance < 20_000:
        raise RoundError(
            f"Chips cannot lie {options.min_distance} km apart. Give a distance in km."
        )
    return plan


def _without_model(plan: Plan) -> Plan:
    """Before an `imagenet:` start is trained, there are no features to vary a batch by."""
    if plan.diverse and not any(strategy.measure for strategy in plan.strategies):
        log.warning("There is no model yet to tell chips apart, so --diverse does nothing.")
    return replace(plan, diverse=False)


def _priced(chips: Chips, costs: Costs, plan: Plan, options: SelectOptions) -> Candidates:
    """The candidates, with the `minutes` of each."""
    known = costs.recent_training_chips
    ids = require_pool(chips, for_patches=options.share_of(chips) < 1)
    if options.within:
        ids = chips_within(chips, ids, options.within)
    found = gather(chips, ids, plan, options.fast, options.scheduler, known)
    minutes = costs.expected(found.pool, found.labelled, options.share_of(chips))
    return replace(found, pool=found.pool.with_column("minutes", minutes))


def _left_for_training(minutes: float, held_out: int, each: float) -> float:
    if held_out * each >= minutes:
        raise RoundError(
            f"The {counted(held_out, 'held-out chip')} alone would take about "
            f"{duration(60 * held_out * each)}. Give more --hours, or a smaller --holdout."
        )
    return minutes - held_out * each


def _choose_enough(
    chips: Chips,
    costs: Costs,
    candidates: Candidates,
    plan: Plan,
    options: SelectOptions,
    minutes: float,
) -> tuple[list[Choice], Candidates]:
    """Gather again while more chips fit into the minutes than were gathered for."""
    gathered_for = plan.n
    choices, pool, tried = _choose(chips, candidates, plan, minutes)
    while tried > gathered_for and depends_on_n(plan, candidates):
        gathered_for = math.ceil(GROWTH * tried)
        candidates = _priced(chips, costs, replace(plan, n=gathered_for), options)
        choices, pool, tried = _choose(chips, candidates, plan, minutes)
    if not minutes or not choices:
        _explain_shortfall(choices, len(pool) + candidates.unscored, plan)
    elif (filled := sum(budget.minutes_of(pool, choices))) < minutes - pool.column("minutes").max():
        log.warning("All the chips that qualify take only %s.", duration(60 * filled))
    return choices, candidates


def _choose(
    chips: Chips, candidates: Candidates, plan: Plan, minutes: float
) -> tuple[list[Choice], Pool, int]:
    """The choices, the pool without the chips that proved useless, and the largest `n` tried."""
    pool = candidates.pool
    labelled = (
        candidates.labelled.column("features")
        if plan.needs_features and candidates.labelled
        else None
    )
    sound = set[int]()
    tried = plan.n
    while True:
        if minutes:
            choices, tried = budget.fill(pool, plan, labelled, minutes)
        else:
            choices = strategies.select(pool, plan, labelled)
        unread = set() if candidates.scoring else {choice.id for choice in choices} - sound
        sound |= {chip.id for chip in chips.usable(sorted(unread))}
        if unread <= sound:
            return choices, pool, tried
        pool = pool.without(np.array(list(unread - sound)))


def _explain_shortfall(choices: list[Choice], usable: int, plan: Plan) -> None:
    taken = Counter(choice.strategy for choice in choices)
    short = [name for name in plan.names if taken[name] < plan.n // len(plan.names)]
    needs = [f"{name} needs {STRATEGIES[name].condition}" for name in short or plan.names]
    if plan.min_distance:
        needs.append(f"picks must lie {plan.min_distance:g} km apart (--min-distance)")
    why = f"the pool has {usable} usable chips left, and {'; '.join(needs)}"
    if not choices:
        raise ExhaustedError(f"No chip qualifies: {why}. Add imagery, or use another strategy.")
    if len(choices) < plan.n:
        log.warning("Only %d qualified, of the %d chips asked for: %s.", len(choices), plan.n, why)
    elif short and not (plan.diverse or plan.min_distance):
        log.warning("Some strategies fell short of their share, and others made it up: %s.", why)


def _ranks(chosen: list[int], draws: Iterable[Draw]) -> dict[int, int]:
    """Return each chip's place in the annotators' queue.

    Held-out chips of each kind are spread evenly among the others, so that any first part of the
    queue has its share of val and of test, on farmland and off it.
    """
    kinds = [chosen]
    for draw in draws:
        farmland = set(draw.looked_at.ids[draw.looked_at.farmland].tolist())
        kinds += [[id for id in draw.chosen if (id in farmland) == flag] for flag in (True, False)]
    places = {id: index / len(ids) for ids in kinds for index, id in enumerate(ids)}
    return {id: rank for rank, id in enumerate(sorted(places, key=places.__getitem__), start=1)}


def _write_sheet(
    chips: Chips,
    choices: list[Choice],
    held_out: list[Choice],
    patches: dict[int, Patch],
    path: Path,
) -> None:
    from alearn.report.sheet import render_sheet

    campaign = chips.campaign
    model = chips.store.models.in_use()
    engine = engine_of(campaign, model) if model else None
    masked = Protocol.of(campaign.settings).masked
    shown = []
    for choice in track(choices[:ON_SHEET] + held_out[:ON_SHEET], "Drawing the sheet"):
        chip = chips.read(choice.id, landcover=True)
        predicted = None
        if engine and choice not in held_out:
            predicted = next(engine.predict([chip])).classes(masked)
        shown.append((choice, chip, predicted, patches.get(choice.id)))
    write_output(campaign, path, render_sheet(campaign.settings, shown, len(choices + held_out)))


def _open(
    chips: Chips, round: Round, picks: list[Pick], draws: Iterable[Draw], is_partial: bool
) -> None:
    campaign = chips.campaign
    picks = sorted(picks, key=lambda pick: pick.rank)
    with output(campaign, campaign.round_folder(round.number) / SELECTION_FILE) as scratch:
        layers.write_selection(chips, picks, {round.number: round.key}, scratch)
    campaign.store.rounds.add(round, picks)
    record_draws(chips, draws, round.key)
    campaign.store.properties.set("held_out_is_partial", is_partial)
    campaign.save()


def _describe(chips: Chips, pick: Pick) -> SelectedChip:
    grid = chips.grid(pick.chip_id)
    split = chips.split(pick.chip_id).value
    bounds = grid.footprint.bounds
    patch = grid.to_ground(Patch(*pick.patch).square).bounds if pick.patch else None
    return SelectedChip(
        pick.chip_id, split, pick.strategy, pick.score, grid.crs, bounds, pick.minutes, patch
    )
