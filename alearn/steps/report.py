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
from alearn.campaign.layers import update_label_files
from alearn.campaign.measuring import Subject, counts_of
from alearn.campaign.models import distinct_models, engine_of, fault_of, shown_as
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
    update_label_files(sets.chips)  # in case a command was stopped before it could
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
    for round in store.rounds.all():
        if training := round.training:
            answered = [pick for pick, label in store.rounds.picks(round.number) if label]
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
                    patches=sum(bool(pick.patch) for pick in answered),
                    result=shown_as(store, store.models.result_of(round)).kind.value,
                    choice=training["choice"],
                    is_first_model=round.followed is None,
                    minutes=sum(pick.minutes or 0 for pick in answered),
                )
            )
    reviews = [review_round(sets, round) for round in store.rounds.all()]
    current = store.rounds.open()
    return Summary(
        evaluation,
        rounds,
        reviews=[review for review in reviews if review.annotations],
        open_round=current.number if current else None,
        team=work_by_annotator(sets),
        forecast=update_forecast(sets, evaluation) if rounds else None,
    )


def _exhibits(sets: LabelledSets, split: Split) -> list[gallery.Exhibit]:
    """Rank by the model in use, and show its round's models beside the base, if they are sound."""
    campaign = sets.chips.campaign
    store = campaign.store
    in_use = store.models.in_use()
    if in_use is None or fault_of(campaign, in_use):
        return []
    rounds = {store.models.base_round(), shown_as(store, in_use).round}
    models = [m for m in distinct_models(store) if m.round in rounds and not fault_of(campaign, m)]
    examples = sets.of(split)
    counts = counts_of(sets, Subject.of(campaign, in_use), examples)
    ranks = gallery.choose(counts)
    shown = [examples[index] for index in ranks]
    predictions = {}
    for model in models:
        pairs = sets.protocol.predictions(engine_of(campaign, model), shown)
        name = "first model" if model.round and not model.parents else model.kind.value
        predictions[name] = [classes for _, classes in pairs]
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
