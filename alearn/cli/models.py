"""Commands that train, merge and measure models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from alearn.cli.options import AsJson, AverageViews, Epochs, NoPull, Zones
from alearn.cli.output import conclude, next_step, say, show_evaluation, show_json, show_table
from alearn.results import Evaluation, Finetuned, ModelInfo, ModelList
from alearn.workspace import Workspace


def finetune(
    context: Context,
    merge: Annotated[str, Option(help="magmax or none.")] = "magmax",
    scale: Annotated[
        float | None, Option(min=0, help="Of the merge. Default: chosen on val.")
    ] = None,
    epochs: Epochs = None,
    minutes: Annotated[float | None, Option(help="Fit the training to this much time.")] = None,
    no_pull: NoPull = False,
    as_json: AsJson = False,
) -> None:
    """Pull, train on all labels so far, merge, evaluate, close the round and write the report."""
    result = Workspace(context.obj).finetune(
        merge, scale=scale, epochs=epochs, minutes=minutes, pull=not no_pull
    )
    (show_json if as_json else _show_round)(result)
    step = "alearn select" if result.accepted else "correct the labels and alearn finetune again"
    next_step(f"read {result.report}, then {step}", as_json)


def models(context: Context, as_json: AsJson = False) -> None:
    """List the models with their parents, labels and figures, and show which is in use."""
    listed = Workspace(context.obj).models()
    (show_json if as_json else _show_models)(listed)
    next_step(
        "alearn use ROUND, to change the model" if listed.models else "alearn status", as_json
    )


def use(
    context: Context,
    model: Annotated[
        str, Argument(metavar="ROUND[:finetuned|merged]", help="As `models` lists; 0 is the base.")
    ],
    as_json: AsJson = False,
) -> None:
    """Score and map with another model, and let the next round follow from it."""
    used = Workspace(context.obj).use(model)
    before = "as before" if used.before == used.name else f"in place of {used.before}"
    lines = [f"The model in use is {used.name}, {before}: {used.model}"]
    conclude(used, as_json, lines, "alearn select, or alearn predict")


def merge(
    base: Annotated[str, Argument(help="The base: a checkpoint's path, or a published name.")],
    tuned: Annotated[list[Path], Argument(help="Its fine-tuned checkpoints, oldest first.")],
    out: Annotated[Path, Option(help="The checkpoint to write.")],
    method: Annotated[str, Option(help="magmax.")] = "magmax",
    scale: Annotated[float, Option(min=0, help="0 is the base.")] = 0.75,
) -> None:
    """Merge checkpoints, with no workspace."""
    written = Workspace.merge(base, *tuned, out=out, method=method, scale=scale)
    say(f"Wrote {written}, at scale {scale:g}. BatchNorm's statistics are interpolated.")
    next_step(f"alearn init --base {out}, or use it with ftw")


def evaluate(
    context: Context,
    protocol: Annotated[
        str, Option(help="default; polygons, for how lines go wrong; or ftw, as `ftw model test`.")
    ] = "default",
    robustness: Annotated[
        bool, Option("--robustness", help="Add PRUE's measures, and the offset.")
    ] = False,
    model: Annotated[
        list[str] | None,
        Option(metavar="CKPT", help="A checkpoint or published name to score too. May repeat."),
    ] = None,
    average_views: AverageViews = False,
    zones: Zones = None,
    as_json: AsJson = False,
) -> None:
    """Score every model on the held-out chips."""
    evaluation = Workspace(context.obj).evaluate(
        protocol, robustness=robustness, model=model, average_views=average_views, zones=zones
    )
    if as_json:
        show_json(evaluation)
    else:
        show_evaluation(evaluation)
        _show_breakdown(evaluation)
    next_step("alearn report", as_json)


def report(context: Context, zones: Zones = None) -> None:
    """Write report.html and metrics.csv."""
    next_step(f"open {Workspace(context.obj).report(zones=zones)}; alearn status says what follows")


def _show_breakdown(evaluation: Evaluation) -> None:
    for by in dict.fromkeys(group.by for group in evaluation.breakdown):
        groups = [group for group in evaluation.breakdown if group.by == by]
        say(f"\nThe model in use on {groups[0].set}, by {by}:")
        metrics = [metric.replace("_", "\n") for metric in groups[0].figures]
        rows = [[group.name, group.fields, *group.figures.values()] for group in groups]
        show_table([by, "true\nfields", *metrics], rows)


def _show_round(result: Finetuned) -> None:
    show_evaluation(result.evaluation, since=result.round)
    if not result.accepted:
        say(
            f"Round {result.round} is clearly worse on val than the current model, and does not "
            "replace it. Its labels and checkpoints are kept."
        )
    elif result.choice:
        say(result.choice)
    say(f"The model in use is {result.model}")


def _show_models(listed: ModelList) -> None:
    if not listed.models:
        say("There is no model yet.")
        return
    measured = {row.set for model in listed.models for row in model.figures}
    shown = "test" if "test" in measured else "val", "retain", "agreement"
    sets = [name for name in shown if name in measured]
    rows = [
        [
            model.name,
            _made_from(model),
            model.chips,
            *(_figures(model, name) for name in sets),
            _remark(model),
        ]
        for model in listed.models
    ]
    show_table(["model", "made from", "chips", *(f"{name}\nIoU / F1" for name in sets), ""], rows)
    for note in listed.notes:
        say(note)


def _made_from(model: ModelInfo) -> str:
    parents = ", ".join(model.parents) or "-"
    return parents if model.scale is None else f"{parents} at {model.scale:g}"


def _figures(model: ModelInfo, set: str) -> str | None:
    for row in model.figures:
        if row.set == set:
            figures = (row.pixel_iou, row.object_f1)
            return " / ".join("-" if figure is None else f"{figure:.3f}" for figure in figures)
    return None


def _remark(model: ModelInfo) -> str:
    remarks = [
        "in use" if model.in_use else "",
        "" if model.accepted else "rejected",
        f"its file {model.fault}" if model.fault else "",
    ]
    return "; ".join(filter(None, remarks))
