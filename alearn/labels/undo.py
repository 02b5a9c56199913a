"""Shows the labels' history, and withdraws, restores or confirms parts of it."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from alearn.errors import LabelError
from alearn.imagery.workspace_chips import Chips
from alearn.labels.annotators import annotator_name
from alearn.labels.label_files import update_label_files
from alearn.labels.options import LabelFilter
from alearn.labels.packages import FIELDS_FILE
from alearn.labels.results import Decided, LabelHistory, Revision
from alearn.labels.revisions import outlines_of, standing_of_each, store_decisions
from alearn.states import Action, Origin, Standing
from alearn.store import Label, OpenWorkspace, Store
from alearn.store.tables import timestamp
from alearn.store.workspace import SETTINGS_FILE
from alearn.words import chip_list
from connectors.locations import stored_location


def history(workspace: OpenWorkspace, chip: int | None) -> LabelHistory:
    """Return the revisions of one chip, or of all chips."""
    store = workspace.store
    _require_chips(store, [] if chip is None else [chip])
    labels = store.labels.revisions(None if chip is None else [chip])
    standings = standing_of_each(store, labels)
    return LabelHistory([_revision(store, label, standings[label.id]) for label in labels])


def withdraw(workspace: OpenWorkspace, chosen: LabelFilter) -> Decided:
    """Withdraw the matching revisions, so that they no longer count."""
    labels = _matching(workspace, chosen)
    standings = standing_of_each(workspace.store, labels)
    affected = [label for label in labels if standings[label.id] is not Standing.WITHDRAWN]
    return _save(workspace, affected, store_decisions(workspace.store, affected, Action.WITHDRAW))


def restore(workspace: OpenWorkspace, chosen: LabelFilter) -> Decided:
    """Restore the matching revisions, and the deleted ones of a named chip that has no others."""
    store = workspace.store
    labels = _matching(workspace, chosen)
    standings = standing_of_each(store, labels)
    affected = [label for label in labels if standings[label.id] is Standing.WITHDRAWN]
    changed = store_decisions(store, affected, Action.RESTORE)
    standings = standing_of_each(store, labels)
    labelled = {label.chip_id for label in labels if standings[label.id].in_force}
    candidates = [label for label in labels if label.chip_id in set(chosen.chip) - labelled]
    deleted = [label for label in candidates if standings[label.id] is Standing.DELETED]
    changed += store_decisions(store, deleted, Action.UNDELETE)
    return _save(workspace, affected + deleted, changed)


def confirm(workspace: OpenWorkspace, ids: Sequence[int]) -> Decided:
    """Record that the labels of some chips were checked and are right."""
    store = workspace.store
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
    return _save(workspace, affected, store_decisions(store, affected, Action.CONFIRM))


def _save(workspace: OpenWorkspace, affected: list[Label], changed: list[int]) -> Decided:
    store = workspace.store
    workspace.save()
    update_label_files(workspace, Chips(workspace))
    unlabelled = [id for (id,) in store.chips.columns("id", ids=changed, label_id=None)]
    revisions = len({label.id for label in affected})
    return Decided(revisions, sorted(set(changed)), unlabelled, len(store.rounds.waiting()))


def _matching(workspace: OpenWorkspace, chosen: LabelFilter) -> list[Label]:
    store = workspace.store
    if not (chosen.chip or chosen.annotator or chosen.from_):
        raise LabelError("Say which labels, with --chip, --annotator or --from.")
    _require_chips(store, chosen.chip)
    labels = store.labels.revisions(chosen.chip or None)
    if chosen.annotator:
        name = chosen.annotator.strip().casefold()
        labels = [
            label
            for label in labels
            if name in (label.annotator, (annotator_name(store, label) or "").casefold())
        ]
    if chosen.from_:
        labels = _from_source(workspace, labels, chosen.from_)
    elif chosen.annotator and "@" not in chosen.annotator:
        _require_one_team(workspace, labels, chosen.annotator)
    if chosen.since:
        earliest = _parse_time(chosen.since)
        labels = [label for label in labels if label.made_at >= earliest]
    if not labels:
        raise LabelError("No label meets these conditions. `alearn labels` shows who made which.")
    return labels


def _require_one_team(workspace: OpenWorkspace, labels: list[Label], annotator: str) -> None:
    """Refuse a name or an id that belongs to annotators of several teams."""
    teams = sorted({(label.brought_from or [str(workspace.root)])[0] for label in labels})
    if len(teams) > 1:
        raise LabelError(
            f"There is an annotator {annotator} in each of the workspaces {' and '.join(teams)}. "
            "Choose one with --from WORKSPACE, or give an email address."
        )


def _from_source(workspace: OpenWorkspace, labels: list[Label], source: Path) -> list[Label]:
    """Return the revisions from a file, a package or a workspace, by path or by unique name."""
    if source.resolve() == workspace.root:
        return [label for label in labels if not label.brought_from]
    paths = {stored_location(source, workspace.root), str(source.resolve()), source.as_posix()}
    # `import` also takes a folder that contains a package, but a workspace is meant as a whole.
    nested = [] if (source / SETTINGS_FILE).exists() else source.glob(f"**/{FIELDS_FILE}")
    paths |= {stored_location(file, workspace.root) for file in (source / FIELDS_FILE, *nested)}
    exact = [label for label in labels if paths & {label.reference, *label.brought_from}]
    if exact or source.exists():
        return exact
    files = [label for label in labels if label.origin is not Origin.LABEL_STUDIO]
    named = [label for label in files if Path(label.reference).name == str(source)]
    if len(references := sorted({label.reference for label in named})) > 1:
        raise LabelError(f"Several files are called {source}: {', '.join(references)}. Give one.")
    return named


def _parse_time(since: str | datetime) -> str:
    try:
        return timestamp(datetime.fromisoformat(since) if isinstance(since, str) else since)
    except ValueError:
        message = f"{since!r} is not a date or a time. Write 2026-03-14, or '2026-03-14 09:30'."
        raise LabelError(message) from None


def _require_chips(store: Store, ids: Sequence[int]) -> None:
    for id in ids:
        if store.chips.find(id) is None:
            raise LabelError(f"There is no chip {id}. A round's selection.gpkg has the chips' ids.")


def _revision(store: Store, label: Label, standing: Standing) -> Revision:
    return Revision(
        id=label.id,
        chip=label.chip_id,
        split=store.chips.get(label.chip_id).split.value,
        round=label.round,
        origin=label.origin.value,
        reference=label.reference,
        annotator=annotator_name(store, label),
        made_at=label.made_at,
        status=label.status.value,
        standing=standing.value,
        counts=standing is Standing.COUNTS,
        fields=None if label.fields is None else len(outlines_of(label).fields),
        presence_only=label.presence_only,
        problem=label.problem,
        brought_from=label.brought_from,
    )
