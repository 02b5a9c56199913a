"""The command `demo`."""

from alearn.cli.evaluation import describe_evaluation
from alearn.cli.output import show
from alearn.demo.options import DemoOptions

PAGES = "fields.map.html, farms.map.html, imagery.html and chips.html"


def demo(options: DemoOptions) -> None:
    """Train a model and check 30 farms on a synthetic landscape, with a simulated annotator."""
    from alearn.demo.run import run_demo

    result, plots = run_demo(options.folder)
    lines = [*describe_evaluation(result.evaluation), *filter(None, [result.choice])]
    lines.append(f"The {len(plots.farms)} farms have {plots.fields} checked plots, in {plots.path}")
    lines.append("The data is synthetic: these figures say nothing about real fields.")
    show(lines, f"open {result.report}, and beside it {PAGES}")
