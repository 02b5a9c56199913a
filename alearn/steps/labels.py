"""Shows the labels' history, and withdraws, restores or confirms parts of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Self

import numpy as np

from alearn.campaign.campaign import SETTINGS_FILE, Campaign
from alearn.campaign.chips import Chips
from alearn.campaign.labelling import outlines_of, rulings, store_decisions
from alearn.campaign.layers import update_label_files
from alearn.campaign.packages import FIELDS_FILE
from alearn.campaign.team import name_of
from alearn.errors import LabelError
from alearn.labels.history import timestamp
from alearn.results import Decided, LabelHistory, Revision
from alearn.states import Action, Origin, Standing
from alearn.store.store import Store
from alearn.store.tables import Label
from alearn.words import chip_list
from connectors.locations import portable


@dataclass(frozen=True)
class LabelFilter:
    """Matches the revisions that meet all of its conditions."""

    chips: Sequence[int]
    annotator: str | None
    source: Path | None
    since: str | datetime | None

    @classmethod
    def of(
        cls,
        chip: int | Sequence[int],
        annotator: str | int | None,
        source: Path | None,
        since: str | datetime | None,
    ) -> Self:
        chips = np.atleast_1d(chip).tolist()
        return cls(chips, None if annotator is None else str(annotator), source, since)


def history(campaign: Campaign, chip: int | None) -> LabelHistory:
    store = campaign.store
    _require_chips(store, [] if chip is None else [chip])
    labels = store.labels.revisions(None if chip is None else [chip])
    standings = _standings(store, labels)
    return LabelHistory([_revision(store, label, standings[label.id]) for label in labels])


def withdraw(campaign: Campaign, chosen: LabelFilter) -> Decided:
    labels = _matching(campaign, chosen)
    standings = _standings(campaign.store, labels)
    affected = [label for label in labels if standings[label.id] is not Standing.WITHDRAWN]
    changed = store_decisions(campaign.store, affected, Action.WITHDRAW)
    return _conclude(campaign, affected, changed)


def restore(campaign: Campaign, chosen: LabelFilter) -> Decided:
    """A chip that is named, and has only deleted annotations, gets those back too."""
    store = campaign.store
    labels = _matching(campaign, chosen)
    standings = _standings(store, labels)
    affected = [label for label in labels if standings[label.id] is Standing.WITHDRAWN]
    changed = store_decisions(store, affected, Action.RESTORE)
    standings = _standings(store, labels)
    alive = {label.chip_id for label in labels if standings[label.id].in_force}
    deleted = [
        label
        for label in labels
        if label.chip_id in set(chosen.chips) - alive and standings[label.id] is Standing.DELETED
    ]
    changed += store_decisions(store, deleted, Action.UNDELETE)
    return _conclude(campaign, affected + deleted, changed)


def confirm(campaign: Campaign, chip: int | Sequence[int]) -> Decided:
    """Record that someone has looked at the labels that count on some chips, and they are right."""
    store = campaign.store
    ids = np.atleast_1d(chip).tolist()
    if not ids:
        raise LabelError("Say which labels, with --chip.")
    _require_chips(store, ids)
    labels = [label for id in ids if (label := store.labels.counting(id))]
    if unlabelled := set(ids) - {label.chip_id for label in labels}:
        raise LabelError(
            f"No label counts on {chip_list(unlabelled)}, so nothing was confirmed. "
            "`alearn labels --chip ID` shows a chip's history."
        )
    confirmed = store.labels.confirmed()
    affected = [label for label in labels if label.id not in confirmed]
    return _conclude(campaign, affected, store_decisions(store, affected, Action.CONFIRM))


def _conclude(campaign: Campaign, affected: list[Label], changed: list[int]) -> Decided:
    store = campaign.store
    campaign.save()
    update_label_files(Chips(campaign))
    unlabelled = [id for (id,) in store.chips.columns("id", ids=changed, label_id=None)]
    revisions = len({label.id for label in affected})
    return Decided(revisions, sorted(set(changed)), unlabelled, len(store.rounds.waiting()))


def _matching(campaign: Campaign, chosen: LabelFilter) -> list[Label]:
    store = campaign.store
    if not (chosen.chips or chosen.annotator or chosen.source):
        raise LabelError("Say which labels, with --chip, --annotator or --from.")
    _require_chips(store, chosen.chips)
    labels = store.labels.revisions(chosen.chips or None)
    if chosen.annotator:
        name = chosen.annotator.strip().casefold()
        labels = [
            label
            for label in labels
            if name in (label.annotator, (name_of(store, label) or "").casefold())
        ]
    if chosen.source:
        labels = _from_source(campaign, labels, chosen.source)
    if chosen.annotator and not chosen.source and "@" not in chosen.annotator:
        _require_one_team(campaign, labels, chosen.annotator)
    if chosen.since:
        earliest = _moment(chosen.since)
        labels = [label for label in labels if label.made_at >= earliest]
    if not labels:
        raise LabelError("No label meets these conditions. `alearn labels` shows who made which.")
    return labels


def _require_one_team(campaign: Campaign, labels: list[Label], annotator: str) -> None:
    """Each team's server has its own user 1, and each team may have an Ana."""
    teams = sorted({(label.brought_from or [str(campaign.root)])[0] for label in labels})
    if len(teams) > 1:
        raise LabelError(
            f"There is an annotator {annotator} in each of the workspaces {' and '.join(teams)}. "
            "Say whose with --from WORKSPACE, or give an email address."
        )


