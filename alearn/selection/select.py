"""Selects a round's chips, and opens the round."""

import logging
import math
import secrets
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

import strategies
from alearn.errors import NoChipsLeftError, RoundError
from alearn.evaluation.protocol import Protocol
from alearn.imagery.workspace_chips import Chips
from alearn.labels import label_files
from alearn.labels.patches import MIN_PATCH_SIDE, Patch
from alearn.model.workspace_models import engine_of
from alearn.progress import track
from alearn.selection import budget
from alearn.selection.candidates import Candidates, Gatherer
from alearn.selection.cost import Costs
from alearn.selection.held_out_draws import Draw, draw_held_out, record_draws
from alearn.selection.options import SelectOptions
from alearn.selection.results import SelectedChip, Selection
from alearn.settings import Settings
from alearn.store import OpenWorkspace, Pick, Round
from alearn.store.outputs import output, require_page, write_output
from alearn.store.workspace import SELECTION_FILE
from alearn.words import counted, duration
from strategies import RECIPES, STRATEGIES, Plan

log = logging.getLogger(__name__)

MAX_CHIPS_ON_SHEET = 60
MIN_SIZE_FOR_AUTO_PATCHES = 192
REGATHER_FACTOR = 1.25


def select(
    workspace: OpenWorkspace, options: SelectOptions, holdout_is_extra: bool = False
) -> Selection:
    """Select chips and open a round. In a simulation, held-out chips are extra to the hours."""
    store = workspace.store
    plan = plan_of(workspace.settings, options)
    if (current := store.rounds.open()) and not options.dry_run:
        raise RoundError(
            f"Round {current.number} is still open. Finish it with `alearn finetune`, or return "
            "its unlabelled chips to the pool with `alearn cancel`."
        )
    if options.sheet:
        require_page(options.sheet)
    chips = Chips(workspace)
    if store.models.in_use() is None:  # an `imagenet:` start that is not trained yet
        if plan.diverse and not any(strategy.measure for strategy in plan.strategies):
            log.warning("There is no model yet to tell chips apart, so --diverse does nothing.")
        plan = replace(plan, diverse=False)
    costs = Costs(workspace, chips)
    side = patch_side(options, chips.size)
    share = (side / chips.size) ** 2
    minutes = (options.hours or 0) * 60 / costs.overhead
    if minutes:
        plan = replace(plan, n=math.ceil(minutes / costs.typical_minutes / share))
    gatherer = Gatherer(workspace, chips, costs, options, share)
    candidates = gatherer.gather(plan)

    affordable = None
    if minutes and options.holdout is None and not holdout_is_extra:
        affordable = int(minutes * budget.MAX_HELD_OUT_SHARE / costs.typical_minutes)
    draws = draw_held_out(store, chips, options.holdout, plan.seed, affordable)
    held_out = [strategies.Pick(id, "holdout", None) for draw in draws for id in draw.chosen]
    held_out_minutes = costs.typical_minutes * len(held_out)
    if minutes and not holdout_is_extra:
        if held_out_minutes >= minutes:
            raise RoundError(
                f"The {counted(len(held_out), 'held-out chip')} alone would take about "
                f"{duration(60 * held_out_minutes)}. Give more --hours, or a smaller --holdout."
            )
        minutes -= held_out_minutes
    training, candidates = _pick_enough(gatherer, candidates, plan, minutes)

    estimates = budget.minutes_of(candidates.pool, training) + [costs.typical_minutes] * len(
        held_out
    )
    round = Round(number=store.rounds.next_number(), key=secrets.token_hex(4))
    ranks = _queue_ranks([pick.id for pick in training], draws)
    picks = [
        Pick(round=round.number, chip_id=p.id, rank=ranks[p.id], strategy=p.strategy, score=p.score)
        for p in training + held_out
    ]
    for pick, estimate in zip(picks, estimates, strict=True):
        pick.minutes = estimate
        if side < chips.size and pick.strategy != "holdout":
            pick.patch = list(Patch.at_random(side, chips.size, [plan.seed % 2**32, pick.chip_id]))
    if options.sheet:
        _write_sheet(workspace, chips, picks, options.sheet)
    if not options.dry_run:
        round.scoring_id = candidates.scoring.id if candidates.scoring else None
        _add_round(workspace, chips, round, picks)
        record_draws(store, chips, draws, round.key)
        store.properties.set("held_out_is_partial", affordable is not None)
        workspace.save()
    return Selection(
        round.number,
        [_describe(chips, pick) for pick in picks],
        hours=sum(estimates) * costs.overhead / 60,
        held_out_hours=held_out_minutes * costs.overhead / 60,
        timed=costs.rates.timed,
        missed=candidates.missed,
    )


