"""Selects a round's chips, and opens the round."""

import logging
import secrets
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import shapely

import strategies
from alearn.errors import RoundError
from alearn.evaluation.protocol import Protocol
from alearn.imagery.workspace_chips import Chips
from alearn.labels import label_files
from alearn.labels.other_layers import read_other_layer
from alearn.labels.outlines import polygons_of
from alearn.labels.patches import MIN_PATCH_SIDE, Patch
from alearn.model.workspace_models import engine_of
from alearn.progress import track
from alearn.selection import budget
from alearn.selection.cost import Costs
from alearn.selection.errors import ErrorTasks
from alearn.selection.farms import FarmTasks
from alearn.selection.held_out_draws import Draw, draw_held_out, record_draws
from alearn.selection.options import SelectOptions
from alearn.selection.ranked import Ranked
from alearn.selection.results import SelectedChip, Selection
from alearn.selection.tasks import Chooser, Task
from alearn.selection.within import marks_without_chip
from alearn.settings import Settings
from alearn.states import ERRORS, RoundState
from alearn.store import OpenWorkspace, Pick, Round, Store
from alearn.store.outputs import output, require_page, write_output
from alearn.store.workspace import SELECTION_FILE
from alearn.words import counted, duration
from strategies import RECIPES, STRATEGIES, Plan

log = logging.getLogger(__name__)

MAX_CHIPS_ON_SHEET = 60


def select(
    workspace: OpenWorkspace, options: SelectOptions, holdout_is_extra: bool = False
) -> Selection:
    """Select chips and open a round. In a simulation, held-out chips are extra to the hours."""
    store = workspace.store
    plan = plan_of(workspace.settings, options)
    current = store.rounds.open()
    if current and not options.dry_run and not _is_finished_work_for_map(store, current):
        raise RoundError(
            f"Round {current.number} is still open. Get its labels and finish it with `alearn "
            "finetune`, or return its unlabelled chips to the pool with `alearn cancel`."
        )
    if options.sheet:
        require_page(options.sheet)
    chips = Chips(workspace)
    costs = Costs(workspace, chips)
    choose = _chooser(workspace, chips, costs, options, plan)
    minutes = (options.hours or 0) * 60 / costs.overhead
    affordable = None
    if minutes and options.holdout is None and not holdout_is_extra:
        affordable = int(minutes * budget.MAX_HELD_OUT_SHARE / costs.typical_minutes)
    draws = []
    if options.holdout is not None or not options.farms:
        draws = draw_held_out(store, chips, options.holdout, plan.seed, affordable)
    held_out = [Task(id, "holdout", None, costs.typical_minutes) for d in draws for id in d.chosen]
    held_out_minutes = costs.typical_minutes * len(held_out)
    if minutes and not holdout_is_extra:
        if held_out_minutes >= minutes:
            raise RoundError(
                f"The {counted(len(held_out), 'held-out chip')} alone would take about "
                f"{duration(60 * held_out_minutes)}. Give more --hours, or a smaller --holdout."
            )
        minutes -= held_out_minutes
    drawn = {task.chip_id for task in held_out}
    chosen = [task for task in choose(minutes) if task.chip_id not in drawn]
    round = Round(number=store.rounds.next_number(), key=secrets.token_hex(4))
    ranks = _queue_ranks([task.chip_id for task in chosen], draws)
    picks = [
        Pick(round=round.number, rank=ranks[task.chip_id], **task._asdict())
        for task in chosen + held_out
    ]
    if options.offer and chosen:
        _record_offers(workspace, chips, picks[: len(chosen)], options.offer)
    if options.sheet:
        _write_sheet(workspace, chips, chosen + held_out, choose, options.sheet)
    unmet = []
    if options.within:
        unmet = marks_without_chip(store, chips, [task.chip_id for task in chosen], options.within)
        for sentence in unmet:
            log.warning("%s", sentence)
    candidates = choose.candidates if isinstance(choose, Ranked) else None
    if not options.dry_run:
        round.scoring_id = candidates.scoring.id if candidates and candidates.scoring else None
        _add_round(workspace, chips, round, picks)
        if current:
            current.state = RoundState.CLOSED
        record_draws(store, chips, draws, round.key)
        if isinstance(choose, FarmTasks):
            choose.remember()
        if draws:
            store.properties.set("held_out_is_partial", affordable is not None)
        workspace.save()
    return Selection(
        round.number,
        [_describe(chips, pick) for pick in picks],
        hours=sum(task.minutes for task in chosen + held_out) * costs.overhead / 60,
        held_out_hours=held_out_minutes * costs.overhead / 60,
        timed=costs.rates.timed,
        missed=candidates.missed if candidates else 0,
        outside=choose.outside if isinstance(choose, FarmTasks) else [],
        unmet=unmet,
    )


