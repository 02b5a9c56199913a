"""Every model's figures on the held-out chips, and what their differences show."""

import logging
from collections.abc import Iterator, Sequence

from alearn.campaign.measuring import PROTOCOLS, Measured, Subject
from alearn.campaign.models import distinct_models, fault_of, shown_as
from alearn.campaign.sets import LabelledSets
from alearn.errors import AlearnError, ModelError
from alearn.evaluation.metrics import BOUNDARY_METRICS, METRICS, MIN_BLOCKS
from alearn.results import Change, Evaluation, Row
from alearn.states import HeldOutBy, Split, Stratum
from alearn.store.tables import Model
from alearn.words import chip_list, counted

log = logging.getLogger(__name__)

WHOLE_AREA = 0.95
"""Figures that stand for this share of the area need no note on the rest."""


def evaluate_models(
    sets: LabelledSets, protocol: str = "default", others: Sequence[Subject] = ()
) -> Evaluation:
    """Measure the workspace's models, and `others` from elsewhere beside them."""
    if protocol not in PROTOCOLS:
        raise AlearnError(f"There is no protocol {protocol!r}. Use one of: {', '.join(PROTOCOLS)}.")
    store = sets.chips.store
    figures = _Figures(sets, protocol)
    rows: list[Row] = []
    for model in distinct_models(store):
        if figures.measure_if_present(model):
            rows += figures.rows(model.digest, model.round, model.kind.value)
    changes: list[Change] = []
    for round in store.rounds.trained():
        if round.followed:
            result = store.models.result_of(round)
            changes += figures.changes(result, store.models.named(round.followed))
    in_use = store.models.in_use()
    in_use = in_use and shown_as(store, in_use)
    comparisons = list(_comparisons(figures))
    for other in others:
        figures.measure(other)
        rows += figures.rows(other.digest, None, other.name)
        comparisons += figures.changes(other, in_use) if in_use else []
    return Evaluation(
        protocol,
        rows,
        changes,
        comparisons=comparisons,
        in_use=in_use.name if in_use else None,
        notes=[*_caveats(figures, rows), *_ground_described(figures), *_flagged(sets)],
    )


class _Figures:
    """Metrics by a model's digest and then by set."""

    def __init__(self, sets: LabelledSets, protocol: str) -> None:
        self.sets = sets
        self.held_out = sets.held_out()
        self._protocol = PROTOCOLS[protocol]
        self._measured: dict[str, dict[str, Measured]] = {}

    def measure(self, subject: Subject) -> None:
        if subject.digest not in self._measured:
            self._measured[subject.digest] = {
                name: self._protocol(self.sets, subject, examples)
                for name, examples in self.held_out.items()
            }

    def measure_if_present(self, model: Model) -> bool:
        """A lost checkpoint keeps its stored figures, and is left out once it needs new ones."""
        campaign = self.sets.chips.campaign
        fault = fault_of(campaign, model)
        if fault:
            log.warning("%s %s. See `alearn models`.", campaign.root / model.path, fault)
        try:
            self.measure(Subject.of(campaign, model))
        except ModelError:
            if not fault:
                raise
        return model.digest in self._measured

    def rows(self, digest: str, round: int | None, model: str) -> Iterator[Row]:
        for name, measured in self._measured[digest].items():
            metrics = measured.metrics
            yield Row(
                round,
                model,
                name,
                **{metric: metrics[metric].defined for metric in METRICS},
                chips=len(self.held_out[name]),
                intervals={metric: metrics[metric].share_interval for metric in METRICS},
                details=measured.details,
                blocks=metrics["pixel_iou"].blocks,
                **{metric: metrics[metric].defined for metric in BOUNDARY_METRICS},
            )

    def changes(self, model: Model | Subject, against: Model) -> Iterator[Change]:
        earlier = self._measured.get(against.digest)
        if earlier is None:
            return
        for name, measured in self._measured.get(model.digest, {}).items():
            for metric in METRICS:
                change = measured.metrics[metric] - earlier[name].metrics[metric]
                if change.defined is not None:
                    yield Change(
                        round=model.round if isinstance(model, Model) else None,
                        set=name,
                        metric=metric,
                        change=change.value,
                        interval=change.interval,
                        within_noise=change.sign == 0,
                        model=model.name,
                        against=shown_as(self.sets.chips.store, against).name,
                        p_value=change.p_value,
                    )


def _comparisons(figures: _Figures) -> Iterator[Change]:
    """Each round's unmerged model with its merged one; and its result with the base, on retain."""
    store = figures.sets.chips.store
    base = store.models.base()
    for round in store.rounds.trained():
        models = store.models.of_round(round.number)
        if base is None or round.followed is None:
            continue
        if len(models) == 2 and shown_as(store, models[1]) is models[1]:
            yield from figures.changes(*models)
        yield from (
            change
            for change in figures.changes(store.models.result_of(round), base)
            if change.set == "retain"
        )


def _caveats(figures: _Figures, rows: list[Row]) -> Iterator[str]:
    blocks = {row.set: row.blocks for row in rows}
    judged = {name: count for name, count in blocks.items() if name != "agreement"}
    if few := [f"{name} in {count}" for name, count in judged.items() if count < MIN_BLOCKS]:
        yield (
            f"To tell a change from noise takes fields in {MIN_BLOCKS} held-out blocks, and there "
            f"are too few: {', '.join(few)}. Have more chips labelled with `alearn select "
            "--holdout N`, or add more imagery."
        )
    if "agreement" in blocks:
        yield (
            "The set `agreement` is retained imagery without labels. Its figures measure agreement "
            "with the base's own predictions, and not accuracy."
        )
    labels = [label for examples in figures.held_out.values() for label in examples.labels]
    if partial := sum(label.presence_only for label in labels):
        yield (
            f"On {counted(partial, 'held-out chip')} only some fields are known. There the figures "
            "describe those fields alone, and not the ground around them."
        )


def _ground_described(figures: _Figures) -> Iterator[str]:
    """Say what ground the figures describe, unless it is the whole area."""
    name = next((name for name in ("test", "val") if name in figures.held_out), None)
    sample = figures.held_out[name].sample if name else None
    if sample is None:
        return
    sources = figures.sets.chips.store.sources.all()
    if any(source.held_out_by is HeldOutBy.USER and not source.retain for source in sources):
        yield (
            f"The {name} ground was chosen, by --splits or by an FTW folder, and not drawn at "
            "random. The figures describe that ground, and may not hold for the rest of the area."
        )
    if (share := sample.share_of()) < WHOLE_AREA:
        kinds = {
            Stratum.FARMLAND: "farmland",
            Stratum.OTHER: "ground off farmland",
            None: "imagery",
        }
        missing = " or ".join(text for kind, text in kinds.items() if kind in sample.missing)
        yield (
            f"The {name} figures describe only about {share:.0%} of the area. The rest is "
            f"{missing or 'imagery'} of which no {name} chip was drawn and labelled. Label those "
            "that wait, or draw more with `alearn select --holdout N`."
        )


def _flagged(sets: LabelledSets) -> Iterator[str]:
    if flagged := sets.flagged(Split.VAL) | sets.flagged(Split.TEST):
        yield (
            f"The labels of held-out {chip_list(flagged)} are flagged, and are left out until "
            "someone has looked at them. Send them back with `alearn review`, or confirm one with "
            "`alearn labels confirm --chip ID`."
        )
