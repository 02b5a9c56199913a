"""Measures every model on the held-out chips, compares the models, and notes the limits."""

import logging
from collections.abc import Iterator, Sequence

from alearn.errors import AlearnError, ModelError
from alearn.evaluation.advice import to_hold_out_more
from alearn.evaluation.measuring import PROTOCOLS, Measured
from alearn.evaluation.metrics import BOUNDARY_METRICS, METRICS, MIN_BLOCKS
from alearn.evaluation.results import Change, Evaluation, Row
from alearn.evaluation.sets import LabelledSets
from alearn.evaluation.subjects import LayerSubject, ModelSubject, Subject
from alearn.model.workspace_models import distinct_models, file_problem, listed_as
from alearn.states import HeldOutBy, Split, Stratum
from alearn.store import Model, OpenWorkspace, Store
from alearn.words import chip_list, counted

log = logging.getLogger(__name__)

WHOLE_AREA = 0.95  # A note is added if the labels represent a smaller share of the area.


def evaluate_models(
    workspace: OpenWorkspace,
    sets: LabelledSets,
    protocol: str = "default",
    others: Sequence[Subject] = (),
) -> Evaluation:
    """Measure the workspace's models, and `others` from elsewhere beside them."""
    if protocol not in PROTOCOLS:
        raise AlearnError(f"There is no protocol {protocol!r}. Use one of: {', '.join(PROTOCOLS)}.")
    store = workspace.store
    figures = _Figures(workspace, sets, protocol)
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
    in_use = in_use and listed_as(store, in_use)
    comparisons = list(_comparisons(store, figures))
    for other in others:
        figures.measure(other)
        rows += figures.rows(other.digest, None, other.name)
        comparisons += figures.changes(other, in_use) if in_use else []
    notes = [*_set_notes(store, figures, rows), *_area_notes(store, figures), *_flag_notes(sets)]
    name = in_use.name if in_use else None
    return Evaluation(protocol, rows, changes, comparisons=comparisons, in_use=name, notes=notes)


class _Figures:
    """The metrics of the models measured so far, by model digest and then by set."""

    def __init__(self, workspace: OpenWorkspace, sets: LabelledSets, protocol: str) -> None:
        self._workspace = workspace
        self.held_out = sets.held_out()
        self._protocol = PROTOCOLS[protocol]
        self._measured: dict[str, dict[str, Measured]] = {}

    def measure(self, subject: Subject) -> None:
        """Measure a subject on every held-out set that it can have, unless that is already done."""
        if subject.digest not in self._measured:
            self._measured[subject.digest] = {
                name: self._protocol(subject, examples)
                for name, examples in self.held_out.items()
                if examples.are_mapped or not isinstance(subject, LayerSubject)
            }

    def measure_if_present(self, model: Model) -> bool:
        """Measure a model, and return False if its file is unusable and no counts are stored."""
        workspace = self._workspace
        fault = file_problem(workspace, model)
        if fault:
            log.warning("%s %s. See `alearn models`.", workspace.root / model.path, fault)
        try:
            self.measure(ModelSubject.of(workspace, model))
        except ModelError:
            if not fault:
                raise
        return model.digest in self._measured

    def rows(self, digest: str, round: int | None, model: str) -> Iterator[Row]:
        """Yield a measured model's row for each set."""
        for name, measured in self._measured[digest].items():
            metrics = measured.metrics
            yield Row(
                round,
                model,
                name,
                **{metric: metrics[metric].defined for metric in (*METRICS, *BOUNDARY_METRICS)},
                chips=len(self.held_out[name]),
                intervals={metric: metrics[metric].share_interval for metric in METRICS},
                details=measured.details,
                blocks=metrics["pixel_iou"].blocks,
            )

    def changes(self, model: Model | Subject, against: Model) -> Iterator[Change]:
        """Yield the differences between two measured models, for each set and metric."""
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
                        against=listed_as(self._workspace.store, against).name,
                        p_value=change.p_value,
                    )


def _comparisons(store: Store, figures: _Figures) -> Iterator[Change]:
    """Compare each round's two models, and its result with the base on the old region."""
    base = store.models.base()
    for round in store.rounds.trained():
        models = store.models.of_round(round.number)
        if base is None or round.followed is None:
            continue
        if len(models) == 2 and listed_as(store, models[1]) is models[1]:
            yield from figures.changes(*models)
        from_base = figures.changes(store.models.result_of(round), base)
        yield from (change for change in from_base if change.set == "retain")


def _set_notes(store: Store, figures: _Figures, rows: list[Row]) -> Iterator[str]:
    blocks = {row.set: row.blocks for row in rows}
    few = {name: n for name, n in blocks.items() if n < MIN_BLOCKS and name != "agreement"}
    if few:
        listed = ", ".join(f"{name} in {n}" for name, n in few.items())
        splits = [Split(name) for name in few if name != "retain"]
        step = to_hold_out_more(store, *splits) if splits else "Add more of the old region."
        yield (
            f"A change can be told from noise only if labelled fields lie in {MIN_BLOCKS} or more "
            f"held-out blocks (squares of 3 x 3 chips), and there are too few: {listed}. {step}"
        )
    if "agreement" in blocks:
        yield (
            "The set `agreement` is imagery of the old region that has no labels. Its figures "
            "measure agreement with the base model's predictions, and not accuracy."
        )
    labels = [label for examples in figures.held_out.values() for label in examples.labels]
    if partial := sum(label.presence_only for label in labels):
        yield (
            f"On {counted(partial, 'held-out chip')} only some fields are known. There the figures "
            "describe those fields alone, and not the land around them."
        )


def _area_notes(store: Store, figures: _Figures) -> Iterator[str]:
    """Yield notes that say which area the figures describe, if it is not the whole area."""
    name = next((name for name in ("test", "val") if name in figures.held_out), None)
    sample = figures.held_out[name].sample if name else None
    if name is None or sample is None:
        return
    if any(row.held_out_by is HeldOutBy.USER and not row.retain for row in store.scenes.all()):
        yield (
            f"The {name} areas were set by --splits or by an FTW folder, and were not drawn at "
            "random. The figures describe those areas, and may not apply elsewhere."
        )
    if (share := sample.share_of()) < WHOLE_AREA:
        kinds = {Stratum.FARMLAND: "farmland", Stratum.OTHER: "unfarmed land", None: "imagery"}
        missing = " or ".join(text for kind, text in kinds.items() if kind in sample.missing)
        yield (
            f"The {name} figures describe only about {share:.0%} of the area. The rest is "
            f"{missing or 'imagery'} where no {name} chip has been drawn and labelled. "
            + to_hold_out_more(store, Split(name))
        )


def _flag_notes(sets: LabelledSets) -> Iterator[str]:
    if flagged := sets.flagged(Split.VAL) | sets.flagged(Split.TEST):
        yield (
            f"The labels of held-out {chip_list(flagged)} are flagged as doubtful, and are left "
            "out of the figures until someone has checked them. Send them back to the annotators "
            "with `alearn review`, or accept one with `alearn labels confirm --chip ID`."
        )
