"""The command `demo`."""

from alearn.cli.evaluation import describe_evaluation
from alearn.cli.output import show
from alearn.demo.options import DemoOptions


def demo(options: DemoOptions) -> None:
    """Run two rounds on a synthetic landscape, with a simulated annotator and no downloads."""
    from alearn.demo.run import run_demo

    result = run_demo(options.folder)
    lines = [*describe_evaluation(result.evaluation), *filter(None, [result.choice])]
    lines.append("The data is synthetic: these figures say nothing about real fields.")
    show(lines, f"open {result.report}")
