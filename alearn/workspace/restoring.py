"""Restores what the database has lost from the rounds' folders."""

import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from alearn.digests import file_digest
from alearn.errors import ModelError
from alearn.imagery.held_out import record_trained_area
from alearn.imagery.workspace_chips import Chips
from alearn.labels.importing import recognition
from alearn.labels.revisions import new_label, store_from_file, update_counting_labels
from alearn.labels.surveys import Layer, Survey
from alearn.migrations.handouts import read_handout
from alearn.model import checkpoint
from alearn.model.workspace_models import same_file, trained_area_of
from alearn.selection.held_out_draws import mark_drawn
from alearn.states import ModelKind, Origin, RoundState
from alearn.store import Label, Model, OpenWorkspace, Pick, Round, Store
from alearn.store.tables import Training
from alearn.store.workspace import (
    LABELS_FILE,
    PROGRESS_FILES,
    REJECTION_FILE,
    SELECTION_FILE,
    UNFINISHED_FILE,
)
from alearn.words import counted
from connectors.errors import VectorError
from connectors.locations import stored_location

log = logging.getLogger(__name__)


def restore_rounds(workspace: OpenWorkspace, chips: Chips) -> Iterator[str]:
    """Restore the rounds and models that only their folders record, and yield a line for each."""
    known = workspace.store.rounds.next_number()
    unfinished = workspace.store.rounds.open()
    if unfinished and _restore_models(workspace, unfinished):
        yield f"Restored the models of round {unfinished.number} from their checkpoints."
    for folder in sorted((workspace.root / "rounds").glob("[0-9][0-9][0-9]")):
        number = int(folder.name)
        has_content = (folder / SELECTION_FILE).exists() or _checkpoints_of(folder)
        if number >= known and has_content:
            if earlier := workspace.store.rounds.open():
                earlier.state = RoundState.CANCELLED
            picks = _restore_round(workspace.store, chips, number, folder / SELECTION_FILE)
            yield f"Restored round {number} from its folder, with {counted(picks, 'chip')}."
            if _restore_models(workspace, workspace.store.rounds.get(number)):
                yield f"Restored the models of round {number} from their checkpoints."


def restore_labels(workspace: OpenWorkspace, chips: Chips) -> Iterator[str]:
    """Restore the labels of chips that have no history from the rounds' files, and yield notes."""
    for round in workspace.store.rounds.all():
        path = workspace.round_folder(round.number) / LABELS_FILE
        picked = {pick.chip_id: pick for pick, _ in workspace.store.rounds.picks(round.number)}
        lost = set(picked) - {
            label.chip_id
            for label in workspace.store.labels.revisions(picked)
            if _answers(label, picked[label.chip_id])
        }
        if not lost or not path.exists():
            continue
        handout = None
        with _skipped_if_damaged():
            survey = Survey.read(path, None)
            handout = read_handout(survey) or recognition.recognise(
                workspace, chips, survey, picked
            )
        if handout is None:
            continue
        rows = {id: row for id, row in handout.rows_for(chips, picked).items() if id in lost}
        reference = stored_location(path, workspace.root)
        labels = [
            new_label(id, entry.now, round=round.number, origin=Origin.IMPORT, reference=reference)
            for id, entry in handout.entries(chips, rows).items()
        ]
        for label in labels:
            label.for_map = picked[label.chip_id].for_map
        if stored := store_from_file(workspace.store, labels, one_by_one=False):
            yield f"Restored the labels of {counted(len(stored), 'chip')} from {path}."


def _answers(label: Label, pick: Pick) -> bool:
    if pick.for_map or label.for_map:
        return label.round == pick.round
    return bool(pick.patch or not label.patch)  # a patch is not the whole chip


