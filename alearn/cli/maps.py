"""The commands `predict` and `change`."""

from alearn.cli.output import Lines, show_result, table
from alearn.maps.options import ChangeOptions, PredictOptions
from alearn.maps.results import Changed, FilterCost, Mapped
from alearn.words import counted, describe_gaps, percent
from alearn.workspace.api import Workspace

MAX_ZONES_SHOWN = 30


def predict(workspace: Workspace, options: PredictOptions, as_json: bool) -> None:
    """Map the named scenes, or else all the workspace's imagery."""
    mapped = workspace.predict(options)
    step = "open it in your GIS; to label where it is wrong, alearn select --within AREA"
    if mapped.farms:
        is_done = all(farm.checked == 1 for farm in mapped.farms)
        step = "open it in your GIS" + (
            "" if is_done else "; to have the rest checked, alearn select --farms FILE"
        )
    elif mapped.view:
        step = f"open {mapped.view}, mark the errors, then alearn select --within marks.geojson"
    show_result(mapped, as_json, _describe_map(mapped), step)


def change(workspace: Workspace, options: ChangeOptions, as_json: bool) -> None:
    """Find the farmland that is new, lost, split or joined between two years."""
    changed = workspace.change(options)
    step = "check the fields and the mask against the imagery in your GIS"
    show_result(changed, as_json, _describe_change(changed), step)


def _describe_map(mapped: Mapped) -> Lines:
    if mapped.fields is None:
        classes = "0 background, 1 interior, 2 boundary, 255 no data"
        yield f"Wrote the classes ({classes}) to {mapped.path}"
    else:
        fields = counted(mapped.fields, "plot" if mapped.farms else "field")
        if mapped.zones:
            yield from _describe_zones(mapped)
        yield f"Wrote {fields} ({mapped.hectares:,.1f} ha) to {mapped.path}"
        if mapped.checked and mapped.checked < mapped.fields:
            yield f"People checked {mapped.checked:,} fields. The column `source` says which."
    yield from map(_describe_filter, mapped.filters)
    if (farmland := mapped.farmland) and farmland.blocks:
        low, high = farmland.interval
        yield (
            f"Corrected with the test labels of {farmland.blocks} blocks, the mapped area has "
            f"{farmland.hectares:,.0f} ha of farmland (95% interval: {low:,.0f} to {high:,.0f})."
        )
    yield from describe_gaps(mapped.missing, mapped.cloudy)
    yield from mapped.notes
    if sample := mapped.agreement:
        yield (
            f"On {sample.tiles} random tiles, --fast agreed with the exact model on "
            f"{sample.pixels:.1%} of the pixels and {sample.matched:,} of its "
            f"{counted(sample.fields, 'field')}."
        )


def _describe_zones(mapped: Mapped) -> Lines:
    """Yield a table of the zones or farms. If there are many, the least checked are shown."""
    shown = mapped.zones
    if len(shown) > MAX_ZONES_SHOWN:
        shown = sorted(shown, key=lambda zone: zone.checked)[:MAX_ZONES_SHOWN]
    reasons = list(dict.fromkeys(zone.reason for zone in shown if zone.reason))
    rows = []
    for zone in shown:
        farmland = "all checked"
        if zone.reason:
            farmland = f"none ({reasons.index(zone.reason) + 1})"
        elif zone.farmland and zone.farmland.blocks:
            farmland = "{:,.0f} ({:,.0f} to {:,.0f})".format(
                zone.farmland.hectares, *zone.farmland.interval
            )
        rows.append(
            [
                zone.name,
                f"{zone.fields:,}",
                f"{zone.hectares:,.1f}",
                percent(zone.checked),
                farmland,
            ]
        )
    noun = "farm" if mapped.farms else "zone"
    yield table([noun, "fields", "hectares", "checked", "corrected hectares (95%)"], rows)
    for number, reason in enumerate(reasons, start=1):
        yield f"({number}) There is no estimate, because {reason}."
    yield f"Wrote the figures of {counted(len(mapped.zones), noun)} to {mapped.table}"


def _describe_filter(cost: FilterCost) -> str:
    removed = f"--{cost.filter} left out {counted(cost.fields, 'field')} ({cost.hectares:,.1f} ha)"
    share = f"{cost.recall_lost:.0%} of the correct fields"
    if cost.set:
        return f"{removed}. On the {cost.set} chips, this filter also removes {share}."
    return (
        f"{removed} on the area's border whose middle lies outside it. They make up about {share} "
        "that touch the area. To keep them, buffer the area."
    )


def _describe_change(changed: Changed) -> Lines:
    kinds = ", ".join(f"{hectares:,.1f} ha {kind}" for kind, hectares in changed.changes.items())
    yield f"Farmland: {kinds}."
    if covers := "; ".join(f"{name}: {ha:,.1f} ha" for name, ha in changed.replaced.items()):
        yield f"The new farmland replaced this land cover: {covers}."
    yield f"Wrote {counted(changed.fields, 'field')} of the two years to {changed.layer}"
    masks = ", ".join(map(str, changed.masks))
    yield f"Wrote a mask of the strongest change ({changed.hectares:,.1f} ha) to {masks}"
    yield from changed.notes
