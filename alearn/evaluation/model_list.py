"""The command `models`, which lists the models with their parents and figures."""

from alearn.evaluation.figures import evaluate_models
from alearn.evaluation.results import Evaluation, ModelInfo, ModelList
from alearn.evaluation.sets import LabelledSets
from alearn.imagery.workspace_chips import Chips
from alearn.model.workspace_models import distinct_models, file_problem, listed_as
from alearn.states import ModelKind, RoundState
from alearn.store import Model, OpenWorkspace


def list_models(workspace: OpenWorkspace) -> ModelList:
    """Return every distinct model of the workspace, with its figures on the held-out chips."""
    evaluation = evaluate_models(workspace, LabelledSets(workspace, Chips(workspace)))
    models = [_describe(workspace, model, evaluation) for model in distinct_models(workspace.store)]
    return ModelList(models, evaluation.in_use, evaluation.notes)


def _describe(workspace: OpenWorkspace, model: Model, evaluation: Evaluation) -> ModelInfo:
    store = workspace.store
    round = store.rounds.get(model.round) if model.round else None
    training = round.training if round else None
    return ModelInfo(
        name=model.name,
        round=model.round,
        kind=model.kind.value,
        path=workspace.root / model.path,
        digest=model.digest,
        parents=[listed_as(store, store.models.named(name)).name for name in model.parents],
        chips=training["chips"] if training else None,
        labels=training["labels"] if training else None,
        scale=training["scale"] if training and model.kind is ModelKind.MERGED else None,
        accepted=round is None or round.state is not RoundState.REJECTED,
        in_use=model.name == evaluation.in_use,
        fault=file_problem(workspace, model),
        figures=[
            row for row in evaluation.rows if (row.round, row.model) == (model.round, model.kind)
        ],
    )
