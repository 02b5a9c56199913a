"""Gathers what the report shows, and writes it."""

import logging
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np

from alearn.campaign import scores
from alearn.campaign.breakdown import break_down
from alearn.campaign.campaign import Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.evaluation import evaluate_models
from alearn.campaign.measuring import Subject, counts_of
from alearn.campaign.models import engine_of, fault_of
from alearn.campaign.outlook import update_forecast
from alearn.campaign.outputs import derived_output
from alearn.campaign.review import review_round
from alearn.campaign.sets import LabelledSets
from alearn.campaign.team import work_by_annotator
from alearn.chips.zones import Zones
from alearn.errors import AlearnError
from alearn.report import gallery
from alearn.report.page import render_report
from alearn.report.pool import PoolMap, ScoredPool
from alearn.report.spreadsheet import as_csv
from alearn.report.summary import RoundSummary, Summary
from alearn.results import Evaluation, Group
from alearn.states import RoundState, Split
from alearn.store.store import Store
from connectors.errors import VectorError

log = logging.getLogger(__name__)

MAX_POINTS = 20_000


def report(campaign: Campaign, zones: Path | None = None) -> tuple[Path, Evaluation]:
    """Write `report.html` and `metrics.csv`. Return the page, and the figures that it shows."""
    sets = LabelledSets(Chips(campaign))
    evaluation = replace(evaluate_models(sets), breakdown=_breakdown(sets, zones))
    summary = _summary(sets, evaluation)
    exhibits = _exhibits(sets, Split(summary.judged_on)) if summary.judged_on else []
    store = campaign.store
    page = render_report(
        campaign.settings, summary, _pool_map(store), _scored_pool(store), exhibits
    )
    figures = as_csv(campaign.settings.name, evaluation)
    for name, text in (("metrics.csv", figures), ("report.html", page)):
        with derived_output(campaign, campaign.root / name) as scratch:
            scratch.write_text(text, encoding="utf-8")
    return campaign.root / "report.html", evaluation


def _breakdown(sets: LabelledSets, given: Path | None) -> list[Group]:
    """A round is reported even if the zones in the settings cannot be used."""
    path = sets.chips.campaign.zones_file(given)
    try:
        return break_down(sets, Zones.read(path) if path else None)
    except (AlearnError, VectorError) as error:
        if given or path is None:
            raise
        log.warning("The report has no zones. %s", error)
        return break_down(sets, None)


def _summary(sets: LabelledSets, evaluation: Evaluation) -> Summary:
    store = sets.chips.store
    rounds = []
    before = 0
    patched: set[int] = set()
    for round in store.rounds.all():
        if training := round.training:
            answered = [pick for pick, label in store.rounds.picks(round.number) if label]
            rests = sum(pick.chip_id in patched for pick in answered if not pick.patch)
            patches = {pick.chip_id for pick in answered if pick.patch}
            patched |= patches
            rounds.append(
                RoundSummary(
                    number=round.number,
                    accepted=round.state is RoundState.CLOSED,
                    chips=training["chips"],
                    new_chips=max(training["chips"] - before, 0) + rests,
                    history=training["history"],
                    best_epoch=training["best_epoch"],
                    scale=training["scale"],
                    scale_reason=training["scale_reason"],
                    scales=training["scales"],
                    patches=len(patches),
                    minutes=sum(pick.minutes or 0 for pick in answered),
                )
            )
            before = training["chips"]
    reviews = [review_round(sets, round) for round in store.rounds.all()]
    current = store.rounds.open()
    return Summary(
        evaluation,
        rounds,
        reviews=[review for review in reviews if review.annotations],
        open_round=current.number if current else None,
        base_round=store.models.base_round(),
        team=work_by_annotator(sets),
        forecast=update_forecast(sets, evaluation) if rounds else None,
    )


def _exhibits(sets: LabelledSets, split: Split) -> list[gallery.Exhibit]:
    """With the predictions of the base and of the latest round, as far as their files are sound."""
    campaign = sets.chips.campaign
    models = [model for model in campaign.store.models.all() if not fault_of(campaign, model)]
    if not models:
        return []
    examples = sets.of(split)
    counts = counts_of(sets, Subject.of(campaign, models[-1]), examples)
    ranks = gallery.choose(counts)
    shown = [examples[index] for index in ranks]
    predictions = {}
    latest = {models[-1].round} - {campaign.store.models.base_round()}
    for model in models:
        if model.round in {0, *latest}:
            pairs = sets.protocol.predictions(engine_of(campaign, model), shown)
            predictions[model.kind.value] = [classes for _, classes in pairs]
    return [
        gallery.exhibit(
            rank, shown[n], counts[index], {kind: found[n] for kind, found in predictions.items()}
        )
        for n, (index, rank) in enumerate(ranks.items())
    ]


def _pool_map(store: Store) -> PoolMap | None:
    chips = store.chips.sample_of_region(MAX_POINTS)
    if not chips:
        return None
    picked = defaultdict(list)
    for pick, _ in store.rounds.picks():
        chip = store.chips.get(pick.chip_id)
        if chip.split is Split.TRAIN and not pick.released:
            picked[pick.round].append((chip.x, chip.y))
    pool = [(x, y) for x, y, split in chips if split is Split.TRAIN]
    held_out = [(x, y) for x, y, split in chips if split is not Split.TRAIN]
    return PoolMap(pool, held_out, picked)


def _scored_pool(store: Store) -> ScoredPool | None:
    """Of the latest round that was chosen by scores."""
    for round in reversed(store.rounds.all()):
        if round.scoring_id is not None:
            pool = scores.load(store, store.scores.scoring(round.scoring_id))
            picked = [pick.chip_id for pick, _ in store.rounds.picks(round.number)]
            return ScoredPool(round.number, pool, np.isin(pool.ids, picked))
    return None
