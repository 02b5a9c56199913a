"""Exports as Label Studio writes them, for tests that need no server."""

import json

from tests.helpers import query

UNUSABLE = {"from_name": "status", "type": "choices", "value": {"choices": ["unusable"]}}


def square(side):
    """In percent of the chip, from its top left corner."""
    return region([[0, 0], [side, 0], [side, side], [0, side]])


def region(points):
    return {"type": "polygonlabels", "value": {"points": points}}


def annotation(id, *result, by=1, minute=None, **more):
    saved = f"2026-01-01T10:{minute or id:02}:00Z"
    return {"id": id, "completed_by": by, "updated_at": saved, "result": list(result), **more}


def pull(workspace, annotations, day=1, **more):
    """Pull the last round's tasks, given as {chip id: annotations}, as they stood on some day."""
    key = query(workspace, "select key from round order by number")[-1][0]
    about = {"meta": {"round_key": key}, "updated_at": f"2026-01-{day:02}T12:00:00Z", **more}
    tasks = [
        {"id": id, "data": {"chip_id": id}, "annotations": made, **about}
        for id, made in annotations.items()
    ]
    path = workspace.root.with_name("export.json")
    path.write_text(json.dumps(tasks))
    return workspace.pull(path)