def patch_side(options: SelectOptions, size: int) -> int:
    """Return the side of the square to label on each training chip, which may be its full `size`.

    With `within`, chips stay whole by default, because a patch could miss the marked place.
    """
    if options.patch is not None:
        return options.patch
    is_automatic = options.hours and strategies.is_auto(options.strategy) and not options.within
    return size // 2 if is_automatic and size >= MIN_SIZE_FOR_AUTO_PATCHES else size


def plan_of(settings: Settings, options: SelectOptions) -> Plan:
    """Check the options, and return the plan that they describe."""
    seed = settings.seed if options.seed is None else options.seed
    plan = Plan.of(options.strategy, options.n or 1, seed, options.diverse, options.min_distance)
    if unknown := [name for name in plan.names or [""] if name not in STRATEGIES]:
        known = ", ".join([*STRATEGIES, *RECIPES])
        raise RoundError(f"There is no strategy {unknown[0]!r}. Use one of: {known}.")
    if (options.n is None) == (options.hours is None):
        raise RoundError("Say how much to label with either --n, in chips, or --hours.")
    if options.hours is not None and not 0 < options.hours < 100_000:
        raise RoundError(f"A round cannot take {options.hours:g} hours. Give more than zero.")
    if (options.n is not None and options.n < 1) or (options.holdout or 0) < 0:
        raise RoundError("--n must be at least 1, and --holdout must not be negative.")
    size = settings.model.chip_size
    if options.patch is not None and not MIN_PATCH_SIDE <= options.patch <= size:
        raise RoundError(
            f"A patch is a part of a chip, and chips here are {size} px wide. Give a --patch from "
            f"{MIN_PATCH_SIDE} to {size}, such as {size // 2}."
        )
    if not 0 <= options.min_distance < 20_000:
        raise RoundError(f"--min-distance cannot be {options.min_distance}. Give a distance in km.")
    return plan


def _pick_enough(
    gatherer: Gatherer, found: Candidates, plan: Plan, minutes: float
) -> tuple[list[strategies.Pick], Candidates]:
    """Pick chips, and gather again if a sample or shortlist is too small to fill the minutes."""
    has_shortlist = any(strategy.covers or strategy.then for strategy in plan.strategies)
    gathered_n = plan.n
    picks, pool, tried = _pick_usable(gatherer.chips, found, plan, minutes)
    while tried > gathered_n and (found.unscored or has_shortlist):
        gathered_n = math.ceil(REGATHER_FACTOR * tried)
        found = gatherer.gather(replace(plan, n=gathered_n))
        picks, pool, tried = _pick_usable(gatherer.chips, found, plan, minutes)
    if not minutes or not picks:
        _explain_shortfall(picks, len(pool) + found.unscored, plan)
    elif (filled := sum(budget.minutes_of(pool, picks))) < minutes - pool.column("minutes").max():
        log.warning("All the chips that qualify take only %s.", duration(60 * filled))
    return picks, found


