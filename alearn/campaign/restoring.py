"""Reads back from a round's folder what the database has lost."""

import logging
import re
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from alearn.campaign import older_files
from alearn.campaign.campaign import (
    LABELS_FILE,
    PROGRESS_FILES,
    REJECTION_FILE,
    SELECTION_FILE,
    UNFINISHED_FILE,
    Campaign,
)
from alearn.campaign.chips import Chips
from alearn.campaign.held_out import record_learned
from alearn.campaign.labelling import new_label, store_from_file
from alearn.campaign.models import ground_learned_by, same_file
from alearn.campaign.sampling import record_drawn
from alearn.digests import file_digest
from alearn.errors import ModelError
from alearn.labels.surveys import Layer, Survey
from alearn.model import checkpoint
from alearn.states import ModelKind, Origin, RoundState
from alearn.store.tables import Model, Pick, Round, Training
from alearn.words import counted
from connectors.errors import VectorError
from connectors.locations import portable

log = logging.getLogger(__name__)


def restore_rounds(chips: Chips) -> Iterator[str]:
    """Store each round, or end of one, that only a folder knows of, and say so."""
    campaign = chips.campaign
    known = campaign.store.rounds.next_number()
    unfinished = campaign.store.rounds.open()
    if unfinished and _restore_models(campaign, unfinished):
        yield f"The models of round {unfinished.number} are back from their checkpoints."
    for folder in sorted((campaign.root / "rounds").glob("[0-9][0-9][0-9]")):
        number = int(folder.name)
        has_content = (folder / SELECTION_FILE).exists() or _checkpoints_of(folder)
        if number >= known and has_content:
            if earlier := campaign.store.rounds.open():
                earlier.state = RoundState.CANCELLED
            picks = _restore_round(chips, number, folder / SELECTION_FILE)
            yield f"Round {number} is back from its folder, with {counted(picks, 'chip')}."
            if _restore_models(campaign, campaign.store.rounds.get(number)):
                yield f"The models of round {number} are back from their checkpoints."


def restore_labels(chips: Chips) -> Iterator[str]:
    """Label from the rounds' files the chips of which the database has no history at all."""
    campaign = chips.campaign
    for round in campaign.store.rounds.all():
        path = campaign.round_folder(round.number) / LABELS_FILE
        picked = {pick.chip_id: pick for pick, _ in campaign.store.rounds.picks(round.number)}
        lost = set(picked) - {
            label.chip_id
            for label in campaign.store.labels.revisions(picked)
            if picked[label.chip_id].patch or not label.patch  # a patch's is not the rest's
        }
        if not lost or not path.exists():
            continue
        handout = None
        with _passed_over_if_damaged():
            handout = older_files.recognise(chips, Survey.read(path, None), picked)
        if handout is None:
            continue
        rows = {id: row for id, row in handout.rows_for(chips, picked).items() if id in lost}
        reference = portable(path, campaign.root)
        labels = [
            new_label(id, entry.now, round=round.number, origin=Origin.IMPORT, reference=reference)
            for id, entry in handout.entries(chips, rows).items()
        ]
        if stored := store_from_file(campaign.store, labels, one_by_one=False):
            yield f"The labels of {counted(len(stored), 'chip')} are back from {path}."


def _restore_round(chips: Chips, number: int, selection: Path) -> int:
    round = Round(number=number, key=secrets.token_hex(4))
    picks: list[Pick] = []
    if selection.exists():
        rows = []
        with _passed_over_if_damaged():
            layer = Layer.read(selection, "selection", key="id")
            ours = older_files.named_by(chips, layer)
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
    chips.store.rounds.add(round, picks)
    record_drawn(chips, [pick.chip_id for pick in picks if pick.strategy == "holdout"], round.key)
    return len(picks)


def _checkpoints_of(folder: Path) -> dict[ModelKind, Path]:
    """Return the checkpoints of a round, unless its `finetune` was stopped before it ended."""
    if (folder / UNFINISHED_FILE).exists() or any(folder.glob(PROGRESS_FILES)):
        return {}
    paths = {kind: folder / f"{kind}.ckpt" for kind in (ModelKind.FINETUNED, ModelKind.MERGED)}
    return {kind: path for kind, path in paths.items() if path.exists()}


def _restore_models(campaign: Campaign, round: Round) -> bool:
    """Each checkpoint's lineage names the rounds before it. The curves of its training are lost."""
    store = campaign.store
    folder = campaign.round_folder(round.number)
    paths = _checkpoints_of(folder)
    found = {}
    for kind, path in paths.items():
        with _passed_over_if_damaged():
            found[kind] = checkpoint.load(path)
    if not found:
        return False
    lineage = list(found.values())[-1].lineage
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
            path=portable(paths[kind], campaign.root),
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
    trainings = [other.training for other in store.rounds.all() if other.training]
    known = max((training["last_label"] for training in trainings), default=0)
    is_rejected = (folder / REJECTION_FILE).exists()
    round.state = RoundState.REJECTED if is_rejected else RoundState.CLOSED
    round.training = Training(
        labels="",
        recipe="",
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
    record_learned(store, ground_learned_by(list(found.values())[-1]))
    if not has_base:
        store.models.set_base(models[0])
    if not is_rejected:
        store.models.use(result)
    return True


@contextmanager
def _passed_over_if_damaged() -> Iterator[None]:
    """One bad file must not stop the recovery of all the others."""
    try:
        yield
    except (ModelError, VectorError) as error:
        log.warning("Passed over: %s", error)
