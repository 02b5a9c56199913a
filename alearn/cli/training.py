"""The commands `finetune` and `merge`."""

from alearn.cli.evaluation import describe_evaluation
from alearn.cli.output import show, show_result
from alearn.training.options import FinetuneOptions, MergeOptions
from alearn.workspace.api import Workspace


def finetune(workspace: Workspace, options: FinetuneOptions, as_json: bool) -> None:
    """Pull, train on all labels so far, merge, evaluate, close the round and write the report."""
    result = workspace.finetune(options)
    lines = list(describe_evaluation(result.evaluation, since=result.round))
    if not result.accepted:
        lines.append(
            f"Round {result.round} is clearly worse on val than the model in use, and does not "
            "replace it. Its labels and checkpoints are kept."
        )
    elif result.choice:
        lines.append(result.choice)
    lines.append(f"The model in use is {result.model}")
    step = "alearn select" if result.accepted else "correct the labels and rerun alearn finetune"
    show_result(result, as_json, lines, f"read {result.report}, then {step}")


def merge(options: MergeOptions) -> None:
    """Merge checkpoints. This needs no workspace."""
    written = Workspace.merge(options)
    line = f"Wrote {written}, at scale {options.scale:g}."
    show([line], f"alearn init --base {options.out}, or give the file to FTW's `ftw` command")
