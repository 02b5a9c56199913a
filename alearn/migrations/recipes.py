"""Recovers each round's settings from the digest that formats before 0006 kept of them."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from alearn.digests import digest
from alearn.errors import ModelError
from alearn.model.workspace_models import load_model
from alearn.store import OpenWorkspace, Round


def record_recipes(workspace: OpenWorkspace) -> None:
    """Store the settings and the merge that match each round's digest, if any do."""
    for round in workspace.store.rounds.trained():
        training: Any = dict(round.training or {})
        stored = training.pop("recipe_digest")
        for recipe in _likely_recipes(workspace, round):
            # The digest left these two out unless they were set.
            named = {k: v for k, v in recipe.items() if v or k not in ("crop", "minutes")}
            for method, scale in (("none", None), ("magmax", None), ("magmax", training["scale"])):
                if digest(named, method, scale) == stored:
                    training |= {"recipe": recipe, "merge": {"method": method, "scale": scale}}
        round.training = training


def _likely_recipes(workspace: OpenWorkspace, round: Round) -> Iterator[dict[str, Any]]:
    """Yield the current settings, and then those that the round's checkpoint records."""
    from alearn.training.plan import recipe_of  # torch takes seconds to import

    current = recipe_of(workspace.settings, workspace.settings.training, None)
    yield current
    with suppress(ModelError, KeyError):
        lineage = load_model(workspace, workspace.store.models.of_round(round.number)[0]).lineage
        named = {"seed": lineage["seed"], "minutes": lineage.get("minutes")}
        yield current | {"crop": None} | lineage["settings"] | named
