"""Gathers what the report shows, and writes it."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from alearn.errors import AlearnError
from alearn.evaluation.advice import to_hold_out_more
from alearn.evaluation.breakdown import break_down
from alearn.evaluation.delivered import layer_accuracy
from alearn.evaluation.figures import evaluate_models
from alearn.evaluation.flags import summarise_rounds
from alearn.evaluation.measuring import counts_of
from alearn.evaluation.results import Evaluation, Group
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import ModelSubject
from alearn.evaluation.team import work_by_annotator
from alearn.imagery.workspace_chips import Chips
from alearn.imagery.zones import Zones
from alearn.labels.label_files import update_label_files
from alearn.model.workspace_models import distinct_models, engine_of, file_problem, listed_as
from alearn.report.gallery import GalleryChip, choose, draw
from alearn.report.learning_curve import update_forecast
from alearn.report.page import render_report
from alearn.report.pool import ScoredPool, draw_map
from alearn.report.spreadsheet import as_csv
from alearn.report.summary import RoundSummary, Summary
from alearn.selection import stored_scores
from alearn.states import RoundState, Split
from alearn.store import OpenWorkspace, Store
from alearn.store.outputs import derived_output
from connectors.errors import VectorError

log = logging.getLogger(__name__)

MAX_POINTS = 20_000  # the most chips on the map of the pool


def report(
    workspace: OpenWorkspace, zones: Path | None = None, sets: LabelledSets | None = None
) -> tuple[Path, Evaluation]:
    """Write `report.html` and `metrics.csv`. Return the page, and the figures that it shows."""
    sets = sets or LabelledSets(workspace, Chips(workspace))
    update_label_files(workspace, sets.chips)  # a stopped command may have left them out of date
    evaluation = evaluate_models(workspace, sets)
    breakdown = _breakdown(workspace, sets, zones)
    evaluation = replace(evaluation, breakdown=breakdown, layer=layer_accuracy(workspace, sets))
    summary = _summary(workspace, sets, evaluation)
    shown = _gallery(workspace, sets, Split(summary.main_set)) if summary.main_set else []
    store = workspace.store
    page = render_report(workspace.settings, summary, _pool_map(store), _scored_pool(store), shown)
    figures = as_csv(workspace.settings.name, evaluation)
    for name, text in (("metrics.csv", figures), ("report.html", page)):
        with derived_output(workspace, workspace.root / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return workspace.root / "report.html", evaluation


def _breakdown(workspace: OpenWorkspace, sets: LabelledSets, given: Path | None) -> list[Group]:
    """Return the figures by size and zone. Unusable zones in the settings give only a warning."""
    path = workspace.zones_file(given)
    try:
        return break_down(workspace, sets, Zones.read(path) if path else None)
    except (AlearnError, VectorError) as error:
        if given or path is None:
            raise
        log.warning("The report has no figures by zone. %s", error)
        return break_down(workspace, sets, None)


def _summary(workspace: OpenWorkspace, sets: LabelledSets, evaluation: Evaluation) -> Summary:
    store = workspace.store
    rounds = []
    for round in store.rounds.all():
        if training := round.training:
            labelled = [pick for pick, label in store.rounds.picks(round.number) if label]
            rounds.append(
                RoundSummary(
                    number=round.number,
                    accepted=round.state is RoundState.CLOSED,
                    chips=training["chips"],
                    new_chips=training["new_chips"],
                    history=training["history"],
                    best_epoch=training["best_epoch"],
                    scale=training["scale"],
                    scale_reason=training["scale_reason"],
                    scales=training["scales"],
                    patches=sum(bool(pick.patch) for pick in labelled),
                    result=listed_as(store, store.models.result_of(round)).kind.value,
                    choice=training["choice"],
                    followed=round.followed,
                    is_first_model=round.followed is None,
                    minutes=sum(pick.minutes or 0 for pick in labelled),
                )
            )
    reviews = summarise_rounds(workspace, sets, store.rounds.all())
    current = store.rounds.open()
    return Summary(
        evaluation,
        rounds,
        reviews=[review for review in reviews if review.annotations],
        open_round=current.number if current else None,
        team=work_by_annotator(store, sets),
        forecast=update_forecast(workspace, sets, evaluation) if evaluation.in_use else None,
        waiting=len(store.rounds.waiting(current.number)) if current else 0,
        to_hold_out_more=to_hold_out_more(store, Split.TEST),
    )


def _gallery(workspace: OpenWorkspace, sets: LabelledSets, split: Split) -> list[GalleryChip]:
    """Rank chips by the model in use, and draw its round's and the base's usable models."""
    store = workspace.store
    in_use = store.models.in_use()
    if in_use is None or file_problem(workspace, in_use):
        return []
    rounds = {store.models.base_round(), listed_as(store, in_use).round}
    models = [
        m for m in distinct_models(store) if m.round in rounds and not file_problem(workspace, m)
    ]
    examples = sets.of(split)
    counts = counts_of(ModelSubject.of(workspace, in_use), examples)
    ranks = choose(counts)
    shown = [examples[index] for index in ranks]
    predictions = {}
    for model in models:
        pairs = sets.protocol.predictions(engine_of(workspace, model), shown)
        name = "first model" if model.round and not model.parents else model.kind.value
        predictions[name] = [classes for _, classes in pairs]
    return [
        draw(rank, shown[n], counts[index], {kind: found[n] for kind, found in predictions.items()})
        for n, (index, rank) in enumerate(ranks.items())
    ]


def _pool_map(store: Store) -> str | None:
    chips = store.chips.sample_of_region(MAX_POINTS)
    if not chips:
        return None
    selected = defaultdict(list)
    for pick, _ in store.rounds.picks():
        chip = store.chips.get(pick.chip_id)
        if chip.split is Split.TRAIN and not pick.released:
            selected[pick.round].append((chip.x, chip.y))
    pool = [(x, y) for x, y, split in chips if split is Split.TRAIN]
    held_out = [(x, y) for x, y, split in chips if split is not Split.TRAIN]
    return draw_map(pool, held_out, selected)


def _scored_pool(store: Store) -> ScoredPool | None:
    """Return the scores of the latest round that was selected by score."""
    for round in reversed(store.rounds.all()):
        if round.scoring_id is not None:
            pool = stored_scores.load(store, store.scores.scoring(round.scoring_id))
            selected = [pick.chip_id for pick, _ in store.rounds.picks(round.number)]
            return ScoredPool(round.number, pool, np.isin(pool.ids, selected))
    return None