def _restore_round(store: Store, chips: Chips, number: int, selection: Path) -> int:
    round = Round(number=number, key=secrets.token_hex(4))
    picks: list[Pick] = []
    if selection.exists():
        rows = []
        with _skipped_if_damaged():
            layer = Layer.read(selection, "selection", key="id")
            ours = recognition.chips_named_in(store, chips, layer)
            rows = layer.table.to_dict("records")
        for row in rows:
            round.key = row.get("round_key") or round.key
            if row.get("id") in ours:
                ours.remove(row["id"])
                about: dict[str, Any] = {"rank": len(picks) + 1}
                about["strategy"] = row.get("strategy") or "unknown"
                for figure in ("score", "minutes"):
                    about[figure] = None if pd.isna(row.get(figure)) else row[figure]
                if re.fullmatch(r"\d+ \d+ \d+", str(row.get("patch"))):
                    about["patch"] = list(map(int, row["patch"].split()))
                picks.append(Pick(round=number, chip_id=row["id"], **about))
    store.rounds.add(round, picks)
    update_counting_labels(store, [pick.chip_id for pick in picks if pick.for_map])
    mark_drawn(store, [pick.chip_id for pick in picks if pick.strategy == "holdout"], round.key)
    return len(picks)


def _checkpoints_of(folder: Path) -> dict[ModelKind, Path]:
    """Return the checkpoints of a round, unless its `finetune` was stopped before it ended."""
    if (folder / UNFINISHED_FILE).exists() or any(folder.glob(PROGRESS_FILES)):
        return {}
    paths = {kind: folder / f"{kind}.ckpt" for kind in (ModelKind.FINETUNED, ModelKind.MERGED)}
    return {kind: path for kind, path in paths.items() if path.exists()}


def _restore_models(workspace: OpenWorkspace, round: Round) -> bool:
    """Restore a round's models from their checkpoints. The curves of its training are lost."""
    store = workspace.store
    folder = workspace.round_folder(round.number)
    paths = _checkpoints_of(folder)
    found = {}
    for kind, path in paths.items():
        with _skipped_if_damaged():
            found[kind] = checkpoint.load(path)
    if not found:
        return False
    last = list(found.values())[-1]
    lineage = last.lineage
    has_base = store.models.base() is not None and bool(lineage.get("base", {}).get("digest"))
    tuned = [
        model
        for model in store.models.all()
        if model.kind is ModelKind.FINETUNED
        and model.round in lineage.get("rounds", ())
        and model.round != store.models.base_round()
    ]
    earlier = ["0:base", *(model.name for model in tuned)] if has_base else []
    finetuned = f"{round.number}:{ModelKind.FINETUNED}"
    parents = {ModelKind.FINETUNED: earlier[-1:], ModelKind.MERGED: [*earlier, finetuned]}
    models = [
        Model(
            round=round.number,
            kind=kind,
            path=stored_location(paths[kind], workspace.root),
            digest=loaded.digest,
            parents=parents[kind],
            file_digest=file_digest(paths[kind]),
        )
        for kind, loaded in found.items()
    ]
    if ModelKind.FINETUNED not in found:  # it only merged an earlier round again
        if not tuned:
            return False
        models[0].parents = [*earlier[:-1], finetuned]
        models.insert(0, same_file(tuned[-1], round.number, ModelKind.FINETUNED, tuned[-1].parents))
    in_use = store.models.in_use()
    followed = lineage.get("followed", in_use.name if in_use and has_base else None)
    round.followed = followed if followed in {model.name for model in store.models.all()} else None
    is_unmerged = lineage.get("chosen") == ModelKind.FINETUNED or not has_base
    result = models[0 if is_unmerged else -1]
    round.result = result.name
    trained_on = lineage.get("labels", {}).get("train", ())
    known = store.rounds.last_label()
    is_rejected = (folder / REJECTION_FILE).exists()
    round.state = RoundState.REJECTED if is_rejected else RoundState.CLOSED
    round.training = Training(
        labels="",
        inputs=None,
        recipe=None,
        merge=None,
        chips=len(trained_on),
        history=[],
        best_epoch=lineage.get("epoch", 0),
        scale=lineage.get("merge", {}).get("scale"),
        scale_reason=None,
        scales=[],
        last_label=max((label["revision"] for label in trained_on), default=known),
        new_chips=sum(label["revision"] > known for label in trained_on),
        choice=None,
    )
    store.models.add(models)
    record_trained_area(store, trained_area_of(last))
    if not has_base:
        store.models.set_base(models[0])
    if not is_rejected:
        store.models.use(result)
    return True


@contextmanager
def _skipped_if_damaged() -> Iterator[None]:
    try:
        yield
    except (ModelError, VectorError) as error:
        log.warning("Skipped a file. %s", error)