def _from_source(campaign: Campaign, labels: list[Label], source: Path) -> list[Label]:
    """Those of a file, a package or a workspace, by its path or else by a name that only it has."""
    if source.resolve() == campaign.root:
        return [label for label in labels if not label.brought_from]
    paths = {portable(source, campaign.root), str(source.resolve()), source.as_posix()}
    paths |= {
        portable(file, campaign.root) for file in (source / FIELDS_FILE, *_package_in(source))
    }
    exact = [label for label in labels if paths & {label.reference, *label.brought_from}]
    if exact or source.exists():
        return exact
    files = [label for label in labels if label.origin is not Origin.LABEL_STUDIO]
    named = [label for label in files if Path(label.reference).name == str(source)]
    if len(references := sorted({label.reference for label in named})) > 1:
        raise LabelError(f"Several files are called {source}: {', '.join(references)}. Give one.")
    return named


def _package_in(folder: Path) -> list[Path]:
    """`import` takes a folder that holds a package too. A workspace is meant as a whole."""
    return [] if (folder / SETTINGS_FILE).exists() else list(folder.glob(f"**/{FIELDS_FILE}"))


def _moment(since: str | datetime) -> str:
    try:
        return timestamp(datetime.fromisoformat(since) if isinstance(since, str) else since)
    except ValueError:
        raise LabelError(
            f"{since!r} is no time. Write 2026-03-14, or '2026-03-14 09:30'."
        ) from None


def _require_chips(store: Store, ids: Sequence[int]) -> None:
    for id in ids:
        if store.chips.find(id) is None:
            raise LabelError(f"There is no chip {id}. A round's selection.gpkg has the chips' ids.")


def _standings(store: Store, labels: Sequence[Label]) -> dict[int, Standing]:
    ruled = rulings(store, {label.chip_id for label in labels})
    return {label.id: ruled[label.chip_id].standings[label.id] for label in labels}


def _revision(store: Store, label: Label, standing: Standing) -> Revision:
    return Revision(
        id=label.id,
        chip=label.chip_id,
        split=store.chips.get(label.chip_id).split.value,
        round=label.round,
        origin=label.origin.value,
        reference=label.reference,
        annotator=name_of(store, label),
        made_at=label.made_at,
        status=label.status.value,
        standing=standing.value,
        counts=standing is Standing.COUNTS,
        fields=None if label.fields is None else len(outlines_of(label).fields),
        presence_only=label.presence_only,
        problem=label.problem,
        brought_from=label.brought_from,
    )