def _pick_usable(
    chips: Chips, found: Candidates, plan: Plan, minutes: float
) -> tuple[list[strategies.Pick], strategies.Pool, int]:
    """Return the picks, the pool without the chips that proved unusable, and the largest `n`."""
    pool = found.pool
    labelled = found.labelled.column("features") if plan.needs_features and found.labelled else None
    usable = set[int]()
    tried = plan.n
    while True:
        if minutes:
            picks, tried = budget.fill(pool, plan, labelled, minutes)
        else:
            picks = strategies.select(pool, plan, labelled)
        unread = set() if found.scoring else {pick.id for pick in picks} - usable
        usable |= {chip.id for chip in chips.usable(sorted(unread))}
        if unread <= usable:
            return picks, pool, tried
        pool = pool[~np.isin(pool.ids, list(unread - usable))]


def _explain_shortfall(picks: list[strategies.Pick], usable: int, plan: Plan) -> None:
    taken = Counter(pick.strategy for pick in picks)
    short = [name for name in plan.names if taken[name] < plan.n // len(plan.names)]
    needs = [f"{name} needs {STRATEGIES[name].condition}" for name in short or plan.names]
    if plan.min_distance:
        needs.append(f"chips must lie {plan.min_distance:g} km apart (--min-distance)")
    why = f"the pool has {usable} usable chips left, and {'; '.join(needs)}"
    if not picks:
        raise NoChipsLeftError(f"No chip qualifies: {why}. Add imagery, or use another strategy.")
    if len(picks) < plan.n:
        log.warning("Only %d qualified, of the %d chips asked for: %s.", len(picks), plan.n, why)
    elif short and not (plan.diverse or plan.min_distance):
        log.warning("Some strategies found too few chips, so the others picked more: %s.", why)


def _queue_ranks(training: list[int], draws: Iterable[Draw]) -> dict[int, int]:
    """Spread val and test chips, on farmland and off it, so that a half-done queue has some."""
    kinds = [training]
    for draw in draws:
        farmland = set(draw.sample.ids[draw.sample.farmland].tolist())
        kinds += [[id for id in draw.chosen if (id in farmland) == flag] for flag in (True, False)]
    places = {id: index / len(ids) for ids in kinds for index, id in enumerate(ids)}
    return {id: rank for rank, id in enumerate(sorted(places, key=places.__getitem__), start=1)}


def _write_sheet(workspace: OpenWorkspace, chips: Chips, picks: list[Pick], path: Path) -> None:
    from alearn.selection.sheet import render_sheet

    model = workspace.store.models.in_use()
    engine = engine_of(workspace, model) if model else None
    masked = Protocol.of(workspace.settings).masked
    training = [pick for pick in picks if pick.strategy != "holdout"][:MAX_CHIPS_ON_SHEET]
    held_out = [pick for pick in picks if pick.strategy == "holdout"][:MAX_CHIPS_ON_SHEET]
    shown = []
    for pick in track(training + held_out, "Drawing the sheet"):
        chip = chips.read(pick.chip_id, landcover=True)
        predicted = None
        if engine and pick.strategy != "holdout":
            predicted = next(engine.predict([chip])).classes(masked)
        shown.append((pick.strategy, pick.score, chip, predicted, Patch.from_column(pick.patch)))
    write_output(workspace, path, render_sheet(workspace.settings, shown, len(picks)))


def _add_round(workspace: OpenWorkspace, chips: Chips, round: Round, picks: list[Pick]) -> None:
    picks = sorted(picks, key=lambda pick: pick.rank)
    with output(workspace, workspace.round_folder(round.number) / SELECTION_FILE) as scratch:
        label_files.write_selection(chips, picks, {round.number: round.key}, scratch)
    workspace.store.rounds.add(round, picks)


def _describe(chips: Chips, pick: Pick) -> SelectedChip:
    id = pick.chip_id
    grid = chips.grid(id)
    split = chips.split(id).value
    bounds = grid.footprint.bounds
    patch = grid.to_crs(Patch(*pick.patch).square).bounds if pick.patch else None
    return SelectedChip(id, split, pick.strategy, pick.score, grid.crs, bounds, pick.minutes, patch)
