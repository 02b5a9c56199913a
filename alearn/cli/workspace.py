"""The commands `init`, `add`, `export`, `recover` and `status`."""

import math
import shlex
from dataclasses import replace
from pathlib import Path

from alearn.cli.output import Lines, show, show_result, table
from alearn.imagery.results import Added
from alearn.results import FarmStatus
from alearn.words import counted, describe_gaps, duration
from alearn.workspace.api import Workspace
from alearn.workspace.options import AddOptions, ExportOptions, InitOptions
from alearn.workspace.results import Status

MAX_FARMS_SHOWN = 50


def init(folder: Path, options: InitOptions) -> None:
    """Make a workspace."""
    folder = folder / options.folder
    workspace = Workspace.init(replace(options, folder=folder))
    line = f"Made a workspace. Its settings are in {workspace.root / 'alearn.toml'}."
    enter = "" if workspace.root == Path.cwd() else f"cd {shlex.quote(str(folder))}, then "
    show([line], enter + ("alearn finetune" if options.from_ else "alearn add IMAGERY"))


def add(workspace: Workspace, options: AddOptions, as_json: bool) -> None:
    """Divide imagery into chips without copying it, or add another workspace's chips and labels."""
    added = workspace.add(options)
    can_train = added.labelled and not options.retain
    step = "alearn finetune" if can_train else next_step(workspace.status())
    look = f"look at {options.sheet}, then " if options.sheet else ""
    show_result(added, as_json, [describe_added(added)], look + step)


def export(workspace: Workspace, options: ExportOptions, as_json: bool) -> None:
    """Write the labelled chips in FTW's layout, their polygons, the model and its description."""
    exported = workspace.export(options)
    model = " and the model" if exported.model else ""
    line = f"Wrote {counted(exported.chips, 'chip')}{model} to {exported.folder}"
    folder = shlex.quote(str(options.folder))
    step = f"share it; alearn add {folder} reads it into another workspace"
    show_result(exported, as_json, [line], step)


def recover(workspace: Workspace, as_json: bool) -> None:
    """Repair a damaged or outdated database, and rebuild lost checkpoints."""
    recovered = workspace.recover()
    lines = [*recovered.repairs, *recovered.problems] or ["Nothing needs repair."]
    step = "alearn models, then alearn use ROUND" if recovered.problems else "alearn status"
    show_result(recovered, as_json, lines, step)


def status(workspace: Workspace, as_json: bool) -> None:
    """Show the chips, the rounds and the annotators' progress."""
    result = workspace.status()
    show_result(result, as_json, _describe_status(result), next_step(result))


def describe_added(added: Added) -> str:
    """Return a line that says how many chips were added to each split."""
    splits = ", ".join(f"{count} {split}" for split, count in added.chips.items())
    labelled = f" {added.labelled} are labelled." if added.labelled else ""
    line = f"Added {counted(sum(added.chips.values()), 'chip')}: {splits}.{labelled}"
    return " ".join([line, *describe_gaps(added.missing, added.cloudy)])


def describe_farms(farms: list[FarmStatus]) -> Lines:
    """Yield a table of farms, with the least checked first."""
    if not farms:
        return
    shown = sorted(farms, key=lambda farm: farm.checked)[:MAX_FARMS_SHOWN]
    rows = [
        [
            farm.name,
            "-" if farm.hectares is None else f"{farm.hectares:,.1f}",
            f"{math.floor(100 * farm.checked)}%",
        ]
        for farm in shown
    ]
    yield table(["farm", "hectares", "checked"], rows)
    done = sum(farm.checked == 1 for farm in farms)
    rest = " --json lists them all." if len(farms) > len(shown) else ""
    yield f"Fully checked: {done:,} of {counted(len(farms), 'farm')}.{rest}"


def next_step(status: Status) -> str:
    """Return the command that a workspace in this state needs next."""
    if not status.chips:
        return "alearn add IMAGERY"
    if not status.rounds or (round := status.rounds[-1]).state != "open":
        return "alearn select --hours 10"
    if status.farms and all(farm.checked == 1 for farm in status.farms) and not round.waiting:
        return "alearn predict --farms FILE --out plots.gpkg, or alearn finetune"
    if round.waiting == (round.unpulled or 0):
        return "alearn finetune"
    if round.project_url:
        return "alearn finetune, when the annotators are done"
    return "alearn push, or alearn import FIELDS"


def _describe_status(status: Status) -> Lines:
    yield f"{counted(status.chips, 'chip')}. Model: {status.model or 'none yet'}"
    if status.rounds:
        columns = ["round", "state", "selected", "labelled", "skipped", "unusable", "waiting"]
        yield table(columns, [[getattr(r, name) for name in columns] for r in status.rounds])
        last = status.rounds[-1]
        if last.unpulled:
            yield f"{last.unpulled} of the waiting chips are done in Label Studio but not pulled."
        if last.drafts:
            yield f"Label Studio has unsubmitted drafts on {counted(last.drafts, 'task')}."
        if last.minutes_per_chip:
            yield f"This round takes {last.minutes_per_chip:.1f} minutes a chip."
        if last.project_url and last.state == "open":
            yield f"Project: {last.project_url}"
        if status.hours_spent:
            yield f"Labelling has taken about {duration(3600 * status.hours_spent)}."
        if status.hours_left:
            yield f"The waiting chips will take about {duration(3600 * status.hours_left)}."
    yield from map(str, status.reviews)
    yield from describe_farms(status.farms)
    if status.forecast:
        yield str(status.forecast)
