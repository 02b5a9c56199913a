"""The commands `evaluate` and `models`."""

from alearn.cli.output import Lines, cell, show_result, table
from alearn.evaluation.options import EvaluateOptions
from alearn.evaluation.results import Change, Evaluation, ModelInfo, ModelList
from alearn.words import signed
from alearn.workspace.api import Workspace


def evaluate(workspace: Workspace, options: EvaluateOptions, as_json: bool) -> None:
    """Measure every model on the held-out chips."""
    evaluation = workspace.evaluate(options)
    lines = [*describe_evaluation(evaluation), *_describe_breakdown(evaluation)]
    show_result(evaluation, as_json, lines, "alearn report")


def models(workspace: Workspace, as_json: bool) -> None:
    """List the models, what each was made from and its figures, and show which is in use."""
    listed = workspace.models()
    step = "alearn use ROUND, to change the model" if listed.models else "alearn status"
    show_result(listed, as_json, _describe_models(listed), step)


def describe_evaluation(evaluation: Evaluation, since: int = 0) -> Lines:
    """Yield the figures of the base, and of the rounds from `since` on."""
    rows = [row for row in evaluation.rows if not row.round or row.round >= since]
    if not rows:
        yield "There is nothing to evaluate yet. You need a model and labelled held-out chips."
        return
    columns = ["set", "round", "model", *rows[0].intervals]
    values = ([getattr(row, name) for name in columns] for row in sorted(rows, key=lambda r: r.set))
    yield table([name.replace("_", "\n") for name in columns], values)
    for row in rows:
        if row.details:
            model = row.model if row.round is None else f"Round {row.round}, {row.model}"
            yield f"{model}, {row.set}: {_listed(row.details)}."
    for change in evaluation.changes:
        if change.round and change.round >= since:
            yield from _describe_change(f"Round {change.round}", change)
    for change in evaluation.comparisons:
        if change.round is None:
            yield from _describe_change(f"{change.model} against {change.against}", change)
    for measures in evaluation.robustness:
        yield f"\nRobustness of round {measures.round}, {measures.model}, on {measures.set}:"
        yield f"  share of pixels unchanged by a shift: {cell(measures.translation_consistency)}"
        for name in ("window_order", "preprocessing", "scale"):
            figures = _listed(getattr(measures, name))
            yield f"  mean change with different {name.replace('_', ' ')}: {figures}"
        yield f"  gain with Sentinel-2's +1000 offset added: {_listed(measures.offset)}"
    if evaluation.layer:
        yield str(evaluation.layer)
    yield from evaluation.notes


def _describe_change(subject: str, change: Change) -> Lines:
    if change.set != "val" and change.metric in ("pixel_iou", "object_f1"):
        spread = ", with too few blocks for an interval"
        if change.interval and change.p_value is not None:
            spread = " (95%: {} to {})".format(*(signed(end, 3) for end in change.interval))
            spread += ", within noise" if change.within_noise else ""
        yield f"{subject}, {change.set} {change.metric}: {signed(change.change, 3)}{spread}"


def _listed(figures: dict[str, float | None]) -> str:
    return ", ".join(f"{name.replace('_', ' ')} {cell(value)}" for name, value in figures.items())


def _describe_breakdown(evaluation: Evaluation) -> Lines:
    for by in dict.fromkeys(group.by for group in evaluation.breakdown):
        groups = [group for group in evaluation.breakdown if group.by == by]
        yield f"\nThe model in use on {groups[0].set}, by {by}:"
        metrics = [metric.replace("_", "\n") for metric in groups[0].figures]
        rows = [[group.name, group.fields, *group.figures.values()] for group in groups]
        yield table([by, "true\nfields", *metrics], rows)


def _describe_models(listed: ModelList) -> Lines:
    if not listed.models:
        yield "There is no model yet."
        return
    measured = {row.set for model in listed.models for row in model.figures}
    wanted = "test" if "test" in measured else "val", "retain", "agreement"
    sets = [name for name in wanted if name in measured]
    headers = ["model", "made from", "chips", *(f"{name}\nIoU / F1" for name in sets), ""]
    yield table(headers, (_model_row(model, sets) for model in listed.models))
    yield from listed.notes


def _model_row(model: ModelInfo, sets: list[str]) -> list[object]:
    parents = ", ".join(model.parents) or "-"
    made_from = parents if model.scale is None else f"{parents} at scale {model.scale:g}"
    figures = {row.set: f"{cell(row.pixel_iou)} / {cell(row.object_f1)}" for row in model.figures}
    remarks = [
        "in use" if model.in_use else "",
        "" if model.accepted else "rejected",
        f"its file {model.fault}" if model.fault else "",
    ]
    remark = "; ".join(filter(None, remarks))
    return [model.name, made_from, model.chips, *map(figures.get, sets), remark]
