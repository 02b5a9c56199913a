"""Commands that train, merge and measure models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Context, Option

from alearn.cli.options import AsJson, Epochs, NoPull
from alearn.cli.output import next_step, say, show_evaluation, show_json
from alearn.workspace import Workspace


def finetune(
    context: Context,
    merge: Annotated[str, Option(help="magmax or none.")] = "magmax",
    scale: Annotated[
        float | None, Option(min=0, help="Of the merge. Default: chosen on val.")
    ] = None,
    epochs: Epochs = None,
    no_pull: NoPull = False,
) -> None:
    """Pull, train on all labels so far, merge, evaluate, close the round and write the report."""
    result = Workspace(context.obj).finetune(merge, scale=scale, epochs=epochs, pull=not no_pull)
    show_evaluation(result.evaluation, since=result.round)
    if not result.accepted:
        say(
            f"Round {result.round} is clearly worse on val than the current model, and does not "
            "replace it. Its labels and checkpoints are kept."
        )
    say(f"The model in use is {result.model}")
    step = "alearn select" if result.accepted else "correct the labels and alearn finetune again"
    next_step(f"read {result.report}, then {step}")


def merge(
    base: Annotated[str, Argument(help="The base: a checkpoint's path, or a published name.")],
    tuned: Annotated[list[Path], Argument(help="Its fine-tuned checkpoints, oldest first.")],
    out: Annotated[Path, Option(help="The checkpoint to write.")],
    method: Annotated[str, Option()] = "magmax",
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
    robustness: Annotated[bool, Option("--robustness", help="Add PRUE's four measures.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score every model on the held-out chips."""
    evaluation = Workspace(context.obj).evaluate(protocol, robustness=robustness)
    (show_json if as_json else show_evaluation)(evaluation)
    next_step("alearn report", as_json)


def report(context: Context) -> None:
    """Write report.html and metrics.csv."""
    next_step(f"open {Workspace(context.obj).report()}; alearn status says what follows")