def _is_finished_work_for_map(store: Store, round: Round) -> bool:
    """Such a round has served its purpose without training, so the next round may close it."""
    picks = store.rounds.picks(round.number)
    return any(pick.for_map for pick, _ in picks) and not store.rounds.waiting(round.number)


def _chooser(
    workspace: OpenWorkspace, chips: Chips, costs: Costs, options: SelectOptions, plan: Plan
) -> Chooser:
    if options.farms:
        return FarmTasks(workspace, chips, costs, options.farms, options.year)
    if plan.names == (ERRORS,):
        return ErrorTasks(workspace, chips, costs, options)
    return Ranked.of(workspace, chips, costs, options, plan)


def plan_of(settings: Settings, options: SelectOptions) -> Plan:
    """Check the options, and return the plan that they describe."""
    seed = settings.seed if options.seed is None else options.seed
    plan = Plan.of(options.strategy, options.n or 1, seed, options.diverse, options.min_distance)
    if unknown := [name for name in plan.names or [""] if name not in (*STRATEGIES, ERRORS)]:
        known = ", ".join([*STRATEGIES, *RECIPES, ERRORS])
        raise RoundError(f"There is no strategy {unknown[0]!r}. Use one of: {known}.")
    if ERRORS in plan.names and (plan.names[1:] or plan.diverse or plan.min_distance):
        raise RoundError(
            "The strategy errors takes a round of its own. Leave out the other strategies, "
            "--diverse and --min-distance."
        )
    if options.year and not options.farms:
        raise RoundError("--year says in which year to check farms. Give --farms, or leave it out.")
    if options.farms:
        limits = options.n, options.hours, options.within, options.patch, options.min_distance
        if any(limits) or plan.diverse or not strategies.is_auto(options.strategy):
            raise RoundError(
                "--farms selects all of the farms' unchecked area, so leave out the other options "
                "that choose chips. For a smaller round, list fewer farms."
            )
    elif (options.n is None) == (options.hours is None):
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


def _queue_ranks(training: list[int], draws: Iterable[Draw]) -> dict[int, int]:
    """Spread val and test chips, on farmland and off it, so that a half-done queue has some."""
    kinds = [training]
    for draw in draws:
        farmland = set(draw.sample.ids[draw.sample.farmland].tolist())
        kinds += [[id for id in draw.chosen if (id in farmland) == flag] for flag in (True, False)]
    places = {id: index / len(ids) for ids in kinds for index, id in enumerate(ids)}
    return {id: rank for rank, id in enumerate(sorted(places, key=places.__getitem__), start=1)}


def _record_offers(workspace: OpenWorkspace, chips: Chips, picks: list[Pick], name: str) -> None:
    """Store a layer's outlines with each pick, so that the round no longer needs the file."""
    ids = [pick.chip_id for pick in picks]
    layer = read_other_layer(name, chips, ids, workspace.resources, "the selected chips")
    for pick in picks:
        grid = chips.grid(pick.chip_id)
        fields = np.array(layer.of_year_on(grid, chips.year(pick.chip_id)), object)
        in_pixels = map(grid.to_pixels, polygons_of(fields & grid.footprint))
        pick.outlines = shapely.GeometryCollection(list(in_pixels)).wkb


def _write_sheet(
    workspace: OpenWorkspace, chips: Chips, tasks: list[Task], choose: Chooser, path: Path
) -> None:
    from alearn.selection.sheet import Entry, render_sheet

    model = workspace.store.models.in_use()
    engine = engine_of(workspace, model) if model else None
    masked = Protocol.of(workspace.settings).masked
    shown = Counter[bool]()
    entries = []
    for task in track(tasks, "Drawing the sheet"):
        is_held_out = task.strategy == "holdout"
        farms = choose.names_on(task.chip_id) if isinstance(choose, FarmTasks) else []
        shown[is_held_out] += 1
        chip = predicted = None
        if shown[is_held_out] <= MAX_CHIPS_ON_SHEET:
            chip = chips.read(task.chip_id, landcover=True)
            if engine and not is_held_out:
                predicted = next(engine.predict([chip])).classes(masked)
        entries.append(Entry(task, chips.grid(task.chip_id), farms, chip, predicted))
    write_output(workspace, path, render_sheet(workspace.settings, entries))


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
